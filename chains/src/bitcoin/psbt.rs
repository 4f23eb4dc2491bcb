//! Signs our P2WPKH, P2SH-P2WPKH and P2PKH inputs of a PSBT (BIP174).

use std::collections::HashSet;

use bitcoin::hashes::Hash;
use bitcoin::script::{Builder, PushBytesBuf};
use bitcoin::sighash::SighashCache;
use bitcoin::{EcdsaSighashType, Psbt, ScriptBuf, Transaction, TxIn, Witness, ecdsa, secp256k1};
use twinsign_core::Invalid;
use twinsign_core::api::{Item, PayloadKind, SignRequest, Target};
use twinsign_core::key::{Deriver, Path, Signature};

use super::address::Form;
use super::spending::{Finder, Ours, Spent, is_change_of};
use crate::{
    Amount, Chain, Effects, Outcome, Payment, Recipient, Unknown, quoting, too_many_signatures,
};

const MAGIC: &[u8] = b"psbt\xff";
/// Nodes relay nothing larger, and a P2PKH input's digest covers all of it.
const MAX_UNSIGNED_BYTES: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InputOutcome {
    Signed(Path),
    /// With the reason.
    Untouched(String),
}

pub struct Signable {
    psbt: Psbt,
    inputs: Vec<Result<Ours, &'static str>>,
    change_paths: Vec<Option<Path>>,
    fee: Result<Amount, Unknown>,
}

