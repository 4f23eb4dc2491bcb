//! Cheats that need the cheat's own state, which an edit in transit cannot reach.

use super::*;
use crate::curve::Secp256k1;
use crate::protocol::tests::{honestly, run, seeded};
use crate::protocol::wire::unpack;
use crate::protocol::{Abort, Packed};

type C = Secp256k1;

fn start() -> Run {
    let name = "key".parse().unwrap();
    Run { transcript: Transcript::new("test"), name, spec: KeySpec::default(), parties: Vec::new() }
}

#[test]
fn p1_cannot_commit_to_a_point_whose_logarithm_it_has_not_proved() {
    let (rng, context) = (&mut seeded(1), start().transcript.by(Role::P1));
    let (_, mut rogue) = Contribution::<C>::new(&context, rng);
    rogue.share.point = Witness::<C>::random(rng).point;
    let f1 = pack(&Commitment::to(&context, &rogue));
    let open = move |_: Contribution<C>, _: Rng| Ok(Step::send(pack(&rogue), Step::done(())));
    let outcome =
        run(Step::send(f1, Step::awaiting(0, open)), p2::<C>(start()), &mut honestly, rng);
    assert_eq!(outcome.err(), Some((Role::P2, Abort::Cheat(Check::Proof))));
}

#[test]
fn a_proof_made_for_the_other_role_is_refused() {
    let rng = &mut seeded(2);
    let reflected =
        pack(&Contribution::<C>::new(&start().transcript.by(Role::P1), rng).1).into_bytes();
    let mut reflect = |from, message: Packed| {
        if from == Role::P2 { reflected.clone() } else { message.into_bytes() }
    };
    let outcome = run(p1::<C>(start(), rng), p2::<C>(start()), &mut reflect, rng);
    assert_eq!(outcome.err(), Some((Role::P1, Abort::Cheat(Check::Proof))));
}

#[test]
fn shares_that_cancel_make_no_key() {
    let (x1, own) = Contribution::<C>::new(&start().transcript, &mut seeded(3));
    let mut peer: Contribution<C> = unpack(&pack(&own).into_bytes(), 0).unwrap();
    peer.share.point = -own.share.point;
    let share = KeyShare::new(&x1, &peer.share.point);
    assert_eq!(start().finish(&own, &peer, share).err(), Some(Check::Degenerate));
}
