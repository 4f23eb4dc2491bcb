//! The requests that need a client's approval.

use super::fields::Fields;
use super::{Item, Name, Payload, RequestId};
use crate::Invalid;
use crate::key::KeySpec;

/// A request that a client approves by signing every field that affects the result.
pub trait Approvable {
    const OPERATION: &str;

    fn id(&self) -> &RequestId;

    fn key(&self) -> &Name;

    #[doc(hidden)]
    fn push_parameters(&self, fields: &mut Fields);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreateKeyRequest {
    pub id: RequestId,
    pub key: Name,
    pub spec: KeySpec,
}

impl Approvable for CreateKeyRequest {
    const OPERATION: &str = "create_key";

    fn id(&self) -> &RequestId {
        &self.id
    }

    fn key(&self) -> &Name {
        &self.key
    }

    fn push_parameters(&self, fields: &mut Fields) {
        for parameter in self.spec.as_strs() {
            fields.push(parameter);
        }
    }
}

/// Items for one key, within the limits below.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignRequest {
    id: RequestId,
    key: Name,
    items: Vec<Item>,
}

impl SignRequest {
    pub const MAX_ITEMS: usize = 1024;
    /// For all the messages of one request together.
    pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

    pub fn new(id: RequestId, key: Name, items: Vec<Item>) -> Result<Self, Invalid> {
        Self::check_count(items.len())?;
        let message_len = |item: &Item| match &item.payload {
            Payload::Hash(_) => 0,
            Payload::Message(_, message) => message.len(),
        };
        if items.iter().map(message_len).sum::<usize>() > Self::MAX_MESSAGE_BYTES {
            return Err(Invalid::new(format!(
                "the messages of one request may total {} bytes; split the batch, or sign a hash",
                Self::MAX_MESSAGE_BYTES
            )));
        }
        Ok(Self { id, key, items })
    }

    pub fn check_count(count: usize) -> Result<(), Invalid> {
        if (1..=Self::MAX_ITEMS).contains(&count) {
            return Ok(());
        }
        Err(Invalid::new(format!("a request takes 1 to {} items, not {count}", Self::MAX_ITEMS)))
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }
}

impl Approvable for SignRequest {
    const OPERATION: &str = "sign";

    fn id(&self) -> &RequestId {
        &self.id
    }

    fn key(&self) -> &Name {
        &self.key
    }

    fn push_parameters(&self, fields: &mut Fields) {
        fields.push_text(self.items.len());
        for item in &self.items {
            fields.push_text(&item.path);
            match &item.payload {
                Payload::Hash(hash) => fields.push("hash").push("").push(hash),
                Payload::Message(function, message) => {
                    fields.push("message").push(function.as_str()).push(message)
                }
            };
        }
    }
}
