use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use twinsign_client::process::unix_time_millis;
use twinsign_core::protocol::Role;
use twinsign_core::{Invalid, printable};
use twinsign_proto::v1::peer_service_server::PeerService;
use twinsign_proto::{convert_all, v1};

use super::signer::MAX_PAGE_SIZE;
use crate::access::Caller;
use crate::audit::Changing;
use crate::compute::Priority;
use crate::freeze::Scope;
use crate::keys::differ;
use crate::link::{Conversation, MAX_COMPARED};
use crate::node::Node;
use crate::p1::P1;
use crate::peer::Peer;
use crate::pool::Set;
use crate::session::Session;
use crate::{Reply, invalid, p2};

pub struct PeerApi {
    node: Arc<Node>,
    p1: Arc<P1>,
    stopping: CancellationToken,
}

impl PeerApi {
    pub fn new(p1: Arc<P1>, stopping: CancellationToken) -> Self {
        Self { node: p1.node.clone(), p1, stopping }
    }

    async fn accept<T>(&self, request: Request<T>) -> Reply<(Session, T)> {
        let (_, extensions, request) = request.into_parts();
        let peer = Caller::peer(&self.node, extensions.get()).await?;
        let session = Session { node: self.node.clone(), peer };
        // Otherwise our co-signer could turn an approval round, and keep the signature for itself.
        if session.peer.role == Role::P1 {
            return Err(Status::failed_precondition(
                "both daemons are set up as P1; keep the peer's `address` in one config only",
            ));
        }
        session.check_peer_not_frozen().await?;
        Ok((session, request))
    }
}

#[tonic::async_trait]
impl PeerService for PeerApi {
    async fn hello(
        &self,
        request: Request<v1::HelloRequest>,
    ) -> Reply<Response<v1::HelloResponse>> {
        let (session, request) = self.accept(request).await?;
        p2::check_version(&session, request.protocol_version)?;
        let (node, me, peer) = (&self.node, &self.node.me.name, &session.peer.name);
        if request.deployment != node.deployment.as_str() {
            return Err(Status::unavailable(format!(
                "{me} is in deployment {} and {peer} is in {}; correct one config",
                node.deployment,
                printable(&request.deployment)
            )));
        }
        node.freezes.check(&[Scope::All]).await?;
        session.peer.watch.heard(request.time_millis, false);
        Ok(Response::new(v1::HelloResponse {
            pools_generation: node.pools.generation(),
            missing_backups: Some(node.backups.missing()),
            time_millis: unix_time_millis(),
            store_failing: node.store.is_failing(),
        }))
    }

    type RunStream = BoxStream<'static, Reply<v1::RunResponse>>;

    async fn run(
        &self,
        request: Request<Streaming<v1::RunRequest>>,
    ) -> Reply<Response<Self::RunStream>> {
        let (session, incoming) = self.accept(request).await?;
        let busy =
            |_| Status::resource_exhausted(format!("{} runs are open already", Peer::MAX_STREAMS));
        let permit = session.peer.streams.clone().try_acquire_owned().map_err(busy)?;
        let (outgoing, frames) = mpsc::channel(2);
        let conversation = Conversation::new(session, outgoing, incoming);
        let runs = p2::serve_runs(self.p1.clone(), conversation, self.stopping.clone());
        let ending = self.node.detach(Priority::Foreground, runs.inspect(|_| drop(permit)));
        let failure = ending.into_stream().filter_map(async |ended| ended.err().map(Err));
        Ok(Response::new(ReceiverStream::new(frames).map(Ok).chain(failure).boxed()))
    }

    async fn cosign(
        &self,
        request: Request<v1::CosignRequest>,
    ) -> Reply<Response<v1::CosignResponse>> {
        let (session, request) = self.accept(request).await?;
        let answer = self.node.detach(Priority::Foreground, p2::cosign(session, request));
        self.node.activity.timed("cosign", answer).await.map(Response::new)
    }

    async fn vouch(
        &self,
        request: Request<v1::VouchRequest>,
    ) -> Reply<Response<v1::VouchResponse>> {
        let (session, request) = self.accept(request).await?;
        let nonce = Invalid::unless_sized("the nonce", &request.nonce).map_err(invalid)?;
        if request.key_names.len() > MAX_PAGE_SIZE as usize {
            return Err(Status::invalid_argument(format!(
                "a receipt covers up to {MAX_PAGE_SIZE} keys"
            )));
        }
        let mut keys = Vec::new();
        for name in &request.key_names {
            keys.push(session.key(&name.parse().map_err(invalid)?).await?.info.clone());
        }
        Ok(Response::new(v1::VouchResponse {
            receipt: Some(self.node.vouch(&keys, &nonce).into()),
        }))
    }

    async fn compare(
        &self,
        request: Request<v1::CompareRequest>,
    ) -> Reply<Response<v1::CompareResponse>> {
        let (session, request) = self.accept(request).await?;
        if request.keys.len() > MAX_COMPARED {
            return Err(Status::invalid_argument(format!(
                "compare up to {MAX_COMPARED} keys at once"
            )));
        }
        let compare = async move {
            let mut keys = Vec::new();
            for theirs in &request.keys {
                keys.extend(
                    Some(session.catch_up_with(theirs).await?).filter(|ours| differ(ours, theirs)),
                );
            }
            Ok(Response::new(v1::CompareResponse { keys }))
        };
        self.node.detach(Priority::Foreground, compare).await
    }

    async fn follow_state(
        &self,
        request: Request<v1::FollowStateRequest>,
    ) -> Reply<Response<v1::FollowStateResponse>> {
        let (session, request) = self.accept(request).await?;
        let follow = async move {
            let request = request.request.unwrap_or_default();
            let result = p2::follow_state(&session, &request).await;
            session.note_if_refused(Changing(request), result).await
        };
        self.node.detach(Priority::Foreground, follow).await?;
        Ok(Response::new(v1::FollowStateResponse {}))
    }

    type ListPresignaturesStream = BoxStream<'static, Reply<v1::ListPresignaturesResponse>>;

    async fn list_presignatures(
        &self,
        request: Request<v1::ListPresignaturesRequest>,
    ) -> Reply<Response<Self::ListPresignaturesStream>> {
        let (session, _) = self.accept(request).await?;
        let sets = stream::iter(self.node.pools.inventory(&session.peer.name, Role::P2));
        let pages = sets.map(|set| (&set).into()).chunks(Set::PER_MESSAGE);
        Ok(Response::new(
            pages.map(|presignatures| Ok(v1::ListPresignaturesResponse { presignatures })).boxed(),
        ))
    }

    async fn discard_presignatures(
        &self,
        request: Request<v1::DiscardPresignaturesRequest>,
    ) -> Reply<Response<v1::DiscardPresignaturesResponse>> {
        let (session, request) = self.accept(request).await?;
        let sets = convert_all("presignatures", request.presignatures).map_err(invalid)?;
        self.node.pools.discard(&session.peer.name, Role::P2, &sets);
        Ok(Response::new(v1::DiscardPresignaturesResponse {}))
    }
}
