//! The steps that both roles take.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::api::{Name, SignRequest, Target};
use twinsign_core::audit::Freezer;
use twinsign_core::key::KeyInfo;
use twinsign_core::protocol::{Abort, Batch, Pair, Party, Role};
use twinsign_proto::{KeyChange, v1};

use crate::audit::Call;
use crate::authorise::Authorised;
use crate::compute::{Priority, Weight};
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::Key;
use crate::node::Node;
use crate::pool::{PoolId, Unlisted};
use crate::requests::Claim;
use crate::{Reply, invalid};

/// A signing request that has passed every check, and holds its request id.
pub struct Signing {
    pub authorised: Authorised,
    pub key: Arc<Key>,
    pub targets: Vec<Target>,
    pub claim: Claim,
    pub weight: Weight,
}

/// This daemon's work with one peer, in one role.
#[derive(Clone)]
pub struct Session {
    pub node: Arc<Node>,
    pub peer: Party,
    pub role: Role,
}

impl Session {
    pub fn pair(&self) -> Pair {
        let (me, peer) = (self.node.me.clone(), self.peer.clone());
        let (p1, p2) = if self.role == Role::P1 { (me, peer) } else { (peer, me) };
        Pair { deployment: self.node.deployment.clone(), p1, p2 }
    }

    pub fn pool_of(&self, key: &Key) -> PoolId {
        PoolId { epoch: key.info.epoch, peer: self.peer.name.clone(), role: self.role }
    }

    /// For a call that the peer made.
    pub async fn note_if_refused<T>(&self, call: impl Call, result: Reply<T>) -> Reply<T> {
        self.node.note_if_refused(format!("peer {}", self.peer.name), call, result).await
    }

    pub fn peer_scope(&self) -> Scope {
        Scope::Peer(self.peer.name.clone())
    }

    pub async fn check_peer_not_frozen(&self) -> Reply<()> {
        self.node.freezes.check(&[self.peer_scope()]).await
    }

    /// A confirmed key that this peer has the other share of.
    pub async fn key(&self, name: &Name) -> Reply<Arc<Key>> {
        let key = self.node.keys.get(name).await?;
        if !key.info.parties.contains(&self.peer.name) {
            let peer = &self.peer.name;
            return Err(Status::failed_precondition(format!(
                "key {name} is not shared with {peer}"
            )));
        }
        Ok(key)
    }

    pub async fn check_not_frozen_for(&self, key: &Key) -> Reply<()> {
        self.node
            .freezes
            .check(&[Scope::All, Scope::Key(key.info.name.clone()), self.peer_scope()])
            .await
    }

    /// By the key's state right now, so call it again before a result leaves.
    pub async fn check_may_sign(&self, name: &Name) -> Reply<()> {
        let key = self.key(name).await?;
        key.check_enabled()?;
        self.check_not_frozen_for(&key).await
    }

    /// Decodes and authorises a change to a key, and reserves its id.
    pub async fn admit_change(
        &self,
        caller: Option<&Client>,
        message: &impl KeyChange,
    ) -> Reply<(Authorised, Claim)> {
        let authorised = self.node.clients.authorise(
            caller,
            message.terms().map_err(invalid)?,
            message.approval(),
        )?;
        self.check_peer_not_frozen().await?;
        let claim = self.node.requests.claim(&authorised).await?;
        Ok((authorised, claim))
    }

    /// Freezes a peer that names the right epoch with a false signature.
    pub async fn check_epoch_signature(&self, key: &KeyInfo, held: &v1::HeldEpoch) -> Reply<()> {
        let checked =
            key.check_epoch_signature(&self.node.deployment, &self.peer.identity, &held.signature);
        let session = self.clone();
        self.node
            .detach(Priority::Foreground, async move {
                session.judge("a refresh", checked.map_err(Abort::Cheat)).await
            })
            .await
    }

    /// False once the key has been refreshed or deleted.
    pub async fn is_current(&self, key: &Key) -> bool {
        let now = self.key(&key.info.name).await;
        !now.is_ok_and(|now| now.info.epoch != key.info.epoch || now.share.is_none())
    }

    pub async fn store_batch(&self, key: &Key, batch: Batch) -> Reply<Unlisted> {
        self.node.pools.store(&self.pool_of(key), key.share()?, batch).await
    }

    /// Drops it again if the key was refreshed or deleted while it was being made.
    pub async fn add_batch(&self, key: &Key, batch: Unlisted) -> Reply<()> {
        let count = self.node.pools.add(batch)?;
        self.node.activity.note_presignatures(key.info.spec.scheme.mta, count);
        if !self.is_current(key).await {
            self.node.erase_epoch(key);
        }
        Ok(())
    }

    /// Decodes and authorises a signing request, and reserves its id. It spends nothing.
    pub async fn admit(
        &self,
        caller: Option<&Client>,
        message: &v1::BatchSignRequest,
    ) -> Reply<Signing> {
        let node = &self.node;
        let request = SignRequest::try_from(message).map_err(invalid)?;
        let items = request.items();
        let terms = Weight::of_hashing(items).run(|| request.terms()).await;
        let authorised = node.clients.authorise(caller, terms, message.approval.as_ref())?;

        let key = self.key(request.key()).await?;
        let curve = key.info.spec.scheme.curve;
        let targets = Weight::of_deriving(curve, items)
            .run(|| key.info.targets(items))
            .await
            .map_err(invalid)?;
        let weight = Weight::of_signing(curve, items);
        self.check_may_sign(request.key()).await?;
        let claim = node.requests.claim(&authorised).await?;
        Ok(Signing { authorised, key, targets, claim, weight })
    }

    /// Turns a protocol's abort into an answer, and first freezes a peer that cheated. Call it
    /// in a detached task, right after the step.
    pub async fn judge<T>(&self, during: &str, result: Result<T, Abort>) -> Reply<T> {
        match result {
            Ok(value) => Ok(value),
            Err(Abort::Cheat(check)) => {
                self.node
                    .freeze(self.peer_scope(), Freezer::FailedCheck, format!("{during}: {check}"))
                    .await;
                Err(self.node.freezes.refusal(&self.peer_scope()))
            }
            Err(abort @ Abort::OutOfStep) => Err(Status::failed_precondition(format!(
                "{abort}; compare the names and identity keys in the two configs"
            ))),
            Err(abort @ Abort::OwnFault(_)) => Err(Status::internal(abort.to_string())),
        }
    }
}
