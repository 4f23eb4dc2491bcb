//! Everything about a request that affects its result. A client approves this, and the audit log
//! keeps it, so an approval can be checked again from the log alone.

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::{HashFunction, IdentityKey, Name, PayloadKind, RequestId};
use crate::key::{Epoch, KeySpec, KeyState, Path, PublicKey};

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
    CreateKey {
        #[serde(flatten)]
        spec: KeySpec,
        /// Empty for all the parties that the daemons are configured with.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        parties: Vec<Name>,
    },
    ImportKey {
        #[serde(flatten)]
        spec: KeySpec,
        import: ImportTerms,
    },
    /// Good only while the key is in that epoch, so it cannot be replayed.
    RefreshKey {
        from_epoch: Epoch,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        newcomers: Vec<Newcomer>,
    },
    /// Good only while the key's version is lower, so it cannot be replayed.
    SetKeyState {
        state: KeyState,
        state_version: u64,
    },
    Sign {
        items: Vec<ItemTerms>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImportTerms {
    pub public_key: PublicKey,
    #[serde(with = "hex")]
    pub chain_code: [u8; 32],
    pub shares: Vec<PublicShare>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicShare {
    pub party: Name,
    pub point: PublicKey,
}

/// A party that holds no share, and is to get one from two that do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newcomer {
    pub party: Name,
    pub identity_key: IdentityKey,
}

/// A payload appears as its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ItemTerms {
    pub path: Path,
    pub kind: PayloadKind,
    /// `None` for a bare hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash_function: Option<HashFunction>,
    #[serde(with = "hex")]
    pub digest: [u8; 32],
}

impl Action {
    /// How many of a key's parties must show this before it counts as done.
    pub fn parties_needed(&self, parties: usize) -> usize {
        match self {
            Self::Sign { .. } | Self::SetKeyState { state: KeyState::Enabled, .. } => 2,
            // Any two parties sign, so a key stops only once all but one refuse.
            Self::SetKeyState { state: KeyState::Disabled | KeyState::PendingDeletion, .. } => {
                parties.saturating_sub(1).max(2)
            }
            _ => parties,
        }
    }
}

impl Terms {
    pub fn operation(&self) -> &'static str {
        match self.action {
            Action::CreateKey { .. } => "create_key",
            Action::ImportKey { .. } => "import_key",
            Action::RefreshKey { .. } => "refresh_key",
            Action::SetKeyState { .. } => "set_key_state",
            Action::Sign { .. } => "sign",
        }
    }

    pub(super) fn fields(&self, deployment: &Name) -> Fields {
        let mut fields = Fields::new("twinsign/approval/v1");
        fields.push(deployment.as_str()).push(self.operation());
        fields.push(self.request_id.as_str()).push(self.key.as_str());
        match &self.action {
            Action::CreateKey { spec, parties } => {
                fields.push_all(spec.as_strs()).push_text(parties.len());
                for party in parties {
                    fields.push(party.as_str());
                }
            }
            Action::ImportKey { spec, import: ImportTerms { public_key, chain_code, shares } } => {
                fields
                    .push_all(spec.as_strs())
                    .push(public_key.0)
                    .push(chain_code)
                    .push_text(shares.len());
                for PublicShare { party, point } in shares {
                    fields.push(party.as_str()).push(point.0);
                }
            }
            Action::RefreshKey { from_epoch, newcomers } => {
                fields.push(from_epoch.0).push_text(newcomers.len());
                for Newcomer { party, identity_key } in newcomers {
                    fields.push(party.as_str()).push(identity_key.as_bytes());
                }
            }
            Action::SetKeyState { state, state_version } => {
                fields.push(state.as_str()).push_text(state_version);
            }
            Action::Sign { items } => {
                fields.push_text(items.len());
                for ItemTerms { path, kind, hash_function, digest } in items {
                    let function = hash_function.map_or("", HashFunction::as_str);
                    fields.push_text(path).push(kind.as_str()).push(function).push(digest);
                }
            }
        }
        fields
    }
}
