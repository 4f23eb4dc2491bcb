//! The audit log's format: JSON Lines, in which each line holds the SHA-256 of the line before.

mod chain;
mod checkpoint;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use chain::{Chain, Span};
pub use checkpoint::Checkpoint;

use crate::Invalid;
use crate::api::{Approval, Name, Terms};
use crate::key::{Epoch, KeyState};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 1.
    pub seq: u64,
    /// Seconds since the Unix epoch, by the daemon's clock.
    pub time: u64,
    #[serde(flatten)]
    pub event: Event,
    #[serde(with = "hex")]
    pub previous: [u8; 32],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// P1 released these compact signatures, or P2, which sees none, spent presignatures on it.
    Signed {
        client: Name,
        request: Approved,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        signatures: Vec<String>,
        /// What was signed, where the request's own digests are not that.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        digests: Vec<String>,
    },
    KeyCreated {
        client: Name,
        request: Approved,
        public_key: String,
    },
    /// This party has backed up and stored its share of the new epoch.
    KeyRefreshed {
        client: Name,
        request: Approved,
        epoch: Epoch,
    },
    /// Every party has signed `epoch`, so the share before it is gone.
    OldShareErased {
        key: Name,
        epoch: Epoch,
    },
    KeyStateChanged {
        client: Name,
        request: Approved,
    },
    /// From a backup, or for its state alone from the guard directory.
    KeyRestored {
        key: Name,
        epoch: Epoch,
        state: KeyState,
    },
    MasterKeyRotated,
    /// The running daemon took up a config with other clients, identities or grants.
    ClientsChanged {
        added: Vec<Name>,
        changed: Vec<Name>,
        removed: Vec<Name>,
    },
    /// The request is as it came, if it could be read. Its approval may be the fault.
    Refused {
        caller: String,
        call: String,
        code: String,
        reason: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<Approved>,
    },
    /// Refusals for lack of room, and any beyond a caller's allowance of records, are only counted.
    RefusalsCounted {
        caller: String,
        refusals: u64,
    },
    Frozen {
        scope: String,
        by: Freezer,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        client: Option<Name>,
    },
    Unfrozen {
        scope: String,
    },
    /// The daemon found its database older than it left it. Records may be missing before this.
    RolledBack,
    /// The operator removed the records up to this one, after exporting them.
    Pruned {
        through: Head,
    },
}

impl Event {
    /// The request that this party carried out.
    pub fn act(&self) -> Option<&Approved> {
        match self {
            Self::Signed { request, .. }
            | Self::KeyCreated { request, .. }
            | Self::KeyRefreshed { request, .. }
            | Self::KeyStateChanged { request, .. } => Some(request),
            _ => None,
        }
    }
}

/// Which check a peer failed is for the operator alone, so it is not in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Freezer {
    Operator,
    /// One with the `freeze` grant.
    Client,
    FailedCheck,
    /// The counters of the spending caps went back in time.
    Rollback,
    /// Found in the guard directory at start, and missing from the database.
    GuardDir,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approved {
    #[serde(flatten)]
    pub terms: Terms,
    pub approval: Approval,
}

/// The last record of a log so far. The default is that of an empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    #[serde(with = "hex")]
    pub hash: [u8; 32],
}

impl Head {
    pub fn of(seq: u64, line: &str) -> Self {
        Self { seq, hash: Sha256::digest(line).into() }
    }

    /// Gives the event's line, and moves on to it.
    pub fn append(&mut self, time: u64, event: Event) -> Result<String, Invalid> {
        let record = Record { seq: self.seq + 1, time, event, previous: self.hash };
        let line = to_line(&record)?;
        *self = Self::of(record.seq, &line);
        Ok(line)
    }
}

fn to_line(value: &impl Serialize) -> Result<String, Invalid> {
    serde_json::to_string(value).map_err(|cause| Invalid::new(cause.to_string()))
}
