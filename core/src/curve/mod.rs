//! What the protocols need of an elliptic curve.

mod p256;
mod secp256k1;

use elliptic_curve::consts::U32;
use elliptic_curve::ops::Reduce;
use elliptic_curve::point::{AffineCoordinates, DecompressPoint};
use elliptic_curve::{CurveArithmetic, CurveGroup, FieldBytes, PrimeField};
use hash2curve::GroupDigest;
use subtle::Choice;

pub(crate) use ::p256::NistP256;
pub(crate) use k256::Secp256k1;

use crate::key::{PublicKey, Signature};
use crate::protocol::Wire;
use crate::{Rng, Secret};

pub(crate) type Scalar<C> = <C as CurveArithmetic>::Scalar;
pub(crate) type Affine<C> = <C as CurveArithmetic>::AffinePoint;
pub(crate) type Point<C> = <C as CurveArithmetic>::ProjectivePoint;

/// A 256-bit curve of prime order.
pub(crate) trait Curve:
    elliptic_curve::Curve<FieldBytesSize = U32>
    + CurveArithmetic<Scalar: Wire, AffinePoint: Wire + DecompressPoint<Self>>
    + GroupDigest
{
    /// How many uniform bytes reduce to a scalar with negligible bias. A multiple of 16.
    const UNIFORM_BYTES: usize;

    /// Reduces exactly [`Self::UNIFORM_BYTES`] bytes, in constant time.
    fn scalar_from_uniform(bytes: &[u8]) -> Scalar<Self>;

    /// scalar·G in constant time.
    fn mul_base(scalar: &Scalar<Self>) -> Point<Self>;

    /// Whether the signature is valid, has a low s, and its recovery id gives `key`.
    fn verify(key: &PublicKey, digest: &[u8; 32], signature: &Signature) -> bool;
}

/// Evaluates `$body` with `$C` as the type of the curve that `$id` names.
macro_rules! with_curve {
    ($id:expr, $C:ident => $body:expr) => {
        match $id {
            $crate::key::CurveId::Secp256k1 => {
                type $C = $crate::curve::Secp256k1;
                $body
            }
            $crate::key::CurveId::P256 => {
                type $C = $crate::curve::NistP256;
                $body
            }
        }
    };
}
pub(crate) use with_curve;

pub(crate) fn random_scalar<C: Curve>(rng: Rng) -> Scalar<C> {
    let mut bytes = Secret::new([0; 64]);
    rng.fill_bytes(&mut bytes[..C::UNIFORM_BYTES]);
    C::scalar_from_uniform(&bytes[..C::UNIFORM_BYTES])
}

/// `None` unless the bytes are below the group order.
pub(crate) fn parse_scalar<C: Curve>(bytes: &[u8; 32]) -> Option<Scalar<C>> {
    Scalar::<C>::from_repr((*bytes).into()).into()
}

pub(crate) fn reduce<C: Curve>(bytes: &[u8; 32]) -> Scalar<C> {
    <Scalar<C> as Reduce<FieldBytes<C>>>::reduce(&(*bytes).into())
}

/// Affine forms of all the points, for the price of one inversion.
pub(crate) fn normalize<C: Curve>(points: &[Point<C>]) -> Vec<Affine<C>> {
    let mut affine = vec![Affine::<C>::default(); points.len()];
    Point::<C>::batch_normalize(points, &mut affine);
    affine
}

pub(crate) fn compress<C: Curve>(point: &Affine<C>) -> PublicKey {
    let mut bytes = [2 + point.y_is_odd().unwrap_u8(); 33];
    bytes[1..].copy_from_slice(&point.x());
    PublicKey(bytes)
}

pub(crate) fn decompress<C: Curve>(key: &PublicKey) -> Option<Affine<C>> {
    let [tag @ (2 | 3), x @ ..] = key.0 else {
        return None;
    };
    Affine::<C>::decompress(&x.into(), Choice::from(tag & 1)).into()
}

/// x and y, which costs 31 bytes more than compression and saves the reader a square root.
pub(crate) fn coordinates<C: Curve>(point: &Affine<C>) -> [[u8; 32]; 2] {
    [point.x().into(), point.y().into()]
}

/// `None` unless the point is on the curve. The identity has no coordinates.
pub(crate) fn from_coordinates<C: Curve>([x, y]: [[u8; 32]; 2]) -> Option<Affine<C>> {
    Affine::<C>::from_coordinates(&x.into(), &y.into()).into()
}
