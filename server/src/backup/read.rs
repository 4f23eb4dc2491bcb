//! Opens backups offline, with the operator's identity.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use twinsign_client::encryption::Identities;
use twinsign_core::api::Name;
use twinsign_core::backup::ShareBackup;

use super::PartyBackup;
use super::name::Stem;

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Newest first.
#[derive(Default)]
pub struct Found {
    pub parties: Vec<PartyBackup>,
    pub shares: Vec<(PathBuf, ShareBackup)>,
}

/// Reads and checks each file, and each `.age` file in each folder. One that cannot be opened fails
/// them all, unless its name shows that another, which did open, is at least as new.
/// With `only`, files in a folder that are named for another key are passed over.
pub fn read_backups(
    paths: &[PathBuf],
    identities: &Identities,
    only: Option<&Name>,
) -> Result<Found> {
    let (mut found, mut newest, mut unopened) = (Found::default(), HashMap::new(), Vec::new());
    for path in list(paths, only)? {
        let (mut bytes, in_file) = (Vec::new(), || path.display().to_string());
        File::open(&path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .with_context(in_file)?;
        let plaintext = match identities.decrypt(&bytes) {
            Ok(plaintext) => plaintext,
            Err(cause) => {
                unopened.push((path, cause));
                continue;
            }
        };
        if let Some((subject, revision)) = place(&path) {
            let newest = newest.entry(subject).or_insert(revision);
            *newest = revision.max(*newest);
        }
        match PartyBackup::decode(&plaintext) {
            Some(party) => found.parties.push(party),
            None => found
                .shares
                .push((path.clone(), ShareBackup::decode(&plaintext).with_context(in_file)?)),
        }
    }
    for (path, cause) in unopened {
        if place(&path).is_none_or(|(subject, revision)| newest.get(&subject) < Some(&revision)) {
            bail!("{}: {cause}", path.display());
        }
    }
    found.parties.sort_by_key(|party| Reverse(party.revision));
    found
        .shares
        .sort_by_key(|(_, ShareBackup { label, .. })| Reverse((label.revision, label.written_at)));
    Ok(found)
}

fn list(paths: &[PathBuf], only: Option<&Name>) -> Result<Vec<PathBuf>> {
    let prefix = only.map(|name| format!("key.{name}.")).unwrap_or_default();
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        for entry in fs::read_dir(path).with_context(|| path.display().to_string())? {
            let entry = entry?;
            if entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(&prefix) && name.ends_with(".age"))
            {
                files.push(entry.path());
            }
        }
        ensure!(files.len() > before, "{} holds no file named {prefix}*.age", path.display());
    }
    Ok(files)
}

/// What a file is about, within its folder, and its revision.
fn place(path: &Path) -> Option<(PathBuf, u64)> {
    let stem = Stem::of(path.file_name()?.to_str()?)?;
    Some((path.with_file_name(stem.subject), stem.revision))
}
