use sqlx::sqlite::SqliteRow;
use sqlx::{Row, SqliteConnection};
use twinsign_core::Invalid;
use twinsign_core::api::Name;
use twinsign_core::key::{KeyInfo, KeySpec, PublicKey, Scheme};

use super::{Result, Store};

pub struct KeyRow {
    pub info: KeyInfo,
    pub confirmed: bool,
    pub sealed_share: Vec<u8>,
}

impl Store {
    pub async fn key(&self, name: &Name) -> Result<Option<KeyRow>> {
        let query = sqlx::query("SELECT * FROM keys WHERE name = ?").bind(name.as_str());
        query.fetch_optional(&self.readers).await?.as_ref().map(parse).transpose()
    }

    /// By name, starting after `after`.
    pub async fn keys(&self, after: &str, limit: u32) -> Result<Vec<KeyRow>> {
        let query = sqlx::query("SELECT * FROM keys WHERE name > ? ORDER BY name LIMIT ?");
        query.bind(after).bind(limit).fetch_all(&self.readers).await?.iter().map(parse).collect()
    }

    pub async fn confirmed_key_names(&self, after: &str, limit: u32) -> Result<Vec<Name>> {
        let query = "SELECT name FROM keys WHERE name > ? AND confirmed ORDER BY name LIMIT ?";
        let names: Vec<String> =
            sqlx::query_scalar(query).bind(after).bind(limit).fetch_all(&self.readers).await?;
        names.iter().map(|name| Ok(name.parse()?)).collect()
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
        origin: text("origin")?.parse()?,
        state: text("state")?.parse()?,
        state_version: row.try_get("state_version")?,
    };
    Ok(KeyRow { info, confirmed: row.try_get("confirmed")?, sealed_share: row.try_get("share")? })
}

pub(super) async fn put(connection: &mut SqliteConnection, row: &KeyRow) -> Result<()> {
    let KeyRow { info, confirmed, sealed_share } = row;
    let set_aside =
        sqlx::query("INSERT INTO replaced_keys SELECT * FROM keys WHERE name = ? AND id != ?");
    set_aside.bind(info.name.as_str()).bind(&info.id[..]).execute(&mut *connection).await?;
    // If a confirmed key has this name, the insert fails: its share is never replaced.
    let clear = sqlx::query("DELETE FROM keys WHERE name = ? AND NOT confirmed");
    clear.bind(info.name.as_str()).execute(&mut *connection).await?;
    sqlx::query("INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(info.name.as_str())
        .bind(&info.id[..])
        .bind(info.spec.scheme.curve.as_str())
        .bind(info.spec.kind.as_str())
        .bind(info.spec.scheme.mta.as_str())
        .bind(info.parties.iter().map(Name::as_str).collect::<Vec<_>>().join(" "))
        .bind(&info.public_key.0[..])
        .bind(&info.chain_code[..])
        .bind(info.origin.as_str())
        .bind(info.state.as_str())
        .bind(info.state_version.cast_signed())
        .bind(confirmed)
        .bind(sealed_share)
        .execute(connection)
        .await?;
    Ok(())
}
