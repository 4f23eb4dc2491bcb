use futures_util::TryStreamExt;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};
use twinsign_core::Invalid;
use twinsign_core::key::Epoch;

use super::{Result, Store};
use crate::pool::PoolId;

pub type BatchId = [u8; 16];

#[derive(Clone)]
pub struct BatchHeader {
    pub id: BatchId,
    pub pool: PoolId,
    pub len: u8,
}

impl Store {
    /// Oldest first.
    pub async fn batch_headers(&self) -> Result<Vec<BatchHeader>> {
        let query = "SELECT id, epoch, peer, role, len FROM presignature_batches ORDER BY rowid";
        let rows = sqlx::query(query).fetch(&self.readers).err_into();
        rows.and_then(|row| std::future::ready(parse(&row))).try_collect().await
    }

    pub async fn sealed_batch(&self, id: &BatchId) -> Result<Option<Vec<u8>>> {
        let query =
            sqlx::query_scalar("SELECT presignatures FROM presignature_batches WHERE id = ?");
        Ok(query.bind(&id[..]).fetch_optional(&self.readers).await?)
    }
}

fn parse(row: &SqliteRow) -> Result<BatchHeader> {
    let pool = PoolId {
        epoch: Epoch(Invalid::unless_sized("epoch", row.try_get("epoch")?)?),
        peer: row.try_get::<&str, _>("peer")?.parse()?,
        role: row.try_get::<&str, _>("role")?.parse()?,
    };
    Ok(BatchHeader {
        id: Invalid::unless_sized("id", row.try_get("id")?)?,
        pool,
        len: row.try_get("len")?,
    })
}

pub(super) async fn add(
    connection: &mut SqliteConnection,
    header: &BatchHeader,
    sealed: &[u8],
) -> Result<()> {
    sqlx::query("INSERT INTO presignature_batches VALUES (?, ?, ?, ?, ?, ?)")
        .bind(&header.id[..])
        .bind(&header.pool.epoch.0[..])
        .bind(header.pool.peer.as_str())
        .bind(header.pool.role.as_str())
        .bind(header.len)
        .bind(sealed)
        .execute(connection)
        .await?;
    Ok(())
}

pub(super) async fn delete(connection: &mut SqliteConnection, id: &BatchId) -> Result<()> {
    let query = sqlx::query("DELETE FROM presignature_batches WHERE id = ?");
    query.bind(&id[..]).execute(connection).await?;
    Ok(())
}