impl Signable {
    /// Adds a target for each input of ours.
    pub fn decode(
        deriver: &mut Deriver,
        base: &Path,
        bytes: &[u8],
        targets: &mut Vec<Target>,
    ) -> Result<Self, Invalid> {
        let psbt = parse(bytes)?;
        let (transaction, mut finder) = (&psbt.unsigned_tx, Finder::new(deriver, base)?);
        let (mut inputs, mut spent, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for (index, (input, TxIn { previous_output, .. })) in
            psbt.inputs.iter().zip(&transaction.input).enumerate()
        {
            let mut read = || {
                if !seen.insert(previous_output) {
                    return Err(Invalid::new("it spends the same output as an earlier one"));
                }
                let spent = Spent::by(input, *previous_output)?;
                Ok((claim(&mut finder, input, spent.as_ref())?, spent))
            };
            let (ours, output) =
                read().map_err(|cause| cause.within(format_args!("input {index} of the PSBT")))?;
            inputs.push(ours);
            spent.push(output);
        }
        let own_paths: HashSet<_> = inputs.iter().flatten().map(|ours| &ours.path).collect();
        if let Some(Err(why)) = inputs.first().filter(|_| own_paths.is_empty()) {
            return Err(Invalid::new(format!(
                "no input of the PSBT is for this key to sign; input 0 {why}"
            )));
        }
        if targets.len() + inputs.iter().flatten().count() > SignRequest::MAX_ITEMS {
            return Err(too_many_signatures());
        }
        // By every input, or one speck of dust at a hidden path would make that path count.
        let change_paths = (psbt.outputs.iter().zip(&transaction.output))
            .map(|(hints, output)| finder.find(&output.script_pubkey, &hints.bip32_derivation))
            .map(|ours| {
                Some(ours?.path).filter(|path| own_paths.iter().all(|own| is_change_of(own, path)))
            })
            .collect();
        let fee = fee(transaction, &spent)?;

        let mut sighashes = SighashCache::new(transaction);
        for (index, (ours, spent)) in inputs.iter().zip(&spent).enumerate() {
            if let (Ok(ours), Some(spent)) = (ours, spent) {
                let digest = sighash(&mut sighashes, index, ours, spent)?;
                targets.push(deriver.target(&Item::hash(digest).at(ours.path.clone()))?);
            }
        }
        Ok(Self { psbt, inputs, change_paths, fee })
    }

    /// How many inputs we sign.
    pub fn len(&self) -> usize {
        self.inputs.iter().flatten().count()
    }

    /// Others' inputs do not lessen what counts as paid.
    pub fn effects(&self) -> Effects {
        let outputs = self.psbt.unsigned_tx.output.iter().zip(&self.change_paths);
        let paying = outputs.filter(|(output, _)| {
            !output.script_pubkey.is_op_return() || output.value.to_sat() > 0
        });
        let payments = paying.map(|(output, change_path)| Payment {
            asset: Chain::Bitcoin.coin(),
            to: Recipient::Bitcoin(output.script_pubkey.to_bytes()),
            amount: Amount::from(output.value.to_sat()),
            change_path: change_path.clone(),
        });
        Effects {
            kind: PayloadKind::Psbt,
            paths: self.inputs.iter().flatten().map(|ours| ours.path.clone()).collect(),
            chain: Ok(Chain::Bitcoin),
            payments: Ok(payments.collect()),
            fee: self.fee.clone(),
        }
    }

    pub fn finish(&self, signatures: &[Signature]) -> Result<Outcome, Invalid> {
        let (mut psbt, mut transaction) = (self.psbt.clone(), self.psbt.unsigned_tx.clone());
        let (mut signatures, mut is_complete) = (signatures.iter(), true);
        for ((ours, input), complete) in
            self.inputs.iter().zip(&mut psbt.inputs).zip(&mut transaction.input)
        {
            let Some((ours, signature)) =
                ours.as_ref().ok().and_then(|ours| Some((ours, signatures.next()?)))
            else {
                is_complete &= is_final(input);
                complete.script_sig = input.final_script_sig.clone().unwrap_or_default();
                complete.witness = input.final_script_witness.clone().unwrap_or_default();
                continue;
            };
            let unusable = |cause| quoting("the signature cannot go in a PSBT", cause);
            let signature = secp256k1::ecdsa::Signature::from_compact(&signature.compact())
                .map_err(unusable)?;
            let (signature, key) = (
                ecdsa::Signature::sighash_all(signature),
                secp256k1::PublicKey::from_slice(&ours.key.0).map_err(unusable)?,
            );
            input.partial_sigs.insert(key.into(), signature);
            if ours.form == Form::P2shP2wpkh {
                input.redeem_script = Some(Form::P2wpkh.script(&ours.key));
            }
            (complete.script_sig, complete.witness) = unlocking(ours, &signature, &key);
        }
        let outcome_of = |ours: &Result<Ours, &str>| match ours {
            Ok(ours) => InputOutcome::Signed(ours.path.clone()),
            Err(why) => InputOutcome::Untouched(format!("it {why}")),
        };
        Ok(Outcome {
            signed: psbt.serialize(),
            inputs: self.inputs.iter().map(outcome_of).collect(),
            transaction: is_complete.then(|| bitcoin::consensus::serialize(&transaction)),
        })
    }
}

/// Binary, or base64 or hex as people save them.
fn parse(bytes: &[u8]) -> Result<Psbt, Invalid> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        quoting("it is no PSBT of version 0, in binary, base64 or hex", cause)
    };
    let text = || {
        String::from_utf8_lossy(bytes)
            .replace(|each: char| each.is_whitespace() || "\u{feff}\"".contains(each), "")
    };
    let psbt = match bytes
        .starts_with(MAGIC)
        .then(|| bytes.into())
        .ok_or_else(text)
        .or_else(|text| hex::decode(&text).map_err(|_| text))
    {
        Ok(binary) => Psbt::deserialize(&binary).map_err(|cause| unreadable(&cause))?,
        Err(text) => text.parse().map_err(|cause| match cause {
            bitcoin::psbt::PsbtParseError::PsbtEncoding(cause) => unreadable(&cause),
            other => unreadable(&other),
        })?,
    };
    if psbt.inputs.is_empty() || psbt.unsigned_tx.total_size() > MAX_UNSIGNED_BYTES {
        return Err(Invalid::new(format!(
            "a PSBT needs an input, and its unsigned transaction may have {MAX_UNSIGNED_BYTES} bytes"
        )));
    }
    Ok(psbt)
}

