//! Ring-Pedersen commitments s^x · t^r mod N̂, and Π_prm, which shows that they hide x.
//!
//! The verifier of a range proof makes the parameters, on a modulus that serves nothing else.

use crypto_bigint::{U3072, U6144, Uint, nlimbs};

use super::{EPSILON, L, MASKED_FACTOR, ROUNDS, check_unit};
use crate::math::{FULL, Factors, Modulus, Powers, masked, random_below, safe_factors};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{Exactly, impl_wire};
use crate::protocol::{Check, Malformed, Reader, Wire, Writer};
use crate::{Rng, Secret};

/// The limbs in the r of a commitment, and in a mask for it.
pub(super) const BLINDING: usize = nlimbs(U3072::BITS + L);
pub(super) const MASKED_BLINDING: usize = nlimbs(U3072::BITS + L + EPSILON);

#[derive(Clone)]
pub(super) struct Parameters {
    pub modulus: U3072,
    pub s: U3072,
    pub t: U3072,
}
impl_wire!(Parameters { modulus, s, t });

/// Our own parameters, under which the peer commits.
pub(crate) struct Trapdoor {
    pub(super) parameters: Parameters,
    pub(super) factors: Factors,
    /// s = t^λ.
    pub(super) lambda: Secret<U3072>,
}
impl_wire!(Trapdoor { parameters, factors, lambda });

/// The peer's parameters, once they have passed Π_prm.
pub(crate) struct Committer {
    pub(super) parameters: Parameters,
    pub(super) modulus: Modulus<FULL>,
    s_powers: Powers,
    t_powers: Powers,
}

/// Π_prm: s is a power of t.
pub(super) struct ProvenParameters {
    pub parameters: Parameters,
    pub commitments: Exactly<U3072, ROUNDS>,
    pub responses: Exactly<U3072, ROUNDS>,
}
impl_wire!(ProvenParameters { parameters, commitments, responses });

impl Trapdoor {
    pub(super) fn generate(rng: Rng) -> Self {
        let factors = safe_factors(rng);
        let (root, lambda) = (factors.product.random(rng), random_below(&factors.phi(), rng));
        let t = factors.product.mul(&root, &root);
        let modulus = *factors.product.value().as_ref();
        Self { parameters: Parameters { modulus, s: factors.pow(&t, &lambda), t }, factors, lambda }
    }

    pub(super) fn prove(&self, context: &Transcript, rng: Rng) -> ProvenParameters {
        let (parameters, phi) = (self.parameters.clone(), self.factors.phi());
        let masks: Vec<_> = (0..ROUNDS).map(|_| random_below(&phi, rng)).collect();
        let commitments =
            Exactly(masks.iter().map(|mask| self.factors.pow(&parameters.t, mask)).collect());
        let respond = |(mask, bit): (&Secret<U3072>, bool)| match bit {
            true => mask.add_mod(&self.lambda, &phi),
            false => **mask,
        };
        let bits = challenge_bits(context, &parameters, &commitments);
        let responses = Exactly(masks.iter().zip(bits).map(respond).collect());
        ProvenParameters { parameters, commitments, responses }
    }

    pub(super) fn modulus(&self) -> &Modulus<FULL> {
        &self.factors.product
    }

    /// s^x · t^r, as the one power t^(λ·x + r).
    pub(super) fn commit<const X: usize, const R: usize>(&self, x: &Uint<X>, r: &Uint<R>) -> U3072 {
        const { assert!(X < FULL && R < 2 * FULL) };
        let exponent: Secret<U6144> = Secret::new(masked(&r.resize(), x, &self.lambda));
        self.factors.pow(&self.parameters.t, &exponent)
    }
}

impl ProvenParameters {
    pub fn verify(self, context: &Transcript) -> Result<Committer, Check> {
        let committer = Committer::new(self.parameters)?;
        let Committer { parameters, modulus, t_powers, .. } = &committer;
        self.commitments.0.iter().try_for_each(|each| check_unit(modulus, "commitments", each))?;
        let bits = challenge_bits(context, parameters, &self.commitments);
        for ((commitment, z), bit) in self.commitments.0.iter().zip(&self.responses.0).zip(bits) {
            let expected = if bit { modulus.mul(commitment, &parameters.s) } else { *commitment };
            Check::Pedersen.unless(t_powers.mul_pow(modulus, &U3072::ONE, z) == expected)?;
        }
        Ok(committer)
    }
}

impl Committer {
    fn new(parameters: Parameters) -> Result<Self, Check> {
        let modulus =
            Modulus::of_full_width(&parameters.modulus).ok_or(Check::Malformed("modulus"))?;
        check_unit(&modulus, "s", &parameters.s)?;
        check_unit(&modulus, "t", &parameters.t)?;
        let s_powers = Powers::new(&modulus, &parameters.s, Uint::<MASKED_FACTOR>::BITS);
        let t_powers = Powers::new(&modulus, &parameters.t, Uint::<MASKED_BLINDING>::BITS);
        Ok(Self { parameters, modulus, s_powers, t_powers })
    }

    /// s^x · t^r.
    pub(super) fn commit<const X: usize, const R: usize>(&self, x: &Uint<X>, r: &Uint<R>) -> U3072 {
        const { assert!(X <= MASKED_FACTOR && R <= MASKED_BLINDING) };
        let blinding = Secret::new(self.t_powers.mul_pow(&self.modulus, &U3072::ONE, r));
        self.s_powers.mul_pow(&self.modulus, &blinding, x)
    }
}

/// For our own store only, since it holds no proof.
impl Wire for Committer {
    fn write(&self, out: &mut Writer) {
        self.parameters.write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Self::new(Parameters::read(input)?).map_err(|_| input.malformed())
    }
}

pub(super) fn challenge_bits(
    context: &Transcript,
    parameters: &Parameters,
    commitments: &Exactly<U3072, ROUNDS>,
) -> impl Iterator<Item = bool> + use<> {
    let transcript = context.with("pedersen", parameters).with("commitments", commitments);
    let bytes = transcript.bytes::<{ ROUNDS / 8 }>("challenge bits");
    (0..ROUNDS).map(move |round| bytes[round / 8] >> (round % 8) & 1 == 1)
}
