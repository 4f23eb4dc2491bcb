//! The part that Π_enc, Π_aff and Π_fac share: it binds the response z = α + e·x to an integer x.
//! Under the strong RSA assumption, a z of `M` limbs then shows that x has at most as many.

use crypto_bigint::{U3072, Uint};

use super::pedersen::{BLINDING, Committer, MASKED_BLINDING, Trapdoor};
use super::{Challenge, check_unit};
use crate::math::{masked, random};
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Malformed, Reader, Wire, Writer};
use crate::{Rng, Secret};

pub(super) struct Commitments {
    /// s^x · t^μ.
    pub to_value: U3072,
    /// s^α · t^γ.
    pub to_mask: U3072,
}
impl_wire!(Commitments { to_value, to_mask });

/// The prover, until it has the challenge.
pub(super) struct Committed<const M: usize> {
    pub commitments: Commitments,
    x: Secret<Uint<M>>,
    pub alpha: Secret<Uint<M>>,
    pub mu: Secret<Uint<BLINDING>>,
    gamma: Secret<Uint<MASKED_BLINDING>>,
}

pub(super) struct Range<const M: usize> {
    pub commitments: Commitments,
    pub z: Uint<M>,
    pub z_blinding: Uint<MASKED_BLINDING>,
}

impl<const M: usize> Committed<M> {
    pub fn new<const X: usize>(committer: &Committer, x: &Uint<X>, rng: Rng) -> Self {
        let (alpha, mu, gamma) = (random(rng), random(rng), random(rng));
        let commitments = Commitments {
            to_value: committer.commit(x, &mu),
            to_mask: committer.commit(&alpha, &gamma),
        };
        Self { commitments, x: Secret::new(x.resize()), alpha, mu, gamma }
    }

    pub fn respond(self, e: &Challenge) -> Range<M> {
        Range {
            commitments: self.commitments,
            z: masked(&self.alpha, e, &self.x),
            z_blinding: masked(&self.gamma, e, &self.mu),
        }
    }
}

impl<const M: usize> Range<M> {
    /// Comes before [`Self::verify`].
    pub fn check_units(&self, trapdoor: &Trapdoor) -> Result<(), Check> {
        check_unit(trapdoor.modulus(), "to_value", &self.commitments.to_value)?;
        check_unit(trapdoor.modulus(), "to_mask", &self.commitments.to_mask)
    }

    /// Checks s^z · t^z_blinding = to_mask · to_value^e.
    pub fn verify(&self, trapdoor: &Trapdoor, e: &Challenge, failure: Check) -> Result<(), Check> {
        let (modulus, Commitments { to_value, to_mask }) = (trapdoor.modulus(), &self.commitments);
        let expected = modulus.mul(to_mask, &modulus.pow(to_value, e));
        failure.unless(trapdoor.commit(&self.z, &self.z_blinding) == expected)
    }
}

impl<const M: usize> Wire for Range<M> {
    fn write(&self, out: &mut Writer) {
        self.commitments.write(out);
        out.field("z", &self.z);
        out.field("z_blinding", &self.z_blinding);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        let commitments = Commitments::read(input)?;
        Ok(Self { commitments, z: input.field("z")?, z_blinding: input.field("z_blinding")? })
    }
}
