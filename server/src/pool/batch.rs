//! The secrets of one batch: sealed in the store, and opened at first use.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use twinsign_core::Secret;
use twinsign_core::protocol::{Batch, KeyShare, Presignature};

use super::{PoolId, unknown_presignature};
use crate::Reply;
use crate::seal::SealingKey;
use crate::store::{BatchHeader, Change, Store};

pub struct Vault {
    pub store: Store,
    pub sealing_key: SealingKey,
}

impl Vault {
    fn key_for(&self, share: &KeyShare) -> SealingKey {
        self.sealing_key.derive("twinsign presignatures of a share v1", &share.to_bytes())
    }
}

pub struct StoredBatch {
    pub header: BatchHeader,
    vault: Arc<Vault>,
    opened: OnceCell<Mutex<Vec<Option<Presignature>>>>,
    listed: AtomicBool,
}

impl StoredBatch {
    pub fn new(vault: &Arc<Vault>, header: BatchHeader) -> Arc<Self> {
        Arc::new(Self {
            header,
            vault: vault.clone(),
            opened: OnceCell::new(),
            listed: false.into(),
        })
    }

    pub async fn store(
        vault: &Arc<Vault>,
        pool: &PoolId,
        share: &KeyShare,
        batch: Batch,
    ) -> Reply<Arc<Self>> {
        let header =
            BatchHeader { id: batch.id, pool: pool.clone(), len: batch.presignatures.len() as u8 };
        let parts: Vec<&[u8]> = batch.presignatures.iter().map(|each| &each.0[..]).collect();
        let sealed = vault.key_for(share).seal(&binding(&header), &Secret::new(parts.concat()))?;
        vault.store.commit(vec![Change::AddBatch(header.clone(), sealed)]).await?;
        Ok(Self::new(vault, header))
    }

    /// The row of a batch that is in no pool goes once its last spender has their secrets.
    pub fn set_listed(&self, listed: bool) {
        self.listed.store(listed, Ordering::Relaxed);
    }

    /// Moves out the secrets of `members`, which the witness has recorded as spent.
    pub async fn take(
        &self,
        share: &KeyShare,
        members: u64,
        into: &mut Vec<Presignature>,
    ) -> Reply<()> {
        let mut opened = self.opened.get_or_try_init(|| self.open(share)).await?.lock();
        for index in (0..64).filter(|index| members >> index & 1 == 1) {
            into.push(
                opened.get_mut(index).and_then(Option::take).ok_or_else(unknown_presignature)?,
            );
        }
        Ok(())
    }

    async fn open(&self, share: &KeyShare) -> Reply<Mutex<Vec<Option<Presignature>>>> {
        let sealed = self.vault.store.sealed_batch(&self.header.id).await?.unwrap_or_default();
        let Some(bytes) = self.vault.key_for(share).open(&binding(&self.header), &sealed) else {
            tracing::warn!("a batch of presignatures is missing or damaged in the database");
            return Err(unknown_presignature());
        };
        let parts = bytes.chunks_exact(bytes.len() / usize::from(self.header.len));
        Ok(Mutex::new(parts.map(|part| Some(Presignature(Secret::new(part.into())))).collect()))
    }
}

impl Drop for StoredBatch {
    fn drop(&mut self) {
        if !*self.listed.get_mut() {
            self.vault.store.commit_later(Change::DeleteBatch(self.header.id));
        }
    }
}

fn binding(BatchHeader { id, pool, len }: &BatchHeader) -> Vec<u8> {
    [id, &pool.epoch.0, &[*len, pool.role as u8][..], pool.peer.as_str().as_bytes()].concat()
}
