use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sqlx::migrate::Migrator;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, SqliteConnection};
use tokio::sync::mpsc;
use twinsign_client::process::unix_time;
use twinsign_core::api::Name;

use super::writer::{Health, Writer};
use super::{Stamp, Store, audit, requests, stamp};
use crate::seal::SealingKey;
use twinsign_client::files;

static MIGRATIONS: Migrator = sqlx::migrate!();

/// Whose database it must be.
pub struct Owner<'a> {
    pub deployment: &'a Name,
    pub party: &'a Name,
    pub master_key: &'a SealingKey,
}

pub struct Opened {
    pub store: Store,
    pub stamp: Stamp,
    /// The database file had been replaced under a WAL, which is now set aside.
    pub lost_its_wal: bool,
}

impl Store {
    /// `on_commit` gets the stamp of each commit.
    pub async fn open(
        data_dir: &Path,
        owner: Owner<'_>,
        on_commit: impl Fn(u32) + Send + 'static,
    ) -> Result<Opened> {
        let path = data_dir.join(super::FILE_NAME);
        Self::open_file(&path, owner, on_commit).await.with_context(|| path.display().to_string())
    }

    async fn open_file(
        path: &Path,
        owner: Owner<'_>,
        on_commit: impl Fn(u32) + Send + 'static,
    ) -> Result<Opened> {
        let lost_its_wal = set_aside_foreign_wal(path, &owner).await?;
        // SQLite gives the WAL the mode of this file.
        files::private().create(true).open(path)?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            // On macOS a plain fsync stops at the drive's cache.
            .pragma("fullfsync", "ON")
            // Freed pages are zeroed, so that spent presignatures leave the file.
            .pragma("secure_delete", "ON")
            // A container has no folder for temporary files.
            .pragma("temp_store", "MEMORY")
            .disable_statement_logging();
        let mut connection = options.connect().await?;

        // Before any migration, so that the wrong daemon changes nothing.
        let known = owner.check(&mut connection).await?;
        MIGRATIONS.run(&mut connection).await?;
        let records_key = Arc::new(match known {
            Some(records_key) => records_key,
            None => owner.record(&mut connection).await?,
        });
        let header =
            "SELECT user_version, application_id FROM pragma_user_version, pragma_application_id";
        let (current, previous): (i32, i32) =
            sqlx::query_as(header).fetch_one(&mut connection).await?;
        let stamp = Stamp { current: current.cast_unsigned(), previous: previous.cast_unsigned() };
        let audit_key = Arc::new(audit_key(&records_key));
        let audit = audit::Ends::load(&mut connection, &audit_key, stamp.current).await?;

        let readers = SqlitePoolOptions::new()
            .max_connections(4)
            .test_before_acquire(false)
            .connect_with(options.read_only(true))
            .await?;
        let (writer, jobs) = mpsc::unbounded_channel();
        let (lookups, wanted) = mpsc::unbounded_channel();
        let health = Arc::<Health>::default();
        tokio::spawn(
            Writer {
                health: health.clone(),
                connection,
                stamp: stamp.current,
                audit_key: audit_key.clone(),
                audit,
            }
            .run(jobs, on_commit),
        );
        tokio::spawn(requests::serve_lookups(readers.clone(), wanted));
        Ok(Opened {
            store: Self {
                records_key,
                audit_key,
                dirty: Arc::default(),
                health,
                readers,
                writer,
                lookups,
            },
            stamp,
            lost_its_wal,
        })
    }
}

/// Turns a database that SQLite would find corrupt into one that was plainly rolled back.
async fn set_aside_foreign_wal(path: &Path, owner: &Owner<'_>) -> Result<bool> {
    let wal_path = path.with_extension("db-wal");
    let has_content = |path: &Path| path.metadata().is_ok_and(|file| file.len() > 0);
    if !has_content(&wal_path) {
        return Ok(false);
    }
    ensure!(has_content(path), "it is missing or empty, but its WAL is there; put it back");
    if stamp::wal_fits(File::open(path)?, File::open(&wal_path)?)? {
        return Ok(false);
    }
    // Only an older copy of our own file counts. Anything else is a mistake that can be undone.
    let mut alone = SqliteConnectOptions::new().filename(path).immutable(true).connect().await?;
    ensure!(
        owner.check(&mut alone).await?.is_some(),
        "it is not the file that its WAL belongs to; put that back"
    );
    alone.close().await?;
    let aside = path.with_extension(format!(
        "db-wal.set-aside-{}-{:x}",
        unix_time(),
        rand::random::<u32>()
    ));
    fs::rename(wal_path, &aside)?;
    tracing::warn!(
        "the database file was replaced under its WAL, which is now {}",
        aside.display()
    );
    Ok(true)
}

impl Owner<'_> {
    /// Gives the records key, or `None` if the database is new.
    async fn check(&self, connection: &mut SqliteConnection) -> Result<Option<SealingKey>> {
        let table = sqlx::query("SELECT 1 FROM sqlite_schema WHERE name = 'meta'");
        if table.fetch_optional(&mut *connection).await?.is_none() {
            return Ok(None);
        }
        let newest = sqlx::query_scalar("SELECT max(version) FROM _sqlx_migrations");
        let schema: i64 = newest.fetch_one(&mut *connection).await?;
        ensure!(
            MIGRATIONS.version_exists(schema),
            "a newer twinsign wrote this database (schema {schema}); upgrade this daemon"
        );
        let row = sqlx::query_as("SELECT deployment, party, records_key FROM meta");
        let Some((deployment, party, wrapped)): Option<(String, String, Vec<u8>)> =
            row.fetch_optional(&mut *connection).await?
        else {
            let any_key =
                sqlx::query("SELECT 1 FROM keys LIMIT 1").fetch_optional(connection).await?;
            ensure!(any_key.is_none(), "its `meta` row is missing; restore it from a backup");
            return Ok(None);
        };
        ensure!(
            (&*deployment, &*party) == (self.deployment.as_str(), self.party.as_str()),
            "it belongs to party {party:?} of deployment {deployment:?}, not to {} of {}",
            self.party,
            self.deployment
        );
        let wrong =
            "it was sealed under another master key; put that key where `master_key` points";
        Ok(Some(self.master_key.unwrap_key(&wrapped).context(wrong)?))
    }

    async fn record(&self, connection: &mut SqliteConnection) -> Result<SealingKey> {
        // A random first stamp, so that no other new database fits this one's WAL.
        let (records_key, stamp) = (SealingKey::random(), rand::random::<u32>());
        let mut transaction = connection.begin().await?;
        sqlx::query("INSERT INTO meta VALUES (?, ?, ?, 0, ?, 0)")
            .bind(self.deployment.as_str())
            .bind(self.party.as_str())
            .bind(self.master_key.wrap(&records_key)?)
            .bind(audit::Ends::default().tag(&audit_key(&records_key), stamp).as_slice())
            .execute(&mut *transaction)
            .await?;
        let set_stamp = format!("PRAGMA user_version = {}", stamp.cast_signed());
        sqlx::raw_sql(sqlx::AssertSqlSafe(set_stamp)).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(records_key)
    }
}

fn audit_key(records_key: &SealingKey) -> SealingKey {
    records_key.derive("twinsign audit log v1", &[])
}
