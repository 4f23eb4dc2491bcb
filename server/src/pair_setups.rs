//! What each pair has prepared for a multiplication, and when it must prepare anew.
//!
//! A setup can always be made again, so one that is damaged, or that the peer lacks, is dropped.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use twinsign_core::api::Name;
use twinsign_core::key::{Epoch, KeyInfo, Scheme};
use twinsign_core::protocol::PairSetup;

use crate::Reply;
use crate::compute::Priority;
use crate::node::Node;
use crate::seal::SealingKey;
use crate::session::Session;
use crate::store::{Change, Store, StoreError};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SetupId {
    pub peer: Name,
    pub scheme: Scheme,
}

/// When a setup's first secret was drawn. It rises with each refresh and freeze, because a thief of
/// an old share may have the secrets of its time, and they would give away any later share.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Generation(u64);

pub struct PairSetups {
    store: Store,
    sealing_key: SealingKey,
    slots: Mutex<HashMap<SetupId, Slot>>,
}

#[derive(Default)]
struct Slot {
    now: Generation,
    /// The oldest that may serve any key.
    floor: Generation,
    /// The oldest that may serve each epoch that began while this daemon ran.
    epochs: HashMap<Epoch, Generation>,
    /// It is in the store only while its generation lasts, so a restart needs none of the above.
    held: Option<Arc<Held>>,
}

struct Held {
    generation: Generation,
    sealed: Vec<u8>,
    /// At first use, because it builds tables.
    opened: OnceCell<Option<Arc<PairSetup>>>,
}

impl PairSetups {
    pub async fn load(store: Store, master_key: &SealingKey) -> Result<Self, StoreError> {
        let slot = |(id, sealed)| {
            let held = Held { generation: Generation::default(), sealed, opened: OnceCell::new() };
            (id, Slot { held: Some(Arc::new(held)), ..Slot::default() })
        };
        let slots = Mutex::new(store.sealed_pair_setups().await?.into_iter().map(slot).collect());
        Ok(Self { store, sealing_key: master_key.derive("twinsign pair setups v1", &[]), slots })
    }

    /// Ends the setups with a peer, with those being made and the streams on them. Gives the changes
    /// that remove them from the store.
    pub fn drop_all_with(&self, peer: &Name) -> Vec<Change> {
        let drop_slot = |(id, slot): (&SetupId, &mut Slot)| {
            let change = slot.renew(id);
            (slot.floor, slot.held) = (slot.now, None);
            change
        };
        self.slots.lock().iter_mut().filter(|(id, _)| id.peer == *peer).map(drop_slot).collect()
    }

    pub fn forget_epoch(&self, epoch: Epoch) {
        self.slots.lock().values_mut().for_each(|slot| _ = slot.epochs.remove(&epoch));
    }

    fn with_slot<T>(
        &self,
        peer: &Name,
        scheme: Scheme,
        visit: impl FnOnce(&SetupId, &mut Slot) -> T,
    ) -> T {
        let id = SetupId { peer: peer.clone(), scheme };
        visit(&id, self.slots.lock().entry(id.clone()).or_default())
    }
}

impl Node {
    /// For a new key: nothing from before the last refresh of another may serve it.
    pub fn bar_older_setups(&self, key: &KeyInfo) {
        for peer in self.others_of(key) {
            self.pair_setups.with_slot(peer, key.spec.scheme, |_, slot| {
                slot.epochs.insert(key.epoch, slot.now)
            });
        }
    }

    /// For a key in its next epoch: nothing set up so far may serve it. Commit the changes with it.
    pub fn renew_setups_for(&self, key: &KeyInfo) -> Vec<Change> {
        let renew =
            |peer| self.pair_setups.with_slot(peer, key.spec.scheme, |id, slot| slot.renew(id));
        let changes = self.others_of(key).map(renew).collect();
        self.bar_older_setups(key);
        changes
    }
}

impl Slot {
    fn renew(&mut self, id: &SetupId) -> Change {
        self.now.0 += 1;
        Change::SetPairSetup(id.clone(), None)
    }
}

impl Session {
    pub async fn pair_setup(&self, scheme: Scheme) -> Reply<Option<(Generation, Arc<PairSetup>)>> {
        let (now, held) = self.with_slot(scheme, |_, slot| (slot.now, slot.held.clone()));
        let Some(held) = held else {
            return Ok(PairSetup::empty(self.peer.role, scheme).map(|empty| (now, Arc::new(empty))));
        };
        let open = || {
            let bytes = self.node.pair_setups.sealing_key.open(&self.binding(scheme), &held.sealed);
            let role = self.peer.role;
            self.node.detach(Priority::Slow, async move {
                let setup =
                    bytes.and_then(|bytes| PairSetup::from_bytes(role, scheme, &bytes).ok());
                Ok(setup.map(Arc::new))
            })
        };
        let opened = held.opened.get_or_try_init(open).await?;
        Ok(opened.clone().map(|setup| (held.generation, setup)))
    }

    /// Take it before a new setup draws its first secret.
    pub fn setup_generation(&self, scheme: Scheme) -> Generation {
        self.with_slot(scheme, |_, slot| slot.now)
    }

    /// Replaces any other. One that a refresh has overtaken still serves the keys from before that.
    pub async fn keep_pair_setup(
        &self,
        scheme: Scheme,
        generation: Generation,
        setup: Arc<PairSetup>,
    ) -> Reply<()> {
        let PairSetups { store, sealing_key, .. } = &self.node.pair_setups;
        let sealed = sealing_key.seal(&self.binding(scheme), &setup.to_bytes())?;
        // Queued under the lock, so that the store sees changes in the order that we do.
        let commit = self.with_slot(scheme, |id, slot| {
            let stored = (generation == slot.now).then(|| sealed.clone());
            slot.held = Some(Arc::new(Held { generation, sealed, opened: Some(setup).into() }));
            store.commit(vec![Change::SetPairSetup(id.clone(), stored)])
        });
        Ok(commit.await?)
    }

    /// For one that the peer refuses. A newer one stays.
    pub fn forget_pair_setup(&self, scheme: Scheme, id: [u8; 16]) {
        let is_it =
            |held: &mut Arc<Held>| matches!(held.opened.get(), Some(Some(own)) if own.id == id);
        self.with_slot(scheme, |_, slot| slot.held.take_if(is_it));
    }

    /// Whether a setup of this generation, or a stream on it, may presign for `key`.
    pub fn may_presign(&self, generation: Generation, key: &KeyInfo) -> bool {
        self.with_slot(key.spec.scheme, |_, slot| {
            generation >= slot.floor
                && slot.epochs.get(&key.epoch).is_none_or(|&oldest| generation >= oldest)
        })
    }

    fn with_slot<T>(&self, scheme: Scheme, visit: impl FnOnce(&SetupId, &mut Slot) -> T) -> T {
        self.node.pair_setups.with_slot(&self.peer.name, scheme, visit)
    }

    /// So a setup does not open in the other role, or for a peer with a new identity.
    fn binding(&self, Scheme { curve, mta }: Scheme) -> Vec<u8> {
        format!("{} {} {} {curve} {mta}", self.peer.role, self.peer.name, self.peer.identity).into()
    }
}
