//! The multiplication itself, with or without P1's proof.

use crypto_bigint::{CtGt, U3072, U6144, Uint};
use elliptic_curve::{Field, PrimeField};
use subtle::{Choice, ConditionallySelectable};

use super::encryption::Accepted;
use super::{ADDEND, Input};
use crate::curve::{Curve, Scalar, reduce};
use crate::math::paillier::{PublicKey, SecretKey};
use crate::math::random;
use crate::{Rng, Secret};

/// c_A = c_B^a · Enc(y; ρ), with its secrets.
pub(super) struct Product {
    pub c_a: U6144,
    pub a: Secret<Input>,
    pub y: Secret<Uint<ADDEND>>,
    pub rho: Secret<U3072>,
}

impl Product {
    pub fn new<C: Curve>(key: &PublicKey, c_b: &Accepted, a: &Scalar<C>, rng: Rng) -> Self {
        let (a, y) = (integer::<C>(a), random(rng));
        let (c_a, rho) = affine(key, &c_b.0, &a, &y, rng);
        Self { c_a, a, y, rho }
    }

    pub fn t_a<C: Curve>(&self) -> Scalar<C> {
        -scalar::<C, _>(&self.y)
    }
}

/// c^a · Enc(y; ρ), and ρ. It is uniform and never a power of a fixed base: P2 chose N, and could
/// see through anything less.
pub(super) fn affine<const A: usize, const Y: usize>(
    key: &PublicKey,
    c: &U6144,
    a: &Uint<A>,
    y: &Uint<Y>,
    rng: Rng,
) -> (U6144, Secret<U3072>) {
    let rho = key.n.random(rng);
    (key.add(&key.scale(c, a), &key.encrypt(&y.resize(), &rho)), rho)
}

/// Decrypts into (−N/2, N/2). The proofs allow negative values, and in [0, N) whether one wraps
/// around would tell P1 something of b.
pub(super) fn t_b<C: Curve>(key: &SecretKey, c_a: &U6144) -> Scalar<C> {
    let (plaintext, n) = (key.decrypt(c_a), key.public().modulus());
    let is_negative = Choice::from(plaintext.ct_gt(&n.shr_vartime(1)).to_u8());
    let wrap = Scalar::<C>::conditional_select(&Field::ZERO, &scalar::<C, _>(n), is_negative);
    scalar::<C, _>(&plaintext) - wrap
}

pub(super) fn integer<C: Curve>(scalar: &Scalar<C>) -> Secret<Input> {
    Secret::new(Input::from_be_slice(&scalar.to_repr()))
}

fn scalar<C: Curve, const L: usize>(integer: &Uint<L>) -> Scalar<C> {
    const { assert!(Uint::<L>::BYTES.is_multiple_of(32)) };
    let radix = reduce::<C>(&[0xff; 32]) + Scalar::<C>::ONE;
    let bytes = Secret::new(integer.to_be_bytes().to_vec());
    bytes
        .as_chunks()
        .0
        .iter()
        .fold(Scalar::<C>::ZERO, |high, digit| high * radix + reduce::<C>(digit))
}
