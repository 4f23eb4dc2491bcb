//! Whether this daemon can do its part of a signature.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::Status;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use twinsign_client::process::unix_time_millis;
use twinsign_client::transport::SIGNER_SERVICE;
use twinsign_core::api::Name;
use twinsign_proto::v1;

use super::Monitor;
use crate::Reply;
use crate::freeze::Scope;
use crate::p1::Lineup;
use crate::peer::Peer;

/// Six of P1's heartbeats.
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

/// Who would co-sign a request now, and the backups that it lacks.
pub(super) type Choice = (Name, Option<v1::MissingBackups>);

impl Monitor {
    pub(super) fn check_link(&self, peer: &Peer) -> Reply<()> {
        match (self.p1.cosigner(&peer.name), *peer.watch.0.lock()) {
            (Some(cosigner), _) => cosigner.link.check_up(),
            (None, Some(heartbeat)) if heartbeat.at.elapsed() < SILENCE => Ok(()),
            (None, _) => Err(Status::unavailable(format!("{} has not called lately", peer.name))),
        }
    }

    /// Whether we can sign with any one peer, by what is known already.
    pub(super) async fn check_ready(&self) -> Reply<()> {
        self.check_self().await?;
        let mut first_problem = None;
        for peer in &self.node.peers {
            match self.check_peer(peer).await {
                Ok(()) => return Ok(()),
                Err(problem) => _ = first_problem.get_or_insert(problem),
            }
        }
        first_problem.map_or(Ok(()), Err)
    }

    /// Finds a co-signer as a request would, and asks it now. The last party has none to find.
    pub(super) async fn ask_cosigner(&self) -> Reply<Option<Choice>> {
        if self.p1.cosigners.is_empty() {
            return self.check_ready().await.map(|()| None);
        }
        self.check_self().await?;
        let cosigners = self.p1.cosigners.iter().map(AsRef::as_ref).collect();
        let mut lineup = Lineup::new(cosigners, self.node.peers.len() + 1);
        loop {
            let (cosigner, connection) = lineup.next().await?;
            let peer = &cosigner.session.peer;
            let ask = async {
                let hello = connection.hello().await?;
                check_store(&peer.name, hello.store_failing)?;
                self.check_holds_a_key(peer).await.map(|()| hello)
            };
            match ask.await {
                Ok(hello) => return Ok(Some((peer.name.clone(), hello.missing_backups))),
                Err(failure) => lineup.pass_over(cosigner, failure).await?,
            }
        }
    }

    /// A successor's link is up before it has been given any share.
    async fn check_holds_a_key(&self, peer: &Peer) -> Reply<()> {
        let lacking = if self.node.peers.len() > 1 { peer.keys_out_of_step() as u64 } else { 0 };
        if lacking > 0 && lacking >= self.node.store.confirmed_key_count().await? {
            return Err(Status::unavailable(format!("{} is out of step on every key", peer.name)));
        }
        Ok(())
    }

    async fn check_self(&self) -> Reply<()> {
        self.node.freezes.check(&[Scope::All]).await?;
        check_store(&self.node.me.name, self.node.store.is_failing())
    }

    async fn check_peer(&self, peer: &Peer) -> Reply<()> {
        self.node.freezes.check(&[Scope::Peer(peer.name.clone())]).await?;
        self.check_link(peer)?;
        check_store(
            &peer.name,
            peer.watch.0.lock().is_some_and(|heartbeat| heartbeat.store_failing),
        )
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

fn check_store(party: &Name, is_failing: bool) -> Reply<()> {
    let failure =
        || Status::unavailable(format!("{party} cannot write to its database; is its disk full?"));
    if is_failing { Err(failure()) } else { Ok(()) }
}
