//! The three kinds of output that one key can spend, and their addresses.

use std::str::FromStr;

use bitcoin::address::NetworkUnchecked;
use bitcoin::hashes::{Hash, hash160};
use bitcoin::{Address, PubkeyHash, Script, ScriptBuf, WPubkeyHash};
use twinsign_core::Invalid;
use twinsign_core::key::{CurveId, DerivedKey, PublicKey};

use crate::quoting;

#[derive(Clone, Copy, Debug)]
pub struct Network(bitcoin::Network);

impl Default for Network {
    fn default() -> Self {
        Self(bitcoin::Network::Bitcoin)
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match &*text.to_ascii_lowercase() {
            "" | "mainnet" => Ok(Self::default()),
            name => name.parse().map(Self).map_err(|_| {
                Invalid::new("a network is bitcoin, testnet, testnet4, signet or regtest")
            }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    P2wpkh,
    P2shP2wpkh,
    P2pkh,
}

impl Form {
    const ALL: [Self; 3] = [Self::P2wpkh, Self::P2shP2wpkh, Self::P2pkh];

    pub fn script(self, key: &PublicKey) -> ScriptBuf {
        match self {
            Self::P2wpkh => ScriptBuf::new_p2wpkh(&WPubkeyHash::hash(&key.0)),
            Self::P2shP2wpkh => Self::P2wpkh.script(key).to_p2sh(),
            Self::P2pkh => ScriptBuf::new_p2pkh(&PubkeyHash::hash(&key.0)),
        }
    }

    /// How `script` pays `key`, if it does.
    pub fn of(script: &Script, key: &PublicKey) -> Option<Self> {
        Self::ALL.into_iter().find(|form| form.script(key) == *script)
    }
}

#[derive(Default)]
pub struct Addresses {
    pub p2wpkh: String,
    pub p2sh_p2wpkh: String,
    pub p2pkh: String,
}

impl Addresses {
    /// Only for a key on secp256k1.
    pub fn of(key: &DerivedKey, Network(network): Network) -> Option<Self> {
        let key = &(key.curve() == CurveId::Secp256k1).then(|| key.public_key())?;
        let address = |form: Form| {
            Address::from_script(&form.script(key), network).map(|each| each.to_string())
        };
        let [p2wpkh, p2sh_p2wpkh, p2pkh] = Form::ALL.map(|form| address(form).unwrap_or_default());
        Some(Self { p2wpkh, p2sh_p2wpkh, p2pkh })
    }
}

/// What a descriptor or a PSBT calls the root key.
pub fn fingerprint(root: &PublicKey) -> String {
    hex::encode(&hash160::Hash::hash(&root.0)[..4])
}

/// Of an address on any network.
pub fn script_of(text: &str) -> Result<Vec<u8>, Invalid> {
    let address = text.parse::<Address<NetworkUnchecked>>();
    let address = address.map_err(|_| {
        quoting("this is no Bitcoin address, and an Ethereum one starts with 0x", text)
    })?;
    Ok(address.assume_checked().script_pubkey().into_bytes())
}

pub fn describe(script: &[u8]) -> String {
    match Address::from_script(Script::from_bytes(script), bitcoin::Network::Bitcoin) {
        Ok(address) => address.to_string(),
        Err(_) => format!("the script {:.80}", hex::encode(script)),
    }
}
