//! Freezes as files outside the data directory, so that restoring a backup lifts none.
//!
//! The file's name is the freeze, because an empty file can be made on a full disk.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Scope;
use twinsign_client::files;

const PREFIX: &str = "freeze.";

pub struct GuardDir(PathBuf);

impl GuardDir {
    pub fn open(path: &Path) -> Result<Self> {
        files::ensure_private_dir(path)?;
        Ok(Self(path.to_owned()))
    }

    pub fn freezes(&self) -> Result<Vec<(Scope, String)>> {
        let mut freezes = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if let Some(scope) = entry.file_name().to_string_lossy().strip_prefix(PREFIX) {
                let scope = scope.parse().with_context(|| entry.path().display().to_string())?;
                freezes.push((scope, fs::read_to_string(entry.path()).unwrap_or_default()));
            }
        }
        Ok(freezes)
    }

    pub fn add(&self, scope: &Scope, reason: &str) -> io::Result<()> {
        let mut file = files::private().create(true).truncate(true).open(self.path(scope))?;
        file.write_all(reason.as_bytes()).and_then(|()| file.sync_all()).ok();
        files::sync_dir(&self.0)
    }

    pub fn remove(&self, scope: &Scope) -> io::Result<()> {
        match fs::remove_file(self.path(scope)) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
            _ => files::sync_dir(&self.0),
        }
    }

    fn path(&self, scope: &Scope) -> PathBuf {
        self.0.join(format!("{PREFIX}{scope}"))
    }
}