fn is_final(input: &bitcoin::psbt::Input) -> bool {
    input.final_script_sig.is_some() || input.final_script_witness.is_some()
}

/// Gives the input's key, or why it is not ours to sign. Ours, but unsafe to sign, is an error.
fn claim(
    finder: &mut Finder,
    input: &bitcoin::psbt::Input,
    spent: Option<&Spent>,
) -> Result<Result<Ours, &'static str>, Invalid> {
    let Some(spent) = spent.filter(|_| !is_final(input)) else {
        return Ok(Err(if is_final(input) {
            "is final already"
        } else {
            "does not say what it spends"
        }));
    };
    let Some(ours) = finder.find(&spent.output.script_pubkey, &input.bip32_derivation) else {
        return Ok(Err(
            "spends no P2WPKH, P2SH-P2WPKH or P2PKH output of this key, at any path that it names",
        ));
    };
    if let Some(other) = input.sighash_type.filter(|&given| given != EcdsaSighashType::All.into()) {
        return Err(Invalid::new(format!(
            "it asks for {other}, with which others could change the payment; only SIGHASH_ALL is signed"
        )));
    }
    if ours.form == Form::P2pkh && !spent.is_proven {
        return Err(Invalid::new(
            "a P2PKH input needs its `non_witness_utxo`, since its signature does not cover its amount",
        ));
    }
    Ok(Ok(ours))
}

fn sighash(
    cache: &mut SighashCache<&Transaction>,
    index: usize,
    ours: &Ours,
    spent: &Spent,
) -> Result<[u8; 32], Invalid> {
    let (all, failed) = (EcdsaSighashType::All, |cause: &dyn std::fmt::Display| {
        quoting("cannot hash an input", cause)
    });
    match ours.form {
        Form::P2pkh => {
            (cache.legacy_signature_hash(index, &spent.output.script_pubkey, all.to_u32()))
                .map(Hash::to_byte_array)
                .map_err(|cause| failed(&cause))
        }
        _ => (cache.p2wpkh_signature_hash(
            index,
            &Form::P2wpkh.script(&ours.key),
            spent.output.value,
            all,
        ))
        .map(Hash::to_byte_array)
        .map_err(|cause| failed(&cause)),
    }
}

fn unlocking(
    ours: &Ours,
    signature: &ecdsa::Signature,
    key: &secp256k1::PublicKey,
) -> (ScriptBuf, Witness) {
    let (script, witness) = (Builder::new(), Witness::p2wpkh(signature, key));
    match ours.form {
        Form::P2wpkh => (ScriptBuf::new(), witness),
        Form::P2shP2wpkh => {
            let program = PushBytesBuf::try_from(Form::P2wpkh.script(&ours.key).into_bytes());
            (script.push_slice(program.unwrap_or_default()).into_script(), witness)
        }
        Form::P2pkh => (
            script.push_slice(signature.serialize()).push_slice(ours.key.0).into_script(),
            Witness::new(),
        ),
    }
}

/// Outputs that exceed the inputs are an error.
fn fee(
    transaction: &Transaction,
    spent: &[Option<Spent>],
) -> Result<Result<Amount, Unknown>, Invalid> {
    let amount = |output: &bitcoin::TxOut| Amount::from(output.value.to_sat());
    let paid_in: Option<Amount> =
        spent.iter().map(|spent| Some(amount(&spent.as_ref()?.output))).sum();
    let paid_out: Amount = transaction.output.iter().map(amount).sum();
    if paid_in.is_some_and(|paid_in| paid_in < paid_out) {
        return Err(Invalid::new("the PSBT's outputs exceed its inputs"));
    }
    Ok(match spent.iter().position(|spent| !spent.as_ref().is_some_and(|spent| spent.is_proven)) {
        Some(index) => {
            Err(format!("the amount of input {index} is unproven; add its `non_witness_utxo`")
                .into())
        }
        None => Ok(paid_in.unwrap_or_default() - paid_out),
    })
}
