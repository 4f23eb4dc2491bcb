//! The audit log's rows. Each has a tag under the master key, so the daemon never extends or
//! signs a line that it did not write.

use futures_util::TryStreamExt;
use sqlx::{QueryBuilder, SqliteConnection};
use twinsign_client::process::unix_time;
use twinsign_core::audit::{Event, Head};

use super::{ROWS_PER_STATEMENT, Result, Store, StoreError};
use crate::seal::SealingKey;

const PAGE_RECORDS: u32 = 2000;
const PAGE_BYTES: usize = 2 << 20;

pub struct AuditPage {
    pub lines: Vec<String>,
    pub last: Head,
    pub newest_seq: u64,
}

impl Store {
    pub async fn audit_page(&self, after: u64, before_time: u64) -> Result<AuditPage> {
        let newest = sqlx::query_scalar("SELECT coalesce(max(seq), 0) FROM audit");
        let newest_seq = newest.fetch_one(&self.readers).await?;
        let mut page = AuditPage { lines: Vec::new(), last: Head::default(), newest_seq };
        let query = sqlx::query_as(
            "SELECT seq, time, line, tag FROM audit
             WHERE seq > max(?, (SELECT audit_pruned_through FROM meta)) ORDER BY seq LIMIT ?",
        );
        let mut rows = query.bind(after.cast_signed()).bind(PAGE_RECORDS).fetch(&self.readers);
        let mut bytes = 0;
        while bytes < PAGE_BYTES
            && let Some(row @ (_, time, _, _)) = rows.try_next().await?
            && time < before_time
        {
            page.last = authenticate(&self.audit_key, &row)?;
            bytes += row.2.len();
            page.lines.push(row.2);
        }
        Ok(page)
    }

    /// Whether pruned records are still waiting to be deleted.
    pub async fn has_pruned_audit_rows(&self) -> Result<bool> {
        let query = sqlx::query(
            "SELECT 1 FROM audit WHERE seq <= (SELECT audit_pruned_through FROM meta) LIMIT 1",
        );
        Ok(query.fetch_optional(&self.readers).await?.is_some())
    }

    /// `None` if that record does not exist, or is pruned.
    pub async fn audit_head_at(&self, seq: u64) -> Result<Option<Head>> {
        let query = sqlx::query_as(
            "SELECT seq, time, line, tag FROM audit WHERE seq = ? AND seq > (SELECT audit_pruned_through FROM meta)",
        );
        let row = query.bind(seq.cast_signed()).fetch_optional(&self.readers).await?;
        row.map(|row| authenticate(&self.audit_key, &row)).transpose()
    }
}

type Row = (u64, u64, String, Vec<u8>);

fn authenticate(key: &SealingKey, (seq, _, line, tag): &Row) -> Result<Head> {
    let head = Head::of(*seq, line);
    match tag_of(key, head) == **tag {
        true => Ok(head),
        false => Err(StoreError::Damaged(format!("audit record {seq}"))),
    }
}

/// `blake3::Hash` compares in constant time.
fn tag_of(key: &SealingKey, head: Head) -> blake3::Hash {
    key.tag(&[&head.seq.to_be_bytes()[..], &head.hash].concat())
}

pub(super) async fn head(connection: &mut SqliteConnection, key: &SealingKey) -> Result<Head> {
    let query = sqlx::query_as("SELECT seq, time, line, tag FROM audit ORDER BY seq DESC LIMIT 1");
    query
        .fetch_optional(connection)
        .await?
        .map_or(Ok(Head::default()), |row| authenticate(key, &row))
}

/// Gives the new head.
pub(super) async fn append(
    connection: &mut SqliteConnection,
    key: &SealingKey,
    mut head: Head,
    events: Vec<Event>,
) -> Result<Head> {
    let (time, mut rows) = (unix_time(), Vec::new());
    for event in events {
        if let Event::Pruned { through } = &event {
            let query =
                sqlx::query("UPDATE meta SET audit_pruned_through = max(audit_pruned_through, ?)");
            query.bind(through.seq.cast_signed()).execute(&mut *connection).await?;
        }
        let line = head.append(time, event)?;
        rows.push((head.seq.cast_signed(), line, tag_of(key, head)));
    }
    for rows in rows.chunks(ROWS_PER_STATEMENT) {
        let mut query = QueryBuilder::new("INSERT INTO audit ");
        query.push_values(rows, |mut values, (seq, line, tag)| {
            values
                .push_bind(seq)
                .push_bind(time.cast_signed())
                .push_bind(line)
                .push_bind(tag.as_slice());
        });
        query.build().execute(&mut *connection).await?;
    }
    Ok(head)
}

pub(super) async fn delete_some_pruned(connection: &mut SqliteConnection) -> Result<()> {
    let query = sqlx::query(
        "DELETE FROM audit WHERE seq IN
         (SELECT seq FROM audit WHERE seq <= (SELECT audit_pruned_through FROM meta) LIMIT 256)",
    );
    query.execute(connection).await?;
    Ok(())
}
