//! Cheats that need the cheat's own state, which an edit in transit cannot reach.

use super::*;
use crate::curve::Secp256k1;
use crate::protocol::opening::Commitment;
use crate::protocol::tests::seeded;
use crate::protocol::wire::{pack, unpack};

type C = Secp256k1;

/// P2 commits to two openings as `edit` leaves them, and then opens them faithfully.
fn p1_checks(
    r1: fn(Scalar<C>) -> Scalar<C>,
    edit: fn(usize, ProvenPoint<C>) -> ProvenPoint<C>,
) -> Result<(), Check> {
    let rng = &mut seeded(1);
    let (halves, r2_points) = (0..2)
        .map(|index| {
            let (context, k2) =
                (Transcript::new("test").with_number("index", index), Witness::<C>::random(rng));
            let r2 =
                edit(index, ProvenPoint::new(&context.by(Role::P2), &k2, Witness::random(rng)));
            let f2 = Commitment::to(&context.by(Role::P2), &r2);
            (
                P1Reshared {
                    context,
                    f2,
                    r1: r1(*k2.scalar),
                    x1_prime: Secret::new(Scalar::<C>::ONE),
                },
                r2,
            )
        })
        .unzip();
    p1_offer::<C>(halves, rng).0.finish(Openings { r2_points }, rng).map(drop)
}

fn with_z_shifted(r2: ProvenPoint<C>, shift: Scalar<C>) -> ProvenPoint<C> {
    let ((point, t), z): ((Affine<C>, Affine<C>), Scalar<C>) =
        unpack(&pack(&r2).into_bytes(), 0).unwrap();
    unpack(&pack(&((point, t), z + shift)).into_bytes(), 0).unwrap()
}

#[test]
fn p2_cannot_commit_to_a_false_proof_or_to_two_that_cancel() {
    const ONE: Scalar<C> = Scalar::<C>::ONE;
    assert_eq!(p1_checks(|_| ONE, |_, r2| r2), Ok(()));
    assert_eq!(
        p1_checks(|_| ONE, |index, r2| with_z_shifted(r2, (index as u64).into())),
        Err(Check::Proof)
    );
    assert_eq!(
        p1_checks(|_| ONE, |index, r2| with_z_shifted(r2, [ONE, -ONE][index])),
        Err(Check::Proof)
    );
}

#[test]
fn an_r2_that_cancels_r1_is_refused() {
    assert_eq!(p1_checks(|k2| -k2, |_, r2| r2), Err(Check::Degenerate));
}

#[test]
fn a_proof_for_two_points_needs_both_logarithms_and_not_only_their_sum() {
    let (rng, context) = (&mut seeded(2), Transcript::new("test"));
    let (mut witnesses, unknown) =
        (Witness::<C>::random_batch(2, rng), Witness::<C>::random(rng).point);
    let mut verify = |witnesses: &[Witness<C>]| {
        let (proof, points) = (
            Proof::new(&context, witnesses, Witness::random(rng)),
            [witnesses[0].point, witnesses[1].point],
        );
        verify_vartime([Claim { context, points: &points, proof: &proof }], rng)
    };
    assert_eq!(verify(&witnesses), Ok(()));
    witnesses[0].point = (Point::<C>::from(witnesses[0].point) + unknown).into();
    witnesses[1].point = (Point::<C>::from(witnesses[1].point) - unknown).into();
    assert_eq!(verify(&witnesses), Err(Check::Proof));
}

#[test]
fn an_offer_is_good_only_for_the_presignatures_that_it_was_made_for() {
    let [a, b] = ["a", "b"].map(Transcript::new);
    let outputs = [[a, b], [b, a], [a, a]].map(|list| offer_context(list.iter()).bytes::<32>("x"));
    assert!(outputs[0] != outputs[1] && outputs[0] != outputs[2]);
}
