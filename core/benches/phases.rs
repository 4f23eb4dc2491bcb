//! The CPU time and traffic of each protocol phase, for both parties, without a network.
//!
//! Times are medians, and are also given in V: one k256 ECDSA verification in the same run.
//! Arguments name the multiplications to measure, which are otherwise all.

use std::collections::VecDeque;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use k256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use k256::ecdsa::{Signature, SigningKey};
use rand::RngExt;
use twinsign_core::api::{HashFunction, Identity, Item};
use twinsign_core::key::{KeyKind, KeySpec, MtaId, Scheme};
use twinsign_core::protocol::{
    Batch, Group, NewKey, Next, Pair, PairSetup, Party, Presigner, Role, Round, Step, answer, ask,
    generate_key,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ROUNDS: usize = 31;
const SLOW_ROUNDS: usize = 5;

/// The microseconds that each party spent, and the bytes that both sent.
#[derive(Clone, Copy, Default)]
struct Cost {
    micros: [f64; 2],
    bytes: f64,
}

impl Cost {
    fn time<T>(&mut self, role: Role, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.micros[role as usize] += start.elapsed().as_secs_f64() * 1e6;
        result
    }

    fn per(self, count: usize) -> Self {
        let count = count as f64;
        Self { micros: self.micros.map(|time| time / count), bytes: self.bytes / count }
    }

    fn plus(self, other: Self) -> Self {
        let micros = [0, 1].map(|party| self.micros[party] + other.micros[party]);
        Self { micros, bytes: self.bytes + other.bytes }
    }

    fn total(&self) -> f64 {
        self.micros.iter().sum()
    }
}

fn median(rounds: usize, mut measure: impl FnMut() -> Result<Cost>) -> Result<Cost> {
    let mut costs = (0..rounds).map(|_| measure()).collect::<Result<Vec<_>>>()?;
    costs.sort_by(|a, b| a.total().total_cmp(&b.total()));
    Ok(costs[rounds / 2])
}

/// Runs both parties to the end.
fn run<T>(mut start: impl FnMut(Role) -> Result<Step<T>>) -> Result<([T; 2], Cost)> {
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

fn keygen(pair: &Pair, spec: KeySpec) -> Result<([NewKey; 2], Cost)> {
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

fn one_verification() -> Result<f64> {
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

/// Makes the pair's setup and one stream on it.
fn setups(pair: &Pair, scheme: Scheme, report: &impl Fn(&str, Cost)) -> Result<[Presigner; 2]> {
    let (rng, rounds) = (&mut rand::rng(), if scheme.mta.is_slow() { SLOW_ROUNDS } else { ROUNDS });
    let (mut setups, mut streams) = (Vec::new(), Vec::new());
    let once = median(rounds, || {
        let (made, cost) = run(|role| Ok(PairSetup::make(pair, role, scheme, rng)))?;
        setups = made.into();
        Ok(cost)
    })?;
    if scheme.mta.is_slow() {
        report("setup, once a pair", once);
    }
    let each = median(rounds, || {
        let (made, cost) = run(|role| Ok(Presigner::set_up(pair, &setups[role as usize], rng)))?;
        streams.push(made);
        Ok(cost)
    })?;
    report("setup, once a stream", each);
    Ok(streams.pop().ok_or("no setup")?)
}

fn signing(
    pair: &Pair,
    spec: KeySpec,
    ends: &mut [Option<Presigner>; 2],
    report: &impl Fn(&str, Cost),
) -> Result<()> {
    let (rng, kind, mta) = (&mut rand::rng(), spec.kind, spec.scheme.mta);
    let (count, rounds) = (Batch::max_len(mta), if mta.is_slow() { SLOW_ROUNDS } else { ROUNDS });
    let (keys, _) = keygen(pair, spec)?;

    let mut batches = Vec::new();
    let offline = median(2 * rounds, || {
        let ([(p1, batch1), (p2, batch2)], cost) = run(|role| {
            let (key, end) = (&keys[role as usize], ends[role as usize].take().ok_or("no setup")?);
            Ok(end.presign(&key.info, &key.share, count, rng)?)
        })?;
        *ends = [Some(p1), Some(p2)];
        batches.push([batch1.presignatures, batch2.presignatures]);
        Ok(cost.per(count))
    })?;
    report(&format!("{kind}: presign"), offline);

    for size in [1, count] {
        let online = median(rounds, || {
            let [mut p1, mut p2] = batches.pop().ok_or("no presignatures")?;
            let mut cost = Cost::default();
            while !p1.is_empty() {
                let item = |_| Item::message(HashFunction::Sha256, rng.random::<[u8; 32]>());
                let targets = keys[0].info.targets(&(0..size).map(item).collect::<Vec<_>>())?;
                let (p1, p2) = (p1.drain(..size).collect(), p2.drain(..size).collect());
                let (pending, question) = cost.time(Role::P1, || ask(spec, p1, &targets, rng))?;
                let question = question.into_bytes();
                let reply = cost.time(Role::P2, || answer(spec, p2, &targets, &question, rng))?;
                let reply = reply.into_bytes();
                cost.time(Role::P1, || pending.finish(&reply, rng))?;
                cost.bytes += (question.len() + reply.len()) as f64;
            }
            Ok(cost.per(count))
        })?;
        report(&format!("{kind}: online, {size} a request"), online);
        report(&format!("{kind}: in all, {size} a request"), offline.plus(online));
    }
    Ok(())
}

fn main() -> Result<()> {
    let rng = &mut rand::rng();
    let mut party = |name: &str| {
        name.parse().map(|name| Party { name, identity: Identity::generate(rng).public() })
    };
    let pair = Pair { deployment: "bench".parse()?, p1: party("p1")?, p2: party("p2")? };

    let v = one_verification()?;
    println!("V = {v:.1} µs. Presigning and signing are per signature.\n");
    println!("{:<32}{:>12}{:>12}{:>12}{:>10}", "phase", "P1 µs", "P2 µs", "both, V", "bytes");
    let report = |phase: &str, cost: Cost| {
        let Cost { micros: [p1, p2], bytes } = cost;
        println!("{phase:<32}{p1:>12.1}{p2:>12.1}{:>12.2}{bytes:>10.0}", cost.total() / v);
    };

    report("keygen", median(ROUNDS, || Ok(keygen(&pair, KeySpec::default())?.1))?);

    let curve =
        std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(Scheme::default().curve);
    let named: Vec<MtaId> = std::env::args().filter_map(|arg| arg.parse().ok()).collect();
    for &mta in if named.is_empty() { MtaId::ALL } else { &named } {
        println!("\n{mta}");
        let scheme = Scheme { mta, curve };
        let mut ends = setups(&pair, scheme, &report)?.map(Some);
        for &kind in KeyKind::ALL {
            signing(&pair, KeySpec { kind, scheme }, &mut ends, &report)?;
        }
    }
    Ok(())
}
