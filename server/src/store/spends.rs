use std::collections::BTreeMap;

use sqlx::SqliteConnection;
use twinsign_chains::Amount;
use twinsign_core::Invalid;

use super::{Result, Store};
use crate::policy::{MAX_WINDOW_MINUTES, Totals};

#[derive(Clone)]
pub struct SpendRow {
    pub counter: String,
    pub minute: u64,
    pub totals: Totals,
}

impl Store {
    /// With how many requests were ever counted.
    pub async fn spends(&self) -> Result<(Vec<SpendRow>, u64)> {
        let rows = sqlx::query_as("SELECT counter, minute, value, fee FROM spends")
            .fetch_all(&self.readers)
            .await?;
        let parse = |(counter, minute, value, fee)| {
            Ok(SpendRow { counter, minute, totals: totals_of((value, fee))? })
        };
        let counted =
            sqlx::query_scalar("SELECT spends_counted FROM meta").fetch_one(&self.readers).await?;
        Ok((rows.into_iter().map(parse).collect::<Result<_>>()?, counted))
    }
}

fn totals_of((value, fee): (Vec<u8>, Vec<u8>)) -> Result<Totals> {
    let amount = |bytes: Vec<u8>| {
        Invalid::unless_sized::<32>("an amount", &bytes).map(Amount::from_be_bytes)
    };
    Ok(Totals { value: amount(value)?, fee: amount(fee)? })
}

/// One list for each request. SQLite cannot add numbers of 256 bits, so we do.
pub(super) async fn add(
    connection: &mut SqliteConnection,
    requests: Vec<Vec<SpendRow>>,
) -> Result<()> {
    if requests.is_empty() {
        return Ok(());
    }
    let count = sqlx::query("UPDATE meta SET spends_counted = spends_counted + ?")
        .bind(requests.len() as i64);
    count.execute(&mut *connection).await?;
    let mut sums = BTreeMap::<_, Totals>::new();
    for SpendRow { counter, minute, totals } in requests.into_iter().flatten() {
        *sums.entry((counter, minute.cast_signed())).or_default() += totals;
    }
    for ((counter, minute), mut totals) in sums {
        let read = sqlx::query_as("SELECT value, fee FROM spends WHERE counter = ? AND minute = ?");
        match read.bind(&counter).bind(minute).fetch_optional(&mut *connection).await? {
            Some(earlier) => totals += totals_of(earlier)?,
            None => {
                let forget = sqlx::query("DELETE FROM spends WHERE counter = ? AND minute < ?");
                forget
                    .bind(&counter)
                    .bind(minute - MAX_WINDOW_MINUTES.cast_signed())
                    .execute(&mut *connection)
                    .await?;
            }
        }
        let [value, fee] = [totals.value, totals.fee].map(|amount| amount.to_be_bytes_vec());
        let write = sqlx::query("INSERT OR REPLACE INTO spends VALUES (?, ?, ?, ?)");
        write.bind(&counter).bind(minute).bind(value).bind(fee).execute(&mut *connection).await?;
    }
    Ok(())
}
