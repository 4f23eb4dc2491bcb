//! Runs several parties in one process.

use std::collections::VecDeque;

use twinsign_core::Rng;
use twinsign_core::protocol::{
    Abort, Fault, Group, NewKey, Next, Packed, Pair, Party, Role, Round, Step, give_shares,
    receive_share,
};

use crate::{identity, name};

fn party(number: u64) -> Party {
    Party { name: name(&format!("p{number}")), identity: identity(number).public() }
}

pub fn pair() -> Pair {
    Pair { deployment: name("test"), p1: party(1), p2: party(2) }
}

/// Runs the pair and a third party. Every message passes through `carry`.
pub fn meet(
    mut start: impl FnMut(usize, &Group) -> Round<NewKey>,
    mut carry: impl FnMut(Packed) -> Vec<u8>,
    rng: Rng,
) -> Result<[NewKey; 3], Fault> {
    let parties = [1, 2, 3].map(party);
    let group =
        |own: usize| Group::new(&name("test"), parties.to_vec(), &parties[own].name).unwrap();
    let mut rounds = [0, 1, 2].map(|own| start(own, &group(own)));
    loop {
        let [Round::Exchange(a, first), Round::Exchange(b, second), Round::Exchange(c, third)] =
            rounds
        else {
            return Ok(rounds.map(|round| {
                if let Round::Done(key) = round { key } else { panic!("a party still waits") }
            }));
        };
        let [a, b, c] = [a, b, c].map(|sent| sent.into_iter().map(&mut carry).collect::<Vec<_>>());
        rounds = [
            first.receive(&[&b[0], &c[0]], rng)?,
            second.receive(&[&a[0], &c[1]], rng)?,
            third.receive(&[&a[1], &b[1]], rng)?,
        ];
    }
}

/// p3 is the newcomer.
pub fn replace(keys: &[NewKey; 3], own: usize, group: &Group, rng: Rng) -> Round<NewKey> {
    let (NewKey { info, share }, newcomers) = (&keys[own], [name("p3")]);
    match own {
        2 => receive_share(group, info, share.sharing(), &newcomers, rng).unwrap(),
        _ => give_shares(group, info, share, &newcomers, rng).unwrap(),
    }
}

/// Every message passes through `carry`.
pub fn run<T>(
    mut start: impl FnMut(Role) -> Step<T>,
    mut carry: impl FnMut(Packed) -> Vec<u8>,
    rng: Rng,
) -> Result<[T; 2], Abort> {
    let (mut parties, mut in_flight) = ([None, None], VecDeque::new());
    let mut steps = vec![(1, start(Role::P2)), (0, start(Role::P1))];
    loop {
        while let Some((from, Step { send, next })) = steps.pop() {
            in_flight.extend(send.map(|message| (1 - from, carry(message))));
            parties[from] = Some(next);
        }
        let Some((to, message)) = in_flight.pop_front() else { break };
        let Some(Next::Await(party)) = parties[to].take() else { panic!("nobody waits for this") };
        steps.push((to, party.receive(&message, rng)?));
    }
    let [Some(Next::Done(p1)), Some(Next::Done(p2))] = parties else {
        panic!("a party still waits")
    };
    Ok([p1, p2])
}
