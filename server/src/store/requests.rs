use std::collections::HashMap;

use sqlx::{QueryBuilder, SqliteConnection, SqlitePool};
use tokio::sync::{mpsc, oneshot};

use super::{ROWS_PER_STATEMENT, Result, Store, StoreError};

pub struct RequestRow {
    pub id: Vec<u8>,
    pub bound_at: u64,
    pub sealed_outcome: Vec<u8>,
}

pub(super) type Lookup = (Vec<u8>, oneshot::Sender<Result<Option<Vec<u8>>>>);

impl Store {
    /// The sealed outcome. Lookups that wait at the same time share one statement.
    pub async fn request(&self, id: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let (answer, result) = oneshot::channel();
        self.lookups.send((id, answer)).ok();
        result.await.unwrap_or(Err(StoreError::Closed))
    }

    pub async fn oldest_request_time(&self) -> Result<Option<u64>> {
        let query = sqlx::query_scalar("SELECT bound_at FROM requests ORDER BY rowid LIMIT 1");
        Ok(query.fetch_optional(&self.readers).await?)
    }
}

pub(super) async fn serve_lookups(readers: SqlitePool, mut queue: mpsc::UnboundedReceiver<Lookup>) {
    let mut lookups = Vec::new();
    while queue.recv_many(&mut lookups, ROWS_PER_STATEMENT).await > 0 {
        let mut query = QueryBuilder::new("SELECT id, outcome FROM requests WHERE id IN ");
        query.push_tuples(&lookups, |mut tuple, (id, _)| {
            tuple.push_bind(id);
        });
        let rows = query.build_query_as::<(Vec<u8>, Vec<u8>)>().fetch_all(&readers).await;
        let found = rows.map(HashMap::<_, _>::from_iter).map_err(StoreError::from);
        for (id, answer) in lookups.drain(..) {
            let outcome = found.as_ref().map(|found| found.get(&id).cloned());
            answer.send(outcome.map_err(Clone::clone)).ok();
        }
    }
}

pub(super) async fn bind(connection: &mut SqliteConnection, rows: &[RequestRow]) -> Result<()> {
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let mut query = QueryBuilder::new("INSERT OR REPLACE INTO requests ");
        query.push_values(rows, |mut values, row| {
            values
                .push_bind(&row.id)
                .push_bind(row.bound_at.cast_signed())
                .push_bind(&row.sealed_outcome);
        });
        query.build().execute(&mut *connection).await?;
    }
    Ok(())
}

pub(super) async fn forget(
    connection: &mut SqliteConnection,
    before: u64,
    limit: u32,
) -> Result<()> {
    let query = sqlx::query(
        "DELETE FROM requests
         WHERE rowid IN (SELECT rowid FROM requests ORDER BY rowid LIMIT ?) AND bound_at < ?",
    );
    query.bind(limit).bind(before.cast_signed()).execute(connection).await?;
    Ok(())
}
