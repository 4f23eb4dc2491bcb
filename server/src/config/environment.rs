//! `TWINSIGND_*` variables, which take the place of the file's values.

use std::fmt::Display;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use twinsign_client::config::Tls;

use super::{Config, Endpoint, Metrics};

const PREFIX: &str = "TWINSIGND_";

#[derive(Clone, Debug, Default)]
pub struct Overrides(Vec<(String, String)>);

impl Overrides {
    /// An empty variable counts as unset, as compose files write it.
    pub fn from_environment() -> Result<Self> {
        let ours = std::env::vars_os().filter(|(name, value)| {
            name.as_encoded_bytes().starts_with(PREFIX.as_bytes()) && !value.is_empty()
        });
        let as_text = ours.map(|(name, value)| {
            let name = name.to_string_lossy().into_owned();
            let value = value.into_string().map_err(|_| anyhow!("{name} is not UTF-8"))?;
            Ok((name, value))
        });
        as_text.collect::<Result<_>>().map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(super) fn apply(&self, config: &mut Config) -> Result<()> {
        self.each(|name, value| set(config, name, value))
    }

    pub(super) fn apply_to_endpoint(
        &self,
        Endpoint { listen, ca, tls, .. }: &mut Endpoint,
    ) -> Result<()> {
        self.each(|name, value| set_endpoint((listen, ca, tls), name, value).map(drop))
    }

    fn each(&self, mut set: impl FnMut(&str, &str) -> Result<()>) -> Result<()> {
        self.0.iter().try_for_each(|(variable, value)| {
            let name = &variable[PREFIX.len()..];
            // Every message about a file names it, which here would print a secret.
            let is_secret = ["IDENTITY", "ENCRYPTION_KEY", "MASTER_KEY", "TLS_KEY"].contains(&name);
            ensure!(
                !is_secret || value.starts_with('/'),
                "{variable}: give the absolute path of a file that holds the secret, not the secret itself"
            );
            set(name, value).with_context(|| variable.clone())
        })
    }
}

/// Says whether it knows the name.
fn set_endpoint(
    (listen, ca, tls): (&mut SocketAddr, &mut PathBuf, &mut Tls),
    name: &str,
    value: &str,
) -> Result<bool> {
    match name {
        "LISTEN" => *listen = parse(value)?,
        "CA" => *ca = value.into(),
        "TLS_CERTIFICATE" => tls.certificate = value.into(),
        "TLS_KEY" => tls.key = value.into(),
        _ => return Ok(false),
    }
    Ok(true)
}

/// Who the parties and clients are, and what they may do, is only ever in the file.
fn set(config: &mut Config, name: &str, value: &str) -> Result<()> {
    match name {
        "CONFIG" => {}
        _ if set_endpoint((&mut config.listen, &mut config.ca, &mut config.tls), name, value)? => {}
        "METRICS_LISTEN" => config.metrics = Some(Metrics { listen: parse(value)? }),
        "IDENTITY" => config.identity = value.into(),
        "ENCRYPTION_KEY" => config.encryption_key = value.into(),
        "MASTER_KEY" => config.master_key = value.into(),
        "DATA_DIR" => config.data_dir = value.into(),
        "GUARD_DIR" => config.guard_dir = value.into(),
        "WITNESS_DIR" => config.witness_dir = Some(value.into()),
        "BACKUP_DIR" => config.backup.dir = value.into(),
        "BACKUP_RECIPIENT" => config.backup.recipient = parse(value)?,
        "RETRY_WINDOW_HOURS" => config.retry_window_hours = parse(value)?,
        "DELETION_WAIT_SECONDS" => config.deletion_wait_seconds = parse(value)?,
        "POOL_MIN" => config.pool.min = parse(value)?,
        "POOL_MAX" => config.pool.max = parse(value)?,
        _ => bail!("there is no such setting; correct the variable or unset it"),
    }
    Ok(())
}

fn parse<T: FromStr<Err: Display>>(value: &str) -> Result<T> {
    value.trim().parse().map_err(|cause| anyhow!("{cause}"))
}
