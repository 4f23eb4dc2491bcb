//! Runs two parties in one process.

use std::collections::VecDeque;

use twinsign_core::Rng;
use twinsign_core::protocol::{Abort, Next, Packed, Pair, Party, Role, Step};

use crate::{identity, name};

pub fn pair() -> Pair {
    let party = |text, seed| Party { name: name(text), identity: identity(seed).public() };
    Pair { deployment: name("test"), p1: party("p1", 1), p2: party("p2", 2) }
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
