use sqlx::SqliteConnection;
use twinsign_core::key::Scheme;

use super::{Result, Store};
use crate::pair_setups::SetupId;

impl Store {
    pub async fn sealed_pair_setups(&self) -> Result<Vec<(SetupId, Vec<u8>)>> {
        let query = sqlx::query_as("SELECT peer, curve, mta, sealed FROM pair_setups");
        let parse = |(peer, curve, mta, sealed): (String, String, String, Vec<u8>)| {
            let scheme = Scheme { curve: curve.parse()?, mta: mta.parse()? };
            Ok((SetupId { peer: peer.parse()?, scheme }, sealed))
        };
        query.fetch_all(&self.readers).await?.into_iter().map(parse).collect()
    }
}

pub(super) async fn set(
    connection: &mut SqliteConnection,
    SetupId { peer, scheme }: &SetupId,
    sealed: Option<&[u8]>,
) -> Result<()> {
    let query = match sealed {
        Some(sealed) => sqlx::query(
            "INSERT OR REPLACE INTO pair_setups (sealed, peer, curve, mta) VALUES (?, ?, ?, ?)",
        )
        .bind(sealed),
        None => sqlx::query("DELETE FROM pair_setups WHERE peer = ? AND curve = ? AND mta = ?"),
    };
    let query = query.bind(peer.as_str()).bind(scheme.curve.as_str()).bind(scheme.mta.as_str());
    query.execute(connection).await?;
    Ok(())
}

pub(super) async fn delete_all(connection: &mut SqliteConnection) -> Result<()> {
    sqlx::query("DELETE FROM pair_setups").execute(connection).await?;
    Ok(())
}
