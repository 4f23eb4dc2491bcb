//! The state that both roles share.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use tokio_util::task::TaskTracker;
use tonic::Status;
use twinsign_client::encryption::Identities;
use twinsign_client::transport::Overloads;
use twinsign_core::api::{Identity, Name, Receipt, Statement};
use twinsign_core::audit::{Checkpoint, Head};
use twinsign_core::key::{KeyInfo, Parents, Signature};
use twinsign_core::protocol::{Party, Role};

use crate::Reply;
use crate::admit::Signing;
use crate::audit::Allowances;
use crate::authorise::Clients;
use crate::backup::Backups;
use crate::compute::Priority;
use crate::config::{Config, Secrets};
use crate::freeze::{Freezes, FrozenBy, Scope};
use crate::keys::{Key, Keys, News};
use crate::meeting::Rendezvous;
use crate::monitor::Activity;
use crate::pair_setups::PairSetups;
use crate::peer::Peer;
use crate::policy::{Ledger, Reservation};
use crate::pool::{PoolId, Pools, Witness};
use crate::requests::Requests;
use crate::store::{Owner, Store, StoreError};
use twinsign_client::files;

pub struct Node {
    pub deployment: Name,
    pub me: Party,
    /// Sorted by name.
    pub peers: Vec<Arc<Peer>>,
    pub identity: Identity,
    pub encryption_key: Identities,
    pub data_dir: PathBuf,
    pub guard_dir: PathBuf,
    pub deletion_wait_seconds: u64,
    pub backups: Backups,
    pub clients: Clients,
    pub store: Store,
    pub keys: Keys,
    pub pools: Pools,
    pub pair_setups: PairSetups,
    pub requests: Requests,
    pub ledger: Ledger,
    pub parents: Parents,
    pub freezes: Freezes,
    pub overloads: Overloads,
    pub allowances: Allowances,
    pub activity: Activity,
    pub rendezvous: Rendezvous,
    /// Work that must finish even if its caller hangs up or the daemon is told to stop.
    pub tasks: TaskTracker,
}

impl Node {
    pub async fn open(config: &Config, overloads: Overloads) -> anyhow::Result<Self> {
        let Secrets { identity, encryption_key, master_key } = Secrets::load(config)?;
        config.check_outside_data_dir()?;
        files::ensure_private_dir(&config.guard_dir)?;
        // If this fails, `status` will say so.
        files::ensure_private_dir(&config.backup.dir).ok();
        let (data_dir, backups) = (config.data_dir.canonicalize()?, Backups::new(config)?);

        let witness = Arc::new(match &config.witness_dir {
            Some(witness_dir) => Witness::open(witness_dir, &data_dir)?,
            None => Witness::in_process(),
        });
        let owner =
            Owner { deployment: &config.deployment, party: &config.name, master_key: &master_key };
        let noting = witness.clone();
        // A stamp that could not be noted costs the pools at the next start, and nothing else.
        let on_commit = move |stamp| drop(noting.note_stamp(stamp));
        let opened =
            Store::open(&data_dir, owner, on_commit).await.map_err(|cause| {
                match config.staged_master_key().exists() {
                    true => cause.context(
                        "a rotation of the master key was cut short; run `rotate-master-key` again",
                    ),
                    false => cause,
                }
            })?;
        let (store, keys) = (opened.store.clone(), Keys::new(opened.store.clone(), &master_key));
        // Before the first commit, so that a damaged database is left as it is.
        let epochs = keys.check_all().await.map_err(|damage| anyhow!("{}", damage.message()))?;

        let (spends, counted) = store.spends().await?;

        let node = Self {
            encryption_key,
            data_dir,
            guard_dir: config.guard_dir.clone(),
            deletion_wait_seconds: config.deletion_wait_seconds.into(),
            backups,
            deployment: config.deployment.clone(),
            me: Party { name: config.name.clone(), identity: identity.public() },
            identity,
            clients: Clients::new(&config.deployment, &config.clients, overloads.clone()),
            overloads,
            allowances: Allowances::default(),
            activity: Activity::new(store.last_signature_time().await?),
            peers: config.peers_by_name().into_iter().map(|peer| Peer::new(peer).into()).collect(),
            rendezvous: Rendezvous::default(),
            keys,
            pools: Pools::load(witness, &opened, &master_key).await?,
            // After the pools, which find a rollback and then delete these.
            pair_setups: PairSetups::load(store.clone(), &master_key).await?,
            requests: Requests::new(store.clone(), config.retry_window_hours),
            ledger: Ledger::open(&config.guard_dir, spends, counted)?,
            parents: Parents::default(),
            freezes: Freezes::load(&config.name, &config.guard_dir, store.clone()).await?,
            store,
            tasks: TaskTracker::new(),
        };
        node.pools.discard_where(|pool| !epochs.contains(&pool.epoch));
        node.catch_up_with_guard_dir().await?;
        if node.ledger.was_rolled_back() {
            node.freeze_caps("the database is older than the daemon left it").await;
            node.ledger.accept_store();
        }
        Ok(node)
    }

