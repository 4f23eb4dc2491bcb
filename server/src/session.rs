//! This daemon's work with one peer.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::key::KeyInfo;
use twinsign_core::protocol::{Abort, Batch, Pair, Role};

use crate::Reply;
use crate::audit::Call;
use crate::authorise::Authorised;
use crate::freeze::{FrozenBy, Scope};
use crate::keys::Key;
use crate::node::Node;
use crate::peer::Peer;
use crate::pool::{PoolId, Unlisted};

#[derive(Clone)]
pub struct Session {
    pub node: Arc<Node>,
    pub peer: Arc<Peer>,
}

impl Session {
    pub fn pair(&self) -> Pair {
        let (me, peer) = (self.node.me.clone(), self.peer.party());
        let (p1, p2) = if self.peer.role == Role::P1 { (me, peer) } else { (peer, me) };
        Pair { deployment: self.node.deployment.clone(), p1, p2 }
    }

    pub fn pool_of(&self, key: &Key) -> PoolId {
        PoolId { epoch: key.info.epoch, peer: self.peer.name.clone(), role: self.peer.role }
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

    pub fn shares(&self, key: &KeyInfo) -> bool {
        key.parties.contains(&self.peer.name)
    }

    pub fn check_shares(&self, key: &KeyInfo) -> Reply<()> {
        let unshared = || format!("key {} is not shared with {}", key.name, self.peer.name);
        if self.shares(key) { Ok(()) } else { Err(Status::failed_precondition(unshared())) }
    }

    /// A confirmed key that this peer has a share of too.
    pub async fn key(&self, name: &Name) -> Reply<Arc<Key>> {
        let key = self.node.keys.get(name).await?;
        self.check_shares(&key.info).map(|()| key)
    }

    /// Call it again before a result leaves.
    pub async fn check_may_sign(&self, authorised: &Authorised) -> Reply<()> {
        self.node.check_may_sign(authorised).await?;
        self.check_peer_not_frozen().await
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

    /// Turns a protocol's abort into an answer, and first freezes a peer that cheated. Call it
    /// in a detached task, right after the step.
    pub async fn judge<T>(&self, during: &str, result: Result<T, Abort>) -> Reply<T> {
        match result {
            Ok(value) => Ok(value),
            Err(Abort::Cheat(check)) => {
                self.node
                    .freeze(self.peer_scope(), FrozenBy::FailedCheck, format!("{during}: {check}"))
                    .await;
                Err(self.node.freezes.refusal(&self.peer_scope()))
            }
            Err(abort @ Abort::OutOfStep) => Err(Status::failed_precondition(format!(
                "{abort}; compare the names and identity keys in the configs of {} and {}",
                self.node.me.name, self.peer.name
            ))),
            Err(abort @ Abort::OwnFault(_)) => Err(Status::internal(abort.to_string())),
        }
    }
}
