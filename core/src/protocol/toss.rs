//! A coin toss: P1 commits to a seed, P2 sends its own, and P1 opens.

use super::opening::Commitment;
use super::transcript::Transcript;
use super::wire::{impl_wire, pack};
use super::{Role, Step};
use crate::{Rng, Secret, random_bytes};

pub(super) struct Toss {
    seed: Secret<[u8; 32]>,
}
impl_wire!(Toss { seed });

impl Toss {
    pub fn new(rng: Rng) -> Self {
        Self { seed: Secret::new(random_bytes(rng)) }
    }

    pub fn joint(run: &Transcript, first: &Self, second: &Self) -> Transcript {
        run.with_bytes("p1 seed", &*first.seed).with_bytes("p2 seed", &*second.seed)
    }
}

/// Gives a transcript that holds both seeds, so neither party chose what is drawn from it.
pub(super) fn toss(run: Transcript, role: Role, rng: Rng) -> Step<Transcript> {
    let own = Toss::new(rng);
    if role == Role::P1 { p1(run, own) } else { p2(run, own) }
}

fn p1(run: Transcript, own: Toss) -> Step<Transcript> {
    let commitment = pack(&Commitment::to(&run.by(Role::P1), &own));
    let open = move |peer: Toss, _: Rng| {
        Ok(Step::send(pack(&own), Step::done(Toss::joint(&run, &own, &peer))))
    };
    Step::send(commitment, Step::awaiting(0, open))
}

fn p2(run: Transcript, own: Toss) -> Step<Transcript> {
    Step::awaiting(0, move |commitment: Commitment, _| {
        Ok(Step::send(
            pack(&own),
            Step::awaiting(0, move |peer: Toss, _| {
                commitment.check(&run.by(Role::P1), &peer)?;
                Ok(Step::done(Toss::joint(&run, &peer, &own)))
            }),
        ))
    })
}
