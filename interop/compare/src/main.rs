//! Times twinsign and its peers by turns in one thread, verifies every signature, and writes
//! the table and the chart of `docs/performance.md`.

mod cggmp;
mod dkls;
#[path = "../../../core/benches/phases/driver.rs"]
mod driver;
mod ours;
mod report;

use k256::ecdsa::signature::Verifier;
use k256::ecdsa::{Signature, VerifyingKey};
use twinsign_core::key::KeyKind;

use self::driver::{Result, one_verification};
use self::report::Row;

/// The machine's speed drifts, so every turn times everything, and V too.
const TURNS: usize = 15;

/// Both parties' microseconds for each signature.
struct Timing {
    /// Before the message is known.
    offline: f64,
    online: f64,
}

/// It has its key and its setup, and times a few signatures at each call.
type Contender = Box<dyn FnMut() -> Result<Timing>>;

/// `compact` is r and s, on the SHA-256 of `message`.
fn verify(public_key: &[u8], message: &[u8], compact: &[u8]) -> Result<()> {
    Ok(VerifyingKey::from_sec1_bytes(public_key)?
        .verify(message, &Signature::from_slice(compact)?)?)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() -> Result<()> {
    let ours = [
        ("twinsign, hashes key", ours::new(KeyKind::Hashes)?),
        ("twinsign, messages key", ours::new(KeyKind::Messages)?),
    ];
    let peers =
        [("dkls23-secp256k1 0.6.2", dkls::new()?), ("cggmp24 0.7.0-alpha.3", cggmp::new()?)];
    let first_peer = ours.len();
    let mut contenders: Vec<_> = ours.into_iter().chain(peers).collect();

    let mut turns = Vec::new();
    for _ in 0..TURNS {
        let timings = contenders.iter_mut().map(|(_, time)| time()).collect::<Result<Vec<_>>>()?;
        turns.push((one_verification()?, timings));
    }
    let total = |timing: &Timing| timing.offline + timing.online;
    let fastest_peer =
        |timings: &[Timing]| timings[first_peer..].iter().map(total).fold(f64::MAX, f64::min);
    let row = |(index, (name, _)): (usize, &(&'static str, _))| {
        let in_v = |part: fn(&Timing) -> f64| {
            median(turns.iter().map(|(v, timings)| part(&timings[index]) / v))
        };
        Row {
            name,
            offline: in_v(|timing| timing.offline),
            online: in_v(|timing| timing.online),
            total: in_v(total),
            speed: median(
                turns.iter().map(|(_, timings)| fastest_peer(timings) / total(&timings[index])),
            ),
        }
    };
    let rows: Vec<_> = contenders.iter().enumerate().map(row).collect();
    report::write(&rows, median(turns.iter().map(|(v, _)| *v)))
}
