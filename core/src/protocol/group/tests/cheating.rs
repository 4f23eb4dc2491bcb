//! One cheat among three. The honest two must never blame each other, and never end with shares
//! that do not fit.

use super::super::keygen::{Dealer, deal};
use super::super::view::View;
use super::*;
use crate::curve::{Point, Secp256k1};
use crate::protocol::line::Line;
use crate::protocol::schnorr::Witness;
use crate::protocol::tests::{Cheat, Forgery, Layout};

const PROTOCOLS: [Protocol; 5] = [
    Protocol::Keygen,
    Protocol::Import,
    Protocol::Refresh,
    Protocol::Replace(&[0]),
    Protocol::Replace(&[2]),
];

/// Gives the honest parties' faults.
#[track_caller]
fn assert_no_harm(stage: &Stage, cheat: usize, endings: &[Ending]) -> Vec<Fault> {
    let honest =
        (0..3).filter(|&position| position != cheat).flat_map(|position| &endings[position]);
    let (mut keys, mut faults) = (Vec::new(), Vec::new());
    for ending in honest {
        match ending {
            Ok(key) => keys.push(key),
            Err(Fault::With(blamed, Abort::Cheat(_))) if *blamed != stage.parties[cheat].name => {
                panic!("an honest party is blamed")
            }
            Err(fault) => faults.push(fault.clone()),
        }
    }
    if let [a, b] = keys[..] {
        assert!(a.info == b.info && fit_together(a, b));
    }
    faults
}

/// `None` where the views part, which nobody is blamed for.
fn guard(protocol: Protocol, round: usize, forgery: &Forgery) -> Option<Check> {
    let (is_point, is_scalar) =
        (forgery.range.len() == 64, ["z", "share", "part"].contains(&forgery.name));
    let is_malformed = match forgery.cheat {
        Cheat::Truncate => true,
        Cheat::Saturate => is_point || is_scalar,
        Cheat::Change | Cheat::Zero => is_point,
        Cheat::Swap => false,
    };
    match forgery.path.split('.').next().unwrap() {
        _ if is_malformed => Some(Check::Malformed(forgery.name)),
        "view" | "nonce" | "hash" => None,
        "seed" | "part" if matches!(protocol, Protocol::Replace(_)) && round < 3 => {
            Some(Check::Parts)
        }
        "constant" | "slope" | "chain_code_seed" | "seed" => Some(Check::Commitment),
        "share" => Some(Check::Share),
        "t_point" | "z" => Some(Check::Proof),
        _ => panic!("which check guards {forgery:?}?"),
    }
}

