//! The state that both roles share, and the steps that both take.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use tokio_util::task::TaskTracker;
use tonic::Status;
use twinsign_client::config::read_identity;
use twinsign_client::transport::Overloads;
use twinsign_core::api::{Identity, Name, Receipt, SignRequest, Statement, Target};
use twinsign_core::audit::{Checkpoint, Freezer, Head};
use twinsign_core::key::{KeyInfo, Signature};
use twinsign_core::protocol::{Abort, Pair, Party, Role};
use twinsign_proto::v1;

use crate::audit::Allowances;
use crate::authorise::{Authorised, Clients};
use crate::compute::{Priority, Weight};
use crate::config::{Client, Config};
use crate::freeze::{Freezes, Scope};
use crate::keys::{Key, Keys};
use crate::pool::{PoolId, Pools, Witness};
use crate::requests::{Claim, Requests};
use crate::seal::SealingKey;
use crate::store::{Owner, Store, StoreError};
use crate::{Reply, files, invalid};

pub struct Node {
    pub deployment: Name,
    pub me: Party,
    identity: Identity,
    pub clients: Clients,
    pub store: Store,
    pub keys: Keys,
    pub pools: Pools,
    pub requests: Requests,
    pub freezes: Freezes,
    pub overloads: Overloads,
    pub allowances: Allowances,
    /// Work that must finish even if its caller hangs up or the daemon is told to stop.
    pub tasks: TaskTracker,
}

/// A signing request that has passed every check, and holds its request id.
pub struct Signing {
    pub authorised: Authorised,
    pub key: Arc<Key>,
    pub targets: Vec<Target>,
    pub claim: Claim,
    pub weight: Weight,
    /// What must not be frozen when its result leaves.
    pub scopes: [Scope; 3],
}

impl Node {
    pub async fn open(config: &Config, overloads: Overloads) -> anyhow::Result<Self> {
        let identity = read_identity(&config.identity)?;
        let master_key = SealingKey::load_master(&config.master_key)?;
        files::ensure_private_dir(&config.guard_dir)?;
        let data_dir = config.data_dir.canonicalize()?;
        for outside in
            [&config.master_key, &config.guard_dir].into_iter().chain(&config.witness_dir)
        {
            ensure!(
                !outside.canonicalize().is_ok_and(|path| path.starts_with(&data_dir)),
                "{} must be outside data_dir, so that no backup of the data includes it",
                outside.display()
            );
        }

        let witness = Arc::new(match &config.witness_dir {
            Some(witness_dir) => Witness::open(witness_dir, &data_dir)?,
            None => Witness::in_process(),
        });
        let owner =
            Owner { deployment: &config.deployment, party: &config.name, master_key: &master_key };
        let noting = witness.clone();
        // A stamp that could not be noted costs the pools at the next start, and nothing else.
        let on_commit = move |stamp| drop(noting.note_stamp(stamp));
        let opened = Store::open(&data_dir, owner, on_commit).await?;
        let (store, keys) = (opened.store.clone(), Keys::new(opened.store.clone(), &master_key));
        // Before the first commit, so that a damaged database is left as it is.
        keys.check_all().await.map_err(|damage| anyhow!("{}", damage.message()))?;

        Ok(Self {
            deployment: config.deployment.clone(),
            me: Party { name: config.name.clone(), identity: identity.public() },
            identity,
            clients: Clients::new(&config.deployment, &config.clients, overloads.clone()),
            overloads,
            allowances: Allowances::default(),
            keys,
            pools: Pools::load(witness, &opened, &master_key).await?,
            requests: Requests::new(store.clone(), &master_key, config.retry_window_hours),
            freezes: Freezes::load(&config.name, &config.guard_dir, store.clone()).await?,
            store,
            tasks: TaskTracker::new(),
        })
    }

    /// Gives `work` a task of its own, so that dropping the result does not cancel it.
    pub fn detach<T: Send + 'static, F: Future<Output = Reply<T>> + Send + 'static>(
        &self,
        priority: Priority,
        work: F,
    ) -> impl Future<Output = Reply<T>> + use<T, F> {
        let task = self.tasks.spawn_on(work, &priority.runtime());
        async { task.await.unwrap_or_else(|_| Err(Status::internal("a task ended early"))) }
    }

    /// Queues the request id, the result and the audit record as one commit.
    pub fn commit_signing(
        &self,
        signing: &Signing,
        released: &[Signature],
    ) -> Reply<impl Future<Output = Result<(), StoreError>> + use<>> {
        let (terms, client) = (signing.authorised.terms(), signing.authorised.client());
        tracing::debug!(request = %terms.request_id, client = %client.name, key = %terms.key, "signing");
        let mut changes = vec![signing.authorised.record_of_signing(released)];
        changes.extend(self.requests.bind(&signing.claim, released)?);
        Ok(self.store.commit(changes))
    }

    /// Only for confirmed keys.
    pub fn vouch(&self, keys: &[KeyInfo], nonce: &[u8; 32]) -> Receipt {
        Statement { deployment: &self.deployment, nonce, keys }.sign(&self.me.name, &self.identity)
    }

    pub fn checkpoint(&self, head: Head) -> Checkpoint {
        Checkpoint::new(&self.deployment, &self.me.name, &self.identity, head)
    }

    pub async fn freeze(&self, scope: Scope, by: Freezer, reason: String) {
        self.freezes.add(scope.clone(), by, reason).await;
        if let Scope::Peer(peer) = &scope {
            self.pools.discard_all_with(peer);
        }
    }

    pub async fn unfreeze(&self, scope: &Scope) -> Reply<()> {
        // A run or a crash may have outrun the first drop.
        if let Scope::Peer(peer) = scope
            && self.freezes.check(std::slice::from_ref(scope)).await.is_err()
        {
            self.pools.discard_all_with(peer);
        }
        self.freezes.remove(scope).await
    }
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
        PoolId { epoch: key.epoch, peer: self.peer.name.clone(), role: self.role }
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
        let targets =
            Weight::of_deriving(items).run(|| key.info.targets(items)).await.map_err(invalid)?;
        let weight = Weight::of_signing(items);
        let scopes = [Scope::All, Scope::Key(key.info.name.clone()), self.peer_scope()];
        node.freezes.check(&scopes).await?;
        let claim = node.requests.claim(&authorised).await?;
        Ok(Signing { authorised, key, targets, claim, weight, scopes })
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
