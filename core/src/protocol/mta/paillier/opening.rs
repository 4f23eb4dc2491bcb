//! Checks the Paillier equation of every proof in a batch with one encryption.

use crypto_bigint::{U128, U3072, U6144};

use crate::math::paillier::PublicKey;
use crate::math::random;
use crate::{Rng, Secret};

/// The claim that `ciphertext` is Enc(`plaintext`; `randomness`).
pub(super) struct Opening {
    pub ciphertext: U6144,
    pub plaintext: Secret<U3072>,
    pub randomness: Secret<U3072>,
}

impl Opening {
    /// Their sum, under weights that only we know.
    ///
    /// Plaintexts add up modulo N, which has no factor as small as a weight, so a wrong one passes
    /// with a chance of 2⁻¹²⁸. Randomness that is wrong by a unit of small order, such as −1, may
    /// pass. That ciphertext still encrypts that plaintext, which is all that the proofs need.
    pub fn weighted_sum(key: &PublicKey, openings: &[Self], rng: Rng) -> Self {
        let n = &key.n;
        let mut sum = Self {
            ciphertext: U6144::ONE,
            plaintext: Secret::new(U3072::ZERO),
            randomness: Secret::new(U3072::ONE),
        };
        for each in openings {
            let weight: Secret<U128> = random(rng);
            sum.ciphertext = key.add(&sum.ciphertext, &key.scale(&each.ciphertext, &weight));
            *sum.plaintext = n.add(&sum.plaintext, &n.mul(&each.plaintext, &weight.resize()));
            *sum.randomness = n.mul(&sum.randomness, &n.pow(&each.randomness, &weight));
        }
        sum
    }
}
