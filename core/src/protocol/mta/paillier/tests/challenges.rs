//! Faults that honest runs and edited messages both miss: a challenge that leaves an input out, and
//! a mask that is short.

use crypto_bigint::{U3072, U6144};

use super::super::affine::product_challenge;
use super::super::encryption::input_challenge;
use super::super::factor::factor_challenge;
use super::super::pedersen::{Parameters, challenge_bits};
use super::super::range::{Commitments, Committed};
use super::super::{Challenge, Input, MASKED_ADDEND, blum};
use super::*;
use crate::math::paillier::PublicKey;
use crate::protocol::tests::assert_all_differ;
use crate::protocol::wire::Exactly;

/// Hands out a challenge's inputs in turn, and changes one of them.
struct Inputs {
    given: usize,
    changed: Option<usize>,
}

impl Inputs {
    fn bit(&mut self) -> usize {
        self.given += 1;
        usize::from(self.changed == Some(self.given))
    }

    fn residue(&mut self) -> U3072 {
        U3072::MAX.wrapping_sub(&U3072::from_u64(2 * self.bit() as u64))
    }

    fn ciphertext(&mut self) -> U6144 {
        self.residue().resize()
    }

    fn key(&mut self) -> PublicKey {
        PublicKey::new(&self.residue()).unwrap()
    }

    fn parameters(&mut self) -> Parameters {
        Parameters { modulus: self.residue(), s: self.residue(), t: self.residue() }
    }

    fn range(&mut self) -> Commitments {
        Commitments { to_value: self.residue(), to_mask: self.residue() }
    }
}

#[track_caller]
fn assert_covers_all<T: Ord>(challenge: impl Fn(&Transcript, &mut Inputs) -> T) {
    let mut inputs = Inputs { given: 0, changed: None };
    let plain = [1, 2].map(|run| challenge(&context(run), &mut inputs));
    let change = |index| challenge(&context(1), &mut Inputs { given: 0, changed: Some(index) });
    assert_all_differ((1..=inputs.given / plain.len()).map(change).chain(plain));
}

#[test]
fn each_challenge_covers_every_input() {
    assert_covers_all(|run, i| {
        let ciphertexts = [&i.ciphertext(), &i.ciphertext()];
        input_challenge(run, &i.key(), &i.parameters(), ciphertexts, &i.range())
    });
    assert_covers_all(|run, i| {
        let ciphertexts = [&i.ciphertext(), &i.ciphertext(), &i.ciphertext()];
        product_challenge(run, &i.key(), &i.parameters(), ciphertexts, [&i.range(), &i.range()])
    });
    assert_covers_all(|run, i| {
        factor_challenge(run, &i.parameters(), &i.residue(), [&i.range(), &i.range()], &i.residue())
    });
    assert_covers_all(|run, i| {
        let commitments = Exactly((0..128).map(|_| i.residue()).collect());
        challenge_bits(run, &i.parameters(), &commitments).collect::<Vec<_>>()
    });
    let n = &SETUP.0.key.n;
    assert_covers_all(|run, i| blum::challenges(run, n, &i.residue()).next());
    assert_all_differ(blum::challenges(&context(1), n, &U3072::ONE));
}

#[test]
fn each_mask_is_fresh_and_fills_its_width() {
    let (rng, Sender { committer, trapdoor, .. }) = (&mut seeded(1), &*SETUP.0);
    let committed = Committed::<MASKED_ADDEND>::new(committer, &Input::ZERO, rng);
    let mu = *committed.mu;
    let range = committed.respond(&Challenge::ZERO);
    let spare_bits =
        [mu.leading_zeros(), range.z.leading_zeros(), range.z_blinding.leading_zeros()];
    assert!(spare_bits.iter().all(|&bits| bits < 16), "{spare_bits:?}");

    let proof = trapdoor.prove(&context(1), rng);
    assert!(proof.responses.0.iter().all(|z| z.leading_zeros() < 24));
    assert_all_differ(proof.commitments.0);
}
