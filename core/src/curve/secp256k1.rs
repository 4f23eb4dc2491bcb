use ::secp256k1::Message;
use ::secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use elliptic_curve::scalar::IsHigh;
use k256::{ProjectivePoint, Scalar, Secp256k1};

use super::{Curve, parse_scalar, reduce};
use crate::key::{PublicKey, Signature};
use crate::protocol::impl_wire_for_curve;

impl_wire_for_curve!(Secp256k1, k256::Scalar, k256::AffinePoint);

impl Curve for Secp256k1 {
    // The order is within 2¹²⁹ of 2²⁵⁶.
    const UNIFORM_BYTES: usize = 32;

    #[inline]
    fn scalar_from_uniform(bytes: &[u8]) -> Scalar {
        let mut array = [0; 32];
        array.copy_from_slice(bytes);
        reduce::<Self>(&array)
    }

    fn mul_base(scalar: &Scalar) -> ProjectivePoint {
        ProjectivePoint::mul_by_generator(scalar)
    }

    // libsecp256k1 shares no code with k256, which made the signature. A signature is valid
    // under every key that it recovers to.
    fn verify(key: &PublicKey, digest: &[u8; 32], signature: &Signature) -> bool {
        let low = parse_scalar::<Self>(&signature.s).is_some_and(|s| !bool::from(s.is_high()));
        low && RecoveryId::try_from(i32::from(signature.recovery_id))
            .and_then(|id| RecoverableSignature::from_compact(&signature.compact(), id))
            .and_then(|signature| signature.recover(Message::from_digest(*digest)))
            .is_ok_and(|recovered| recovered.serialize() == key.0)
    }
}
