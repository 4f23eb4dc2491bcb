//! Pools of presignatures, and the rule that each is used once.
//!
//! The only way to a presignature's secrets is a [`Spent`], and the only way to a `Spent` is
//! through the witness.

mod batch;
mod set;
mod witness;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::audit::Event;
use twinsign_core::key::Epoch;
use twinsign_core::protocol::{Batch, KeyShare, Presignature, Role, VERSION};

use self::batch::{StoredBatch, Vault};
pub use self::set::Set;
pub use self::witness::Witness;
use self::witness::{Entry, Testimony};
use crate::Reply;
use crate::peer::Peer;
use crate::seal::SealingKey;
use crate::store::{BatchHeader, Change, Opened, Stamp};

/// The epoch implies the key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PoolId {
    pub epoch: Epoch,
    pub peer: Name,
    /// Ours.
    pub role: Role,
}

pub struct Pools {
    witness: Arc<Witness>,
    vault: Arc<Vault>,
    pools: Mutex<HashMap<PoolId, Pool>>,
    generation: AtomicU64,
}

#[derive(Default)]
struct Pool {
    /// Oldest first, and none used up.
    batches: VecDeque<(Entry, Arc<StoredBatch>)>,
    depth: usize,
}

/// Presignatures that the witness has recorded as used.
#[derive(Default)]
pub struct Spent(Vec<(Arc<StoredBatch>, u64)>);

impl Spent {
    pub fn sets(&self) -> Vec<Set> {
        self.0.iter().map(|(batch, members)| set_of(&batch.header, *members)).collect()
    }

    pub async fn open(self, share: &KeyShare) -> Reply<Vec<Presignature>> {
        let mut presignatures = Vec::new();
        for (batch, members) in self.0 {
            batch.take(share, members, &mut presignatures).await?;
        }
        Ok(presignatures)
    }
}

impl Pools {
    /// Keeps the batches that both the store and the witness have. If the two are from different
    /// times, one of them was copied back, and nothing is kept.
    pub async fn load(
        witness: Arc<Witness>,
        opened: &Opened,
        master_key: &SealingKey,
    ) -> anyhow::Result<Self> {
        let (store, stamp) = (opened.store.clone(), opened.stamp);
        let (headers, testimony) = (store.batch_headers().await?, witness.read()?);
        let disagree =
            testimony.as_ref().is_some_and(|testimony| !agree(testimony, stamp, &headers));
        let rolled_back = disagree || opened.lost_its_wal;
        let mut testimony = match testimony.filter(|_| !rolled_back) {
            Some(testimony) => testimony,
            // A stamp that fits nothing keeps the rollback in view until its record is committed.
            None => witness.reset(if rolled_back { rand::random() } else { stamp.current })?,
        };
        if rolled_back {
            tracing::warn!("the database was rolled back or replaced; dropped all presignatures");
            store.commit(vec![Event::RolledBack.into(), Change::DeletePairSetups]).await?;
        } else {
            witness.note_stamp(stamp.current)?;
        }

        let sealing_key =
            master_key.derive(&format!("twinsign presignatures v{VERSION}"), &*testimony.salt);
        let vault = Arc::new(Vault { store, sealing_key });
        let mut pools = HashMap::<_, Pool>::new();
        for header in headers {
            let batch = StoredBatch::new(&vault, header);
            if let Some(entry) = testimony.batches.remove(&batch.header.id) {
                pools.entry(batch.header.pool.clone()).or_default().push(entry, batch);
            }
        }
        Ok(Self {
            witness,
            vault,
            pools: Mutex::new(pools),
            generation: rand::random::<u64>().into(),
        })
    }

