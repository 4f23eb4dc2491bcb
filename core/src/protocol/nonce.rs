//! Step 3 of signing: the parties agree on the nonce point R = k1·K·G.
//!
//! Whoever knows R before the hash is chosen can forge. So for a `hashes` key this runs inside
//! the signing request, and only a `messages` key runs it ahead.

use elliptic_curve::point::AffineCoordinates;
use elliptic_curve::{Field, Group, PrimeField};

use super::Check;
use super::mta::random_scalars;
use super::opening::ProvenPoint;
use super::reshare::{P1Reshared, P2Reshared, invert_all};
use super::respond::{P1Ready, P2Ready};
use super::run::Role;
use super::schnorr::{Claim, Proof, Witness, verify_vartime};
use super::transcript::Transcript;
use super::wire::impl_wire;
use crate::curve::{Affine, Curve, Point, Scalar, normalize, reduce};
use crate::{Rng, Secret};

/// P1's message: an R1 for each presignature. They are opened together, so one proof serves.
pub(super) struct Offer<C: Curve> {
    r1_points: Vec<Affine<C>>,
    proof: Proof<C>,
}
impl_wire!(Offer<C> { r1_points, proof });

/// P2's message: what each f2 commits to.
pub(super) struct Openings<C: Curve> {
    r2_points: Vec<ProvenPoint<C>>,
}
impl_wire!(Openings<C> { r2_points });

pub(super) struct P1AwaitingOpenings<C: Curve> {
    halves: Vec<P1Reshared<C>>,
    k1: Secret<Box<[Scalar<C>]>>,
}

pub(super) fn p1_offer<C: Curve>(
    halves: Vec<P1Reshared<C>>,
    rng: Rng,
) -> (P1AwaitingOpenings<C>, Offer<C>) {
    let k1 = random_scalars::<C>(halves.len(), rng);
    let witnesses = Witness::batch(&k1);
    let context = offer_context(halves.iter().map(|half| &half.context));
    let offer = Offer {
        r1_points: witnesses.iter().map(|witness| witness.point).collect(),
        proof: Proof::new(&context, &witnesses, Witness::random(rng)),
    };
    (P1AwaitingOpenings { halves, k1 }, offer)
}

pub(super) fn p2_open<C: Curve>(
    halves: Vec<P2Reshared<C>>,
    offer: Offer<C>,
    rng: Rng,
) -> Result<(Vec<P2Ready<C>>, Openings<C>), Check> {
    let context = offer_context(halves.iter().map(|half| &half.context));
    verify_vartime([Claim { context, points: &offer.r1_points, proof: &offer.proof }], rng)?;

    let pairs = halves.iter().zip(&offer.r1_points);
    let points: Vec<_> = pairs.map(|(half, &r1)| Point::<C>::from(r1) * *half.k).collect();
    let nonces = nonces_of::<C>(&points)?;
    let ready = halves.iter().zip(nonces).map(|(half, nonce)| P2Ready {
        r: nonce.r,
        k_inverse: Secret::new(*half.k_inverse),
        x2_prime: Secret::new(*half.x2_prime),
    });
    let ready = ready.collect();
    Ok((ready, Openings { r2_points: halves.into_iter().map(|half| half.r2).collect() }))
}

impl<C: Curve> P1AwaitingOpenings<C> {
    pub fn finish(self, openings: Openings<C>, rng: Rng) -> Result<Vec<P1Ready<C>>, Check> {
        let pairs = || self.halves.iter().zip(&openings.r2_points);
        for (half, r2) in pairs() {
            half.f2.check(&half.context.by(Role::P2), r2)?;
        }
        verify_vartime(pairs().map(|(half, r2)| r2.claim(half.context.by(Role::P2))), rng)?;

        let points: Vec<_> = pairs()
            .zip(self.k1.iter())
            .map(|((half, r2), k1)| (C::mul_base(&half.r1) + r2.point) * k1)
            .collect();
        let nonces = nonces_of::<C>(&points)?;
        let k1_inverses = invert_all::<C>(&self.k1)?;
        let ready = nonces.into_iter().enumerate().map(|(index, nonce)| P1Ready {
            nonce,
            k1_inverse: Secret::new(k1_inverses[index]),
            x1_prime: Secret::new(*self.halves[index].x1_prime),
        });
        Ok(ready.collect())
    }
}

/// What a signature keeps of R.
pub(super) struct Nonce<C: Curve> {
    pub r: Scalar<C>,
    pub recovery_id: [u8; 1],
}
impl_wire!(Nonce<C> { r, recovery_id });

fn nonces_of<C: Curve>(points: &[Point<C>]) -> Result<Vec<Nonce<C>>, Check> {
    let nonce = |(point, affine): (&Point<C>, Affine<C>)| {
        let r = reduce::<C>(&affine.x().into());
        if (point.is_identity() | r.is_zero()).into() {
            return Err(Check::Degenerate);
        }
        let overflowed = u8::from(r.to_repr() != affine.x());
        Ok(Nonce { r, recovery_id: [affine.y_is_odd().unwrap_u8() | (overflowed << 1)] })
    };
    points.iter().zip(normalize::<C>(points)).map(nonce).collect()
}

fn offer_context<'a>(presignatures: impl Iterator<Item = &'a Transcript>) -> Transcript {
    let start = Transcript::new("nonce offer").by(Role::P1);
    presignatures.fold(start, |so_far, context| so_far.with("presignature", context))
}

#[cfg(test)]
mod tests;
