//! The CPU time and traffic of each protocol phase, for both parties, without a network.
//!
//! Times are medians, and are also given in V: one k256 ECDSA verification in the same run.
//! Arguments name the multiplications to measure, which are otherwise all.

mod driver;

use rand::RngExt;
use twinsign_core::api::{HashFunction, Item};
use twinsign_core::key::{KeyKind, KeySpec, MtaId, Scheme};
use twinsign_core::protocol::{Batch, Pair, PairSetup, Presigner};

use self::driver::{
    Cost, ROUNDS, Result, keygen, median, one_verification, pair, presign, run, sign,
};

const SLOW_ROUNDS: usize = 5;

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
        let (pools, cost) = presign(&keys, ends, count)?;
        batches.push(pools);
        Ok(cost.per(count))
    })?;
    report(&format!("{kind}: presign"), offline);

    for size in [1, count] {
        let online = median(rounds, || {
            let mut pools = batches.pop().ok_or("no presignatures")?;
            let mut cost = Cost::default();
            while !pools[0].is_empty() {
                let item = |_| Item::message(HashFunction::Sha256, rng.random::<[u8; 32]>());
                let targets = keys[0].info.targets(&(0..size).map(item).collect::<Vec<_>>())?;
                sign(spec, &mut pools, &targets, &mut cost)?;
            }
            Ok(cost.per(count))
        })?;
        report(&format!("{kind}: online, {size} a request"), online);
        report(&format!("{kind}: in all, {size} a request"), offline.plus(online));
    }
    Ok(())
}

fn main() -> Result<()> {
    let pair = pair()?;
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
