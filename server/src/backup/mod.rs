//! Backups, encrypted to the operator's offline key. A file is never overwritten or removed, and
//! none holds a presignature or the master key.

mod name;
mod party;
mod read;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use parking_lot::Mutex;
use tokio::task::block_in_place;
use tonic::Status;
use twinsign_client::encryption::Recipient;
use twinsign_core::Secret;
use twinsign_core::api::Name;
use twinsign_core::backup::{Label, ShareBackup};
use twinsign_core::key::{Epoch, KeyInfo};
use twinsign_proto::v1;

use self::name::{Stem, short_hash};
pub use self::party::PartyBackup;
pub use self::read::{Found, read_backups};
use crate::Reply;
use crate::config::Config;
use crate::keys::{Key, Slot};
use crate::node::Node;
use crate::store::KeyRow;
use twinsign_client::files;

const MAX_NAMES_IN_STATUS: usize = 100;
/// Damage to a file changes nothing that we watch.
const RECHECK_INTERVAL: Duration = Duration::from_secs(600);

pub struct Backups {
    dir: PathBuf,
    recipient: Recipient,
    recipient_tag: String,
    party: Mutex<PartyFile>,
    missing: Mutex<Vec<Name>>,
}

struct PartyFile {
    stem: Stem,
    plaintext: Secret<Vec<u8>>,
    is_written: bool,
}

impl PartyFile {
    fn of(config: &Config, dir: &Path, recipient_tag: &str) -> anyhow::Result<Self> {
        let mut party = PartyBackup::of(config)?;
        let mut stem = Stem {
            subject: "party".into(),
            version: party.version(),
            revision: now_micros(),
            recipient: recipient_tag.into(),
        };
        // Only the newest counts: a config that returns to an earlier one must outrank the one between.
        if let Some(newest) = list(dir)
            .map(|(_, stem)| stem)
            .filter(|each| each.subject == stem.subject)
            .max_by_key(|each| each.revision)
        {
            let same = (&newest.version, &newest.recipient) == (&stem.version, &stem.recipient);
            stem.revision = if same {
                newest.revision
            } else {
                stem.revision.max(newest.revision.saturating_add(1))
            };
        }
        party.revision = stem.revision;
        let is_written = !whole_files(dir, |each| *each == stem).is_empty();
        Ok(Self { stem, plaintext: party.encode()?, is_written })
    }
}

impl Backups {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let (dir, recipient) = (config.backup.dir.clone(), config.backup.recipient.clone());
        let recipient_tag = short_hash(recipient.to_string().as_bytes());
        let party = PartyFile::of(config, &dir, &recipient_tag)?.into();
        Ok(Self { dir, recipient, recipient_tag, party, missing: Mutex::default() })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// So that a restore does not bring back a revoked client. If the write fails, the sweep goes on
    /// trying, and reports it.
    pub fn follow(&self, config: &Config) -> anyhow::Result<()> {
        *self.party.lock() = PartyFile::of(config, &self.dir, &self.recipient_tag)?;
        self.write_party().ok();
        Ok(())
    }

    pub fn missing(&self) -> v1::MissingBackups {
        let missing = self.missing.lock();
        let key_names = missing.iter().take(MAX_NAMES_IN_STATUS).map(ToString::to_string).collect();
        v1::MissingBackups { count: missing.len() as i64, key_names }
    }

    fn stem(&self, key: &KeyInfo, revision: u64) -> Stem {
        Stem {
            subject: format!("key.{}", key.name),
            version: key.epoch.to_string(),
            revision,
            recipient: self.recipient_tag.clone(),
        }
    }

    /// Gives the stem of every whole file, and notes whether the party's is among them.
    fn survey(&self) -> HashSet<Stem> {
        let (whole, mut party) = (whole_files(&self.dir, |_| true), self.party.lock());
        // Listed again, since a reload may have written it meanwhile.
        party.is_written = whole.contains(&party.stem)
            || !whole_files(&self.dir, |each| *each == party.stem).is_empty();
        whole
    }

    fn write(&self, stem: &Stem, plaintext: &[u8]) -> io::Result<()> {
        if !self.dir.is_dir() {
            files::ensure_private_dir(&self.dir)
                .map_err(|cause| io::Error::other(format!("{cause:#}")))?;
        }
        let contents = self.recipient.encrypt(plaintext)?;
        files::publish(&self.dir.join(stem.file_name(&contents)), &contents)
    }

