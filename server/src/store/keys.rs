use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};
use twinsign_core::Invalid;
use twinsign_core::api::Name;
use twinsign_core::key::{Epoch, KeyInfo, KeySpec, PublicKey, Scheme};

use super::{Result, Store};

pub struct KeyRow {
    pub info: KeyInfo,
    pub confirmed: bool,
    pub certificate: Vec<u8>,
    pub disowned: bool,
    pub acts: String,
    pub revision: u64,
    pub deletable_at: u64,
    pub sealed_shares: Vec<u8>,
}

impl Store {
    pub async fn key(&self, name: &Name) -> Result<Option<KeyRow>> {
        let query =
            sqlx::query("SELECT * FROM keys LEFT JOIN shares USING (shares_row) WHERE name = ?")
                .bind(name.as_str());
        query.fetch_optional(&self.readers).await?.as_ref().map(parse).transpose()
    }

    /// By name, starting after `after`.
    pub async fn keys(&self, after: &str, limit: u32) -> Result<Vec<KeyRow>> {
        let query = sqlx::query(
            "SELECT * FROM keys LEFT JOIN shares USING (shares_row) WHERE name > ? ORDER BY name LIMIT ?",
        );
        query.bind(after).bind(limit).fetch_all(&self.readers).await?.iter().map(parse).collect()
    }

    pub async fn confirmed_key_count(&self) -> Result<u64> {
        let query = sqlx::query_scalar("SELECT count(*) FROM keys WHERE confirmed");
        Ok(query.fetch_one(&self.readers).await?)
    }
}

fn parse(row: &SqliteRow) -> Result<KeyRow> {
    let text = |column: &str| row.try_get::<&str, _>(column);
    let blob = |column: &str| row.try_get::<&[u8], _>(column);
    let scheme = Scheme { curve: text("curve")?.parse()?, mta: text("mta")?.parse()? };
    let info = KeyInfo {
        id: Invalid::unless_sized("id", blob("id")?)?,
        name: text("name")?.parse()?,
        spec: KeySpec { kind: text("kind")?.parse()?, scheme },
        parties: text("parties")?
            .split(' ')
            .map(|name| Ok(name.parse()?))
            .collect::<Result<_>>()?,
        public_key: PublicKey(Invalid::unless_sized("public_key", blob("public_key")?)?),
        chain_code: Invalid::unless_sized("chain_code", blob("chain_code")?)?,
        epoch: Epoch(Invalid::unless_sized("epoch", blob("epoch")?)?),
        origin: text("origin")?.parse()?,
        state: text("state")?.parse()?,
        state_version: row.try_get("state_version")?,
    };
    Ok(KeyRow {
        info,
        confirmed: row.try_get("confirmed")?,
        certificate: row.try_get("certificate")?,
        disowned: row.try_get("disowned")?,
        acts: row.try_get("acts")?,
        revision: row.try_get("revision")?,
        deletable_at: row.try_get("deletable_at")?,
        sealed_shares: row.try_get("sealed")?,
    })
}

pub(super) async fn put(connection: &mut SqliteConnection, row: &KeyRow) -> Result<()> {
    let KeyRow {
        info,
        confirmed,
        certificate,
        disowned,
        acts,
        revision,
        deletable_at,
        sealed_shares,
    } = row;
    let name = info.name.as_str();
    let overwrite = sqlx::query_scalar(
        "UPDATE shares SET sealed = ?
         WHERE shares_row = (SELECT shares_row FROM keys WHERE name = ? AND (id = ? OR NOT confirmed))
         RETURNING shares_row",
    );
    let known = overwrite
        .bind(sealed_shares)
        .bind(name)
        .bind(&info.id[..])
        .fetch_all(&mut *connection)
        .await?;
    let shares_row: i64 = match known.first() {
        Some(&shares_row) => shares_row,
        None => {
            let append = sqlx::query("INSERT INTO shares (sealed) VALUES (?)").bind(sealed_shares);
            append.execute(&mut *connection).await?.last_insert_rowid()
        }
    };
    // If another confirmed key has this name, the insert fails: it is never replaced.
    let clear = sqlx::query("DELETE FROM keys WHERE name = ? AND (id = ? OR NOT confirmed)");
    clear.bind(name).bind(&info.id[..]).execute(&mut *connection).await?;
    sqlx::query(
        "INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
    )
    .bind(info.name.as_str())
    .bind(&info.id[..])
    .bind(info.spec.scheme.curve.as_str())
    .bind(info.spec.kind.as_str())
    .bind(info.spec.scheme.mta.as_str())
    .bind(info.parties.iter().map(Name::as_str).collect::<Vec<_>>().join(" "))
    .bind(&info.public_key.0[..])
    .bind(&info.chain_code[..])
    .bind(&info.epoch.0[..])
    .bind(info.origin.as_str())
    .bind(info.state.as_str())
    .bind(info.state_version.cast_signed())
    .bind(revision.cast_signed())
    .bind(deletable_at.cast_signed())
    .bind(confirmed)
    .bind(certificate)
    .bind(disowned)
    .bind(acts)
    .bind(shares_row)
    .execute(connection)
    .await?;
    Ok(())
}
