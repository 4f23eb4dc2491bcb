//! P1's proof that it knows each x1′ of a batch, for a multiplication that does not show it.

use std::marker::PhantomData;

use super::mta::Mta;
use super::schnorr::{Claim, Proof, Witness, verify_vartime};
use super::transcript::Transcript;
use super::{Check, Malformed, Reader, Role, Wire, Writer};
use crate::Rng;
use crate::curve::{Affine, Curve};

/// Present exactly when `M` needs it.
pub(super) struct InputProof<C: Curve, M>(Option<Proof<C>>, PhantomData<fn() -> M>);

impl<C: Curve, M: Mta<C>> InputProof<C, M> {
    pub fn new(transcript: &Transcript, inputs: &[Witness<C>], rng: Rng) -> Self {
        let prove = || Proof::new(&transcript.by(Role::P1), inputs, Witness::random(rng));
        Self((!M::CHECKS_RESPONSE).then(prove), PhantomData)
    }

    pub fn verify(
        &self,
        transcript: &Transcript,
        points: impl Iterator<Item = Affine<C>>,
        rng: Rng,
    ) -> Result<(), Check> {
        let Some(proof) = &self.0 else { return Ok(()) };
        let points: Vec<_> = points.collect();
        verify_vartime([Claim { context: transcript.by(Role::P1), points: &points, proof }], rng)
    }
}

impl<C: Curve, M: Mta<C>> Wire for InputProof<C, M> {
    fn write(&self, out: &mut Writer) {
        self.0.iter().for_each(|proof| proof.write(out));
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        let proof = (!M::CHECKS_RESPONSE).then(|| Proof::read(input)).transpose()?;
        Ok(Self(proof, PhantomData))
    }
}
