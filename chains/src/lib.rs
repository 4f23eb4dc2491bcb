//! Ethereum and Bitcoin: from a request's items to the digests to sign, to what they would spend,
//! and from the signatures back to what a chain takes. The client and each daemon run it themselves.
//!
//! The libraries for these formats bring curve crates of their own, so only bytes cross this border.

mod bitcoin;
mod effects;
mod ethereum;

use twinsign_core::Invalid;
use twinsign_core::api::{Item, Payload, PayloadKind, SignRequest, Target};
use twinsign_core::key::{CurveId, Deriver, Path, Signature};

pub use self::bitcoin::{Addresses, InputOutcome, Network, fingerprint};
pub use self::effects::{Asset, Chain, Effects, Payment, Recipient, Unknown};
pub use alloy_primitives::U256 as Amount;

/// What a request comes to.
pub struct Expansion {
    /// In the order of the items. A PSBT has one for each input of ours, and any other item has one.
    pub targets: Vec<Target>,
    parts: Vec<(PayloadKind, Path, Decoded)>,
}

enum Decoded {
    Opaque,
    Transaction(Box<ethereum::Transaction>),
    EthereumMessage,
    TypedData(Option<Chain>),
    Psbt(Box<bitcoin::Signable>),
}

/// One item's result, in the form that its chain takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// The raw transaction, the 65 bytes r, s and v, or the PSBT. Empty for a hash or a plain message.
    pub signed: Vec<u8>,
    /// For a PSBT.
    pub inputs: Vec<InputOutcome>,
    /// For a PSBT whose inputs are now all complete: the raw transaction.
    pub transaction: Option<Vec<u8>>,
}

impl Expansion {
    pub fn of(deriver: &mut Deriver, items: &[Item]) -> Result<Self, Invalid> {
        let mut expansion = Self {
            targets: Vec::with_capacity(items.len()),
            parts: Vec::with_capacity(items.len()),
        };
        for (index, item) in items.iter().enumerate() {
            let decoded = expansion.decode(deriver, item).map_err(|cause| match items.len() {
                1 => cause,
                _ => cause.within(format_args!("items[{index}]")),
            })?;
            if expansion.targets.len() > SignRequest::MAX_ITEMS {
                return Err(too_many_signatures());
            }
            expansion.parts.push((item.payload.kind(), item.path.clone(), decoded));
        }
        Ok(expansion)
    }

    fn decode(&mut self, deriver: &mut Deriver, item: &Item) -> Result<Decoded, Invalid> {
        let kind = item.payload.kind();
        if !kind.is_opaque() && deriver.curve() != CurveId::Secp256k1 {
            return Err(Invalid::new(format!(
                "only a key on secp256k1 signs a payload of kind {kind}"
            )));
        }
        let (preimage, decoded) = match &item.payload {
            Payload::Hash(_) | Payload::Message(..) => {
                self.targets.push(deriver.target(item)?);
                return Ok(Decoded::Opaque);
            }
            Payload::Psbt(bytes) => {
                let signable =
                    bitcoin::Signable::decode(deriver, &item.path, bytes, &mut self.targets)?;
                return Ok(Decoded::Psbt(signable.into()));
            }
            Payload::EthereumTransaction(json) => {
                let transaction = ethereum::Transaction::decode(json)?;
                (transaction.preimage(), Decoded::Transaction(transaction.into()))
            }
            Payload::EthereumMessage(message) => {
                (ethereum::message_preimage(message), Decoded::EthereumMessage)
            }
            Payload::EthereumTypedData(json) => {
                let (preimage, chain) = ethereum::typed_data_preimage(json)?;
                (preimage, Decoded::TypedData(chain))
            }
        };
        // As a message, because this party has built it, and so a `messages` key may sign it.
        let target = deriver.target(&ethereum::keccak_item(preimage).at(item.path.clone()))?;
        if let Decoded::Transaction(transaction) = &decoded {
            transaction.check_sender(target.key())?;
        }
        self.targets.push(target);
        Ok(decoded)
    }

    /// Whether the items are all hashes or plain messages.
    pub fn is_opaque(&self) -> bool {
        self.parts.iter().all(|(kind, ..)| kind.is_opaque())
    }

    /// For each item.
    pub fn effects(&self) -> impl Iterator<Item = Effects> {
        self.parts.iter().map(|(kind, path, decoded)| {
            let unknown = |why| Effects::unknown(*kind, path, why);
            match decoded {
                Decoded::Opaque => {
                    unknown("a bare hash or message could stand for any transaction")
                }
                Decoded::EthereumMessage => {
                    unknown("a signed message can authorise a contract to do anything")
                }
                Decoded::TypedData(chain) => Effects {
                    chain: chain.ok_or(Unknown::from("its domain has no chainId")),
                    ..unknown("typed data can authorise a contract to do anything")
                },
                Decoded::Transaction(transaction) => transaction.effects(path),
                Decoded::Psbt(signable) => signable.effects(),
            }
        })
    }

    /// Takes a verified signature for each target, and gives an outcome for each item.
    pub fn finish(&self, mut signatures: &[Signature]) -> Result<Vec<Outcome>, Invalid> {
        let finish = |(_, _, decoded): &(_, _, Decoded)| {
            let count = if let Decoded::Psbt(signable) = decoded { signable.len() } else { 1 };
            let own =
                signatures.split_off(..count).ok_or_else(|| Invalid::new("too few signatures"))?;
            let signed = match decoded {
                Decoded::Opaque => Vec::new(),
                Decoded::Transaction(transaction) => transaction.signed(&own[0])?,
                Decoded::EthereumMessage | Decoded::TypedData(_) => {
                    ethereum::rsv(&own[0])?.as_bytes().into()
                }
                Decoded::Psbt(signable) => return signable.finish(own),
            };
            Ok(Outcome { signed, ..Outcome::default() })
        };
        self.parts.iter().map(finish).collect()
    }
}

fn too_many_signatures() -> Invalid {
    Invalid::new(format!("a request may come to {} signatures; split it", SignRequest::MAX_ITEMS))
}

/// A library's message may quote the input.
fn quoting(what: &str, cause: impl std::fmt::Display) -> Invalid {
    Invalid::new(format!("{what}: {:.200}", twinsign_core::printable(&cause.to_string())))
}
