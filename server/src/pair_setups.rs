//! What each pair has prepared for a multiplication, and when it must prepare anew.
//!
//! A setup can always be made again, so one that is damaged, or that the peer lacks, is dropped.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::key::{Epoch, Scheme};
use twinsign_core::protocol::PairSetup;

use crate::Reply;
use crate::compute::Priority;
use crate::keys::Key;
use crate::seal::SealingKey;
use crate::session::Session;
use crate::store::{Change, Store, StoreError};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SetupId {
    pub peer: Name,
    pub scheme: Scheme,
}

/// Rises whenever the secrets of a scheme's setups can no longer be trusted.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Generation(u64);

pub struct PairSetups {
    store: Store,
    sealing_key: SealingKey,
    slots: Mutex<HashMap<SetupId, Slot>>,
    /// For each epoch that a refresh began while this daemon ran: the first that may serve it.
    first_trusted: Mutex<HashMap<Epoch, Generation>>,
}

#[derive(Default)]
struct Slot {
    generation: Generation,
    held: Option<Arc<Held>>,
}

struct Held {
    sealed: Vec<u8>,
    /// At first use, because it builds tables.
    opened: OnceCell<Option<Arc<PairSetup>>>,
}

impl PairSetups {
    pub async fn load(store: Store, master_key: &SealingKey) -> Result<Self, StoreError> {
        let slot = |(id, sealed)| {
            let held = Some(Arc::new(Held { sealed, opened: OnceCell::new() }));
            (id, Slot { held, ..Slot::default() })
        };
        let slots = Mutex::new(store.sealed_pair_setups().await?.into_iter().map(slot).collect());
        let sealing_key = master_key.derive("twinsign pair setups v1", &[]);
        Ok(Self { store, sealing_key, slots, first_trusted: Mutex::default() })
    }

    /// Gives the changes that remove the matching setups from the store. One that is being made
    /// will be refused.
    pub fn drop_where(&self, matches: impl Fn(&SetupId) -> bool) -> Vec<Change> {
        let mut slots = self.slots.lock();
        let dropped = slots.iter_mut().filter(|(id, _)| matches(id));
        dropped.map(|(id, slot)| slot.renew(id)).collect()
    }

    /// Whether a stream that was set up in `generation` may presign for `key`. A thief of the old
    /// share may have that stream's secrets too, and they would give away the new one.
    pub fn trusts(&self, generation: Generation, key: &Key) -> bool {
        self.first_trusted.lock().get(&key.info.epoch).is_none_or(|first| generation >= *first)
    }

    pub fn forget_epoch(&self, epoch: Epoch) {
        self.first_trusted.lock().remove(&epoch);
    }
}

impl Slot {
    fn renew(&mut self, id: &SetupId) -> Change {
        *self = Self { generation: Generation(self.generation.0 + 1), held: None };
        Change::SetPairSetup(id.clone(), None)
    }
}

impl Session {
    /// The setup, if there is one, and the generation of whatever is made from now on.
    pub async fn pair_setup(&self, scheme: Scheme) -> Reply<(Option<Arc<PairSetup>>, Generation)> {
        let (held, generation) =
            self.with_slot(scheme, |_, slot| (slot.held.clone(), slot.generation));
        let Some(held) = held else {
            return Ok((PairSetup::empty(self.role, scheme).map(Arc::new), generation));
        };
        let open = || {
            let bytes = self.node.pair_setups.sealing_key.open(&self.binding(scheme), &held.sealed);
            let role = self.role;
            self.node.detach(Priority::Slow, async move {
                Ok(bytes
                    .and_then(|bytes| PairSetup::from_bytes(role, scheme, &bytes).ok())
                    .map(Arc::new))
            })
        };
        Ok((held.opened.get_or_try_init(open).await?.clone(), generation))
    }

    pub fn setup_generation(&self, scheme: Scheme) -> Generation {
        self.with_slot(scheme, |_, slot| slot.generation)
    }

    /// Replaces any other. `generation` is from before the setup's first secret was drawn.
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
            if slot.generation != generation {
                return Err(Status::aborted("a refresh has overtaken this setup"));
            }
            let opened = OnceCell::from(Some(setup));
            slot.held = Some(Arc::new(Held { sealed: sealed.clone(), opened }));
            Ok(store.commit(vec![Change::SetPairSetup(id.clone(), Some(sealed))]))
        });
        Ok(commit?.await?)
    }

    /// For one that the peer lacks. A newer one stays.
    pub fn forget_pair_setup(&self, scheme: Scheme, setup: &PairSetup) {
        self.with_slot(scheme, |_, slot| {
            slot.held
                .take_if(|held| matches!(held.opened.get(), Some(Some(own)) if own.id == setup.id))
        });
    }

    /// For a refresh to `epoch`: nothing set up so far may serve it. Commit the change with it.
    pub fn renew_setups_for(&self, scheme: Scheme, epoch: Epoch) -> Change {
        self.with_slot(scheme, |id, slot| {
            let change = slot.renew(id);
            self.node.pair_setups.first_trusted.lock().insert(epoch, slot.generation);
            change
        })
    }

    fn with_slot<T>(&self, scheme: Scheme, visit: impl FnOnce(&SetupId, &mut Slot) -> T) -> T {
        let id = SetupId { peer: self.peer.name.clone(), scheme };
        visit(&id, self.node.pair_setups.slots.lock().entry(id.clone()).or_default())
    }

    /// So a setup does not open in the other role, or for a peer with a new identity.
    fn binding(&self, Scheme { curve, mta }: Scheme) -> Vec<u8> {
        format!("{} {} {} {curve} {mta}", self.role, self.peer.name, self.peer.identity).into()
    }
}
