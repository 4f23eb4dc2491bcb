//! What a PSBT's inputs spend, and which of its inputs and outputs are ours.

use std::collections::BTreeMap;

use bitcoin::bip32::{ChildNumber, KeySource};
use bitcoin::psbt::Input;
use bitcoin::{OutPoint, Script, TxOut, secp256k1};
use twinsign_core::Invalid;
use twinsign_core::key::{Deriver, Path, PublicKey};

use super::address::Form;

/// Few enough to search, so that nobody can hide coins among them.
const CHANGE_INDEXES: u32 = 1_000_000;

pub struct Spent {
    pub output: TxOut,
    /// The whole earlier transaction is there, and hashes to the id that the input names. A bare
    /// amount can be false, which two signing rounds turn into a huge fee (CVE-2020-14199).
    pub is_proven: bool,
}

impl Spent {
    pub fn by(input: &Input, outpoint: OutPoint) -> Result<Option<Self>, Invalid> {
        let Some(earlier) = &input.non_witness_utxo else {
            return Ok(input.witness_utxo.clone().map(|output| Self { output, is_proven: false }));
        };
        let output = earlier
            .output
            .get(outpoint.vout as usize)
            .filter(|_| earlier.compute_txid() == outpoint.txid);
        let output = output.ok_or_else(|| {
            Invalid::new("its `non_witness_utxo` is not the transaction that it spends")
        })?;
        if input.witness_utxo.as_ref().is_some_and(|claimed| claimed != output) {
            return Err(Invalid::new("its `witness_utxo` differs from the output that it spends"));
        }
        Ok(Some(Self { output: output.clone(), is_proven: true }))
    }
}

pub struct Ours {
    pub path: Path,
    pub key: PublicKey,
    pub form: Form,
}

/// Finds our key in a script by deriving it. A PSBT's own word is only a hint of where to look.
pub struct Finder<'a, 'b> {
    deriver: &'a mut Deriver<'b>,
    base: &'a Path,
    base_key: PublicKey,
}

impl<'a, 'b> Finder<'a, 'b> {
    pub fn new(deriver: &'a mut Deriver<'b>, base: &'a Path) -> Result<Self, Invalid> {
        Ok(Self { base_key: deriver.derive(base)?.public_key(), deriver, base })
    }

    pub fn find(
        &mut self,
        script: &Script,
        hints: &BTreeMap<secp256k1::PublicKey, KeySource>,
    ) -> Option<Ours> {
        if let Some(form) = Form::of(script, &self.base_key) {
            return Some(Ours { path: self.base.clone(), key: self.base_key, form });
        }
        let (key, form, hinted) = hints.iter().find_map(|(key, (_, hinted))| {
            let key = PublicKey(key.serialize());
            Form::of(script, &key).map(|form| (key, form, hinted.as_ref()))
        })?;
        // A wallet's hardened steps lead to the key that it knows, which is our root or the base.
        let below = hinted.rsplit(ChildNumber::is_hardened).next().unwrap_or_default();
        let below = || below.iter().map(|&step| u32::from(step));
        let under_base = (!self.base.is_root())
            .then(|| self.base.steps().iter().copied().chain(below()).collect());
        let mut paths = [Some(below().collect()), under_base]
            .into_iter()
            .flatten()
            .filter_map(Path::from_steps);
        let path = paths.find(|path| {
            self.deriver.derive(path).is_ok_and(|derived| derived.public_key() == key)
        })?;
        Some(Ours { path, key, form })
    }
}

/// Whether a wallet that holds `input` would find change at `output`: at the same path, or on the
/// same account's change branch. Coins at any other path may be ours only in name.
pub fn is_change_of(input: &Path, output: &Path) -> bool {
    let account = input.steps().split_last_chunk::<2>().map_or(&[][..], |(account, _)| account);
    input == output
        || matches!(output.steps().strip_prefix(account), Some(&[1, index]) if index < CHANGE_INDEXES)
}