    fn write_party(&self) -> io::Result<()> {
        let mut party = self.party.lock();
        if !party.is_written {
            self.write(&party.stem, &party.plaintext)?;
            party.is_written = true;
        }
        Ok(())
    }
}

impl Node {
    /// Returns once the key is on disk, along with what it takes to rebuild this party.
    pub fn back_up(&self, key: &Key) -> Reply<()> {
        self.write_backup(key, None)
    }

    /// For a share that is not current until every party has signed its epoch. A restore puts it
    /// beside what we hold.
    pub fn back_up_waiting(&self, held: &Slot, next: &Key) -> Reply<()> {
        match held {
            Slot::Confirmed(old) => self.write_backup(
                &Key { revision: old.revision, ..next.clone() },
                Some(old.info.epoch),
            ),
            Slot::Free | Slot::Pending(_) => self.write_backup(next, Some(Epoch::default())),
        }
    }

    fn write_backup(&self, key: &Key, waiting_on: Option<Epoch>) -> Reply<()> {
        let label = Label {
            deployment: self.deployment.clone(),
            party: self.me.name.clone(),
            identity_key: self.me.identity,
            revision: key.revision,
            written_at: now_micros(),
            waiting_on,
            certificate: key.certificate.clone(),
            key: key.info.clone(),
        };
        let write = || {
            let plaintext = ShareBackup::encode(label, key.share.as_deref(), &self.identity)
                .map_err(io::Error::other)?;
            self.backups.write_party()?;
            self.backups.write(&self.backups.stem(&key.info, key.revision), &plaintext)
        };
        block_in_place(write).map_err(|cause| {
            Status::unavailable(format!(
                "cannot write the backup of key {}: {cause}",
                key.info.name
            ))
        })
    }

    /// Writes again whatever is missing from the folder or damaged, until dropped.
    pub async fn keep_backups_current(&self) {
        let (mut swept, mut swept_at) = (None, Instant::now());
        loop {
            let (start, folder_changed) = (
                Instant::now(),
                fs::metadata(&self.backups.dir).and_then(|dir| dir.modified()).ok(),
            );
            let now = Some((folder_changed, self.keys.changes()));
            let party_is_written = self.backups.party.lock().is_written;
            if (swept != now || !party_is_written || swept_at.elapsed() > RECHECK_INTERVAL)
                && let Ok(missing) = self.sweep().await
            {
                (swept, swept_at) = (now.filter(|_| missing.is_empty()), start);
                *self.backups.missing.lock() = missing;
            }
            tokio::time::sleep(
                (50 * start.elapsed()).clamp(Duration::from_secs(1), RECHECK_INTERVAL),
            )
            .await;
        }
    }

    /// Gives the keys whose backup could not be written.
    async fn sweep(&self) -> Reply<Vec<Name>> {
        let (backups, started) = (&self.backups, now_micros());
        let whole = block_in_place(|| backups.survey());
        let has_party = block_in_place(|| backups.write_party()).is_ok();
        let (mut missing, mut quiet) = (Vec::new(), !backups.missing.lock().is_empty());
        let check = |row: KeyRow| {
            // One that has changed since the listing is for the next sweep.
            let there = whole.contains(&backups.stem(&row.info, row.revision))
                || (started..=now_micros()).contains(&row.revision);
            if row.confirmed && !(there && has_party) {
                let name = row.info.name.clone();
                if let Err(cause) = self.keys.open(row).and_then(|key| self.back_up(&key)) {
                    if !std::mem::replace(&mut quiet, true) {
                        tracing::error!("{}", cause.message());
                    }
                    missing.push(name);
                }
            }
            Ok(())
        };
        self.keys.for_each_row(check).await?;
        Ok(missing)
    }
}

/// Those among the `wanted` whose checksum is right.
fn whole_files(dir: &Path, wanted: impl Fn(&Stem) -> bool) -> HashSet<Stem> {
    let is_whole = |name: &str, stem: &Stem| {
        fs::read(dir.join(name)).is_ok_and(|bytes| stem.file_name(&bytes) == name)
    };
    let whole = list(dir).filter(|(name, stem)| wanted(stem) && is_whole(name, stem));
    whole.map(|(_, stem)| stem).collect()
}

fn list(dir: &Path) -> impl Iterator<Item = (String, Stem)> + use<> {
    let names = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    names.filter_map(|name| Stem::of(&name).map(|stem| (name, stem)))
}

pub fn now_micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
