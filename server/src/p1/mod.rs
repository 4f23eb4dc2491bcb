//! The entry role: it takes clients' requests, leads every run, and releases signatures.

mod create;
mod demand;
mod refill;
mod refresh;
mod retire;
mod sign;
mod supply;
mod vouch;

use std::sync::Arc;

use tokio::sync::RwLock;
use twinsign_client::transport::Remote;
use twinsign_core::api::Name;

use self::supply::Supply;
use crate::config::PoolSize;
use crate::link::Link;
use crate::session::Session;

pub struct P1 {
    pub session: Session,
    pub link: Link,
    supply: Supply,
    /// Read by each try at a signature, and written by a refresh. Keys share them by hash.
    uses: [Arc<RwLock<()>>; 256],
}

impl P1 {
    pub fn new(session: Session, remote: Remote, pool_size: PoolSize) -> Self {
        let (link, supply) =
            (Link::new(session.clone(), remote), Supply::new(session.clone(), pool_size));
        Self { session, link, supply, uses: std::array::from_fn(|_| Arc::default()) }
    }

    fn use_of(&self, key: &Name) -> &Arc<RwLock<()>> {
        &self.uses[usize::from(blake3::hash(key.as_str().as_bytes()).as_bytes()[0])]
    }

    /// Keeps the link up and the pools full, until dropped.
    pub async fn run(&self) {
        self.link.maintain(|peer| refill::run(&self.supply, peer)).await;
    }
}
