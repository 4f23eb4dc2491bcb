//! The one way that the protocols hash.

use blake3::{Hasher, OutputReader};

use super::wire::{Wire, impl_wire, pack};
use crate::curve::{Curve, Scalar};

/// A BLAKE3 hash chain. Every input and output has a label, and every length is hashed.
#[derive(Clone, Copy)]
pub(crate) struct Transcript {
    state: [u8; 32],
}
impl_wire!(Transcript { state });

#[derive(Clone, Copy)]
enum Use {
    Append,
    Output,
}

impl Transcript {
    pub fn new(protocol: &'static str) -> Self {
        let root = Self { state: blake3::derive_key("twinsign transcript v1", &[]) };
        root.with_bytes("protocol", protocol.as_bytes())
    }

    #[must_use]
    pub fn with_bytes(&self, label: &'static str, bytes: &[u8]) -> Self {
        // The frame is hashed apart, so that bulk input stays aligned for SIMD.
        let framed = self.frame(Use::Append, label, bytes.len()).finalize();
        Self { state: blake3::keyed_hash(framed.as_bytes(), bytes).into() }
    }

    #[must_use]
    pub fn with(&self, label: &'static str, value: &impl Wire) -> Self {
        self.with_bytes(label, &pack(value).into_bytes())
    }

    #[must_use]
    pub fn with_number(&self, label: &'static str, number: usize) -> Self {
        self.with_bytes(label, &(number as u64).to_be_bytes())
    }

    pub fn bytes<const N: usize>(&self, label: &'static str) -> [u8; N] {
        let mut bytes = [0; N];
        self.output(label, N).fill(&mut bytes);
        bytes
    }

    pub fn blocks(&self, label: &'static str, count: usize) -> Vec<[u8; 16]> {
        let mut blocks = vec![[0; 16]; count];
        self.output(label, 16 * count).fill(blocks.as_flattened_mut());
        blocks
    }

    pub fn scalar<C: Curve>(&self, label: &'static str) -> Scalar<C> {
        C::scalar_from_uniform(&self.bytes::<64>(label)[..C::UNIFORM_BYTES])
    }

    pub fn output(&self, label: &'static str, len: usize) -> OutputReader {
        self.frame(Use::Output, label, len).finalize_xof()
    }

    fn frame(&self, purpose: Use, label: &'static str, len: usize) -> Hasher {
        let mut hasher = Hasher::new_keyed(&self.state);
        hasher.update(&[purpose as u8]);
        hasher.update(&(len as u64).to_be_bytes());
        hasher.update(&(label.len() as u64).to_be_bytes());
        hasher.update(label.as_bytes());
        hasher
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn moving_a_boundary_or_changing_a_label_changes_the_output() {
        let start = Transcript::new("test");
        let variants = [
            start,
            Transcript::new("other"),
            start.with_bytes("a", b""),
            start.with_bytes("a", b"bc"),
            start.with_bytes("ab", b"c"),
            start.with_bytes("b", b"bc"),
            start.with_bytes("a", b"b").with_bytes("a", b"c"),
            start.with_bytes("a", b"c").with_bytes("a", b"b"),
        ];
        let outputs: HashSet<[u8; 32]> =
            variants.iter().flat_map(|each| [each.bytes("x"), each.bytes("y")]).collect();
        assert_eq!(outputs.len(), 2 * variants.len());
    }
}
