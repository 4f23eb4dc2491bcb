//! Presigning in the daemon's batches, and then one signature a request.

use twinsign_core::api::{HashFunction, Item};
use twinsign_core::key::{KeyKind, KeySpec};
use twinsign_core::protocol::{Batch, PairSetup, Presigner};

use crate::driver::{Cost, Result, keygen, pair, presign, run, sign};
use crate::{Contender, Timing, verify};

const BATCHES: usize = 4;

pub fn new(kind: KeyKind) -> Result<Contender> {
    let (pair, spec) = (pair()?, KeySpec { kind, ..KeySpec::default() });
    let (keys, _) = keygen(&pair, spec)?;
    let set_up = |role| {
        Ok(Presigner::set_up(
            &pair,
            &PairSetup::empty(role, spec.scheme).ok_or("no setup")?,
            &mut rand::rng(),
        ))
    };
    let (mut ends, count) = (run(set_up)?.0.map(Some), Batch::max_len(spec.scheme.mta));
    Ok(Box::new(move || {
        let (key, mut offline, mut online) = (&keys[0].info, Cost::default(), Cost::default());
        for _ in 0..BATCHES {
            let (mut pools, cost) = presign(&keys, &mut ends, count)?;
            offline = offline.plus(cost);
            for _ in 0..count {
                let message: [u8; 32] = rand::random();
                let targets = key.targets(&[Item::message(HashFunction::Sha256, message)])?;
                verify(
                    &key.public_key.0,
                    &message,
                    &sign(spec, &mut pools, &targets, &mut online)?[0].compact(),
                )?;
            }
        }
        let [offline, online] = [offline, online].map(|cost| cost.per(BATCHES * count).total());
        Ok(Timing { offline, online })
    }))
}
