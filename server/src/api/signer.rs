use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tonic::{Request, Response, Status};
use twinsign_core::Invalid;
use twinsign_core::api::Name;
use twinsign_core::key::KeyInfo;
use twinsign_proto::v1::signer_service_server::SignerService;
use twinsign_proto::{KeyChange, v1};

use crate::access::{Caller, Operation};
use crate::audit::Changing;
use crate::compute::Priority;
use crate::config::Client;
use crate::keys::Key;
use crate::meeting::{self, Part};
use crate::monitor::Monitor;
use crate::node::Node;
use crate::p1::{P1, Shortfall};
use crate::{Reply, invalid};

const DEFAULT_PAGE_SIZE: u32 = 100;
pub const MAX_PAGE_SIZE: u32 = 1000;

pub struct SignerApi {
    pub node: Arc<Node>,
    pub p1: Arc<P1>,
    pub monitor: Arc<Monitor>,
}

type Make<R> = for<'a> fn(&'a P1, &'a Client, &'a R) -> BoxFuture<'a, Reply<Arc<Key>>>;

impl SignerApi {
    fn p1(&self) -> Reply<&Arc<P1>> {
        match self.node.peers.first().filter(|_| self.p1.cosigners.is_empty()) {
            Some(first) => Err(Status::failed_precondition(format!(
                "this daemon only co-signs; call {}",
                first.name
            ))),
            None => Ok(&self.p1),
        }
    }

    /// Makes a change in a task of its own, and gives the key with the receipts that show it.
    async fn change<R: KeyChange>(
        &self,
        request: Request<R>,
        make: Make<R>,
    ) -> Reply<(Option<v1::Key>, Vec<v1::Receipt>)> {
        let (client, request) = (Caller::client(&self.node, &request).await?, request.into_inner());
        let (node, p1) = (self.node.clone(), self.p1().cloned());
        let change = async move {
            let made = async {
                let (nonce, terms) = (nonce(request.nonce())?, request.terms().map_err(invalid)?);
                let key = make(&*p1?, &client, &request).await?;
                Ok((nonce, terms.action.parties_needed(key.info.parties.len()), key))
            };
            let result = made.await;
            node.note_if_refused(Caller::Client(client), Changing(request), result).await
        };
        let change = self.node.detach(Priority::Foreground, change);
        let (nonce, needed, key) = self.node.activity.timed(R::NAME, change).await?;
        let (mut keys, receipts) = self.vouched(&[key], &nonce, needed).await?;
        Ok((keys.pop(), receipts))
    }

    async fn vouched(
        &self,
        keys: &[Arc<Key>],
        nonce: &[u8; 32],
        needed: usize,
    ) -> Result<(Vec<v1::Key>, Vec<v1::Receipt>), Shortfall> {
        let (p1, mut keys) = (&self.p1, keys.to_vec());
        let receipts = loop {
            let infos: Vec<_> = keys.iter().map(|key| key.info.clone()).collect();
            match p1.receipts(&infos, nonce, needed).await {
                Ok(receipts) => break receipts,
                // A refresh or a change of state may have come between. Its lock says when it is over.
                Err(shortfall) => {
                    for key in &mut keys {
                        if let Ok((_, now)) = self.node.keys.lock_confirmed(&key.info.name).await {
                            *key = now;
                        }
                    }
                    if keys.iter().map(|key| &key.info).eq(&infos) {
                        return Err(shortfall);
                    }
                }
            }
        };
        let describe = |key: &Arc<Key>| v1::Key {
            presignature_count: p1.depth(key) as i64,
            deletable_time_seconds: key.deletable_at.cast_signed(),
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
        let (key, receipts) = self
            .change(request, |p1, client, request| {
                meeting::create_key(p1, Part::Lead(client), request).boxed()
            })
            .await?;
        Ok(Response::new(v1::CreateKeyResponse { key, receipts }))
    }

    async fn refresh_key(
        &self,
        request: Request<v1::RefreshKeyRequest>,
    ) -> Reply<Response<v1::RefreshKeyResponse>> {
        let (key, receipts) = self
            .change(request, |p1, client, request| {
                meeting::refresh_key(p1, Part::Lead(client), request, None).boxed()
            })
            .await?;
        Ok(Response::new(v1::RefreshKeyResponse { key, receipts }))
    }

    async fn set_key_state(
        &self,
        request: Request<v1::SetKeyStateRequest>,
    ) -> Reply<Response<v1::SetKeyStateResponse>> {
        let (key, receipts) = self
            .change(request, |p1, client, request| p1.set_key_state(client, request).boxed())
            .await?;
        Ok(Response::new(v1::SetKeyStateResponse { key, receipts }))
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
        let key = self.p1()?.key(&name).await?;
        let (mut keys, receipts) = self.vouched(&[key], &nonce, 2).await?;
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
        let p1 = self.p1()?;
        let listed = |key: &KeyInfo| {
            client.may(Operation::Read, &key.name) && !p1.cosigners_of(key).is_empty()
        };
        let mut keys = self.node.keys.page(&request.page_token, size as usize, listed).await?;
        let last = keys.last().filter(|_| keys.len() == size as usize);
        let next_page_token = last.map(|key| key.info.name.to_string()).unwrap_or_default();
        let mut unvouched_names = Vec::new();
        let (keys, receipts) = match self.vouched(&keys, &nonce, 2).await {
            Err(Shortfall { keys: short, .. }) if p1.can_list_in_part() => {
                keys.retain(|key| short.binary_search(&key.info.name).is_err());
                unvouched_names.extend(short.iter().map(Name::to_string));
                self.vouched(&keys, &nonce, 2).await?
            }
            vouched => vouched?,
        };
        Ok(Response::new(v1::ListKeysResponse { keys, next_page_token, receipts, unvouched_names }))
    }

    async fn sign(&self, request: Request<v1::SignRequest>) -> Reply<Response<v1::SignResponse>> {
        Ok(self.batch_sign(request.map(Into::into)).await?.map(Into::into))
    }

    async fn batch_sign(
        &self,
        request: Request<v1::BatchSignRequest>,
    ) -> Reply<Response<v1::BatchSignResponse>> {
        let client = Caller::client(&self.node, &request).await?;
        let sign = async { self.p1()?.sign(&client, request.get_ref()).await };
        let result = self.node.activity.timed("sign", sign).await;
        self.node
            .note_if_refused(Caller::Client(client), request.into_inner(), result)
            .await
            .map(Response::new)
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<Response<v1::GetStatusResponse>> {
        let client = Caller::client(&self.node, &request).await?;
        let key_limit = usize::try_from(request.get_ref().key_limit)
            .map_err(|_| Status::invalid_argument("`key_limit` is negative"))?;
        self.monitor.status(&client, key_limit).await.map(Response::new)
    }
}
