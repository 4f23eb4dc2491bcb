use twinsign_chains::{InputOutcome, Outcome};
use twinsign_core::Invalid;
use twinsign_core::api::{Approval, Item, Payload, SignRequest};
use twinsign_core::key::Signature;

use crate::enums::Numbered;
use crate::{convert_all, not_negative, v1};

impl From<Approval> for v1::Approval {
    fn from(approval: Approval) -> Self {
        Self {
            client_key: approval.client.into(),
            expire_time_seconds: approval.expires_at.cast_signed(),
            signature: approval.signature.into(),
        }
    }
}

impl TryFrom<&v1::Approval> for Approval {
    type Error = Invalid;

    fn try_from(approval: &v1::Approval) -> Result<Self, Invalid> {
        Ok(Self {
            client: Invalid::unless_sized("an approval's client key", &approval.client_key)?,
            expires_at: not_negative("expire_time_seconds", approval.expire_time_seconds)?,
            signature: Invalid::unless_sized("an approval's signature", &approval.signature)?,
        })
    }
}

impl From<&Item> for v1::Item {
    fn from(item: &Item) -> Self {
        let payload = match &item.payload {
            Payload::Hash(hash) => v1::item::Payload::Hash(hash.into()),
            Payload::Message(function, data) => v1::item::Payload::Message(v1::Message {
                data: data.clone(),
                hash_function: function.number(),
            }),
            Payload::EthereumTransaction(json) => {
                v1::item::Payload::EthereumTransaction(json.clone())
            }
            Payload::EthereumMessage(data) => v1::item::Payload::EthereumMessage(data.clone()),
            Payload::EthereumTypedData(json) => v1::item::Payload::EthereumTypedData(json.clone()),
            Payload::Psbt(bytes) => v1::item::Payload::Psbt(bytes.clone()),
        };
        Self { path: item.path.to_string(), payload: Some(payload) }
    }
}

impl TryFrom<&v1::Item> for Item {
    type Error = Invalid;

    fn try_from(item: &v1::Item) -> Result<Self, Invalid> {
        let payload = match &item.payload {
            Some(v1::item::Payload::Hash(hash)) => {
                Payload::Hash(Invalid::unless_sized("a hash", hash)?)
            }
            Some(v1::item::Payload::Message(message)) => Payload::Message(
                Numbered::from_number(message.hash_function)?,
                message.data.clone(),
            ),
            Some(v1::item::Payload::EthereumTransaction(json)) => {
                Payload::EthereumTransaction(json.clone())
            }
            Some(v1::item::Payload::EthereumMessage(data)) => {
                Payload::EthereumMessage(data.clone())
            }
            Some(v1::item::Payload::EthereumTypedData(json)) => {
                Payload::EthereumTypedData(json.clone())
            }
            Some(v1::item::Payload::Psbt(bytes)) => Payload::Psbt(bytes.clone()),
            None => {
                return Err(Invalid::new("an item needs a hash or a message, or another payload"));
            }
        };
        Ok(Self { path: item.path.parse()?, payload })
    }
}

impl From<v1::SignRequest> for v1::BatchSignRequest {
    fn from(v1::SignRequest { key_name, item, request_id, approval }: v1::SignRequest) -> Self {
        Self { key_name, items: vec![item.unwrap_or_default()], request_id, approval }
    }
}

impl From<v1::BatchSignResponse> for v1::SignResponse {
    fn from(mut response: v1::BatchSignResponse) -> Self {
        Self { signature: response.signatures.into_iter().next(), outcome: response.outcomes.pop() }
    }
}

impl From<Outcome> for v1::Outcome {
    fn from(Outcome { signed, inputs, transaction }: Outcome) -> Self {
        let input = |input| v1::InputOutcome {
            outcome: Some(match input {
                InputOutcome::Signed(path) => {
                    v1::input_outcome::Outcome::SignedAtPath(path.to_string())
                }
                InputOutcome::Untouched(why) => v1::input_outcome::Outcome::UntouchedBecause(why),
            }),
        };
        Self {
            signed,
            inputs: inputs.into_iter().map(input).collect(),
            transaction: transaction.unwrap_or_default(),
        }
    }
}

impl v1::BatchSignRequest {
    pub fn new(request: &SignRequest, approval: Approval) -> Self {
        Self {
            key_name: request.key().to_string(),
            items: request.items().iter().map(Into::into).collect(),
            request_id: request.id().to_string(),
            approval: Some(approval.into()),
        }
    }
}

impl TryFrom<&v1::BatchSignRequest> for SignRequest {
    type Error = Invalid;

    fn try_from(request: &v1::BatchSignRequest) -> Result<Self, Invalid> {
        Self::check_count(request.items.len())?;
        let items = convert_all("items", request.items.iter().collect())?;
        Self::new(request.request_id.parse()?, request.key_name.parse()?, items)
    }
}

impl v1::Signature {
    pub fn new(digest: &[u8; 32], signature: &Signature) -> Self {
        Self {
            digest: digest.into(),
            r: signature.r.into(),
            s: signature.s.into(),
            recovery_id: signature.recovery_id.into(),
            compact: signature.compact().into(),
            der: signature.der(),
        }
    }
}

impl TryFrom<v1::Signature> for Signature {
    type Error = Invalid;

    fn try_from(signature: v1::Signature) -> Result<Self, Invalid> {
        let out_of_range = |_| Invalid::new("the recovery id is out of range");
        Ok(Self {
            r: Invalid::unless_sized("r", &signature.r)?,
            s: Invalid::unless_sized("s", &signature.s)?,
            recovery_id: signature.recovery_id.try_into().map_err(out_of_range)?,
        })
    }
}
