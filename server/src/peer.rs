//! Another party, as this daemon knows it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use twinsign_core::api::{IdentityKey, Name};
use twinsign_core::protocol::{Party, Role};

use crate::config;
use crate::monitor::PeerWatch;

pub struct Peer {
    pub name: Name,
    pub identity: IdentityKey,
    /// Ours. Of any two parties, only the one that calls the other is ever P1.
    pub role: Role,
    pub watch: PeerWatch,
    /// A CA or a name of this peer is no longer in the config.
    pub distrusted: Notify,
    /// The keys on which it differed from us when we last compared them.
    pub out_of_step: Mutex<BTreeSet<Name>>,
    /// For each key on which we are behind it: the states and versions that it says it has applied.
    pub changes_shown: Mutex<HashMap<Name, Vec<(i32, i64)>>>,
    pub streams: Arc<Semaphore>,
}

impl Peer {
    /// Each may hold a few megabytes.
    pub const MAX_STREAMS: usize = 128;

    pub fn new(config: &config::Peer) -> Self {
        Self {
            name: config.name.clone(),
            identity: config.identity_key,
            role: if config.address.is_some() { Role::P1 } else { Role::P2 },
            watch: PeerWatch::default(),
            distrusted: Notify::new(),
            out_of_step: Mutex::default(),
            changes_shown: Mutex::default(),
            streams: Semaphore::new(Self::MAX_STREAMS).into(),
        }
    }

    pub fn keys_out_of_step(&self) -> usize {
        self.out_of_step.lock().len()
    }

    pub fn party(&self) -> Party {
        Party { name: self.name.clone(), identity: self.identity }
    }
}
