//! Runs both parties in this process, and times each. `interop/compare` uses it too.

use std::collections::VecDeque;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use k256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use k256::ecdsa::{Signature, SigningKey};
use rand::RngExt;
use twinsign_core::api::{Identity, Target};
use twinsign_core::key::{self, KeySpec};
use twinsign_core::protocol::{
    Group, NewKey, Next, Pair, Party, Presignature, Presigner, Role, Round, Step, answer, ask,
    generate_key,
};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub const ROUNDS: usize = 31;

/// The microseconds that each party spent, and the bytes that both sent.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub micros: [f64; 2],
    pub bytes: f64,
}

impl Cost {
    pub fn time<T>(&mut self, role: Role, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.micros[role as usize] += start.elapsed().as_secs_f64() * 1e6;
        result
    }

    pub fn per(self, count: usize) -> Self {
        let count = count as f64;
        Self { micros: self.micros.map(|time| time / count), bytes: self.bytes / count }
    }

    pub fn plus(self, other: Self) -> Self {
        let micros = [0, 1].map(|party| self.micros[party] + other.micros[party]);
        Self { micros, bytes: self.bytes + other.bytes }
    }

    pub fn total(&self) -> f64 {
        self.micros.iter().sum()
    }
}

pub fn median(rounds: usize, mut measure: impl FnMut() -> Result<Cost>) -> Result<Cost> {
    let mut costs = (0..rounds).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|a, b| a.total().total_cmp(&b.total()));
    Ok(costs[rounds / 2])
}

/// Runs both parties to the end.
pub fn run<T>(mut start: impl FnMut(Role) -> Result<Step<T>>) -> Result<([T; 2], Cost)> {
    let mut cost = Cost::default();
    let mut steps = VecDeque::new();
    for role in [Role::P1, Role::P2] {
        steps.push_back((role, cost.time(role, || start(role))?));
    }
    let mut inboxes = [VecDeque::new(), VecDeque::new()];
    let mut outputs = [None, None];
    while let Some((role, Step { send, next })) = steps.pop_front() {
        if let Some(message) = send.map(|message| message.into_bytes()) {
            cost.bytes += message.len() as f64;
            inboxes[1 - role as usize].push_back(message);
        }
        match next {
            Next::Done(output) => outputs[role as usize] = Some(output),
            Next::Await(awaiting) => steps.push_back(match inboxes[role as usize].pop_front() {
                Some(message) => {
                    (role, cost.time(role, || awaiting.receive(&message, &mut rand::rng()))?)
                }
                None => (role, Step { send: None, next: Next::Await(awaiting) }),
            }),
        }
    }
    let [Some(p1), Some(p2)] = outputs else { return Err("a party did not finish".into()) };
    Ok(([p1, p2], cost))
}

pub fn keygen(pair: &Pair, spec: KeySpec) -> Result<([NewKey; 2], Cost)> {
    let (mut cost, name, parties) =
        (Cost::default(), "bench".parse()?, [pair.p1.clone(), pair.p2.clone()]);
    let mut start = |role: Role| {
        let group = Group::new(&pair.deployment, parties.to_vec(), &parties[role as usize].name)?;
        Result::Ok(cost.time(role, || generate_key(&group, &name, spec, &mut rand::rng())))
    };
    let mut rounds = [start(Role::P1)?, start(Role::P2)?];
    loop {
        rounds = match rounds {
            [Round::Done(p1), Round::Done(p2)] => return Ok(([p1, p2], cost)),
            [Round::Exchange(mut to_p2, p1), Round::Exchange(mut to_p1, p2)] => {
                let [to_p1, to_p2] =
                    [to_p1.remove(0), to_p2.remove(0)].map(|each| each.into_bytes());
                cost.bytes += (to_p1.len() + to_p2.len()) as f64;
                [
                    cost.time(Role::P1, || p1.receive(&[&to_p1], &mut rand::rng()))?,
                    cost.time(Role::P2, || p2.receive(&[&to_p2], &mut rand::rng()))?,
                ]
            }
            _ => return Err("a party did not finish".into()),
        };
    }
}

pub fn one_verification() -> Result<f64> {
    let key = SigningKey::from_slice(&rand::rng().random::<[u8; 32]>())?;
    let cost = median(ROUNDS, || {
        let mut cost = Cost::default();
        for _ in 0..64 {
            let hash: [u8; 32] = rand::rng().random();
            let signature: Signature = key.sign_prehash(&hash)?;
            cost.time(Role::P1, || {
                key.verifying_key().verify_prehash(black_box(&hash), &signature)
            })?;
        }
        Ok(cost.per(64))
    });
    Ok(cost?.total())
}

pub fn pair() -> Result<Pair> {
    let party = |name: &str| {
        name.parse()
            .map(|name| Party { name, identity: Identity::generate(&mut rand::rng()).public() })
    };
    Ok(Pair { deployment: "bench".parse()?, p1: party("p1")?, p2: party("p2")? })
}

pub fn presign(
    keys: &[NewKey; 2],
    ends: &mut [Option<Presigner>; 2],
    count: usize,
) -> Result<([Vec<Presignature>; 2], Cost)> {
    let ([(p1, batch1), (p2, batch2)], cost) = run(|role| {
        let (key, end) = (&keys[role as usize], ends[role as usize].take().ok_or("no setup")?);
        Ok(end.presign(&key.info, &key.share, count, &mut rand::rng())?)
    })?;
    *ends = [Some(p1), Some(p2)];
    Ok(([batch1.presignatures, batch2.presignatures], cost))
}

/// One request, from the front of each party's presignatures.
pub fn sign(
    spec: KeySpec,
    pools: &mut [Vec<Presignature>; 2],
    targets: &[Target],
    cost: &mut Cost,
) -> Result<Vec<key::Signature>> {
    let ([p1, p2], rng) =
        (pools.each_mut().map(|pool| pool.drain(..targets.len()).collect()), &mut rand::rng());
    let (pending, question) = cost.time(Role::P1, || ask(spec, p1, targets, rng))?;
    let question = question.into_bytes();
    let reply = cost.time(Role::P2, || answer(spec, p2, targets, &question, rng))?.into_bytes();
    cost.bytes += (question.len() + reply.len()) as f64;
    Ok(cost.time(Role::P1, || pending.finish(&reply, rng))?)
}