fn cheat_on_each_field(stage: &Stage, protocol: Protocol) {
    let run = |seed, tamper: Tamper| {
        let rng = &mut seeded(seed);
        meet(stage.start(protocol, rng), tamper, rng)
    };
    let record = |seed| {
        let mut sent = Vec::new();
        run(seed, &mut |envelope, message| {
            sent.push((envelope, Layout::of(message)));
            sent[sent.len() - 1].1.bytes.clone()
        });
        sent
    };
    for ((envelope, message), (_, earlier)) in record(1).iter().zip(&record(2)) {
        let faults_with = |forged: &[u8]| {
            let mut replace = |each, message| {
                if each == *envelope { forged.to_vec() } else { honestly(each, message) }
            };
            assert_no_harm(stage, envelope.from, &run(1, &mut replace))
        };
        let blamed = |check: Check| {
            vec![Fault::With(stage.parties[envelope.from].name.clone(), check.into())]
        };
        assert_eq!(
            faults_with(&[&message.bytes[..], &[0]].concat()),
            blamed(Check::Malformed("trailing bytes"))
        );

        for (forgery, forged) in message.forgeries(earlier) {
            // Only the first view is the same in two runs.
            if forged == message.bytes {
                assert_eq!((envelope.round, forgery.name), (0, "view"));
                continue;
            }
            let (faults, context) = (faults_with(&forged), (protocol, envelope, &forgery));
            match guard(protocol, envelope.round, &forgery) {
                Some(Check::Parts) => assert_eq!(faults, [Check::Parts.into()], "{context:?}"),
                Some(check) => assert_eq!(faults, blamed(check), "{context:?}"),
                None => {
                    let is_blameless =
                        |fault: &Fault| matches!(fault, Fault::With(_, Abort::OutOfStep));
                    assert!(
                        !faults.is_empty() && faults.iter().all(is_blameless),
                        "{context:?}: {faults:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn every_field_of_every_message_on_secp256k1() {
    let stage = Stage::new(3, CurveId::Secp256k1);
    PROTOCOLS.into_iter().for_each(|protocol| cheat_on_each_field(&stage, protocol));
}

#[test]
fn every_field_of_every_message_on_p256() {
    let stage = Stage::new(3, CurveId::P256);
    [Protocol::Keygen, Protocol::Replace(&[1])]
        .into_iter()
        .for_each(|protocol| cheat_on_each_field(&stage, protocol));
}

#[test]
fn a_cheat_that_plays_a_whole_other_run_toward_one_party_gets_nobody_blamed() {
    let stage = Stage::new(3, CurveId::Secp256k1);
    for (protocol, cheat) in
        PROTOCOLS.into_iter().flat_map(|protocol| (0..3).map(move |cheat| (protocol, cheat)))
    {
        // Its other self starts alike, so their greetings are the same, and then draws anew.
        let (victim, mut other_run) = ((cheat + 1) % 3, Vec::new());
        let mut record = |envelope, message| {
            other_run.push((envelope, honestly(envelope, message)));
            other_run[other_run.len() - 1].1.clone()
        };
        meet(stage.start(protocol, &mut seeded(1)), &mut record, &mut seeded(2));
        let mut two_faced =
            |envelope: Envelope, message| match (envelope.from, envelope.to) == (cheat, victim) {
                true => other_run.iter().find(|(each, _)| *each == envelope).unwrap().1.clone(),
                false => honestly(envelope, message),
            };
        let endings = meet(stage.start(protocol, &mut seeded(1)), &mut two_faced, &mut seeded(3));
        let faults = assert_no_harm(&stage, cheat, &endings);
        // An import draws nothing after its greeting.
        assert_eq!(faults.is_empty(), protocol == Protocol::Import, "{protocol:?}");
        assert!(
            faults.iter().all(|fault| !matches!(fault, Fault::With(_, Abort::Cheat(_)))),
            "{faults:?}"
        );
    }
}

type C = Secp256k1;

/// The faults of the honest two, when the dealer at position 1 commits to what `cheat` makes.
fn faults_with_dealer(cheat: fn(&View, Rng) -> Dealer<C>) -> Vec<Fault> {
    let (stage, rng) = (Stage::new(3, CurveId::Secp256k1), &mut seeded(4));
    let start = |group: &Group| {
        View::greet(group, group.transcript("test"), rng, move |view, rng| {
            let own = view.group.own;
            let dealer = if own == 1 { cheat(&view, rng) } else { Dealer::new(&view.by(own), rng) };
            Ok(deal(view, dealer, name("key"), KeySpec::default()))
        })
    };
    let rounds = groups(&name("test"), &stage.parties).iter().map(start).collect();
    assert_no_harm(&stage, 1, &meet(rounds, &mut honestly, rng))
}

#[test]
fn a_dealer_must_prove_its_own_point_and_deal_from_the_line_that_it_committed_to() {
    let both = |check: Check| vec![Fault::With(name("p01"), check.into()); 2];
    let unproven = |view: &View, rng: Rng| {
        let (mut dealer, other) = (Dealer::<C>::new(&view.by(1), rng), Witness::<C>::random(rng));
        (dealer.dealing.constant.point, dealer.constant) = (other.point, other.scalar);
        dealer
    };
    assert_eq!(faults_with_dealer(unproven), both(Check::Proof));
    assert_eq!(faults_with_dealer(|view, rng| Dealer::new(&view.by(0), rng)), both(Check::Proof));
    let off_the_line = |view: &View, rng: Rng| {
        let mut dealer = Dealer::<C>::new(&view.by(1), rng);
        dealer.dealing.slope = Witness::<C>::random(rng).point;
        dealer
    };
    assert_eq!(faults_with_dealer(off_the_line), both(Check::Share));
}

#[test]
fn lines_that_cancel_make_no_key() {
    let (point, zero) =
        (Point::<C>::from(Witness::<C>::random(&mut seeded(5)).point), Point::<C>::IDENTITY);
    let is_refused = |constant, slope| {
        KeyShare::new(&Default::default(), 0, &Line::<C> { constant, slope }, 3, [0; 32]).is_err()
    };
    assert!(!is_refused(point, point));
    assert!(
        is_refused(zero, point)
            && is_refused(point, zero)
            && is_refused(point + point + point, -point)
    );
}
