//! Each format against its standard's own examples, and what must be refused.
#![cfg(test)]

mod ethereum;
mod psbt;
mod wallet;

use bitcoin::secp256k1::{Secp256k1, SecretKey};
use twinsign_chains::Expansion;
use twinsign_core::api::{Item, Payload};
use twinsign_core::key::{Deriver, Epoch, KeyInfo, KeySpec, KeyState, Origin, PublicKey};

/// The key of EIP-155's example.
fn key() -> KeyInfo {
    let secret = SecretKey::from_slice(&[0x46; 32]).unwrap();
    KeyInfo {
        id: [0; 16],
        name: "key".parse().unwrap(),
        spec: KeySpec::default(),
        parties: Vec::new(),
        public_key: PublicKey(secret.public_key(&Secp256k1::new()).serialize()),
        chain_code: [7; 32],
        epoch: Epoch([0; 16]),
        origin: Origin::Imported,
        state: KeyState::Enabled,
        state_version: 0,
    }
}

fn expand_with(key: &KeyInfo, item: Item) -> Result<Expansion, String> {
    Expansion::of(&mut Deriver::new(key), &[item]).map_err(|cause| cause.to_string())
}

fn expand(payload: Payload) -> Result<Expansion, String> {
    expand_with(&key(), payload.into())
}

#[track_caller]
fn assert_refused(result: Result<Expansion, String>, cause: &str) {
    let error = result.err().unwrap_or_else(|| panic!("it passed, and not with {cause:?}"));
    assert!(error.contains(cause), "{cause:?} is not in: {error}");
}
