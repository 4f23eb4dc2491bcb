//! OT extension (IKNP) with SoftSpokenOT's consistency check, as in the 2022 revision of KOS.
//!
//! Row j of P1's matrix ends as row j of P2's, plus Δ if P2's choice bit wⱼ is set.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Block};
use polyval::Polyval;
use polyval::universal_hash::UniversalHash;
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use super::base::{Both, Chosen, Seed, bit};
use super::transpose::transpose;
use super::{BLOCKS_PER_MULTIPLICATION, ROWS, WIDTH};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{Exactly, impl_wire};
use crate::protocol::{Check, Malformed, Reader, Wire, Writer};
use crate::{Rng, Secret};

type Words = Secret<Box<[u128]>>;

/// P2's message.
pub(crate) struct Request {
    u: MaskedColumns,
    h_w: [u8; 16],
    h_t0: Exactly<[u8; 16], WIDTH>,
}
impl_wire!(Request { u, h_w, h_t0 });

/// Every uᵢ = t⁰ᵢ ⊕ t¹ᵢ ⊕ w, one after the other.
struct MaskedColumns(Vec<[u8; 16]>);

impl Wire for MaskedColumns {
    fn write(&self, out: &mut Writer) {
        out.bytes(self.0.as_flattened());
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        let bytes = input.bytes(16 * WIDTH * column_len(input.count()))?;
        Ok(Self(bytes.as_chunks().0.to_vec()))
    }
}

/// The 128-bit blocks in a column. The last one only masks the check, and is then dropped.
fn column_len(multiplications: usize) -> usize {
    BLOCKS_PER_MULTIPLICATION * multiplications + 1
}

/// A matrix, stored column by column.
pub(super) struct Matrix(Words);

impl Matrix {
    fn column_len(&self) -> usize {
        self.0.len() / WIDTH
    }

    /// Copies out the rows of one multiplication.
    pub fn rows_into(&self, multiplication: usize, rows: &mut [u128; ROWS]) {
        let first_block = multiplication * BLOCKS_PER_MULTIPLICATION;
        for (block, square) in (first_block..).zip(rows.as_chunks_mut().0) {
            for (word, column) in square.iter_mut().zip(self.0.chunks_exact(self.column_len())) {
                *word = column[block];
            }
            transpose(square);
        }
    }
}

pub(crate) struct ReceiverRows {
    pub(super) t0: Matrix,
    w: Words,
}

impl ReceiverRows {
    pub(super) fn multiplications(&self) -> usize {
        self.w.len() / BLOCKS_PER_MULTIPLICATION
    }

    pub(super) fn choices(&self, multiplication: usize) -> impl Iterator<Item = Choice> {
        let words = &self.w[multiplication * BLOCKS_PER_MULTIPLICATION..];
        (0..ROWS).map(|row| bit(words[row / WIDTH], row % WIDTH))
    }
}

pub(crate) struct SenderRows {
    pub(super) q: Matrix,
    pub(super) delta: Secret<u128>,
}

pub(super) fn request(
    base: &Both,
    transcript: &mut Transcript,
    multiplications: usize,
    rng: Rng,
) -> (ReceiverRows, Request) {
    let len = column_len(multiplications);
    let mut random = Secret::<Box<[[u8; 16]]>>::zeroed(len);
    rng.fill_bytes(random.as_flattened_mut());
    let w = Words::new(random.iter().map(|block| u128::from_le_bytes(*block)).collect());

    let mut expander = Expander::new(transcript, len);
    let mut t0 = Words::zeroed(WIDTH * len);
    let mut t1 = Words::zeroed(len);
    let mut u = Vec::with_capacity(WIDTH * len);
    for (t0, [seed0, seed1]) in t0.chunks_exact_mut(len).zip(base.seeds.iter()) {
        expander.expand(seed0, t0);
        expander.expand(seed1, &mut t1);
        u.extend((0..len).map(|block| (t0[block] ^ t1[block] ^ w[block]).to_le_bytes()));
    }

    let u = MaskedColumns(u);
    let mut hash = ColumnHash::new(transcript, &u);
    let h_t0 = t0.chunks_exact(len).map(|column| hash.of(column).to_le_bytes()).collect();
    let request = Request { u, h_w: hash.of(&w).to_le_bytes(), h_t0: Exactly(h_t0) };
    request.append_check_to(transcript);
    (ReceiverRows { t0: Matrix(t0), w }, request)
}

