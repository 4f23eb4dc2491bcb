//! The multiplications from Paillier encryption, with the proofs and sizes of CGGMP (Canetti,
//! Gennaro, Goldfeder, Makriyannis and Peled, 2024 revision).
//!
//! P2 sends c_B = Enc(b), P1 returns c_A = c_B^a · Enc(y), and then t_A = −y and t_B = Dec(c_A).
//! Every number has a fixed width on the wire, so reading a response is its range check.

mod affine;
mod blum;
mod ec;
mod encryption;
mod factor;
mod key;
mod multiply;
mod opening;
mod pedersen;
mod proven;
mod range;
#[cfg(test)]
mod tests;

use crypto_bigint::{U3072, U6144, Uint, nlimbs};

pub(crate) use self::ec::PaillierEc;
pub(crate) use self::proven::Paillier;
use crate::math::paillier::PublicKey;
use crate::math::{FULL, Modulus};
use crate::protocol::Check;
use crate::protocol::transcript::Transcript;

/// ℓ: the bits in a scalar, and in a challenge.
const L: u32 = 256;
/// ℓ′: the bits in y, which hides a product of two scalars with all their slack.
const L_PRIME: u32 = 1280;
/// ε: how much wider a mask is than what it hides, and so the slack of a range proof.
const EPSILON: u32 = 512;
/// For the proofs whose challenges have one bit.
const ROUNDS: usize = 128;

const INPUT: usize = nlimbs(L);
const MASKED_INPUT: usize = nlimbs(L + EPSILON);
const ADDEND: usize = nlimbs(L_PRIME);
const MASKED_ADDEND: usize = nlimbs(L_PRIME + EPSILON);
const MASKED_FACTOR: usize = nlimbs(U3072::BITS / 2 + L + EPSILON);

type Input = Uint<INPUT>;
type Challenge = Uint<{ nlimbs(L) }>;

fn challenge(transcript: &Transcript) -> Challenge {
    Challenge::from_be_slice(&transcript.bytes::<{ Challenge::BYTES }>("challenge"))
}

fn check_unit(modulus: &Modulus<FULL>, field: &'static str, value: &U3072) -> Result<(), Check> {
    Check::Malformed(field).unless(modulus.is_unit_vartime(value))
}

fn check_ciphertext(key: &PublicKey, field: &'static str, value: &U6144) -> Result<(), Check> {
    Check::Malformed(field).unless(key.is_ciphertext_vartime(value))
}
