use ::p256::ecdsa::{RecoveryId, VerifyingKey};
use ::p256::{NistP256, ProjectivePoint, Scalar};
use elliptic_curve::Group;
use elliptic_curve::array::Array;
use elliptic_curve::consts::U48;
use elliptic_curve::ops::Reduce;
use elliptic_curve::scalar::IsHigh;

use super::{Curve, compress};
use crate::key::{PublicKey, Signature};
use crate::protocol::impl_wire_for_curve;

impl_wire_for_curve!(NistP256, ::p256::Scalar, ::p256::AffinePoint);

impl Curve for NistP256 {
    // The order is 2²²⁴ short of 2²⁵⁶, so 32 bytes would leave a bias of 2⁻³².
    const UNIFORM_BYTES: usize = 48;

    #[inline]
    fn scalar_from_uniform(bytes: &[u8]) -> Scalar {
        let mut array = Array::<u8, U48>::default();
        array.copy_from_slice(bytes);
        Scalar::reduce(&array)
    }

    fn mul_base(scalar: &Scalar) -> ProjectivePoint {
        ProjectivePoint::mul_by_generator(scalar)
    }

    // A signature is valid under every key that it recovers to.
    fn verify(key: &PublicKey, digest: &[u8; 32], signature: &Signature) -> bool {
        let recover = || {
            let parsed = ::p256::ecdsa::Signature::from_slice(&signature.compact()).ok();
            let low = parsed.filter(|parsed| !bool::from(parsed.s().is_high()))?;
            let id = RecoveryId::from_byte(signature.recovery_id)?;
            VerifyingKey::recover_from_prehash(digest, &low, id).ok()
        };
        recover().is_some_and(|recovered| compress::<Self>(recovered.as_affine()) == *key)
    }
}

#[cfg(test)]
mod tests {
    use elliptic_curve::Field;

    use super::*;

    #[test]
    fn every_one_of_the_48_bytes_counts() {
        for index in 0..48 {
            let mut bytes = [0; 48];
            bytes[47 - index] = 1;
            let power = Field::pow_vartime(&Scalar::from(256u64), [index as u64]);
            assert_eq!(NistP256::scalar_from_uniform(&bytes), power);
        }
    }
}
