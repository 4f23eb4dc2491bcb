//! This party's key shares.

mod catch_up;
mod key;
pub mod state;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::key::{Epoch, KeyInfo};

pub use self::catch_up::{differ, other_epoch};
pub use self::key::Key;
use crate::Reply;
use crate::keyed_lock::{KeyedGuard, KeyedLock};
use crate::seal::SealingKey;
use crate::store::{Change, KeyRow, Store};

const MAX_CACHED: usize = 10_000;
const PAGE: u32 = 1000;

/// What a name holds.
pub enum Slot {
    Free,
    /// Our share is stored, and the others may not be. Nothing about it has been released.
    Pending(Arc<Key>),
    /// Every share is stored.
    Confirmed(Arc<Key>),
}

impl Slot {
    /// The key as it will be once every party has signed the share that waits here.
    pub fn waiting(&self) -> Option<Key> {
        match self {
            Self::Free => None,
            Self::Pending(key) => {
                Some(Key { acts: Arc::default(), disowned: false, ..key.revised() })
            }
            Self::Confirmed(key) => key.next.clone().map(|share| key.in_epoch_of(share)),
        }
    }

    pub fn key(&self) -> Option<&Arc<Key>> {
        match self {
            Self::Free => None,
            Self::Pending(key) | Self::Confirmed(key) => Some(key),
        }
    }
}

/// What the refill must hear of.
pub enum News {
    Stored(Arc<Key>),
    Ended(Epoch),
}

/// The sole right to change what one name holds.
pub struct NameLock {
    _guard: KeyedGuard<Name>,
}

pub struct Keys {
    store: Store,
    sealing_key: SealingKey,
    cache: RwLock<Cache>,
    names: KeyedLock<Name>,
    listener: RwLock<Option<UnboundedSender<News>>>,
}

#[derive(Default)]
struct Cache {
    confirmed: HashMap<Name, Arc<Key>>,
    changes: u64,
}

impl Keys {
    pub fn new(store: Store, master_key: &SealingKey) -> Self {
        let sealing_key = master_key.derive("twinsign key shares v1", &[]);
        Self {
            store,
            sealing_key,
            cache: RwLock::default(),
            names: KeyedLock::default(),
            listener: RwLock::default(),
        }
    }

    /// There is one listener at most.
    pub fn listen(&self) -> UnboundedReceiver<News> {
        let (sender, receiver) = unbounded_channel();
        *self.listener.write() = Some(sender);
        receiver
    }

    pub fn announce(&self, news: News) {
        self.listener.read().as_ref().map(|listener| listener.send(news));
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
        wanted: impl Fn(&KeyInfo) -> bool,
    ) -> Reply<Vec<Arc<Key>>> {
        let (mut keys, mut after) = (Vec::new(), after.to_owned());
        while keys.len() < limit {
            let rows = self.store.keys(&after, limit.max(256) as u32).await?;
            let Some(last) = rows.last() else { break };
            after = last.info.name.to_string();
            let rows = rows.into_iter().filter(|row| row.confirmed && wanted(&row.info));
            for row in rows.take(limit - keys.len()) {
                keys.push(self.open(row)?);
            }
        }
        Ok(keys)
    }

    /// Visits every row, pending ones too.
    pub async fn for_each_row(&self, mut visit: impl FnMut(KeyRow) -> Reply<()>) -> Reply<()> {
        let mut after = String::new();
        loop {
            let rows = self.store.keys(&after, PAGE).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.info.name.to_string();
            rows.into_iter().try_for_each(&mut visit)?;
        }
    }

    /// The epochs that can sign. Fails at the first share that does not open.
    pub async fn check_all(&self) -> Reply<HashSet<Epoch>> {
        let mut epochs = HashSet::new();
        self.for_each_row(|row| {
            let key = self.open(row)?;
            epochs.extend(key.share().is_ok().then_some(key.info.epoch));
            Ok(())
        })
        .await?;
        Ok(epochs)
    }

    /// Rises with every change to a key.
    pub fn changes(&self) -> u64 {
        self.cache.read().changes
    }

    pub async fn lock(&self, name: &Name) -> Reply<(NameLock, Slot)> {
        let lock = NameLock { _guard: self.names.lock(name.clone()).await };
        Ok((lock, self.slot(name).await?))
    }

    pub async fn lock_confirmed(&self, name: &Name) -> Reply<(NameLock, Arc<Key>)> {
        let lock = NameLock { _guard: self.names.lock(name.clone()).await };
        Ok((lock, self.get(name).await?))
    }

    pub async fn put_pending(&self, _: &NameLock, key: &Key, mut also: Vec<Change>) -> Reply<()> {
        also.push(self.seal(key, false)?);
        Ok(self.store.commit(also).await?)
    }

    /// Stores the key as confirmed, in one commit with `also`. Must not be cancelled.
    pub async fn put(&self, _: &NameLock, key: Key, mut also: Vec<Change>) -> Reply<Arc<Key>> {
        also.push(self.seal(&key, true)?);
        self.store.commit(also).await?;
        let (key, mut cache) = (Arc::new(key), self.cache.write());
        cache.changes += 1;
        cache.insert(key.clone());
        self.announce(News::Stored(key.clone()));
        Ok(key)
    }

    /// Only for a stopped daemon, since it bypasses the cache.
    pub fn seal(&self, key: &Key, confirmed: bool) -> Reply<Change> {
        Ok(Change::PutKey(Box::new(key.to_row(&self.sealing_key, confirmed)?)))
    }

    pub fn open(&self, row: KeyRow) -> Reply<Arc<Key>> {
        Key::from_row(&self.sealing_key, row).map(Arc::new)
    }

    pub async fn slot(&self, name: &Name) -> Reply<Slot> {
        let changes = {
            let cache = self.cache.read();
            if let Some(key) = cache.confirmed.get(name) {
                return Ok(Slot::Confirmed(key.clone()));
            }
            cache.changes
        };
        match self.store.key(name).await? {
            None => Ok(Slot::Free),
            Some(row) if !row.confirmed => Ok(Slot::Pending(self.open(row)?)),
            Some(row) => {
                let (key, mut cache) = (self.open(row)?, self.cache.write());
                // What we read may be out of date already.
                if cache.changes == changes {
                    cache.insert(key.clone());
                }
                Ok(Slot::Confirmed(key))
            }
        }
    }
}

impl Cache {
    fn insert(&mut self, key: Arc<Key>) {
        if self.confirmed.len() >= MAX_CACHED {
            self.confirmed.clear();
        }
        self.confirmed.insert(key.info.name.clone(), key);
    }
}
