//! `twinsignd.toml`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use twinsign_client::config::{Tls, anchor, read_toml};
use twinsign_client::encryption::Recipient;
use twinsign_client::transport::Address;
use twinsign_core::api::{IdentityKey, Name};

pub use crate::access::Grant;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub source: PathBuf,
    pub deployment: Name,
    pub name: Name,
    pub listen: SocketAddr,
    pub identity: PathBuf,
    /// An age identity, for this party's share of an imported key.
    pub encryption_key: PathBuf,
    pub master_key: PathBuf,
    /// This daemon's own CA, whose certificates may administer it.
    pub ca: PathBuf,
    pub data_dir: PathBuf,
    pub guard_dir: PathBuf,
    /// Without it the witness lives in this process, and each restart drops the pools.
    pub witness_dir: Option<PathBuf>,
    #[serde(default = "default_retry_window_hours")]
    pub retry_window_hours: u32,
    #[serde(default = "default_deletion_wait_seconds")]
    pub deletion_wait_seconds: u32,
    pub backup: Backup,
    pub tls: Tls,
    #[serde(default)]
    pub pool: PoolSize,
    pub peers: Vec<Peer>,
    #[serde(default)]
    pub clients: Vec<Client>,
}

fn default_retry_window_hours() -> u32 {
    24
}

fn default_deletion_wait_seconds() -> u32 {
    7 * 86_400
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Backup {
    pub dir: PathBuf,
    pub recipient: Recipient,
}

/// Presignatures for each key.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PoolSize {
    pub min: usize,
    pub max: usize,
}

impl PoolSize {
    pub const LIMIT: usize = 1 << 20;
}

impl Default for PoolSize {
    fn default() -> Self {
        Self { min: 16, max: 4096 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: Name,
    /// With it, this daemon takes clients' requests and calls the peer to co-sign them.
    pub address: Option<Address>,
    pub identity_key: IdentityKey,
    pub ca: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub name: Name,
    pub identity_key: IdentityKey,
    pub ca: PathBuf,
    #[serde(default)]
    pub grants: Vec<Grant>,
}

impl Config {
    /// Relative paths in the file are relative to its folder.
    pub fn load(path: &Path) -> Result<Self> {
        let mut config: Self = read_toml(path)?;
        config.source = path.into();
        let own = [
            &mut config.encryption_key,
            &mut config.backup.dir,
            &mut config.identity,
            &mut config.master_key,
            &mut config.ca,
            &mut config.data_dir,
            &mut config.guard_dir,
            &mut config.tls.certificate,
            &mut config.tls.key,
        ];
        let peers = config.peers.iter_mut().map(|peer| &mut peer.ca);
        let clients = config.clients.iter_mut().map(|client| &mut client.ca);
        anchor(path, own.into_iter().chain(&mut config.witness_dir).chain(peers).chain(clients));
        config.check().with_context(|| path.display().to_string())?;
        Ok(config)
    }

    /// Where a new master key waits during a rotation.
    pub(crate) fn staged_master_key(&self) -> PathBuf {
        self.master_key.with_added_extension("new")
    }

    fn check(&self) -> Result<()> {
        ensure!(self.peers.len() == 1, "list exactly one peer: keys are shared by two parties");
        ensure!(self.peers[0].name != self.name, "the peer has this daemon's own name");
        ensure!(
            self.retry_window_hours >= 2,
            "retry_window_hours must be at least 2, to outlast every approval"
        );
        ensure!(self.deletion_wait_seconds > 0, "deletion_wait_seconds must be above 0");
        let PoolSize { min, max } = self.pool;
        ensure!(
            1 <= min && min <= max && max <= PoolSize::LIMIT,
            "[pool] needs 1 <= min <= max <= {}",
            PoolSize::LIMIT
        );
        for (index, client) in self.clients.iter().enumerate() {
            let same = |other: &Client| {
                other.name == client.name || other.identity_key == client.identity_key
            };
            ensure!(
                !self.clients[..index].iter().any(same),
                "client {} has the name or the identity key of another",
                client.name
            );
            ensure!(
                self.peers.iter().all(|peer| peer.identity_key != client.identity_key),
                "client {} has the peer's identity key, so the peer could approve its own requests",
                client.name
            );
        }
        Ok(())
    }
}
