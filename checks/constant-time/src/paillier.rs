//! Paillier's pair setup is made outside Valgrind, because a search for primes is not constant-time.

use std::fs;
use std::path::Path;

use rand::SeedableRng;
use rand::rngs::StdRng;
use twinsign_core::key::{CurveId, MtaId, Scheme};
use twinsign_core::protocol::{Packed, PairSetup, Role};
use twinsign_fuzz::parties::{pair, run};

use crate::memcheck::classify;

pub const SCHEME: Scheme = Scheme { curve: CurveId::Secp256k1, mta: MtaId::Paillier };

const MODULUS: usize = 384;
/// After the id, and N̂, s and t: the two safe primes, and λ.
const TRAPDOOR: usize = 16 + 3 * MODULUS;

pub fn write_setups(file: &Path) {
    let [mut greetings, mut rest] = [1, 2].map(StdRng::seed_from_u64);
    let make = |role| PairSetup::make(&pair(), role, SCHEME, &mut greetings);
    let setups = run(make, Packed::into_bytes, &mut rest).unwrap();
    fs::write(file, setups.map(|setup| setup.to_bytes().to_vec()).concat()).unwrap();
}

/// With every prime and λ marked secret.
pub fn read_setups(file: &Path) -> [PairSetup; 2] {
    let mut bytes = fs::read(file).unwrap();
    let len = bytes.len() / 2;
    let (p1, p2) = bytes.split_at_mut(len);
    classify(&mut p2[len - MODULUS..]);
    [(Role::P1, p1), (Role::P2, p2)].map(|(role, bytes)| {
        classify(&mut bytes[TRAPDOOR..][..2 * MODULUS]);
        PairSetup::from_bytes(role, SCHEME, bytes).unwrap()
    })
}