pub(super) fn accept(
    base: &Chosen,
    transcript: &mut Transcript,
    request: Request,
) -> Result<SenderRows, Check> {
    let len = request.u.0.len() / WIDTH;
    let mut expander = Expander::new(transcript, len);
    let mut hash = ColumnHash::new(transcript, &request.u);
    let h_w = u128::from_le_bytes(request.h_w);

    // Stopping at the first bad column would tell P2 a bit of Δ, so decide only at the end.
    let mut consistent = Choice::from(1);
    let mut q = Words::zeroed(WIDTH * len);
    for (index, (q, u)) in q.chunks_exact_mut(len).zip(request.u.0.chunks_exact(len)).enumerate() {
        let delta_mask = u128::conditional_select(&0, &u128::MAX, bit(*base.delta, index));
        expander.expand(&base.seeds[index], q);
        for (q, u) in q.iter_mut().zip(u) {
            *q ^= u128::from_le_bytes(*u) & delta_mask;
        }
        let h_t0 = u128::from_le_bytes(request.h_t0.0[index]);
        consistent &= hash.of(q).ct_eq(&(h_t0 ^ (h_w & delta_mask)));
    }
    if !bool::from(consistent) {
        return Err(Check::OtExtension);
    }
    request.append_check_to(transcript);
    Ok(SenderRows { q: Matrix(q), delta: Secret::new(*base.delta) })
}

impl Request {
    fn append_check_to(&self, transcript: &mut Transcript) {
        *transcript = transcript.with("h(w)", &self.h_w).with("h(t0)", &self.h_t0);
    }
}

/// Stretches a seed into a column with AES in counter mode, under a key that is new in each run.
struct Expander {
    run: Transcript,
    blocks: Secret<Box<[[u8; 16]]>>,
}

impl Expander {
    fn new(run: &Transcript, len: usize) -> Self {
        Self { run: *run, blocks: Secret::zeroed(len) }
    }

    fn expand(&mut self, seed: &Seed, column: &mut [u128]) {
        let key = Secret::new(self.run.with_bytes("seed", seed).bytes::<16>("column key"));
        for (counter, block) in (0u128..).zip(self.blocks.iter_mut()) {
            *block = counter.to_le_bytes();
        }
        Aes128Enc::new((&*key).into())
            .encrypt_blocks(Block::cast_slice_from_core_mut(&mut self.blocks));
        for (word, block) in column.iter_mut().zip(self.blocks.iter()) {
            *word = u128::from_le_bytes(*block);
        }
    }
}

/// h(v) = Σ χ_b·v_b + the last block, in GF(2¹²⁸), with an independent χ_b for each block.
///
/// POLYVAL of a single block is one field multiplication by its key, on the CPU's carry-less
/// multiplier where there is one.
struct ColumnHash {
    times_chi: Vec<Polyval>,
}

impl ColumnHash {
    /// Appends every uᵢ to the transcript, and draws χ from it.
    fn new(transcript: &mut Transcript, u: &MaskedColumns) -> Self {
        *transcript = transcript.with_bytes("u", u.0.as_flattened());
        let chi = transcript.blocks("chi", u.0.len() / WIDTH - 1);
        Self { times_chi: chi.iter().map(|chi| Polyval::new(chi.into())).collect() }
    }

    fn of(&mut self, column: &[u128]) -> u128 {
        let mut sum = column[self.times_chi.len()];
        for (times_chi, block) in self.times_chi.iter_mut().zip(column) {
            times_chi.update(&[block.to_le_bytes().into()]);
            sum ^= u128::from_le_bytes(times_chi.finalize_reset().into());
        }
        sum
    }
}

#[cfg(test)]
mod tests;
