//! Π_fac: N = p·q for a p and q below 2²³⁰⁴, so that neither is below 2⁷⁶⁷.

use crypto_bigint::{U3072, Uint, nlimbs};

use super::pedersen::{Committer, Parameters, Trapdoor};
use super::range::{Commitments, Committed, Range};
use super::{Challenge, EPSILON, L, MASKED_FACTOR, challenge, check_unit};
use crate::math::{masked, random};
use crate::protocol::Check;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::{Rng, Secret};

type Wide = Uint<{ nlimbs(2 * U3072::BITS + L + EPSILON) }>;

pub(super) struct FactorProof {
    p: Range<MASKED_FACTOR>,
    q: Range<MASKED_FACTOR>,
    /// T = Q^α · t^r, where Q commits to q and α masks p.
    product_mask: U3072,
    v: Wide,
}
impl_wire!(FactorProof { p, q, product_mask, v });

impl FactorProof {
    pub fn new<const F: usize>(
        context: &Transcript,
        committer: &Committer,
        n: &U3072,
        [p_value, q_value]: [&Uint<F>; 2],
        rng: Rng,
    ) -> Self {
        let (modulus, parameters) = (&committer.modulus, &committer.parameters);
        let (p, q) =
            (Committed::new(committer, p_value, rng), Committed::new(committer, q_value, rng));
        let r: Secret<Wide> = random(rng);
        let blinding = Secret::new(modulus.pow(&parameters.t, &r));
        let product_mask = modulus.mul(&modulus.pow(&q.commitments.to_value, &p.alpha), &blinding);

        let commitments = [&p.commitments, &q.commitments];
        let e = factor_challenge(context, parameters, n, commitments, &product_mask);
        // v = r − e·ν·p, where ν blinds Q.
        let v = r.wrapping_sub(&masked(&Wide::ZERO, &e, p_value).wrapping_mul(&*q.mu));
        Self { p: p.respond(&e), q: q.respond(&e), product_mask, v }
    }

    pub fn verify(
        &self,
        context: &Transcript,
        trapdoor: &Trapdoor,
        n: &U3072,
    ) -> Result<(), Check> {
        let Self { p, q, product_mask, v } = self;
        let (modulus, parameters) = (trapdoor.modulus(), &trapdoor.parameters);
        check_unit(modulus, "product_mask", product_mask)?;
        p.check_units(trapdoor)?;
        q.check_units(trapdoor)?;
        let commitments = [&p.commitments, &q.commitments];
        let e = factor_challenge(context, parameters, n, commitments, product_mask);
        p.verify(trapdoor, &e, Check::Factors)?;
        q.verify(trapdoor, &e, Check::Factors)?;

        // Q^z · t^v = T · s^(N·e).
        let left = modulus
            .mul(&modulus.pow(&q.commitments.to_value, &p.z), &modulus.pow(&parameters.t, v));
        let right = modulus.mul(product_mask, &modulus.pow(&modulus.pow(&parameters.s, n), &e));
        Check::Factors.unless(left == right)
    }
}

pub(super) fn factor_challenge(
    context: &Transcript,
    parameters: &Parameters,
    n: &U3072,
    [p, q]: [&Commitments; 2],
    product_mask: &U3072,
) -> Challenge {
    let statement = context.with("pedersen", parameters).with("factored modulus", n);
    challenge(&statement.with("p", p).with("q", q).with("product mask", product_mask))
}
