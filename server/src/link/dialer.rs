//! P1's end of the link: it connects, watches the peer, and connects again.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::{Notify, mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Response, Status};
use twinsign_client::process::unix_time_millis;
use twinsign_client::transport::{Channel, Remote};
use twinsign_core::protocol::VERSION;
use twinsign_proto::v1;
use twinsign_proto::v1::peer_service_client::PeerServiceClient;

use super::{Conversation, MAX_MESSAGE_BYTES, reconcile};
use crate::Reply;
use crate::session::Session;

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);
/// A peer that takes longer over a heartbeat is passed over, where there is another.
const SILENCE: Duration = Duration::from_secs(1);
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(4);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
const MIN_PAUSE: Duration = Duration::from_millis(50);
/// How long a request waits for a link that is down.
pub const GRACE: Duration = Duration::from_secs(1);

pub struct Link {
    session: Session,
    remote: Remote,
    /// The connection for signing, or why there is none.
    state: watch::Sender<Reply<PeerConnection>>,
    wanted: Notify,
}

/// One connection to P2, for as long as the link stays up.
#[derive(Clone)]
pub struct PeerConnection {
    pub session: Session,
    remote: Remote,
    stub: PeerServiceClient<Channel>,
    down: CancellationToken,
    doubt: Arc<Notify>,
    silent: watch::Receiver<bool>,
    /// Whether to give up as soon as the peer falls silent.
    impatient: bool,
}

impl Link {
    pub fn new(session: Session, remote: Remote) -> Self {
        let not_yet = Status::unavailable(format!("not yet connected to {}", remote.name()));
        Self { session, remote, state: watch::Sender::new(Err(not_yet)), wanted: Notify::new() }
    }

    pub fn check_up(&self) -> Reply<()> {
        self.state.borrow().as_ref().map(drop).map_err(Status::clone)
    }

    /// Why the link is down, if that is a freeze at either end.
    pub fn refusal(&self) -> Option<Status> {
        self.check_up().err().filter(|cause| cause.code() == Code::FailedPrecondition)
    }

    /// Waits as [`Self::connection`] does. With a choice of peers, a silent one is given up on.
    pub async fn connection_with(&self, has_choice: bool) -> Reply<PeerConnection> {
        let connection = self.connection().await?;
        if has_choice { self.impatient_connection() } else { Ok(connection) }
    }

    /// A connection that gives up as soon as the peer falls silent, if it has not already.
    pub fn impatient_connection(&self) -> Reply<PeerConnection> {
        let connection = PeerConnection { impatient: true, ..self.state.borrow().clone()? };
        if *connection.silent.borrow() { Err(connection.loss()) } else { Ok(connection) }
    }

    /// Has a link that is down try again at once, and waits until it is up.
    pub async fn until_up(&self) {
        self.wanted.notify_one();
        self.state.subscribe().wait_for(Result::is_ok).await.ok();
    }

    /// Waits briefly if the link is down, and then says why it is.
    pub async fn connection(&self) -> Reply<PeerConnection> {
        if self.check_up().is_err() {
            tokio::time::timeout(GRACE, self.until_up()).await.ok();
        }
        self.state.borrow().clone()
    }

    /// Keeps the link up until dropped. `refill` runs on a second connection while it is.
    pub async fn maintain<F: Future<Output = ()>>(&self, refill: impl Fn(PeerConnection) -> F) {
        let mut pause = Duration::ZERO;
        loop {
            let down = CancellationToken::new().drop_guard();
            let Err(cause) = self.run(down.token(), &refill).await;
            let peer = self.remote.name();
            let earlier = self.state.send_replace(Err(cause.clone()));
            // Only now, so that whoever loses a call can see whether it was to a refusal.
            drop(down);
            if !earlier.as_ref().is_err_and(|earlier| earlier.message() == cause.message()) {
                tracing::warn!(%peer, "the link is down: {}", cause.message());
            }
            // A request cuts the pause short, but never below the minimum.
            pause =
                if earlier.is_ok() { Duration::ZERO } else { (2 * pause).clamp(MIN_PAUSE, GRACE) };
            tokio::time::sleep(MIN_PAUSE).await;
            tokio::time::timeout(pause, self.wanted.notified()).await.ok();
        }
    }

