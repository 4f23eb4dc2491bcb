//! The audit log's rows. Each has a tag under the master key, so the daemon never extends or
//! signs a line that it did not write.

use futures_util::TryStreamExt;
use sqlx::{QueryBuilder, SqliteConnection};
use twinsign_client::process::unix_time;
use twinsign_core::audit::{Event, Head};

use super::{ROWS_PER_STATEMENT, Result, Store, StoreError};
use crate::seal::SealingKey;

const PAGE_RECORDS: u32 = 2000;
const PAGE_BYTES: usize = 256 << 10;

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

    /// Or 0. It looks only at the newest records, so that a start stays quick.
    pub async fn last_signature_time(&self) -> Result<u64> {
        let query = sqlx::query_scalar(
            r#"SELECT time FROM audit
               WHERE seq > (SELECT max(seq) - 10000 FROM audit) AND instr(line, '"event":"signed"')
               ORDER BY seq DESC LIMIT 1"#,
        );
        Ok(query.fetch_optional(&self.readers).await?.unwrap_or(0))
    }

    /// Whether pruned records are still waiting to be deleted.
    pub async fn has_pruned_audit_rows(&self) -> Result<bool> {
        let query = sqlx::query(
            "SELECT 1 FROM audit WHERE seq <= (SELECT audit_pruned_through FROM meta) LIMIT 1",
        );
        Ok(query.fetch_optional(&self.readers).await?.is_some())
    }

    /// Whether every record from the last pruning up to `through` is there, with that hash.
    pub async fn audit_is_whole_through(&self, through: Head) -> Result<bool> {
        let query = sqlx::query_as(
            "SELECT seq, time, line, tag FROM audit, meta
             WHERE seq = ?1 AND seq > audit_pruned_through AND seq - audit_pruned_through =
                 (SELECT count(*) FROM audit WHERE seq > audit_pruned_through AND seq <= ?1)",
        );
        let row = query.bind(through.seq.cast_signed()).fetch_optional(&self.readers).await?;
        Ok(row.map(|row| authenticate(&self.audit_key, &row)).transpose()? == Some(through))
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

/// Both ends of the log. They have a tag of their own, so neither can be moved unnoticed.
#[derive(Clone, Copy, Default)]
pub(super) struct Ends {
    pruned_through: u64,
    head: Head,
}

impl Ends {
    pub async fn load(
        connection: &mut SqliteConnection,
        key: &SealingKey,
        stamp: u32,
    ) -> Result<Self> {
        let last =
            sqlx::query_as("SELECT seq, time, line, tag FROM audit ORDER BY seq DESC LIMIT 1");
        let head = last.fetch_optional(&mut *connection).await?.map(|row| authenticate(key, &row));
        let meta = sqlx::query_as("SELECT audit_pruned_through, audit_ends_tag FROM meta");
        let (pruned_through, tag): (u64, Vec<u8>) = meta.fetch_one(connection).await?;
        let ends = Self { pruned_through, head: head.transpose()?.unwrap_or_default() };
        match ends.tag(key, stamp) == *tag {
            true => Ok(ends),
            false => Err(StoreError::Damaged("the start or the end of the audit log".into())),
        }
    }

    pub fn tag(&self, key: &SealingKey, stamp: u32) -> blake3::Hash {
        key.tag(
            &[&self.pruned_through.to_be_bytes()[..], &stamp.to_be_bytes(), &self.head.hash]
                .concat(),
        )
    }

    /// Part of every commit, with or without events.
    pub async fn append(
        mut self,
        connection: &mut SqliteConnection,
        key: &SealingKey,
        stamp: u32,
        events: Vec<Event>,
    ) -> Result<Self> {
        let (time, mut rows) = (unix_time(), Vec::new());
        for event in events {
            if let Event::Pruned { through } = &event {
                self.pruned_through = self.pruned_through.max(through.seq);
            }
            let line = self.head.append(time, event)?;
            rows.push((self.head.seq.cast_signed(), line, tag_of(key, self.head)));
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
        sqlx::query("UPDATE meta SET audit_pruned_through = ?, audit_ends_tag = ?")
            .bind(self.pruned_through.cast_signed())
            .bind(self.tag(key, stamp).as_slice())
            .execute(connection)
            .await?;
        Ok(self)
    }

    pub async fn delete_some_pruned(&self, connection: &mut SqliteConnection) -> Result<()> {
        let query = sqlx::query(
            "DELETE FROM audit WHERE seq IN (SELECT seq FROM audit WHERE seq <= ? LIMIT 256)",
        );
        query.bind(self.pruned_through.cast_signed()).execute(connection).await?;
        Ok(())
    }
}