    /// Until the operator has seen that the windows may hold more than the counters do.
    pub async fn freeze_caps(&self, cause: &str) {
        let reason = format!("{cause}, so the counters may lack what was signed lately");
        self.freeze(Scope::Caps, FrozenBy::Rollback, reason).await;
    }

    pub fn peer(&self, name: &Name) -> Reply<&Arc<Peer>> {
        let peer = self.peers.iter().find(|peer| peer.name == *name);
        peer.ok_or_else(|| Status::not_found(format!("there is no peer {name}")))
    }

    /// The key's parties other than this one.
    pub fn others_of<'a>(&'a self, key: &'a KeyInfo) -> impl Iterator<Item = &'a Name> {
        key.parties.iter().filter(|party| **party != self.me.name)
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

    /// Queues the request id, the result, the counters and the audit record as one commit.
    pub fn commit_signing<'a>(
        &self,
        signing: &'a Signing,
        released: &[Signature],
    ) -> Reply<impl Future<Output = Result<(), StoreError>> + use<'a>> {
        let mut changes = vec![signing.record(released).into()];
        changes.extend(signing.reservation.as_ref().map(Reservation::change));
        changes.extend(self.requests.bind(&signing.claim, released)?);
        let committed = self.store.commit(changes);
        Ok(async {
            committed.await.inspect(|()| signing.reservation.iter().for_each(Reservation::keep))
        })
    }

    /// Once this party's part of a request is done, and on disk.
    pub fn note_signed(&self, signing: &Signing) {
        self.activity.note_signatures(signing.expansion.targets.len());
        signing.authorised.log("signed");
    }

    /// Only for confirmed keys.
    pub fn vouch(&self, keys: &[KeyInfo], nonce: &[u8; 32]) -> Receipt {
        Statement { deployment: &self.deployment, nonce, keys }.sign(&self.me.name, &self.identity)
    }

    /// Once a share is gone from its row: drops its presignatures, and clears both from the files.
    pub fn erase_epoch(&self, old: &Key) {
        for peer in self.others_of(&old.info) {
            for role in [Role::P1, Role::P2] {
                self.pools.discard_pool(&PoolId {
                    epoch: old.info.epoch,
                    peer: peer.clone(),
                    role,
                });
            }
        }
        self.pair_setups.forget_epoch(old.info.epoch);
        self.keys.announce(News::Ended(old.info.epoch));
        self.store.scrub_soon();
    }

    pub fn checkpoint(&self, head: Head) -> Checkpoint {
        Checkpoint::new(&self.deployment, &self.me.name, &self.identity, head)
    }

    pub async fn freeze(&self, scope: Scope, by: FrozenBy, reason: String) {
        self.freezes.add(scope.clone(), by, reason).await;
        if let Scope::Peer(peer) = &scope {
            // If this fails, `unfreeze` will do it.
            self.drop_work_with(peer).await.ok();
        }
    }

    pub async fn unfreeze(&self, scope: &Scope) -> Reply<()> {
        // A run or a crash may have outrun the first drop.
        if let Scope::Peer(peer) = scope
            && self.freezes.check(std::slice::from_ref(scope)).await.is_err()
        {
            self.drop_work_with(peer).await?;
        }
        self.freezes.remove(scope).await
    }

    async fn drop_work_with(&self, peer: &Name) -> Result<(), StoreError> {
        self.pools.discard_where(|pool| pool.peer == *peer);
        self.store.commit(self.pair_setups.drop_all_with(peer)).await
    }
}
