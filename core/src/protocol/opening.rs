//! A point with its proof, which a party commits to before it sees the other's.

use std::slice;

use super::Check;
use super::schnorr::{Claim, Proof, Witness};
use super::transcript::Transcript;
use super::wire::{Wire, impl_wire};
use crate::curve::{Affine, Curve};

pub(super) struct ProvenPoint<C: Curve> {
    pub point: Affine<C>,
    proof: Proof<C>,
}
impl_wire!(ProvenPoint<C> { point, proof });

impl<C: Curve> ProvenPoint<C> {
    pub fn new(context: &Transcript, witness: &Witness<C>, t: Witness<C>) -> Self {
        Self { point: witness.point, proof: Proof::new(context, slice::from_ref(witness), t) }
    }

    pub fn claim(&self, context: Transcript) -> Claim<'_, C> {
        Claim { context, points: slice::from_ref(&self.point), proof: &self.proof }
    }
}

/// The paper's f1 and f2. It hides the opening because each holds a fresh random point.
#[derive(Clone, Copy)]
pub(super) struct Commitment {
    hash: [u8; 32],
}
impl_wire!(Commitment { hash });

impl Commitment {
    pub fn to(context: &Transcript, opening: &impl Wire) -> Self {
        Self { hash: context.with("opening", opening).bytes("commitment") }
    }

    pub fn check(&self, context: &Transcript, opening: &impl Wire) -> Result<(), Check> {
        if Self::to(context, opening).hash == self.hash { Ok(()) } else { Err(Check::Commitment) }
    }
}
