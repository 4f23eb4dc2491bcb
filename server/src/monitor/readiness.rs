//! Whether this daemon can do its part of a signature.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::Status;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use twinsign_client::process::unix_time_millis;
use twinsign_client::transport::SIGNER_SERVICE;
use twinsign_proto::v1;

use super::Monitor;
use crate::Reply;
use crate::freeze::Scope;

/// Three of P1's heartbeats.
const SILENCE: Duration = Duration::from_secs(3);

/// What the last heartbeat said of the peer.
#[derive(Default)]
pub struct PeerWatch(Mutex<Option<Heartbeat>>);

#[derive(Clone, Copy)]
struct Heartbeat {
    at: Instant,
    skew_millis: i64,
    store_failing: bool,
}

impl PeerWatch {
    pub fn heard(&self, time_millis: i64, store_failing: bool) {
        let skew_millis = time_millis.saturating_sub(unix_time_millis());
        *self.0.lock() = Some(Heartbeat { at: Instant::now(), skew_millis, store_failing });
    }

    pub(super) fn skew_millis(&self) -> i64 {
        self.0.lock().map_or(0, |heartbeat| heartbeat.skew_millis)
    }
}

impl Monitor {
    pub(super) fn connected(&self) -> bool {
        self.link().is_ok()
    }

    fn link(&self) -> Reply<()> {
        match (&self.p1, *self.node.peer_watch.0.lock()) {
            (Some(p1), _) => p1.link.check_up(),
            (None, Some(heartbeat)) if heartbeat.at.elapsed() < SILENCE => Ok(()),
            (None, _) => Err(Status::unavailable(format!("{} has not called lately", self.peer))),
        }
    }

    async fn check_not_frozen(&self) -> Reply<()> {
        self.node.freezes.check(&[Scope::All, Scope::Peer(self.peer.clone())]).await
    }

    /// By what is known already.
    pub(super) async fn check_ready(&self) -> Reply<()> {
        self.check_not_frozen().await?;
        self.link()?;
        let failing = match *self.node.peer_watch.0.lock() {
            _ if self.node.store.is_failing() => &self.node.me.name,
            Some(heartbeat) if heartbeat.store_failing => &self.peer,
            _ => return Ok(()),
        };
        Err(Status::unavailable(format!(
            "{failing} cannot write to its database; is its disk full?"
        )))
    }

    /// Asks the peer now, where we can, and gives the backups that it lacks.
    pub(super) async fn ask_peer(&self) -> Reply<Option<v1::MissingBackups>> {
        self.check_not_frozen().await?;
        let Some(p1) = &self.p1 else { return Ok(None) };
        Ok(p1.link.connection().await?.hello().await?.missing_backups)
    }

    /// Keeps the standard health service up to date, until dropped.
    pub async fn report_health(&self, health: &HealthReporter) {
        let mut reported = None;
        loop {
            let ready = self.check_ready().await.is_ok();
            if reported.replace(ready) != Some(ready) {
                let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
                health.set_service_status(SIGNER_SERVICE, status).await;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
