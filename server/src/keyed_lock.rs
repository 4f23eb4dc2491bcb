use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// A lock for each key, which takes memory only while it is held.
pub struct KeyedLock<K>(Arc<Mutex<HashMap<K, watch::Sender<()>>>>);

pub struct KeyedGuard<K: Eq + Hash> {
    lock: KeyedLock<K>,
    key: K,
}

impl<K> Default for KeyedLock<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash> KeyedLock<K> {
    pub async fn lock(&self, key: K) -> KeyedGuard<K> {
        loop {
            let mut released = match self.0.lock().entry(key.clone()) {
                Entry::Occupied(held) => held.get().subscribe(),
                Entry::Vacant(free) => {
                    free.insert(watch::Sender::new(()));
                    return KeyedGuard { lock: Self(self.0.clone()), key };
                }
            };
            // Nothing is ever sent: this ends when the holder drops the sender.
            released.changed().await.ok();
        }
    }
}

impl<K: Eq + Hash> Drop for KeyedGuard<K> {
    fn drop(&mut self) {
        self.lock.0.lock().remove(&self.key);
    }
}
