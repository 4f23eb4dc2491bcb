//! A signing request, which unlike the others holds more than its terms.

use super::{Action, Item, ItemTerms, Name, RequestId, Terms};
use crate::Invalid;

/// Items for one key, within the limits below.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SignRequest {
    id: RequestId,
    key: Name,
    items: Vec<Item>,
}

impl SignRequest {
    pub const MAX_ITEMS: usize = 1024;
    /// For all the payloads of one request together.
    pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

    pub fn new(id: RequestId, key: Name, items: Vec<Item>) -> Result<Self, Invalid> {
        Self::check_count(items.len())?;
        if items.iter().map(|item| item.payload.bytes().len()).sum::<usize>()
            > Self::MAX_MESSAGE_BYTES
        {
            return Err(Invalid::new(format!(
                "the messages and transactions of one request may total {} bytes; split the batch, or sign a hash",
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

    pub fn id(&self) -> &RequestId {
        &self.id
    }

    pub fn key(&self) -> &Name {
        &self.key
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn terms(&self) -> Terms {
        let items = self.items.iter().map(|Item { path, payload }| ItemTerms {
            path: path.clone(),
            kind: payload.kind(),
            hash_function: payload.hash_function(),
            digest: payload.digest(),
        });
        let action = Action::Sign { items: items.collect() };
        Terms { request_id: self.id.clone(), key: self.key.clone(), action }
    }
}
