//! One peer that we call, with its link and its refill.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use twinsign_client::transport::Remote;
use twinsign_core::key::Scheme;
use twinsign_proto::v1;

use super::refill;
use super::supply::Supply;
use crate::config::PoolSize;
use crate::link::{Link, PeerConnection};
use crate::session::Session;

/// For this long after a failure, the others are asked first.
const DISFAVOUR: Duration = Duration::from_secs(5);

pub struct Cosigner {
    pub session: Session,
    pub link: Link,
    pub(super) supply: Supply,
    failed_at: Mutex<Option<Instant>>,
}

impl Cosigner {
    pub fn new(session: Session, remote: Remote, pool_size: PoolSize) -> Self {
        let (link, supply) =
            (Link::new(session.clone(), remote), Supply::new(session.clone(), pool_size));
        Self { session, link, supply, failed_at: Mutex::default() }
    }

    /// Keeps the link up, the pools full and the keys in step, until dropped.
    pub async fn run(&self) {
        let work = async |peer: PeerConnection| {
            tokio::join!(refill::run(&self.supply, peer.clone()), peer.keep_comparing());
        };
        self.link.maintain(work).await;
    }

    pub fn setups_in_progress(&self) -> impl Iterator<Item = v1::SetupProgress> {
        Scheme::all().filter_map(|scheme| self.supply.preparation(scheme).progress())
    }

    pub(super) fn note_failure(&self) {
        *self.failed_at.lock() = Some(Instant::now());
    }

    pub(super) fn has_failed_lately(&self) -> bool {
        let is_recent = self.failed_at.lock().is_some_and(|time| time.elapsed() < DISFAVOUR);
        is_recent && self.link.refusal().is_none()
    }
}
