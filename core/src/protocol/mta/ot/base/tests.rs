//! Broken base OTs still pass round trips, so these look at what each side must not learn.

use std::collections::HashSet;

use elliptic_curve::point::AffineCoordinates;

use super::*;
use crate::curve::Secp256k1;
use crate::protocol::tests::{Tamper, honestly, run, seeded};
use crate::protocol::wire::unpack;
use crate::protocol::{Packed, Role};

type C = Secp256k1;

pub(in crate::protocol::mta::ot) fn base_ots(seed: u64, tamper: Tamper) -> (Chosen, Both) {
    let (rng, transcript) = (&mut seeded(seed), Transcript::new("test"));
    let p1 = choose::<C>(transcript, rng).unwrap();
    run(p1, offer::<C>(transcript, rng), tamper, rng).unwrap()
}

/// The results, and both messages as sent.
fn watched(seed: u64) -> (Chosen, Both, Choices<C>, Offer<C>) {
    let mut sent = Vec::new();
    let (chosen, both) = base_ots(seed, &mut |_: Role, message: Packed| {
        sent.push(message.into_bytes());
        sent.last().unwrap().clone()
    });
    (chosen, both, unpack(&sent[0], 0).unwrap(), unpack(&sent[1], 0).unwrap())
}

#[test]
fn p1_gets_the_chosen_seed_and_all_seeds_differ() {
    let (chosen, both) = base_ots(1, &mut honestly);
    for index in 0..WIDTH {
        let choice = usize::from(bit(*chosen.delta, index).unwrap_u8());
        assert_eq!(chosen.seeds[index], both.seeds[index][choice]);
    }
    assert_eq!(both.seeds.iter().flatten().collect::<HashSet<_>>().len(), 2 * WIDTH);
}

#[test]
fn no_logarithm_that_p1_knows_gives_the_other_seed() {
    let (chosen, both, choices, offer) = watched(2);
    // The same draws as P1 made.
    let rng = &mut seeded(2);
    assert_eq!(u128::from_le_bytes(random_bytes(rng)), *chosen.delta);
    let keys = Witness::<C>::random_batch(WIDTH, rng);
    let dummies = Witness::<C>::random_batch(WIDTH, rng);

    let transcript = Transcript::new("test").with("choices", &choices).with("offer", &offer);
    for index in 0..WIDTH {
        let choice = bit(*chosen.delta, index).unwrap_u8();
        let guess = |branch, logarithm: k256::Scalar| {
            seed::<C>(&transcript, index, branch, &(offer.a_point * logarithm).to_affine())
        };
        let (key, dummy) = (*keys[index].scalar, *dummies[index].scalar);
        assert_eq!(guess(choice, key), chosen.seeds[index]);
        for logarithm in [key, dummy, key + dummy, key - dummy] {
            assert_ne!(guess(1 - choice, logarithm), both.seeds[index][usize::from(1 - choice)]);
        }
    }
}

#[test]
fn equal_points_in_every_slot_still_give_different_seeds() {
    let (_, both) = base_ots(3, &mut |from, message: Packed| {
        let bytes = message.into_bytes();
        if from == Role::P1 { bytes[..64].repeat(2 * WIDTH) } else { bytes }
    });
    assert_eq!(both.seeds.iter().flatten().collect::<HashSet<_>>().len(), 2 * WIDTH);
}

#[test]
fn the_programmed_and_the_dummy_points_look_alike() {
    let mut seen = HashSet::new();
    // For programmed and dummy points: how often each bit of x, and y's parity, is set.
    let mut ones = [[0u32; 257]; 2];
    const RUNS: u64 = 8;
    for seed in 0..RUNS {
        let (chosen, _, choices, _) = watched(seed);
        for (index, pair) in choices.pairs.0.iter().enumerate() {
            let mut points = [pair.r0, pair.r1];
            points.rotate_left(bit(*chosen.delta, index).unwrap_u8().into());
            for (counts, point) in ones.iter_mut().zip(points) {
                let x = point.x();
                assert!(seen.insert(x));
                (0..256).for_each(|at| counts[at] += u32::from(x[at / 8] >> (at % 8) & 1));
                counts[256] += u32::from(point.y_is_odd().unwrap_u8());
            }
        }
    }
    // 1,024 fair coins have a standard deviation of 16.
    assert!(ones.iter().flatten().all(|&count| count.abs_diff(512) < 5 * 16));
}

#[test]
fn a_pair_that_sums_to_the_identity_is_refused() {
    let (rng, transcript) = (&mut seeded(4), Transcript::new("test"));
    let mut cancel = |from, message: Packed| {
        let bytes = message.into_bytes();
        if from == Role::P2 {
            return bytes;
        }
        let mut choices: Choices<C> = unpack(&bytes, 0).unwrap();
        let pair = &mut choices.pairs.0[5];
        pair.r0 = (-hash_to_point::<C>(&transcript, 5, 0, &pair.r1).unwrap()).to_affine();
        pack(&choices).into_bytes()
    };
    let outcome =
        run(choose::<C>(transcript, rng).unwrap(), offer::<C>(transcript, rng), &mut cancel, rng);
    assert_eq!(outcome.err(), Some((Role::P2, Check::Degenerate.into())));
}
