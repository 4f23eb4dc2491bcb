//! Sits in the peer link with both parties' credentials. By editing what passes, a test makes
//! either daemon cheat on the other.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use tonic::service::Routes;
use tonic::{Code, Request, Response, Status, Streaming};
use twinsign_client::transport::{Channel, Gate, Remote};
use twinsign_proto::v1;
use twinsign_proto::v1::peer_service_client::PeerServiceClient;
use twinsign_proto::v1::peer_service_server::{PeerService, PeerServiceServer};

use super::Daemon;

pub enum Passing<'a> {
    Hello(&'a mut v1::HelloRequest),
    Question(&'a mut v1::CosignRequest),
    Answer(&'a v1::CosignRequest, &'a mut v1::CosignResponse),
    Discard,
    Vouch,
    Compare(&'a mut Vec<v1::Standing>),
    Compared(&'a mut Vec<v1::Standing>),
    State(&'a mut v1::FollowStateRequest),
    FromP1(Run, &'a mut v1::RunRequest),
    FromP2(Run, &'a mut v1::RunResponse),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Run {
    Keygen,
    Refresh,
    /// Between two followers.
    Joined,
    PairSetup,
    Setup,
    Presign,
}

impl<'a> Passing<'a> {
    /// For a frame of a meeting: whether the caller sent it, and its message if it is not the first.
    pub fn in_meeting(self) -> Option<(bool, Option<&'a mut Bytes>)> {
        use v1::{run_request::Frame as Request, run_response::Frame as Response};
        match self {
            Self::FromP1(Run::Keygen | Run::Refresh | Run::Joined, frame) => match &mut frame.frame
            {
                Some(Request::Message(message)) => Some((true, Some(message))),
                _ => Some((true, None)),
            },
            Self::FromP2(Run::Keygen | Run::Refresh | Run::Joined, frame) => match &mut frame.frame
            {
                Some(Response::Message(message)) => Some((false, Some(message))),
                _ => None,
            },
            _ => None,
        }
    }
}

/// False loses the message, and breaks its call or stream.
type Hook = Box<dyn FnMut(Passing) -> bool + Send>;

#[derive(Clone)]
struct Relay {
    p2: Remote,
    channel: Channel,
    hook: Arc<Mutex<Hook>>,
    code_of_loss: Arc<Mutex<Code>>,
}

pub struct Tap {
    relay: Relay,
    _server: AbortOnDropHandle<()>,
}

impl Tap {
    /// Points P1's config at the tap.
    pub async fn insert(p1: &Daemon, p2: &Daemon) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        p1.edit_config(
            &p2.config().listen.to_string(),
            &listener.local_addr().unwrap().to_string(),
        );
        let remote = p2.remote(&p1.credentials());
        let relay = Relay {
            channel: remote.channel(),
            p2: remote,
            hook: Arc::new(Mutex::new(Box::new(|_| true))),
            code_of_loss: Arc::new(Mutex::new(Code::Unavailable)),
        };
        let gate = Gate::new(&p2.credentials(), vec![(p1.authority(), p1.config().name)]).unwrap();
        let routes = Routes::new(PeerServiceServer::new(relay.clone()));
        let serve = async { gate.serve(listener, routes, std::future::pending()).await.unwrap() };
        Self { relay, _server: AbortOnDropHandle::new(tokio::spawn(serve)) }
    }

    pub fn set(&self, hook: impl FnMut(Passing) -> bool + Send + 'static) {
        *self.relay.hook.lock() = Box::new(hook);
    }

    pub fn lose_with(&self, code: Code) {
        *self.relay.code_of_loss.lock() = code;
    }

    pub fn clear(&self) {
        self.set(|_| true);
    }

    /// Keeps each question that P2 answers from now on.
    pub fn record(&self) -> Arc<Mutex<Vec<v1::CosignRequest>>> {
        let answered = Arc::new(Mutex::new(Vec::new()));
        let list = answered.clone();
        self.set(move |passing| {
            if let Passing::Answer(question, _) = passing {
                list.lock().push(question.clone());
            }
            true
        });
        answered
    }

    /// Asks P2 as P1 would.
    pub async fn cosign(&self, request: v1::CosignRequest) -> Result<v1::CosignResponse, Status> {
        Ok(self
            .relay
            .stub()
            .cosign(request)
            .await
            .map_err(|status| self.relay.p2.explain(status))?
            .into_inner())
    }
}

impl Relay {
    fn stub(&self) -> PeerServiceClient<Channel> {
        PeerServiceClient::new(self.channel.clone())
    }

    fn pass(&self, passing: Passing) -> Result<(), Status> {
        if (self.hook.lock())(passing) {
            Ok(())
        } else {
            Err(Status::new(*self.code_of_loss.lock(), "lost by the tap"))
        }
    }
}

/// P2's own refusal passes as it is, and a broken connection becomes `UNAVAILABLE`.
fn relayed(status: Status) -> Status {
    let broken = std::error::Error::source(&status).is_some();
    Status::new(if broken { Code::Unavailable } else { status.code() }, status.message())
}

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl PeerService for Relay {
    async fn hello(&self, request: Request<v1::HelloRequest>) -> Reply<v1::HelloResponse> {
        let mut request = request.into_inner();
        self.pass(Passing::Hello(&mut request))?;
        self.stub().hello(request).await.map_err(relayed)
    }

    type RunStream = BoxStream<'static, Result<v1::RunResponse, Status>>;

    async fn run(&self, request: Request<Streaming<v1::RunRequest>>) -> Reply<Self::RunStream> {
        let current = Arc::new(Mutex::new(Run::Setup));
        let (relay, run) = (self.clone(), current.clone());
        let from_p1 = tokio_stream::StreamExt::map_while(request.into_inner(), move |frame| {
            let (mut frame, mut run) = (frame.ok()?, run.lock());
            *run = match frame.frame {
                Some(v1::run_request::Frame::Keygen(_)) => Run::Keygen,
                Some(v1::run_request::Frame::Refresh(_)) => Run::Refresh,
                Some(v1::run_request::Frame::Join(_)) => Run::Joined,
                Some(v1::run_request::Frame::StreamSetup(_)) => Run::Setup,
                Some(v1::run_request::Frame::PairSetup(_)) => Run::PairSetup,
                Some(v1::run_request::Frame::Presign(_)) => Run::Presign,
                _ => *run,
            };
            relay.pass(Passing::FromP1(*run, &mut frame)).ok().map(|()| frame)
        });
        let relay = self.clone();
        let from_p2 =
            self.stub().run(from_p1).await.map_err(relayed)?.into_inner().map(move |frame| {
                let (mut frame, run) = (frame.map_err(relayed)?, *current.lock());
                relay.pass(Passing::FromP2(run, &mut frame)).map(|()| frame)
            });
        // One that the hook has emptied is swallowed, and the stream stays open.
        Ok(Response::new(
            from_p2.try_filter(|each| std::future::ready(each.frame.is_some())).boxed(),
        ))
    }

    async fn cosign(&self, request: Request<v1::CosignRequest>) -> Reply<v1::CosignResponse> {
        let (relay, mut question) = (self.clone(), request.into_inner());
        // Its own task, so that the hook sees the answer even if P1 has died meanwhile.
        let task = tokio::spawn(async move {
            relay.pass(Passing::Question(&mut question))?;
            let mut answer =
                relay.stub().cosign(question.clone()).await.map_err(relayed)?.into_inner();
            relay.pass(Passing::Answer(&question, &mut answer)).map(|()| Response::new(answer))
        });
        task.await.unwrap()
    }

    async fn follow_state(
        &self,
        request: Request<v1::FollowStateRequest>,
    ) -> Reply<v1::FollowStateResponse> {
        let mut request = request.into_inner();
        self.pass(Passing::State(&mut request))?;
        self.stub().follow_state(request).await.map_err(relayed)
    }

    async fn compare(&self, request: Request<v1::CompareRequest>) -> Reply<v1::CompareResponse> {
        let mut request = request.into_inner();
        self.pass(Passing::Compare(&mut request.keys))?;
        let mut response = self.stub().compare(request).await.map_err(relayed)?;
        self.pass(Passing::Compared(&mut response.get_mut().keys)).map(|()| response)
    }

    async fn vouch(&self, request: Request<v1::VouchRequest>) -> Reply<v1::VouchResponse> {
        self.pass(Passing::Vouch)?;
        self.stub().vouch(request.into_inner()).await.map_err(relayed)
    }

    type ListPresignaturesStream =
        BoxStream<'static, Result<v1::ListPresignaturesResponse, Status>>;

    async fn list_presignatures(
        &self,
        request: Request<v1::ListPresignaturesRequest>,
    ) -> Reply<Self::ListPresignaturesStream> {
        let pages = self.stub().list_presignatures(request.into_inner()).await.map_err(relayed)?;
        Ok(Response::new(pages.into_inner().map_err(relayed).boxed()))
    }

    async fn discard_presignatures(
        &self,
        request: Request<v1::DiscardPresignaturesRequest>,
    ) -> Reply<v1::DiscardPresignaturesResponse> {
        self.pass(Passing::Discard)?;
        self.stub().discard_presignatures(request.into_inner()).await.map_err(relayed)
    }
}