    /// Changes whenever presignatures may have gone without the peer's knowledge.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    pub fn depth(&self, pool: &PoolId) -> usize {
        self.pools.lock().get(pool).map_or(0, |pool| pool.depth)
    }

    /// With every peer, in the role that we have toward it.
    pub fn total_depth(&self, peers: &[Arc<Peer>]) -> usize {
        let in_use =
            |id: &PoolId| peers.iter().any(|peer| (&peer.name, peer.role) == (&id.peer, id.role));
        self.pools.lock().iter().filter(|(id, _)| in_use(id)).map(|(_, pool)| pool.depth).sum()
    }

    /// Puts a batch on disk. It cannot be used before [`Self::add`].
    pub async fn store(&self, pool: &PoolId, share: &KeyShare, batch: Batch) -> Reply<Unlisted> {
        Ok(Unlisted(StoredBatch::store(&self.vault, pool, share, batch).await?))
    }

    /// Gives how many it holds.
    pub fn add(&self, Unlisted(batch): Unlisted) -> Reply<usize> {
        let BatchHeader { id, pool, len } = batch.header.clone();
        let entry = self.witness.add(&id, u64::MAX >> (64 - len)).map_err(witness_failed)?;
        self.pools.lock().entry(pool).or_default().push(entry, batch);
        Ok(len as usize)
    }

    /// P1's way: the oldest `count`, if there are that many.
    pub fn spend_next(&self, pool: &PoolId, count: usize) -> Reply<Option<Spent>> {
        let mut pools = self.pools.lock();
        let Some(pool) = pools.get_mut(pool).filter(|pool| pool.depth >= count) else {
            return Ok(None);
        };
        let (mut spent, mut wanted) = (Spent::default(), count);
        while let Some((entry, _)) = pool.batches.front().filter(|_| wanted > 0) {
            let members = lowest_bits(entry.unspent(), wanted);
            wanted -= members.count_ones() as usize;
            spent.0.push((pool.spend(&self.witness, 0, members)?, members));
        }
        Ok(Some(spent))
    }

    /// P2's way: exactly those that P1 names. `ABORTED` if one is unknown or already spent.
    pub fn spend(&self, pool: &PoolId, sets: &[Set]) -> Reply<Spent> {
        let mut pools = self.pools.lock();
        let pool = pools.get_mut(pool).ok_or_else(unknown_presignature)?;
        let spend = |set: &Set| {
            let index = pool.position(set).ok_or_else(unknown_presignature)?;
            if set.members & !pool.batches[index].0.unspent() != 0 {
                return Err(unknown_presignature());
            }
            Ok((pool.spend(&self.witness, index, set.members)?, set.members))
        };
        sets.iter().map(spend).collect::<Reply<_>>().map(Spent)
    }

    /// Everything unspent with one peer, in one role.
    pub fn inventory(&self, peer: &Name, role: Role) -> Vec<Set> {
        let pools = self.pools.lock();
        let ours = pools.iter().filter(|(id, _)| id.peer == *peer && id.role == role);
        let batches = ours.flat_map(|(_, pool)| &pool.batches);
        batches.map(|(entry, batch)| set_of(&batch.header, entry.unspent())).collect()
    }

    /// Spends whichever of these we have, and uses them for nothing.
    pub fn discard(&self, peer: &Name, role: Role, sets: &[Set]) {
        for set in sets {
            let id = PoolId { epoch: set.epoch, peer: peer.clone(), role };
            if let Some(pool) = self.pools.lock().get_mut(&id)
                && let Some(index) = pool.position(set)
            {
                pool.spend(&self.witness, index, set.members).ok();
            }
        }
    }

    pub fn discard_pool(&self, id: &PoolId) {
        if let Some(mut pool) = self.pools.lock().remove(id) {
            pool.clear(&self.witness);
        }
    }

    /// The peer is not told, so this starts a new generation.
    pub fn discard_where(&self, unwanted: impl Fn(&PoolId) -> bool) {
        for (_, mut pool) in self.pools.lock().extract_if(|id, _| unwanted(id)) {
            pool.clear(&self.witness);
        }
        self.generation.fetch_add(1, Ordering::Relaxed);
    }
}

/// A batch that is on disk and not yet in the witness. Dropping it deletes it.
pub struct Unlisted(Arc<StoredBatch>);

impl Pool {
    fn push(&mut self, entry: Entry, batch: Arc<StoredBatch>) {
        self.depth += entry.unspent().count_ones() as usize;
        batch.set_listed(true);
        self.batches.push_back((entry, batch));
    }

    fn clear(&mut self, witness: &Witness) {
        while !self.batches.is_empty() {
            self.spend(witness, 0, u64::MAX).ok();
        }
    }

    /// Batches are used in order, so the search is short.
    fn position(&self, set: &Set) -> Option<usize> {
        self.batches.iter().position(|(_, batch)| batch.header.id == set.batch)
    }

    fn spend(&mut self, witness: &Witness, index: usize, members: u64) -> Reply<Arc<StoredBatch>> {
        let (entry, batch) = &mut self.batches[index];
        self.depth -= (entry.unspent() & members).count_ones() as usize;
        let recorded = witness.spend(&batch.header.id, entry, members);
        let batch = batch.clone();
        if entry.unspent() == 0 {
            batch.set_listed(false);
            self.batches.remove(index);
        }
        recorded.map_err(witness_failed)?;
        Ok(batch)
    }
}

/// A batch reaches the witness after its row and leaves before it, and a commit is noted just
/// after it is made. So a crash can leave the store one commit or some rows ahead, never behind.
fn agree(testimony: &Testimony, stamp: Stamp, headers: &[BatchHeader]) -> bool {
    let listed = headers.iter().filter(|header| testimony.batches.contains_key(&header.id));
    stamp.is_at_or_just_after(testimony.stamp) && listed.count() == testimony.batches.len()
}

fn lowest_bits(bits: u64, count: usize) -> u64 {
    bits ^ (0..count.min(64)).fold(bits, |rest, _| rest & rest.wrapping_sub(1))
}

fn set_of(header: &BatchHeader, members: u64) -> Set {
    Set { epoch: header.pool.epoch, batch: header.id, members }
}

fn unknown_presignature() -> Status {
    Status::aborted("a presignature is unknown or already spent")
}

fn witness_failed(cause: io::Error) -> Status {
    tracing::error!("cannot write to the witness: {cause}");
    Status::unavailable(format!("cannot write to the witness: {cause}"))
}
