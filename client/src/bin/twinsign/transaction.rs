//! The forms of `sign` whose result is more than a signature.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use twinsign_client::{HashFunction, InputOutcome, Outcome, Payload, SignedItems};

use crate::payload::read_message;
use crate::sign::describe;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// An Ethereum transaction as JSON; - for stdin. Gives the raw signed transaction
    #[arg(long, value_name = "FILE", group = "payload", conflicts_with = "hash")]
    ethereum_transaction: Option<PathBuf>,
    /// The exact bytes of this file, as an EIP-191 message
    #[arg(long, value_name = "FILE", group = "payload", conflicts_with = "hash")]
    ethereum_message: Option<PathBuf>,
    /// EIP-712 typed data as JSON
    #[arg(long, value_name = "FILE", group = "payload", conflicts_with = "hash")]
    ethereum_typed_data: Option<PathBuf>,
    /// A PSBT in binary, base64 or hex. Gives it in base64, with this key's inputs signed
    #[arg(long, value_name = "FILE", group = "payload", conflicts_with = "hash")]
    psbt: Option<PathBuf>,
}

impl Args {
    pub fn payload(&self) -> Result<Option<Payload>> {
        let text = |file: &PathBuf| {
            String::from_utf8(read_message(file)?)
                .ok()
                .with_context(|| format!("{} is not UTF-8 text", file.display()))
        };
        Ok(Some(match self {
            Self { ethereum_transaction: Some(file), .. } => {
                Payload::EthereumTransaction(text(file)?)
            }
            Self { ethereum_message: Some(file), .. } => {
                Payload::EthereumMessage(read_message(file)?)
            }
            Self { ethereum_typed_data: Some(file), .. } => Payload::EthereumTypedData(text(file)?),
            Self { psbt: Some(file), .. } => Payload::Psbt(read_message(file)?),
            _ => return Ok(None),
        }))
    }

    pub fn describe(&self, SignedItems { signatures, outcomes }: &SignedItems) -> Result<Value> {
        let mut record = describe(signatures.first().context("no signature came back")?);
        // Nodes insist on the 0x.
        let with_0x = |bytes: &[u8]| Value::from(format!("0x{}", hex::encode(bytes)));
        match outcomes.first() {
            None => {}
            Some(outcome) if self.psbt.is_some() => return Ok(describe_psbt(outcome)),
            Some(Outcome { signed, .. }) if self.ethereum_transaction.is_some() => {
                record["transaction_hash"] = with_0x(&HashFunction::Keccak256.digest(signed));
                record["raw_transaction"] = with_0x(signed);
            }
            Some(Outcome { signed, .. }) => record["ethereum_signature"] = with_0x(signed),
        }
        Ok(record)
    }
}

fn describe_psbt(Outcome { signed, inputs, transaction }: &Outcome) -> Value {
    let (mut ours, mut others) = (Vec::new(), Vec::new());
    for (index, input) in inputs.iter().enumerate() {
        match input {
            InputOutcome::Signed(path) => ours.push(json!({ "input": index, "path": path })),
            InputOutcome::Untouched(reason) => {
                others.push(json!({ "input": index, "reason": reason }))
            }
        }
    }
    let raw = transaction.as_ref().map(hex::encode);
    json!({ "signed": ours, "untouched": others, "psbt": BASE64_STANDARD.encode(signed), "raw_transaction": raw })
}
