//! SQLite. All SQL is in this folder, and nothing in it sees a secret unsealed.

mod audit;
mod batches;
mod freezes;
mod keys;
mod open;
mod pair_setups;
mod requests;
mod spends;
mod stamp;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sqlx::SqlitePool;
use tokio::sync::{Notify, mpsc, oneshot};
use tonic::Status;
use twinsign_core::Invalid;

pub use batches::{BatchHeader, BatchId};
pub use keys::KeyRow;
pub use open::{Opened, Owner};
pub use requests::RequestRow;
pub use spends::SpendRow;
pub use stamp::Stamp;
pub use writer::Change;

use crate::seal::SealingKey;

pub const FILE_NAME: &str = "twinsign.db";

/// Each count of rows is a prepared statement of its own, and sqlx keeps 100 of those.
const ROWS_PER_STATEMENT: usize = 32;

#[derive(Clone)]
pub struct Store {
    pub records_key: Arc<SealingKey>,
    audit_key: Arc<SealingKey>,
    /// The files may hold a secret that the database no longer does.
    dirty: Arc<Notify>,
    health: Arc<writer::Health>,
    readers: SqlitePool,
    writer: mpsc::UnboundedSender<writer::Job>,
    lookups: mpsc::UnboundedSender<requests::Lookup>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database failed: {0}")]
    Sql(Arc<sqlx::Error>),
    #[error("{0} is damaged in the database; restore the data directory from a backup")]
    Damaged(String),
    #[error("the daemon is shutting down")]
    Closed,
}

type Result<T> = std::result::Result<T, StoreError>;

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        Self::Sql(Arc::new(error))
    }
}

impl From<Invalid> for StoreError {
    fn from(cause: Invalid) -> Self {
        Self::Damaged(format!("a row ({cause})"))
    }
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Damaged(_) => Self::data_loss(error.to_string()),
            StoreError::Sql(_) | StoreError::Closed => Self::unavailable(error.to_string()),
        }
    }
}

impl Store {
    /// Queues the changes at once, so that the commit overlaps with whatever the caller does
    /// next, and happens even if the caller goes away. The future ends when they are on disk.
    pub fn commit(&self, changes: Vec<Change>) -> impl Future<Output = Result<()>> + use<> {
        let (done, result) = oneshot::channel();
        self.writer.send(writer::Job::Commit(changes, done)).ok();
        async { result.await.unwrap_or(Err(StoreError::Closed)) }
    }

    /// For clean-up that may be lost: it rides along with the next commit.
    pub fn commit_later(&self, change: Change) {
        self.writer.send(writer::Job::Later(change)).ok();
    }

    pub fn rewrap_records_key(&self, master_key: &SealingKey) -> crate::Reply<Change> {
        master_key.wrap(&self.records_key).map(Change::RecordsKey)
    }

    /// Old versions of a page stay in the WAL and in the file until a checkpoint. This asks for one.
    pub fn scrub_soon(&self) {
        self.dirty.notify_one();
    }

    /// Runs until dropped. It starts with one, in case a crash came before the last.
    pub async fn keep_scrubbing(&self) {
        loop {
            let (done, result) = oneshot::channel();
            self.writer.send(writer::Job::Scrub(done)).ok();
            if result.await == Ok(true) {
                self.dirty.notified().await;
            }
            // Lets one checkpoint serve many refreshes.
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Whether the last commit failed.
    pub fn is_failing(&self) -> bool {
        self.health.failing.load(Ordering::Relaxed)
    }

    pub fn commit_failures(&self) -> u64 {
        self.health.failures.load(Ordering::Relaxed)
    }

    /// Runs until dropped. A daemon that is not ready may get no request to show that it is again.
    pub async fn keep_probing(&self) {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            if self.is_failing() {
                self.commit(Vec::new()).await.ok();
            }
        }
    }

    /// Finishes the queued commits and closes the database, which folds the WAL into it.
    pub async fn close(&self) {
        self.readers.close().await;
        self.writer.send(writer::Job::Close).ok();
        self.writer.closed().await;
    }
}
