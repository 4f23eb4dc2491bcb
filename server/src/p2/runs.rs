//! P2's side of the runs that P1 leads on one stream: keygen, setup and presigning.

use std::collections::HashMap;
use std::convert::Infallible;

use tokio_util::sync::CancellationToken;
use tonic::Status;
use twinsign_core::Invalid;
use twinsign_core::api::CreateKeyRequest;
use twinsign_core::key::{KeySpec, Scheme};
use twinsign_core::protocol::{Batch, Epoch, Presigner, Role, generate_key};
use twinsign_proto::v1::{self, run_request};

use super::check_epoch;
use crate::compute::{Priority, rng};
use crate::config::PoolSize;
use crate::freeze::Scope;
use crate::keys::{Key, Slot};
use crate::link::Conversation;
use crate::node::Session;
use crate::{Reply, invalid};

struct Runs {
    session: Session,
    conversation: Conversation<v1::RunResponse, v1::RunRequest>,
    presigners: HashMap<Scheme, Presigner>,
}

/// Must not be cancelled. Any error ends the stream, and its setups with it.
pub async fn serve_runs(
    session: Session,
    conversation: Conversation<v1::RunResponse, v1::RunRequest>,
    stopping: CancellationToken,
) -> Reply<Infallible> {
    let mut runs = Runs { session, conversation, presigners: HashMap::new() };
    loop {
        let request = tokio::select! {
            biased;
            () = stopping.cancelled() => return Err(Status::unavailable("the daemon is shutting down")),
            request = runs.conversation.receive_whenever() => request?,
        };
        match request.frame {
            Some(run_request::Frame::Keygen(request)) => {
                let result = runs.keygen(&request).await;
                let Session { node, peer, .. } = &runs.session;
                node.note_if_refused(format!("peer {}", peer.name), request, result).await?
            }
            Some(run_request::Frame::Setup(spec)) => runs.set_up(spec).await?,
            Some(run_request::Frame::Presign(request)) => runs.presign(request).await?,
            Some(run_request::Frame::Message(_)) | None => {
                return Err(runs.conversation.out_of_turn());
            }
        }
    }
}

impl Runs {
    async fn keygen(&mut self, message: &v1::CreateKeyRequest) -> Reply<()> {
        let node = &self.session.node;
        let request = CreateKeyRequest::try_from(message).map_err(invalid)?;
        let authorised =
            node.clients.authorise(None, request.terms(), message.approval.as_ref())?;
        let CreateKeyRequest { key: name, spec, .. } = &request;
        node.freezes.check(&[Scope::All]).await?;
        let claim = node.requests.claim(&authorised).await?;

        // Held from before our first message until our commit. So when P1 hears from us, no
        // earlier run for this name can still succeed, and it may replace its pending share.
        let (lock, slot) = node.keys.lock(name).await?;
        if let Slot::Confirmed(_) = slot {
            return Err(Status::already_exists(format!(
                "it holds a share of another key named {name}; if {} has lost its own, restore \
                 it from a backup, and otherwise choose another name",
                self.session.peer.name
            )));
        }
        let start = generate_key(&self.session.pair(), Role::P2, name, *spec, &mut rng());
        let (key, last) = self.conversation.run("keygen", Priority::Foreground, start).await?;

        node.freezes.check(&[Scope::All]).await?;
        let key = Key::from(key);
        let mut changes =
            vec![node.keys.put(&lock, &key, true)?, authorised.record_of_creating(&key.info)];
        changes.extend(node.requests.bind(&claim, &[])?);
        node.store.commit(changes).await?;
        tracing::info!(key = %name, client = %authorised.client().name, "created a key");
        self.conversation.finish(last).await
    }

    async fn set_up(&mut self, spec: v1::KeySpec) -> Reply<()> {
        let scheme = KeySpec::try_from(spec).map_err(invalid)?.scheme;
        let start = Presigner::set_up(&self.session.pair(), Role::P2, scheme, &mut rng());
        let (presigner, last) = self.conversation.run("setup", Priority::Background, start).await?;
        self.presigners.insert(scheme, presigner);
        self.conversation.finish(last).await
    }

    async fn presign(&mut self, request: v1::Presign) -> Reply<()> {
        let (session, count) = (&self.session, request.count as usize);
        let key = session.key(&request.key_name.parse().map_err(invalid)?).await?;
        check_epoch(
            session,
            &key,
            Epoch(Invalid::unless_sized("an epoch", &request.epoch).map_err(invalid)?),
        )?;
        let (pools, pool, scheme) =
            (&session.node.pools, session.pool_of(&key), key.info.spec.scheme);
        if !(1..=Batch::MAX_LEN).contains(&count) {
            return Err(Status::invalid_argument(format!(
                "a batch has 1 to {} presignatures",
                Batch::MAX_LEN
            )));
        }
        if pools.depth(&pool) > 2 * PoolSize::LIMIT {
            return Err(Status::resource_exhausted(format!(
                "the pool of key {} is full",
                key.info.name
            )));
        }
        let presigner =
            self.presigners.remove(&scheme).ok_or_else(|| self.conversation.out_of_turn())?;

        let start = presigner.presign(&key.info, &key.share, count, &mut rng());
        let start = session.judge("presigning", start).await?;
        let ((presigner, batch), last) =
            self.conversation.run("presigning", Priority::Background, start).await?;
        self.presigners.insert(scheme, presigner);
        pools.add(pools.store(&pool, batch).await?)?;
        self.conversation.finish(last).await
    }
}
