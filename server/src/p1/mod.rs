//! The entry role: it takes clients' requests, leads every run, and releases signatures.

mod create;
mod demand;
mod lane;
mod preparation;
mod refill;
mod refresh;
mod retire;
mod sign;
mod supply;
mod vouch;

use std::array::from_fn;
use std::sync::Arc;

use tokio::sync::RwLock;
use twinsign_client::transport::Remote;
use twinsign_core::key::{KeyInfo, Scheme};
use twinsign_proto::v1;

use self::supply::Supply;
use crate::config::PoolSize;
use crate::link::Link;
use crate::session::Session;

pub struct P1 {
    pub session: Session,
    pub link: Link,
    supply: Supply,
    /// Read by each try at a signature, and written by a refresh. Keys share them by id, but
    /// never a fast key with a slow one.
    uses: [[Arc<RwLock<()>>; 256]; 2],
}

impl P1 {
    pub fn new(session: Session, remote: Remote, pool_size: PoolSize) -> Self {
        let (link, supply) =
            (Link::new(session.clone(), remote), Supply::new(session.clone(), pool_size));
        Self { session, link, supply, uses: from_fn(|_| from_fn(|_| Arc::default())) }
    }

    fn use_of(&self, key: &KeyInfo) -> &Arc<RwLock<()>> {
        &self.uses[usize::from(key.spec.scheme.mta.is_slow())][usize::from(key.id[0])]
    }

    pub fn setups_in_progress(&self) -> Vec<v1::SetupProgress> {
        Scheme::all().filter_map(|scheme| self.supply.preparation(scheme).progress()).collect()
    }

    /// Keeps the link up and the pools full, until dropped.
    pub async fn run(&self) {
        self.link.maintain(|peer| refill::run(&self.supply, peer)).await;
    }
}
