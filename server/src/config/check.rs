//! `twinsignd check`: all that a start would find, short of opening the database or a port.

use anyhow::{Result, ensure};
use twinsign_client::files;
use twinsign_client::transport::Gate;

use super::{Config, Own, Secrets, Trust};
use crate::pool::Witness;

impl Config {
    /// It changes nothing, so it is safe beside a running daemon. Gives the certificate's expiry.
    pub fn check_files(&self) -> Result<u64> {
        Secrets::load(self)?;
        let expires_at = self.check_certificates()?;
        self.check_outside_data_dir()?;
        self.witness_dir.as_deref().map(Witness::check_dir).transpose()?;
        for dir in [&self.data_dir, &self.guard_dir, &self.backup.dir] {
            files::check_writable(dir)?;
        }
        Ok(expires_at)
    }

    /// Needs no master key, which only the daemon may be able to read.
    pub fn check_certificates(&self) -> Result<u64> {
        let trust = Trust::load(self, Own::load_checked)?;
        Gate::new(&trust.own.credentials, trust.callers)?;
        Ok(trust.own.expires_at())
    }

    pub(crate) fn check_outside_data_dir(&self) -> Result<()> {
        let data_dir = files::resolve(&self.data_dir)?;
        let always = [&self.master_key, &self.guard_dir, &self.backup.dir];
        for outside in always.into_iter().chain(&self.witness_dir) {
            ensure!(
                !files::resolve(outside)?.starts_with(&data_dir),
                "{} must be outside data_dir, so that it is neither copied nor lost with the data",
                outside.display()
            );
        }
        Ok(())
    }
}