    async fn run<F: Future<Output = ()>>(
        &self,
        down: &CancellationToken,
        refill: &impl Fn(PeerConnection) -> F,
    ) -> Reply<Infallible> {
        let doubt = Arc::new(Notify::new());
        // From before the first connection.
        let distrusted = self.session.peer.distrusted.notified();
        let silent = watch::Sender::new(false);
        let connect = || PeerConnection {
            session: self.session.clone(),
            remote: self.remote.clone(),
            stub: PeerServiceClient::new(self.remote.channel())
                .max_decoding_message_size(MAX_MESSAGE_BYTES),
            down: down.clone(),
            doubt: doubt.clone(),
            silent: silent.subscribe(),
            impatient: false,
        };
        let signing = connect();
        let generation = signing.hello().await?.pools_generation;
        let work = async {
            reconcile::reconcile(&signing).await?;
            tracing::info!(peer = %self.remote.name(), "the link is up");
            self.state.send_modify(|state| *state = Ok(signing.clone()));
            refill(connect()).await;
            std::future::pending().await
        };
        let heartbeat = async {
            loop {
                tokio::time::timeout(HEARTBEAT_INTERVAL, doubt.notified()).await.ok();
                let mut hello = pin!(signing.hello());
                let hello = match tokio::time::timeout(SILENCE, &mut hello).await {
                    Ok(in_time) => in_time?,
                    Err(_) => {
                        silent.send_replace(true);
                        hello.await.inspect(|_| _ = silent.send_replace(false))?
                    }
                };
                if hello.pools_generation != generation {
                    return Err(Status::unavailable(format!(
                        "{} has restarted",
                        self.remote.name()
                    )));
                }
            }
        };
        tokio::select! {
            biased;
            refusal = self.session.node.freezes.frozen(self.session.peer_scope()) => Err(refusal),
            () = distrusted => Err(Status::unavailable("the peer must show its certificate again")),
            ended = heartbeat => ended,
            ended = work => ended,
        }
    }
}

impl PeerConnection {
    /// Brings the next heartbeat forward.
    pub fn doubt(&self) {
        self.doubt.notify_one();
    }

    pub async fn hello(&self) -> Reply<v1::HelloResponse> {
        self.session.check_peer_not_frozen().await?;
        let deployment = self.session.node.deployment.to_string();
        let request = v1::HelloRequest {
            protocol_version: VERSION,
            deployment,
            time_millis: unix_time_millis(),
        };
        let hello =
            self.within(HEARTBEAT_TIMEOUT, self.stub.clone().hello(request)).await?.into_inner();
        self.session.peer.watch.heard(hello.time_millis, hello.store_failing);
        Ok(hello)
    }

    pub async fn call<T, F>(&self, send: impl FnOnce(PeerServiceClient<Channel>) -> F) -> Reply<T>
    where
        F: Future<Output = Reply<Response<T>>>,
    {
        self.within(CALL_TIMEOUT, send(self.stub.clone())).await.map(Response::into_inner)
    }

    /// Awaits anything that the peer owes us, until the link goes down.
    pub async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        let result = tokio::select! {
            biased;
            result = self.remote.within(limit, call) => result,
            lost = self.lost() => Err(lost),
        };
        // To our own caller, a peer that is slow is a peer that is unavailable.
        result.map_err(|status| match status.code() {
            Code::DeadlineExceeded | Code::Cancelled => Status::unavailable(status.message()),
            _ => status,
        })
    }

    /// Ends when the link goes down.
    pub async fn lost(&self) -> Status {
        let mut silent = self.silent.clone();
        tokio::select! {
            () = self.down.cancelled() => {}
            _ = silent.wait_for(|silent| *silent), if self.impatient => {}
        }
        self.loss()
    }

    fn loss(&self) -> Status {
        Status::unavailable(format!("the link to {} broke or timed out", self.remote.name()))
    }

    pub async fn converse(&self) -> Reply<Conversation<v1::RunRequest, v1::RunResponse>> {
        let (outgoing, frames) = mpsc::channel(2);
        let incoming =
            self.call(|mut stub| async move { stub.run(ReceiverStream::new(frames)).await });
        let remote = self.remote.clone();
        let incoming = incoming.await?.map_err(move |status| remote.explain(status));
        let incoming = incoming.take_until(self.down.clone().cancelled_owned());
        Ok(Conversation::new(self.session.clone(), outgoing, incoming))
    }
}
