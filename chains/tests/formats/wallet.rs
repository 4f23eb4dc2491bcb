//! Builds PSBTs from an xpub, as a watch-only wallet does, with rust-bitcoin's own derivation.
// Each program that includes this uses a part of it.
#![allow(dead_code, clippy::unwrap_used)]

use bitcoin::bip32::{ChildNumber, KeySource, Xpub};
use bitcoin::secp256k1::{PublicKey, Secp256k1};
use bitcoin::transaction::Version;
use bitcoin::{
    Address, Amount, CompressedPublicKey, OutPoint, Psbt, ScriptBuf, Transaction, TxIn, TxOut,
    absolute, psbt,
};

pub const STRANGER: &str = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4";

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    P2wpkh,
    P2shP2wpkh,
    P2pkh,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::P2wpkh, Self::P2shP2wpkh, Self::P2pkh];
}

pub struct Wallet(Xpub);

fn transaction(input: Vec<TxIn>, output: Vec<TxOut>) -> Transaction {
    Transaction { version: Version::TWO, lock_time: absolute::LockTime::ZERO, input, output }
}

pub fn empty() -> Psbt {
    Psbt::from_unsigned_tx(transaction(vec![], vec![])).unwrap()
}

pub fn pay(psbt: &mut Psbt, address: &str, sats: u64) {
    let script_pubkey = address.parse::<Address<_>>().unwrap().assume_checked().script_pubkey();
    psbt.unsigned_tx.output.push(TxOut { value: Amount::from_sat(sats), script_pubkey });
    psbt.outputs.push(psbt::Output::default());
}

impl Wallet {
    pub fn new(xpub: &str) -> Self {
        Self(xpub.parse().unwrap())
    }

    fn at(&self, form: Form, path: &[u32], sats: u64) -> (TxOut, (PublicKey, KeySource)) {
        let path: Vec<_> = path.iter().copied().map(ChildNumber::from).collect();
        let key = self.0.derive_pub(&Secp256k1::verification_only(), &path).unwrap().public_key;
        let segwit = ScriptBuf::new_p2wpkh(&CompressedPublicKey(key).wpubkey_hash());
        let script_pubkey = match form {
            Form::P2wpkh => segwit,
            Form::P2shP2wpkh => segwit.to_p2sh(),
            Form::P2pkh => ScriptBuf::new_p2pkh(&CompressedPublicKey(key).pubkey_hash()),
        };
        (
            TxOut { value: Amount::from_sat(sats), script_pubkey },
            (key, (self.0.fingerprint(), path.into())),
        )
    }

    pub fn add_input(&self, psbt: &mut Psbt, form: Form, path: &[u32], sats: u64) {
        let (coin, hint) = self.at(form, path, sats);
        let previous_output = OutPoint { vout: psbt.inputs.len() as u32, ..OutPoint::null() };
        let earlier =
            transaction(vec![TxIn { previous_output, ..TxIn::default() }], vec![coin.clone()]);
        let previous_output = OutPoint::new(earlier.compute_txid(), 0);
        psbt.unsigned_tx.input.push(TxIn { previous_output, ..TxIn::default() });
        psbt.inputs.push(psbt::Input {
            non_witness_utxo: Some(earlier),
            witness_utxo: (form != Form::P2pkh).then_some(coin),
            bip32_derivation: [hint].into(),
            ..psbt::Input::default()
        });
    }

    pub fn add_output(&self, psbt: &mut Psbt, path: &[u32], sats: u64) {
        let (output, hint) = self.at(Form::P2wpkh, path, sats);
        psbt.unsigned_tx.output.push(output);
        psbt.outputs
            .push(psbt::Output { bip32_derivation: [hint].into(), ..psbt::Output::default() });
    }

    /// 100,000 sats from m/0/0, with change to m/1/0 and a fee of 1,000.
    pub fn payment(&self, sats: u64) -> Psbt {
        let mut psbt = empty();
        self.add_input(&mut psbt, Form::P2wpkh, &[0, 0], 100_000);
        pay(&mut psbt, STRANGER, sats);
        self.add_output(&mut psbt, &[1, 0], 99_000 - sats);
        psbt
    }
}
