//! The one task that writes. Whatever queues up during a commit goes into the next one together.

use sqlx::{Connection, SqliteConnection};
use tokio::sync::{mpsc, oneshot};

use super::{BatchHeader, BatchId, KeyRow, RequestRow, Result, batches, freezes, keys, requests};

const MAX_GROUP: usize = 1024;

pub enum Change {
    /// Adds a key, or replaces one that is not confirmed.
    PutKey(Box<KeyRow>),
    AddBatch(BatchHeader, Vec<u8>),
    DeleteBatch(BatchId),
    BindRequest(RequestRow),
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

pub(super) enum Job {
    Commit(Vec<Change>, oneshot::Sender<Result<()>>),
    Later(Change),
    Close,
}

pub(super) async fn run(
    mut connection: SqliteConnection,
    mut queue: mpsc::UnboundedReceiver<Job>,
    mut commits: u64,
    on_commit: impl Fn(u64),
) {
    let (mut jobs, mut changes, mut waiters) = (Vec::new(), Vec::new(), Vec::new());
    let (mut closing, mut failing) = (false, false);
    while !closing && queue.recv_many(&mut jobs, MAX_GROUP).await > 0 {
        for job in jobs.drain(..) {
            match job {
                Job::Commit(more, waiter) => {
                    changes.extend(more);
                    waiters.push(waiter);
                }
                Job::Later(change) => changes.push(change),
                Job::Close => closing = true,
            }
        }
        if waiters.is_empty() && !closing && changes.len() < MAX_GROUP {
            continue;
        }
        let result = commit(&mut connection, &changes, commits + 1).await;
        changes.clear();
        match &result {
            Ok(()) => {
                commits += 1;
                on_commit(commits);
            }
            Err(error) if !failing => tracing::error!("{error}"),
            Err(_) => {}
        }
        failing = result.is_err();
        waiters.drain(..).for_each(|waiter| drop(waiter.send(result.clone())));
    }
    if let Err(error) = connection.close().await {
        tracing::warn!("cannot close the database: {error}");
    }
}

async fn commit(connection: &mut SqliteConnection, changes: &[Change], number: u64) -> Result<()> {
    // By hand, because SQLite rolls back by itself on a full disk, which sqlx's transactions
    // lose track of.
    sqlx::query("BEGIN IMMEDIATE").execute(&mut *connection).await?;
    let result = async {
        apply(connection, changes).await?;
        let finish = sqlx::query("UPDATE meta SET commits = ?; COMMIT");
        finish.bind(number.cast_signed()).execute(&mut *connection).await?;
        Ok(())
    }
    .await;
    if result.is_err() {
        sqlx::query("ROLLBACK").execute(connection).await.ok();
    }
    result
}

async fn apply(connection: &mut SqliteConnection, changes: &[Change]) -> Result<()> {
    let mut bindings = Vec::new();
    for change in changes {
        match change {
            Change::PutKey(row) => keys::put(connection, row).await?,
            Change::AddBatch(header, sealed) => batches::add(connection, header, sealed).await?,
            Change::DeleteBatch(id) => batches::delete(connection, id).await?,
            Change::BindRequest(row) => bindings.push(row),
            Change::ForgetRequests { before, limit } => {
                requests::forget(connection, *before, *limit).await?
            }
            Change::Freeze { scope, reason } => freezes::add(connection, scope, reason).await?,
            Change::Unfreeze { scope } => freezes::delete(connection, scope).await?,
        }
    }
    requests::bind(connection, &bindings).await
}
