use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::Status;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use twinsign_client::transport::SIGNER_SERVICE;
use twinsign_core::api::Name;
use twinsign_proto::v1;

use crate::Reply;
use crate::freeze::Scope;
use crate::node::Node;
use crate::p1::P1;

/// Three of P1's heartbeats.
const SILENCE: Duration = Duration::from_secs(3);

/// Whether this daemon can do its part of a signature.
pub struct Readiness {
    node: Arc<Node>,
    pub peer: Name,
    p1: Option<Arc<P1>>,
    last_heard: Mutex<Option<Instant>>,
}

impl Readiness {
    pub fn new(node: Arc<Node>, peer: Name, p1: Option<Arc<P1>>) -> Self {
        Self { node, peer, p1, last_heard: Mutex::default() }
    }

    pub fn heard_from_peer(&self) {
        *self.last_heard.lock() = Some(Instant::now());
    }

    pub fn connected(&self) -> bool {
        match &self.p1 {
            Some(p1) => p1.link.is_up(),
            None => self.last_heard.lock().is_some_and(|heard| heard.elapsed() < SILENCE),
        }
    }

    async fn not_frozen(&self) -> Reply<()> {
        self.node.freezes.check(&[Scope::All, Scope::Peer(self.peer.clone())]).await
    }

    /// Asks the peer now, where we can, and gives the backups that it lacks.
    pub async fn probe(&self) -> Reply<Option<v1::MissingBackups>> {
        self.not_frozen().await?;
        match &self.p1 {
            Some(p1) => {
                p1.link.connection().await?.hello().await.map(|hello| hello.missing_backups)
            }
            None if self.connected() => Ok(None),
            None => Err(Status::unavailable(format!("{} has not called lately", self.peer))),
        }
    }

    /// Keeps the standard health service up to date, until dropped.
    pub async fn report(&self, health: &HealthReporter) {
        let mut reported = None;
        loop {
            let ready = self.connected() && self.not_frozen().await.is_ok();
            if reported.replace(ready) != Some(ready) {
                let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
                health.set_service_status(SIGNER_SERVICE, status).await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
