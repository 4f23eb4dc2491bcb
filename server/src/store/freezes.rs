use sqlx::SqliteConnection;

use super::{Result, Store};

impl Store {
    /// Each scope with its reason.
    pub async fn freezes(&self) -> Result<Vec<(String, String)>> {
        Ok(sqlx::query_as("SELECT scope, reason FROM freezes").fetch_all(&self.readers).await?)
    }
}

pub(super) async fn add(
    connection: &mut SqliteConnection,
    scope: &str,
    reason: &str,
) -> Result<()> {
    let query = sqlx::query("INSERT OR REPLACE INTO freezes VALUES (?, ?)");
    query.bind(scope).bind(reason).execute(connection).await?;
    Ok(())
}

pub(super) async fn delete(connection: &mut SqliteConnection, scope: &str) -> Result<()> {
    sqlx::query("DELETE FROM freezes WHERE scope = ?").bind(scope).execute(connection).await?;
    Ok(())
}
