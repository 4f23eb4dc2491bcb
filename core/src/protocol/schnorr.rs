//! Schnorr proofs of knowledge of discrete logarithms.

use elliptic_curve::ops::LinearCombination;
use elliptic_curve::{CurveGroup, Field, Group};

use super::Check;
use super::mta::random_scalars;
use super::transcript::Transcript;
use super::wire::impl_wire;
use crate::curve::{Affine, Curve, Point, Scalar, normalize, random_scalar};
use crate::{Rng, Secret};

/// A secret scalar and its multiple of G.
pub(super) struct Witness<C: Curve> {
    pub scalar: Secret<Scalar<C>>,
    pub point: Affine<C>,
}

impl<C: Curve> Witness<C> {
    pub fn new(scalar: Scalar<C>) -> Self {
        Self { point: C::mul_base(&scalar).to_affine(), scalar: Secret::new(scalar) }
    }

    pub fn random(rng: Rng) -> Self {
        Self::new(random_scalar::<C>(rng))
    }

    pub fn random_batch(count: usize, rng: Rng) -> Vec<Self> {
        Self::batch(&random_scalars::<C>(count, rng))
    }

    pub fn batch(scalars: &[Scalar<C>]) -> Vec<Self> {
        let points: Vec<_> = scalars.iter().map(C::mul_base).collect();
        let pairs = scalars.iter().zip(normalize::<C>(&points));
        pairs.map(|(scalar, point)| Self { scalar: Secret::new(*scalar), point }).collect()
    }
}

/// Proves knowledge of every wᵢ in Wᵢ = wᵢ·G at once: z = t + Σ eⁱ·wᵢ, with i from 1.
pub(super) struct Proof<C: Curve> {
    t_point: Affine<C>,
    z: Scalar<C>,
}
impl_wire!(Proof<C> { t_point, z });

/// A proof with what it is about.
pub(super) struct Claim<'a, C: Curve> {
    pub context: Transcript,
    pub points: &'a [Affine<C>],
    pub proof: &'a Proof<C>,
}

impl<C: Curve> Proof<C> {
    pub fn new(context: &Transcript, witnesses: &[Witness<C>], t: Witness<C>) -> Self {
        let points = witnesses.iter().map(|witness| &witness.point);
        let powers = challenge_powers::<C>(context, points, &t.point);
        let terms = witnesses.iter().zip(powers).map(|(witness, power)| power * *witness.scalar);
        Self { t_point: t.point, z: *t.scalar + terms.sum::<Scalar<C>>() }
    }
}

/// Checks z·G − Σ eⁱ·Wᵢ = T for every claim, as one sum under weights that only we know.
/// Everything in it is public, so variable time is safe.
pub(super) fn verify_vartime<'a, C: Curve>(
    claims: impl IntoIterator<Item = Claim<'a, C>>,
    rng: Rng,
) -> Result<(), Check> {
    let mut terms = Vec::new();
    let mut generator_weight = Scalar::<C>::ZERO;
    let mut first_t = Point::<C>::identity();
    for (index, Claim { context, points, proof }) in claims.into_iter().enumerate() {
        // One claim may go unweighted, which saves a term when it is the only one.
        let weight = if index == 0 {
            first_t = proof.t_point.into();
            Scalar::<C>::ONE
        } else {
            let weight = random_scalar::<C>(rng);
            terms.push((proof.t_point.into(), -weight));
            weight
        };
        generator_weight += weight * proof.z;
        let powers = challenge_powers::<C>(&context, points.iter(), &proof.t_point);
        terms.extend(points.iter().zip(powers).map(|(&w, power)| (w.into(), -(weight * power))));
    }
    terms.push((Point::<C>::generator(), generator_weight));
    // Chunks keep the multiplication's tables in the cache.
    let sum: Point<C> = terms.chunks(128).map(Point::<C>::lincomb_vartime).sum();
    if sum == first_t { Ok(()) } else { Err(Check::Proof) }
}

/// e, e², e³, …
fn challenge_powers<'a, C: Curve>(
    context: &Transcript,
    points: impl Iterator<Item = &'a Affine<C>>,
    t_point: &Affine<C>,
) -> impl Iterator<Item = Scalar<C>> {
    let statement = points.fold(*context, |so_far, point| so_far.with("statement", point));
    let e = statement.with("commitment", t_point).scalar::<C>("schnorr challenge");
    std::iter::successors(Some(e), move |power| Some(*power * e))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::curve::Secp256k1;
    use crate::protocol::tests::seeded;

    #[test]
    fn the_challenge_covers_the_context_the_statement_and_the_commitment() {
        let [a, b] = [1, 2].map(|seed| Witness::<Secp256k1>::random(&mut seeded(seed)).point);
        let e = |context, point, t| {
            challenge_powers::<Secp256k1>(&Transcript::new(context), [point].iter(), &t).next()
        };
        assert!(
            [e("other", a, a), e("test", b, a), e("test", a, b)]
                .iter()
                .all(|other| *other != e("test", a, a))
        );
    }
}
