//! The one task that writes. Whatever queues up during a commit goes into the next one together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use sqlx::{AssertSqlSafe, Connection, SqliteConnection};
use tokio::sync::{mpsc, oneshot};
use twinsign_core::audit::Event;

use super::{
    BatchHeader, BatchId, KeyRow, RequestRow, Result, SpendRow, audit, batches, freezes, keys,
    pair_setups, requests, spends,
};
use crate::pair_setups::SetupId;
use crate::seal::SealingKey;

const MAX_GROUP: usize = 1024;

pub enum Change {
    Audit(Box<Event>),
    DeletePrunedAuditRows,
    RecordsKey(Vec<u8>),
    /// Adds or updates a key, or replaces one that is not confirmed.
    PutKey(Box<KeyRow>),
    AddBatch(BatchHeader, Vec<u8>),
    DeleteBatch(BatchId),
    /// Sealed, or `None` to delete it.
    SetPairSetup(SetupId, Option<Vec<u8>>),
    /// Only before they are loaded, or in a stopped daemon.
    DeletePairSetups,
    BindRequest(RequestRow),
    /// What one request adds to the counters.
    Spend(Vec<SpendRow>),
    /// Forgets up to this many of the oldest requests, if they were bound before the given time.
    ForgetRequests {
        before: u64,
        limit: u32,
    },
    Freeze {
        scope: String,
        reason: String,
    },
    Unfreeze {
        scope: String,
    },
}

impl From<Event> for Change {
    fn from(event: Event) -> Self {
        Self::Audit(Box::new(event))
    }
}

pub(super) enum Job {
    Commit(Vec<Change>, oneshot::Sender<Result<()>>),
    Later(Change),
    /// Says whether the WAL is now empty.
    Scrub(oneshot::Sender<bool>),
    Close,
}

#[derive(Default)]
pub(super) struct Health {
    pub failing: AtomicBool,
    pub failures: AtomicU64,
}

pub(super) struct Writer {
    pub health: Arc<Health>,
    pub connection: SqliteConnection,
    pub stamp: u32,
    pub audit_key: Arc<SealingKey>,
    pub audit: audit::Ends,
}

impl Writer {
    pub async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Job>, on_commit: impl Fn(u32)) {
        let (mut jobs, mut changes, mut waiters) = (Vec::new(), Vec::new(), Vec::new());
        let mut closing = false;
        while !closing && queue.recv_many(&mut jobs, MAX_GROUP).await > 0 {
            let mut scrub = None;
            for job in jobs.drain(..) {
                match job {
                    Job::Commit(more, waiter) => {
                        changes.extend(more);
                        waiters.push(waiter);
                    }
                    Job::Later(change) => changes.push(change),
                    Job::Scrub(done) => scrub = Some(done),
                    Job::Close => closing = true,
                }
            }
            let flush = closing || scrub.is_some() || changes.len() >= MAX_GROUP;
            if !waiters.is_empty() || (flush && !changes.is_empty()) {
                let result = self.commit(std::mem::take(&mut changes)).await;
                let was_failing = self.health.failing.swap(result.is_err(), Ordering::Relaxed);
                match &result {
                    Ok(()) => on_commit(self.stamp),
                    Err(error) => {
                        sqlx::query("ROLLBACK").execute(&mut self.connection).await.ok();
                        self.health.failures.fetch_add(1, Ordering::Relaxed);
                        if !was_failing {
                            tracing::error!("{error}");
                        }
                    }
                }
                waiters.drain(..).for_each(|waiter| drop(waiter.send(result.clone())));
            }
            if let Some(done) = scrub {
                let checkpoint = sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)");
                let busy: sqlx::Result<bool> = checkpoint.fetch_one(&mut self.connection).await;
                done.send(matches!(busy, Ok(false))).ok();
            }
        }
        if let Err(error) = self.connection.close().await {
            tracing::warn!("cannot close the database: {error}");
        }
    }

    async fn commit(&mut self, changes: Vec<Change>) -> Result<()> {
        let connection = &mut self.connection;
        // By hand, because SQLite rolls back by itself on a full disk, which sqlx's transactions
        // lose track of.
        sqlx::query("BEGIN IMMEDIATE").execute(&mut *connection).await?;
        let (mut bindings, mut spent, mut events) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            match change {
                Change::Audit(event) => events.push(*event),
                Change::DeletePrunedAuditRows => self.audit.delete_some_pruned(connection).await?,
                Change::RecordsKey(wrapped) => {
                    let query = sqlx::query("UPDATE meta SET records_key = ?").bind(wrapped);
                    query.execute(&mut *connection).await?;
                }
                Change::PutKey(row) => keys::put(connection, &row).await?,
                Change::AddBatch(header, sealed) => {
                    batches::add(connection, &header, &sealed).await?
                }
                Change::DeleteBatch(id) => batches::delete(connection, &id).await?,
                Change::SetPairSetup(id, sealed) => {
                    pair_setups::set(connection, &id, sealed.as_deref()).await?
                }
                Change::DeletePairSetups => pair_setups::delete_all(connection).await?,
                Change::BindRequest(row) => bindings.push(row),
                Change::Spend(rows) => spent.push(rows),
                Change::ForgetRequests { before, limit } => {
                    requests::forget(connection, before, limit).await?
                }
                Change::Freeze { scope, reason } => {
                    freezes::add(connection, &scope, &reason).await?
                }
                Change::Unfreeze { scope } => freezes::delete(connection, &scope).await?,
            }
        }
        requests::bind(connection, &bindings).await?;
        spends::add(connection, spent).await?;
        let stamp: u32 = rand::random();
        let audit = self.audit.append(connection, &self.audit_key, stamp, events).await?;
        let (current, previous) = (stamp.cast_signed(), self.stamp.cast_signed());
        let finish =
            format!("PRAGMA user_version = {current}; PRAGMA application_id = {previous}; COMMIT");
        sqlx::raw_sql(AssertSqlSafe(finish)).execute(connection).await?;
        (self.stamp, self.audit) = (stamp, audit);
        Ok(())
    }
}
