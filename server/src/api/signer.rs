use std::sync::Arc;

use tonic::{Request, Response, Status};
use twinsign_core::Invalid;
use twinsign_core::api::Name;
use twinsign_core::protocol::Role;
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_server::SignerService;

use super::Readiness;
use crate::access::{Caller, Operation};
use crate::compute::Priority;
use crate::keys::Key;
use crate::node::Node;
use crate::p1::P1;
use crate::{Reply, invalid};

const DEFAULT_PAGE_SIZE: u32 = 100;
pub const MAX_PAGE_SIZE: u32 = 1000;

pub struct SignerApi {
    pub node: Arc<Node>,
    pub p1: Option<Arc<P1>>,
    pub readiness: Arc<Readiness>,
}

impl SignerApi {
    fn p1(&self) -> Reply<&Arc<P1>> {
        let peer = &self.readiness.peer;
        let refusal =
            || Status::failed_precondition(format!("this daemon only co-signs; call {peer}"));
        self.p1.as_ref().ok_or_else(refusal)
    }

    async fn vouched(
        &self,
        keys: &[Arc<Key>],
        nonce: &[u8; 32],
    ) -> Reply<(Vec<v1::Key>, Vec<v1::Receipt>)> {
        let p1 = self.p1()?;
        let infos: Vec<_> = keys.iter().map(|key| key.info.clone()).collect();
        let receipts = p1.receipts(&infos, nonce).await?;
        let describe = |key: &Arc<Key>| v1::Key {
            presignature_count: self.node.pools.depth(&p1.session.pool_of(key)) as i64,
            ..(&key.info).into()
        };
        Ok((keys.iter().map(describe).collect(), receipts))
    }
}

fn nonce(bytes: &[u8]) -> Reply<[u8; 32]> {
    Invalid::unless_sized("the nonce", bytes).map_err(invalid)
}

#[tonic::async_trait]
impl SignerService for SignerApi {
    async fn create_key(
        &self,
        request: Request<v1::CreateKeyRequest>,
    ) -> Reply<Response<v1::CreateKeyResponse>> {
        let (client, request) = (Caller::client(&self.node, &request).await?, request.into_inner());
        let (node, p1) = (self.node.clone(), self.p1().cloned());
        let create = async move {
            let result =
                async { Ok((nonce(&request.nonce)?, p1?.create_key(&client, &request).await?)) }
                    .await;
            node.note_if_refused(Caller::Client(client), request, result).await
        };
        let (nonce, key) = self.node.detach(Priority::Foreground, create).await?;
        let (mut keys, receipts) = self.vouched(&[key], &nonce).await?;
        Ok(Response::new(v1::CreateKeyResponse { key: keys.pop(), receipts }))
    }

    async fn get_key(
        &self,
        request: Request<v1::GetKeyRequest>,
    ) -> Reply<Response<v1::GetKeyResponse>> {
        let (client, request) = (Caller::client(&self.node, &request).await?, request.into_inner());
        let (name, nonce) = (request.name.parse().map_err(invalid)?, nonce(&request.nonce)?);
        if !request.path.is_empty() {
            return Err(Status::invalid_argument(
                "only the gateway takes a path; derive from the root key that the receipts cover",
            ));
        }
        if let Err(refusal) = client.require(Operation::Read, &name) {
            return Err(self.node.note_refusal(Caller::Client(client), "get_key", refusal).await);
        }
        let key = self.p1()?.session.key(&name).await?;
        let (mut keys, receipts) = self.vouched(&[key], &nonce).await?;
        Ok(Response::new(v1::GetKeyResponse { key: keys.pop(), receipts }))
    }

    async fn list_keys(
        &self,
        request: Request<v1::ListKeysRequest>,
    ) -> Reply<Response<v1::ListKeysResponse>> {
        let (client, request) = (Caller::client(&self.node, &request).await?, request.into_inner());
        let nonce = nonce(&request.nonce)?;
        let size = match u32::try_from(request.page_size) {
            Ok(0) => DEFAULT_PAGE_SIZE,
            Ok(size) => size.min(MAX_PAGE_SIZE),
            Err(_) => return Err(Status::invalid_argument("`page_size` is negative")),
        };
        if !request.page_token.is_empty() && request.page_token.parse::<Name>().is_err() {
            return Err(Status::invalid_argument(
                "`page_token` is not one that this service gave out",
            ));
        }
        // The token is the last name on the page, so it reveals no key that the client may not read.
        let readable = |name: &Name| client.may(Operation::Read, name);
        let keys = self.node.keys.page(&request.page_token, size as usize, readable).await?;
        let last = keys.last().filter(|_| keys.len() == size as usize);
        let next_page_token = last.map(|key| key.info.name.to_string()).unwrap_or_default();
        let (keys, receipts) = self.vouched(&keys, &nonce).await?;
        Ok(Response::new(v1::ListKeysResponse { keys, next_page_token, receipts }))
    }

    async fn sign(&self, request: Request<v1::SignRequest>) -> Reply<Response<v1::SignResponse>> {
        Ok(self.batch_sign(request.map(Into::into)).await?.map(Into::into))
    }

    async fn batch_sign(
        &self,
        request: Request<v1::BatchSignRequest>,
    ) -> Reply<Response<v1::BatchSignResponse>> {
        let client = Caller::client(&self.node, &request).await?;
        let result = async { self.p1()?.sign(&client, request.get_ref()).await }.await;
        self.node
            .note_if_refused(Caller::Client(client), request.into_inner(), result)
            .await
            .map(Response::new)
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<Response<v1::GetStatusResponse>> {
        Caller::client(&self.node, &request).await?;
        let problem = self.readiness.probe().await.err();
        let role = if self.p1.is_some() { Role::P1 } else { Role::P2 };
        let peer = v1::PeerStatus {
            party: self.readiness.peer.to_string(),
            connected: self.readiness.connected(),
        };
        Ok(Response::new(v1::GetStatusResponse {
            party: self.node.me.name.to_string(),
            version: env!("CARGO_PKG_VERSION").into(),
            ready: problem.is_none(),
            problem: problem.map(|status| status.message().into()).unwrap_or_default(),
            peers: vec![peer],
            key_count: self.node.store.confirmed_key_count().await?.cast_signed(),
            presignature_count: self.node.pools.total_depth(role) as i64,
        }))
    }
}
