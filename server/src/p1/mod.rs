//! The entry role: it takes clients' requests, leads every run, and releases signatures.

mod create;
mod demand;
mod refill;
mod sign;
mod supply;
mod vouch;

use twinsign_client::transport::Remote;

use self::supply::Supply;
use crate::config::PoolSize;
use crate::link::Link;
use crate::node::Session;

pub struct P1 {
    pub session: Session,
    pub link: Link,
    supply: Supply,
}

impl P1 {
    pub fn new(session: Session, remote: Remote, pool_size: PoolSize) -> Self {
        let (link, supply) =
            (Link::new(session.clone(), remote), Supply::new(session.clone(), pool_size));
        Self { session, link, supply }
    }

    /// Keeps the link up and the pools full, until dropped.
    pub async fn run(&self) {
        self.link.maintain(|peer| refill::run(&self.supply, peer)).await;
    }
}
