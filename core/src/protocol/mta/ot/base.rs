//! 128 base OTs, by Masny and Rindal (CCS 2019). P2 gets two seeds from each, and P1 gets the
//! one that its bit of Δ picks.

use elliptic_curve::{CurveGroup, Group};
use subtle::{Choice, ConditionallySelectable};

use super::WIDTH;
use crate::curve::{Affine, Curve, Point, coordinates, normalize};
use crate::protocol::schnorr::Witness;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{Exactly, impl_wire, pack};
use crate::protocol::{Abort, Check, Step};
use crate::{Rng, Secret, random_bytes};

pub(super) type Seed = [u8; 32];

/// P1's result.
pub(crate) struct Chosen {
    pub(super) delta: Secret<u128>,
    pub(super) seeds: Secret<Box<[Seed]>>,
}

/// P2's result.
pub(crate) struct Both {
    pub(super) seeds: Secret<Box<[[Seed; 2]]>>,
}

/// P1's message. In each pair, P1 knows the logarithm of r_c + H(r_1−c) for one c only.
struct Choices<C: Curve> {
    pairs: Exactly<PointPair<C>, WIDTH>,
}
impl_wire!(Choices<C> { pairs });

struct PointPair<C: Curve> {
    r0: Affine<C>,
    r1: Affine<C>,
}
impl_wire!(PointPair<C> { r0, r1 });

/// P2's message.
struct Offer<C: Curve> {
    a_point: Affine<C>,
}
impl_wire!(Offer<C> { a_point });

/// P1's side. The two messages cross.
pub(super) fn choose<C: Curve>(run: Transcript, rng: Rng) -> Result<Step<Chosen>, Abort> {
    let delta = Secret::new(u128::from_le_bytes(random_bytes(rng)));
    let keys = Witness::<C>::random_batch(WIDTH, rng);
    // A random multiple of G is a uniform point, so it looks like the programmed one.
    let dummies = Witness::<C>::random_batch(WIDTH, rng);
    let mut pairs = Vec::with_capacity(WIDTH);
    for (index, (key, dummy)) in keys.iter().zip(&dummies).enumerate() {
        let choice = bit(*delta, index);
        let mask = hash_to_point::<C>(&run, index, choice.unwrap_u8(), &dummy.point)?;
        let (mut r0, mut r1) = ((Point::<C>::from(key.point) - mask).to_affine(), dummy.point);
        Affine::<C>::conditional_swap(&mut r0, &mut r1, choice);
        pairs.push(PointPair { r0, r1 });
    }
    let choices = Choices::<C> { pairs: Exactly(pairs) };

    Ok(Step::send(
        pack(&choices),
        Step::awaiting(0, move |offer: Offer<C>, _| {
            let transcript = run.with("choices", &choices).with("offer", &offer);
            let shared = keys.iter().map(|key| Point::<C>::from(offer.a_point) * *key.scalar);
            let shared = Secret::new(normalize::<C>(&Secret::new(shared.collect::<Vec<_>>())));
            let seeds = shared.iter().enumerate().map(|(index, point)| {
                seed::<C>(&transcript, index, bit(*delta, index).unwrap_u8(), point)
            });
            Ok(Step::done(Chosen { seeds: Secret::new(seeds.collect()), delta }))
        }),
    ))
}

/// P2's side.
pub(super) fn offer<C: Curve>(run: Transcript, rng: Rng) -> Step<Both> {
    let a = Witness::<C>::random(rng);
    let offer = Offer::<C> { a_point: a.point };

    Step::send(
        pack(&offer),
        Step::awaiting(0, move |choices: Choices<C>, _| {
            let transcript = run.with("choices", &choices).with("offer", &offer);
            let mut shared = Secret::new(Vec::with_capacity(2 * WIDTH));
            for (index, PointPair { r0, r1 }) in choices.pairs.0.iter().enumerate() {
                shared.push((hash_to_point::<C>(&run, index, 0, r1)? + r0) * *a.scalar);
                shared.push((hash_to_point::<C>(&run, index, 1, r0)? + r1) * *a.scalar);
            }
            if shared.iter().any(|point| point.is_identity().into()) {
                return Err(Check::Degenerate.into());
            }
            let shared = Secret::new(normalize::<C>(&shared));
            let seeds = shared.chunks_exact(2).enumerate().map(|(index, points)| {
                [0, 1].map(|branch| {
                    seed::<C>(&transcript, index, branch, &points[usize::from(branch)])
                })
            });
            Ok(Step::done(Both { seeds: Secret::new(seeds.collect()) }))
        }),
    )
}

pub(super) fn bit(word: u128, index: usize) -> Choice {
    Choice::from((word >> index) as u8 & 1)
}

/// RFC 9380, so nobody knows the logarithm of the result.
fn hash_to_point<C: Curve>(
    run: &Transcript,
    index: usize,
    branch: u8,
    other: &Affine<C>,
) -> Result<Point<C>, Abort> {
    let input: [u8; 32] = at(run, index, branch).with("other point", other).bytes("mask");
    C::hash_from_bytes(&[&input], &[b"twinsign-v1-base-ot-", C::HASH_TO_CURVE_ID])
        .map_err(|_| Abort::OwnFault("hash to the curve"))
}

fn seed<C: Curve>(transcript: &Transcript, index: usize, branch: u8, shared: &Affine<C>) -> Seed {
    let shared = Secret::new(coordinates::<C>(shared));
    at(transcript, index, branch).with_bytes("shared point", shared.as_flattened()).bytes("seed")
}

fn at(transcript: &Transcript, index: usize, branch: u8) -> Transcript {
    transcript.with_number("base ot", index).with_bytes("branch", &[branch])
}

#[cfg(test)]
pub(super) mod tests;
