//! Everything about a request that affects its result. A client approves this, and the audit log
//! keeps it, so an approval can be checked again from the log alone.

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::{HashFunction, Name, RequestId};
use crate::key::{CurveId, KeyKind, MtaId, Path};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub request_id: RequestId,
    pub key: Name,
    #[serde(flatten)]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Action {
    CreateKey { curve: CurveId, kind: KeyKind, mta: MtaId },
    Sign { items: Vec<ItemTerms> },
}

/// A message appears as its digest, which is all of it that affects the signature.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemTerms {
    pub path: Path,
    /// `None` for a bare hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash_function: Option<HashFunction>,
    #[serde(with = "hex")]
    pub digest: [u8; 32],
}

impl Terms {
    pub fn operation(&self) -> &'static str {
        match self.action {
            Action::CreateKey { .. } => "create_key",
            Action::Sign { .. } => "sign",
        }
    }

    pub(super) fn fields(&self, deployment: &Name) -> Fields {
        let mut fields = Fields::new("twinsign/approval/v1");
        fields.push(deployment.as_str()).push(self.operation());
        fields.push(self.request_id.as_str()).push(self.key.as_str());
        match &self.action {
            Action::CreateKey { curve, kind, mta } => {
                fields.push(curve.as_str()).push(kind.as_str()).push(mta.as_str());
            }
            Action::Sign { items } => {
                fields.push_text(items.len());
                for ItemTerms { path, hash_function, digest } in items {
                    let (kind, function) =
                        hash_function.map_or(("hash", ""), |f| ("message", f.as_str()));
                    fields.push_text(path).push(kind).push(function).push(digest);
                }
            }
        }
        fields
    }
}
