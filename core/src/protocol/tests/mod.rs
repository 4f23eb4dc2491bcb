//! Runs both parties in one process, with a hook through which a test edits their messages.

mod cheating;
mod fields;
mod forgery;
mod honest;
mod lifecycle;
mod p256;
mod slow;

use std::collections::VecDeque;
use std::sync::OnceLock;

use rand::SeedableRng;
use rand::rngs::StdRng;

pub(crate) use self::fields::{
    Cheat, Forgery, Layout, assert_all_differ, assert_every_field_is_checked,
};
use super::*;
use crate::api::{HashFunction, Identity, Item, Target};
use crate::key::{CurveId, KeyKind, KeySpec, MtaId, Scheme, Signature};

/// Sees each message in the order sent, with its sender.
pub(crate) type Tamper<'a> = &'a mut dyn FnMut(Role, Packed) -> Vec<u8>;

/// The party that aborted, and why.
pub(crate) type Outcome<T> = Result<T, (Role, Abort)>;

pub(crate) fn honestly(_: Role, message: Packed) -> Vec<u8> {
    message.into_bytes()
}

pub(crate) fn seeded(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

pub(crate) fn run<A, B>(
    p1: Step<A>,
    p2: Step<B>,
    tamper: Tamper,
    rng: &mut StdRng,
) -> Outcome<(A, B)> {
    let mut in_flight = VecDeque::new();
    let mut post = |from: Role, message: Option<Packed>, in_flight: &mut VecDeque<_>| {
        in_flight.extend(message.map(|message| (from, tamper(from, message))));
    };
    post(Role::P1, p1.send, &mut in_flight);
    post(Role::P2, p2.send, &mut in_flight);
    let (mut p1, mut p2) = (p1.next, p2.next);
    while let Some((from, message)) = in_flight.pop_front() {
        if from == Role::P2 {
            let step = deliver(p1, &message, rng).map_err(|abort| (Role::P1, abort))?;
            post(Role::P1, step.send, &mut in_flight);
            p1 = step.next;
        } else {
            let step = deliver(p2, &message, rng).map_err(|abort| (Role::P2, abort))?;
            post(Role::P2, step.send, &mut in_flight);
            p2 = step.next;
        }
    }
    match (p1, p2) {
        (Next::Done(a), Next::Done(b)) => Ok((a, b)),
        _ => panic!("a party still waits"),
    }
}

fn deliver<T>(party: Next<T>, message: &[u8], rng: &mut StdRng) -> Result<Step<T>, Abort> {
    match party {
        Next::Await(awaiting) => awaiting.receive(message, rng),
        Next::Done(_) => panic!("a message for a party that has finished"),
    }
}

pub(crate) fn pair(rng: &mut StdRng) -> Pair {
    let mut party = |name: &str| Party {
        name: name.parse().unwrap(),
        identity: Identity::generate(rng).public(),
    };
    Pair { deployment: "test".parse().unwrap(), p1: party("p1"), p2: party("p2") }
}

fn meet(
    pair: &Pair,
    mut start: impl FnMut(usize, &Group, &mut StdRng) -> Round<NewKey>,
    rng: &mut StdRng,
) -> (NewKey, NewKey) {
    let groups = group::tests::groups(&pair.deployment, &[pair.p1.clone(), pair.p2.clone()]);
    let rounds = groups.iter().enumerate().map(|(index, group)| start(index, group, rng)).collect();
    <[_; 2]>::try_from(group::tests::succeed(rounds, rng)).ok().unwrap().into()
}

pub(crate) fn keygen(pair: &Pair, spec: KeySpec, rng: &mut StdRng) -> (NewKey, NewKey) {
    meet(pair, |_, group, rng| generate_key(group, &"key".parse().unwrap(), spec, rng), rng)
}

pub(crate) fn refresh(pair: &Pair, keys: &(NewKey, NewKey), rng: &mut StdRng) -> (NewKey, NewKey) {
    let keys = [&keys.0, &keys.1];
    meet(
        pair,
        |own, group, rng| refresh_key(group, &keys[own].info, &keys[own].share, rng).unwrap(),
        rng,
    )
}

pub(crate) fn on(mta: MtaId) -> Scheme {
    Scheme { mta, ..Scheme::default() }
}

pub(crate) fn make_pair_setups(scheme: Scheme, tamper: Tamper) -> Outcome<[PairSetup; 2]> {
    let rng = &mut seeded(7);
    let pair = pair(rng);
    let [p1, p2] = [Role::P1, Role::P2].map(|role| PairSetup::make(&pair, role, scheme, rng));
    run(p1, p2, tamper, rng).map(Into::into)
}

/// Made once, and passed through their stored form.
pub(crate) fn pair_setups(scheme: Scheme) -> &'static [PairSetup; 2] {
    static MADE: [OnceLock<[PairSetup; 2]>; 8] = [const { OnceLock::new() }; 8];
    MADE[4 * scheme.curve as usize + scheme.mta as usize].get_or_init(|| {
        let reload =
            |made: PairSetup| PairSetup::from_bytes(made.role, made.scheme, &made.to_bytes());
        make_pair_setups(scheme, &mut honestly).unwrap().map(|made| reload(made).unwrap())
    })
}

