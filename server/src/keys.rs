//! This party's key shares.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::key::KeyInfo;
use twinsign_core::protocol::{Epoch, KeyShare, NewKey};

use crate::Reply;
use crate::keyed_lock::{KeyedGuard, KeyedLock};
use crate::seal::SealingKey;
use crate::store::{Change, KeyRow, Store, StoreError};

const MAX_CACHED: usize = 10_000;

pub struct Key {
    pub info: KeyInfo,
    pub share: KeyShare,
    pub epoch: Epoch,
}

impl From<NewKey> for Key {
    fn from(NewKey { info, share }: NewKey) -> Self {
        Self { epoch: share.epoch(&info), info, share }
    }
}

/// What a name holds.
pub enum Slot {
    Free,
    /// Our share is stored, and the peer's may not be. Nothing about it has been released.
    Pending(Arc<Key>),
    /// Both shares are stored. Ours is never discarded.
    Confirmed(Arc<Key>),
}

/// The sole right to change what one name holds.
pub struct NameLock {
    _guard: KeyedGuard<Name>,
}

pub struct Keys {
    store: Store,
    sealing_key: SealingKey,
    confirmed: RwLock<HashMap<Name, Arc<Key>>>,
    names: KeyedLock<Name>,
}

impl Keys {
    pub fn new(store: Store, master_key: &SealingKey) -> Self {
        let sealing_key = master_key.derive("twinsign key shares v1", &[]);
        Self { store, sealing_key, confirmed: RwLock::default(), names: KeyedLock::default() }
    }

    /// Only a confirmed key.
    pub async fn get(&self, name: &Name) -> Reply<Arc<Key>> {
        match self.slot(name).await? {
            Slot::Confirmed(key) => Ok(key),
            Slot::Free | Slot::Pending(_) => {
                Err(Status::not_found(format!("there is no key {name}")))
            }
        }
    }

    /// Up to `limit` confirmed keys that are `wanted`, by name, starting after `after`.
    pub async fn page(
        &self,
        after: &str,
        limit: usize,
        wanted: impl Fn(&Name) -> bool,
    ) -> Reply<Vec<Arc<Key>>> {
        let (mut keys, mut after) = (Vec::new(), after.to_owned());
        while keys.len() < limit {
            let rows = self.store.keys(&after, limit.max(256) as u32).await?;
            let Some(last) = rows.last() else { break };
            after = last.info.name.to_string();
            for row in rows
                .into_iter()
                .filter(|row| row.confirmed && wanted(&row.info.name))
                .take(limit - keys.len())
            {
                keys.push(self.open(row)?);
            }
        }
        Ok(keys)
    }

    /// Fails at the first share that does not open.
    pub async fn check_all(&self) -> Reply<()> {
        let mut after = String::new();
        loop {
            let rows = self.store.keys(&after, 1000).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.info.name.to_string();
            rows.into_iter().try_for_each(|row| self.open(row).map(drop))?;
        }
    }

    pub async fn lock(&self, name: &Name) -> Reply<(NameLock, Slot)> {
        let lock = NameLock { _guard: self.names.lock(name.clone()).await };
        Ok((lock, self.slot(name).await?))
    }

    pub fn put(&self, _: &NameLock, key: &Key, confirmed: bool) -> Reply<Change> {
        let sealed_share =
            self.sealing_key.seal(&binding(&key.info, confirmed), &key.share.to_bytes())?;
        Ok(Change::PutKey(Box::new(KeyRow { info: key.info.clone(), confirmed, sealed_share })))
    }

    async fn slot(&self, name: &Name) -> Reply<Slot> {
        if let Some(key) = self.confirmed.read().get(name) {
            return Ok(Slot::Confirmed(key.clone()));
        }
        match self.store.key(name).await? {
            None => Ok(Slot::Free),
            Some(row) if !row.confirmed => Ok(Slot::Pending(self.open(row)?)),
            Some(row) => {
                let key = self.open(row)?;
                let mut cache = self.confirmed.write();
                if cache.len() >= MAX_CACHED {
                    cache.clear();
                }
                cache.insert(name.clone(), key.clone());
                Ok(Slot::Confirmed(key))
            }
        }
    }

    fn open(&self, KeyRow { info, confirmed, sealed_share }: KeyRow) -> Reply<Arc<Key>> {
        let bytes = self.sealing_key.open(&binding(&info, confirmed), &sealed_share);
        let share = bytes.and_then(|bytes| KeyShare::from_bytes(&bytes).ok());
        let share = share.ok_or_else(|| StoreError::Damaged(format!("key {}", info.name)))?;
        Ok(Arc::new(NewKey { info, share }.into()))
    }
}

/// With `confirmed` in it, no damage can make a released key look replaceable.
fn binding(info: &KeyInfo, confirmed: bool) -> Vec<u8> {
    [info.canonical_bytes(), vec![u8::from(confirmed)]].concat()
}

pub fn name_taken(name: &Name) -> Status {
    Status::already_exists(format!("key {name} already exists, and names are never reused"))
}
