//! Each target is a module with a `check` that must hold for any bytes, and `seeds` that reach deep into it.
//! libFuzzer drives them for minutes, and the tests below for a moment.

pub mod audit;
pub mod chains;
pub mod grpc;
pub mod key_files;
pub mod parties;
pub mod protocol;
pub mod stored;
pub mod text;

use rand::SeedableRng;
use rand::rngs::StdRng;
use twinsign_core::api::{Identity, Name};

/// A target's name, its check and its seeds.
pub type Target = (&'static str, fn(&[u8]), fn() -> Vec<Vec<u8>>);

pub const TARGETS: [Target; 7] = [
    ("audit", audit::check, audit::seeds),
    ("chains", chains::check, chains::seeds),
    ("grpc", grpc::check, grpc::seeds),
    ("key_files", key_files::check, key_files::seeds),
    ("protocol", protocol::check, protocol::seeds),
    ("stored", stored::check, stored::seeds),
    ("text", text::check, text::seeds),
];

fn identity(seed: u64) -> Identity {
    Identity::generate(&mut StdRng::seed_from_u64(seed))
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use rand::seq::IndexedRandom;

    use super::*;

    #[test]
    fn every_check_holds_for_seeded_mutations() {
        for (target, check, seeds) in TARGETS {
            let (mut rng, seeds) = (StdRng::seed_from_u64(1), seeds());
            seeds.iter().for_each(|seed| check(seed));
            for _ in 0..if target == "protocol" { 100 } else { 3000 } {
                let mut data = seeds.choose(&mut rng).unwrap().clone();
                let at = rng.random_range(0..data.len());
                match rng.random_range(0..5) {
                    0 => data.truncate(at),
                    1 => data.insert(at, rng.random()),
                    2 => drop(data.remove(at)),
                    _ => data[at] = rng.random(),
                }
                check(&data);
            }
        }
    }
}
