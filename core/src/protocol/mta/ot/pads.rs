//! Hashes rows of the extension into scalars, which breaks their correlation by Δ.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Block};

use super::ROWS;
use crate::Secret;
use crate::curve::{Curve, Scalar};
use crate::protocol::transcript::Transcript;

/// (Tⱼ, Uⱼ) for each row of one multiplication.
pub(super) type Pads<C> = Secret<Box<[[Scalar<C>; 2]]>>;

/// H(i, x) = π(π(x) ⊕ i) ⊕ π(x), the tweakable hash of Guo, Katz, Wang and Yu (2020). π is AES
/// under a key for this batch, and each output block of the batch has its own tweak i.
pub(super) struct PadHash {
    pi: Aes128Enc,
    inner: Secret<Box<[[u8; 16]]>>,
    outer: Secret<Box<[[u8; 16]]>>,
}

impl PadHash {
    /// `transcript` includes P1's salt, so P2 cannot know π when it picks its rows.
    pub fn new<C: Curve>(transcript: &Transcript) -> Self {
        Self {
            pi: Aes128Enc::new(&transcript.bytes::<16>("pad key").into()),
            inner: Secret::zeroed(ROWS),
            outer: Secret::zeroed(ROWS * blocks_per_row::<C>()),
        }
    }

    /// Hashes rowⱼ ⊕ `offset` for every row of one multiplication.
    pub fn fill<C: Curve>(
        &mut self,
        multiplication: usize,
        rows: &[u128; ROWS],
        offset: u128,
        pads: &mut Pads<C>,
    ) {
        let per_row = blocks_per_row::<C>();
        for (inner, row) in self.inner.iter_mut().zip(rows) {
            *inner = (row ^ offset).to_le_bytes();
        }
        self.pi.encrypt_blocks(Block::cast_slice_from_core_mut(&mut self.inner));

        let mut tweak = (multiplication * ROWS * per_row) as u64;
        for (outer, inner) in self.outer.chunks_exact_mut(per_row).zip(self.inner.iter()) {
            for block in outer {
                *block = xor(inner, &u128::from(tweak).to_le_bytes());
                tweak += 1;
            }
        }
        self.pi.encrypt_blocks(Block::cast_slice_from_core_mut(&mut self.outer));

        let outputs = self.outer.chunks_exact_mut(per_row).zip(self.inner.iter());
        for (pad, (outer, inner)) in pads.iter_mut().zip(outputs) {
            outer.iter_mut().for_each(|block| *block = xor(block, inner));
            let (t, u) = outer.as_flattened().split_at(C::UNIFORM_BYTES);
            *pad = [C::scalar_from_uniform(t), C::scalar_from_uniform(u)];
        }
    }
}

const fn blocks_per_row<C: Curve>() -> usize {
    2 * C::UNIFORM_BYTES / 16
}

fn xor(a: &[u8; 16], b: &[u8; 16]) -> [u8; 16] {
    (u128::from_ne_bytes(*a) ^ u128::from_ne_bytes(*b)).to_ne_bytes()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::curve::Secp256k1;

    #[test]
    fn equal_rows_get_different_pads_across_rows_multiplications_and_batches() {
        let mut seen = HashSet::new();
        let mut pads = Pads::<Secp256k1>::zeroed(ROWS);
        for batch in [Transcript::new("one"), Transcript::new("two")] {
            let mut hash = PadHash::new::<Secp256k1>(&batch);
            for multiplication in 0..2 {
                hash.fill::<Secp256k1>(multiplication, &[7; ROWS], 0, &mut pads);
                for bytes in pads.iter().flatten().map(|pad| pad.to_bytes()) {
                    assert!(bytes.chunks(16).all(|block| seen.insert(block.to_vec())));
                }
            }
        }
    }
}