pub(crate) fn set_up(
    pair: &Pair,
    scheme: Scheme,
    tamper: Tamper,
    rng: &mut StdRng,
) -> Outcome<(Presigner, Presigner)> {
    let [p1, p2] = pair_setups(scheme).each_ref().map(|setup| Presigner::set_up(pair, setup, rng));
    run(p1, p2, tamper, rng)
}

/// A pair with one key.
pub(crate) struct Signers {
    pub pair: Pair,
    pub keys: (NewKey, NewKey),
    presigners: Option<(Presigner, Presigner)>,
    pub rng: StdRng,
}

impl Signers {
    pub fn new(kind: KeyKind, seed: u64) -> Self {
        Self::of(KeySpec { kind, ..KeySpec::default() }, seed)
    }

    pub fn of(spec: KeySpec, seed: u64) -> Self {
        let mut rng = seeded(seed);
        let pair = pair(&mut rng);
        let keys = keygen(&pair, spec, &mut rng);
        Self { pair, keys, presigners: None, rng }
    }

    pub fn with(pair: Pair, keys: (NewKey, NewKey)) -> Self {
        Self { pair, keys, presigners: None, rng: seeded(0) }
    }

    /// A share does not depend on the multiplication.
    pub fn with_mta(mut self, mta: MtaId) -> Self {
        (self.keys.0.info.spec.scheme.mta, self.keys.1.info.spec.scheme.mta) = (mta, mta);
        self
    }

    pub fn presign(&mut self, count: usize, tamper: Tamper) -> Outcome<(Batch, Batch)> {
        let Self { pair, keys, presigners, rng } = self;
        let (p1, p2) = presigners
            .take()
            .unwrap_or_else(|| set_up(pair, keys.0.info.spec.scheme, &mut honestly, rng).unwrap());
        let p1 = p1.presign(&keys.0.info, &keys.0.share, count, rng).unwrap();
        let p2 = p2.presign(&keys.1.info, &keys.1.share, count, rng).unwrap();
        let ((p1, batch1), (p2, batch2)) = run(p1, p2, tamper, rng)?;
        *presigners = Some((p1, p2));
        Ok((batch1, batch2))
    }

    pub fn sign(&mut self, items: &[Item], tamper: Tamper) -> Outcome<Vec<Signature>> {
        let batches = self.presign(items.len(), &mut honestly).unwrap();
        self.sign_with(batches, items, tamper)
    }

    pub fn sign_with(
        &mut self,
        (p1, p2): (Batch, Batch),
        items: &[Item],
        tamper: Tamper,
    ) -> Outcome<Vec<Signature>> {
        let (spec, targets) = (self.keys.0.info.spec, self.targets(items));
        let rng = &mut self.rng;
        let (pending, question) = ask(spec, p1.presignatures, &targets, rng).unwrap();
        let answer = answer(spec, p2.presignatures, &targets, &tamper(Role::P1, question), rng)
            .map_err(|abort| (Role::P2, abort))?;
        pending.finish(&tamper(Role::P2, answer), rng).map_err(|abort| (Role::P1, abort))
    }

    pub fn targets(&self, items: &[Item]) -> Vec<Target> {
        self.keys.0.info.targets(items).unwrap()
    }
}

pub(crate) fn messages(count: usize) -> Vec<Item> {
    (0..count).map(|index| Item::message(HashFunction::Sha256, index.to_string())).collect()
}
