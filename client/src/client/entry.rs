//! Failover: which daemon a call goes to.
//!
//! It moves on from one that is unavailable, or that holds no share of the key. It never moves on
//! from a refusal.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Response, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;

use crate::transport::{Channel, Impostor, Remote};

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A call that takes this long may be slow, or its daemon may be gone. A probe tells which.
const PROBE_INTERVAL: Duration = Duration::from_millis(250);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// How often we look whether a daemon is back.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

pub type Stub = SignerServiceClient<Channel>;

pub struct Entry {
    pub remote: Remote,
    pub avoid: bool,
    channel: Channel,
    /// While it counts as down: when to look again.
    recheck_at: Mutex<Option<Instant>>,
    /// When the last probe ended, and whether it was answered. Waiting calls share it.
    last_probe: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

/// One try at each entry in turn, but first at those that have not failed lately.
pub async fn first_answer<T, F: Future<Output = Result<Response<T>, Status>>>(
    entries: &[&Arc<Entry>],
    send: &impl Fn(Stub) -> F,
) -> Result<T, Status> {
    if let [only] = entries {
        return only.call(send).await;
    }
    let (mut entries, mut absences) = (entries.to_vec(), Vec::new());
    entries.sort_by_cached_key(|entry| entry.is_down());
    for entry in entries {
        let result = tokio::select! {
            biased;
            result = entry.call(send) => result,
            silent = entry.falls_silent() => Err(silent),
        };
        match result {
            Err(unknown) if unknown.code() == Code::NotFound => absences.push(unknown),
            Err(failure) if is_unavailable(&failure) => {
                entry.recheck_at.lock().get_or_insert(Instant::now() + RECHECK_INTERVAL);
                absences.push(failure);
            }
            answer => return answer,
        }
    }
    // One that is down may hold what the others do not.
    let code = absences.iter().map(Status::code).find(|&code| code != Code::NotFound);
    let reasons: Vec<_> = absences.iter().map(Status::message).collect();
    Err(Status::new(code.map_or(Code::NotFound, |_| Code::Unavailable), reasons.join("; ")))
}

pub fn is_unavailable(failure: &Status) -> bool {
    matches!(failure.code(), Code::Unavailable | Code::DeadlineExceeded)
        || Impostor::caused(failure)
}

impl Entry {
    pub fn new(remote: Remote, avoid: bool) -> Self {
        let (recheck_at, last_probe) = Default::default();
        Self { channel: remote.channel(), remote, avoid, recheck_at, last_probe }
    }

    async fn call<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        send: &impl Fn(Stub) -> F,
    ) -> Result<T, Status> {
        let call = send(Stub::new(self.channel.clone()));
        self.remote.within(CALL_TIMEOUT, call).await.map(Response::into_inner)
    }

    /// Now and then it looks again, in the background, so that no call waits for that.
    fn is_down(self: &Arc<Self>) -> bool {
        let (mut recheck_at, now) = (self.recheck_at.lock(), Instant::now());
        if recheck_at.is_some_and(|time| time <= now) {
            *recheck_at = Some(now + RECHECK_INTERVAL);
            let entry = self.clone();
            tokio::spawn(async move {
                if entry.is_back().await {
                    *entry.recheck_at.lock() = None;
                }
            });
        }
        recheck_at.is_some()
    }

    async fn falls_silent(&self) -> Status {
        loop {
            sleep(PROBE_INTERVAL).await;
            let mut last = self.last_probe.lock().await;
            if last.is_none_or(|(at, _)| at.elapsed() >= PROBE_INTERVAL) {
                let answered = self.answers_a_probe().await;
                *last = Some((Instant::now(), answered));
            }
            if last.is_some_and(|(_, answered)| !answered) {
                return Status::unavailable(format!(
                    "{} has been silent for {PROBE_TIMEOUT:?}",
                    self.remote.name()
                ));
            }
        }
    }

    async fn answers_a_probe(&self) -> bool {
        let mut health = HealthClient::new(self.channel.clone());
        timeout(PROBE_TIMEOUT, health.check(HealthCheckRequest::default())).await.is_ok()
    }

    /// One that refuses is back too, or we would go round its refusal.
    async fn is_back(&self) -> bool {
        let mut stub = Stub::new(self.channel.clone());
        let call = stub.get_status(v1::GetStatusRequest::default());
        match self.remote.within(2 * PROBE_TIMEOUT, call).await {
            Ok(status) => status.get_ref().ready || status.get_ref().refuses,
            Err(failure) => !is_unavailable(&failure),
        }
    }
}
