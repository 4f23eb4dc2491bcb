use std::sync::Arc;

use tonic::Status;
use twinsign_core::Secret;
use twinsign_core::api::Certificate;
use twinsign_core::audit::Event;
use twinsign_core::key::{KeyInfo, KeyState};
use twinsign_core::protocol::{KeyShare, NewKey};

use crate::Reply;
use crate::backup::now_micros;
use crate::seal::SealingKey;
use crate::store::{KeyRow, StoreError};

#[derive(Clone)]
pub struct Key {
    pub info: KeyInfo,
    /// `None` once the key is deleted.
    pub share: Option<Arc<KeyShare>>,
    /// The share of a refresh that we have signed, until we see every party's signature.
    pub next: Option<Arc<KeyShare>>,
    /// Empty while the key is pending, and if it was restored from a backup of that time.
    pub certificate: Certificate,
    /// The leader has said that it never signed the share that waits here.
    pub disowned: bool,
    /// The last changes of state, oldest first, or while the key is pending, the record of its creation.
    pub acts: Arc<[Event]>,
    /// When this epoch and state became current. It only rises.
    pub revision: u64,
    /// While deletion is pending: when our own waiting period ends. Otherwise 0.
    pub deletable_at: u64,
}

impl From<NewKey> for Key {
    fn from(NewKey { info, share }: NewKey) -> Self {
        Self {
            info,
            share: Some(Arc::new(share)),
            next: None,
            certificate: Certificate::default(),
            disowned: false,
            acts: Arc::default(),
            revision: now_micros(),
            deletable_at: 0,
        }
    }
}

impl Key {
    /// Enough for a disable and the enabling that ends it, however a client repeats that.
    pub const MAX_ACTS: usize = 4;

    pub fn share(&self) -> Reply<&KeyShare> {
        let deleted = || Status::failed_precondition(format!("key {} is deleted", self.info.name));
        self.share.as_deref().ok_or_else(deleted)
    }

    pub fn check_enabled(&self) -> Reply<()> {
        match self.info.state {
            KeyState::Enabled => Ok(()),
            state => Err(Status::failed_precondition(format!("key {} is {state}", self.info.name))),
        }
    }

    /// The same key with `share` alone.
    pub fn in_epoch_of(&self, share: Arc<KeyShare>) -> Self {
        let info = KeyInfo { epoch: share.epoch(&self.info), ..self.info.clone() };
        Self {
            info,
            share: Some(share),
            next: None,
            certificate: Certificate::default(),
            disowned: false,
            ..self.revised()
        }
    }

    /// The start of any change, which will need a backup of its own.
    pub fn revised(&self) -> Self {
        Self { revision: now_micros().max(self.revision + 1), ..self.clone() }
    }

    /// Always of one length, with zeros for a share that is absent, so it is overwritten in place.
    pub(super) fn to_row(&self, key: &SealingKey, confirmed: bool) -> Reply<KeyRow> {
        let mut shares = Secret::new([0; 2 * KeyShare::LEN]);
        for (slot, share) in shares.chunks_exact_mut(KeyShare::LEN).zip([&self.share, &self.next]) {
            share.iter().for_each(|share| slot.copy_from_slice(&share.to_bytes()));
        }
        let mut row = KeyRow {
            info: self.info.clone(),
            confirmed,
            certificate: self.certificate.0.clone(),
            disowned: self.disowned,
            acts: serde_json::to_string(&*self.acts)
                .map_err(|cause| Status::internal(cause.to_string()))?,
            revision: self.revision,
            deletable_at: self.deletable_at,
            sealed_shares: Vec::new(),
        };
        row.sealed_shares = key.seal(&binding(&row), &*shares)?;
        Ok(row)
    }

    pub(super) fn from_row(key: &SealingKey, row: KeyRow) -> Reply<Self> {
        let shares = key.open(&binding(&row), &row.sealed_shares);
        let damaged = || StoreError::Damaged(format!("key {}", row.info.name));
        let shares = shares.ok_or_else(damaged)?;
        let acts: Vec<Event> = serde_json::from_str(&row.acts).map_err(|_| damaged())?;
        let mut slots = shares
            .chunks_exact(KeyShare::LEN)
            .map(|slot| KeyShare::from_bytes(slot).ok().map(Arc::new));
        Ok(Self {
            share: slots.next().flatten(),
            next: slots.next().flatten(),
            info: row.info,
            certificate: Certificate(row.certificate),
            disowned: row.disowned,
            acts: acts.into(),
            revision: row.revision,
            deletable_at: row.deletable_at,
        })
    }
}

/// With `confirmed` in it, no damage can make a released key look replaceable.
fn binding(row: &KeyRow) -> Vec<u8> {
    let flags = [row.confirmed, row.disowned].map(u8::from);
    let numbers = [row.deletable_at, row.certificate.len() as u64].map(u64::to_be_bytes);
    let info = row.info.canonical_bytes();
    [&info[..], &flags, numbers.as_flattened(), &row.certificate, row.acts.as_bytes()].concat()
}
