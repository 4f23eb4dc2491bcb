//! `twinsignd.toml`.

mod check;
mod endpoint;
mod environment;
mod secrets;
mod trust;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use twinsign_client::config::{Tls, anchor, parse_toml, read_text};
use twinsign_client::encryption::Recipient;
use twinsign_client::files::Snapshot;
use twinsign_client::transport::{Address, Authority};
use twinsign_core::api::{IdentityKey, Name};
use twinsign_core::protocol::Group;

pub use self::endpoint::Endpoint;
pub use self::environment::Overrides;
pub(crate) use self::secrets::Secrets;
pub(crate) use self::trust::{Own, Trust, check_apart};
pub use crate::access::Grant;
pub use crate::policy::Policy;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub source: PathBuf,
    #[serde(skip)]
    pub(crate) read: Snapshot,
    #[serde(skip)]
    pub(crate) text: String,
    #[serde(skip)]
    pub overrides: Overrides,
    pub deployment: Name,
    pub name: Name,
    pub listen: SocketAddr,
    /// Where the others reach this daemon.
    pub public_address: Option<Address>,
    pub identity: PathBuf,
    /// An age identity, for this party's share of an imported key.
    pub encryption_key: PathBuf,
    pub master_key: PathBuf,
    /// This daemon's own CA. A certificate from it, for this daemon's TLS name, may administer it.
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
    pub metrics: Option<Metrics>,
    #[serde(default)]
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

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metrics {
    pub listen: SocketAddr,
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
    /// The DNS name in its certificate, if that is not its name.
    pub tls_name: Option<Name>,
}

impl Peer {
    pub fn authority(&self) -> Result<Authority> {
        Ok(Authority::load(&self.ca, self.tls_name.as_ref().unwrap_or(&self.name))?)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub name: Name,
    pub identity_key: IdentityKey,
    pub ca: PathBuf,
    pub tls_name: Option<Name>,
    #[serde(default)]
    pub grants: Vec<Grant>,
    #[serde(default)]
    pub policies: Vec<Policy>,
}

impl Client {
    pub fn authority(&self) -> Result<Authority> {
        Ok(Authority::load(&self.ca, self.tls_name.as_ref().unwrap_or(&self.name))?)
    }
}

impl Config {
    pub fn load(path: &Path, overrides: &Overrides) -> Result<Self> {
        let config = Self::load_unpaired(path, overrides)?;
        config.check().with_context(|| path.display().to_string()).map(|()| config)
    }

    pub fn load_unpaired(path: &Path, overrides: &Overrides) -> Result<Self> {
        let read = Snapshot::default().with([path]);
        Ok(Self { read, ..Self::parse(path, &read_text(path)?, overrides)? })
    }

    /// Relative paths, those of `overrides` too, are relative to the folder of `path`.
    pub(crate) fn parse(path: &Path, text: &str, overrides: &Overrides) -> Result<Self> {
        let mut config: Self = parse_toml(text).with_context(|| path.display().to_string())?;
        overrides.apply(&mut config)?;
        (config.source, config.text, config.overrides) =
            (path.into(), text.into(), overrides.clone());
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
        Ok(config)
    }

    pub fn peers_by_name(&self) -> Vec<&Peer> {
        let mut peers: Vec<_> = self.peers.iter().collect();
        peers.sort_by_key(|peer| &peer.name);
        peers
    }

    pub(crate) fn has_window_caps(&self) -> bool {
        self.clients.iter().flat_map(|client| &client.policies).any(Policy::has_window)
    }

    /// Who is who, which a running daemon cannot change.
    pub fn parties(&self) -> impl PartialEq + use<> {
        let peers =
            self.peers_by_name().into_iter().map(|peer| (peer.name.clone(), peer.identity_key));
        (self.deployment.clone(), self.name.clone(), peers.collect::<Vec<_>>())
    }

    pub fn tls_name(&self) -> &Name {
        self.tls.name.as_ref().unwrap_or(&self.name)
    }

    pub fn authority(&self) -> Result<Authority> {
        Ok(Authority::load(&self.ca, self.tls_name())?)
    }

    pub fn describe_roles(&self) -> String {
        let (mut called, mut callers) = (Vec::new(), Vec::new());
        for Peer { name, address, .. } in self.peers_by_name() {
            match address {
                Some(address) => called.push(format!("{name} at {address}")),
                None => callers.push(name.to_string()),
            }
        }
        let roles = [("takes clients' requests, and calls", called), ("co-signs for", callers)];
        let roles = roles.iter().filter(|(_, peers)| !peers.is_empty());
        let roles: Vec<_> =
            roles.map(|(role, peers)| format!("{role} {}", peers.join(", "))).collect();
        format!("In deployment {}, {} {}.", self.deployment, self.name, roles.join(". It "))
    }

    /// The settings that differ from those of a running daemon, and that it reads only at start.
    pub(crate) fn restart_needed_for(&self, running: &Self) -> Vec<&'static str> {
        let settings = |config: &Self| {
            let address =
                config.peers_by_name().into_iter().map(|peer| &peer.address).collect::<Vec<_>>();
            let settings: [(_, &dyn Debug); _] = [
                ("listen", &config.listen),
                ("encryption_key", &config.encryption_key),
                ("master_key", &config.master_key),
                ("data_dir", &config.data_dir),
                ("guard_dir", &config.guard_dir),
                ("witness_dir", &config.witness_dir),
                ("retry_window_hours", &config.retry_window_hours),
                ("deletion_wait_seconds", &config.deletion_wait_seconds),
                ("[backup]", &config.backup),
                ("[pool]", &config.pool),
                ("[metrics]", &config.metrics),
                ("a peer's address", &address),
            ];
            settings.map(|(name, value)| (name, format!("{value:?}")))
        };
        let pairs = settings(self).into_iter().zip(settings(running));
        pairs.filter(|(new, old)| new != old).map(|((name, _), _)| name).collect()
    }

    /// Where a new master key waits during a rotation.
    pub(crate) fn staged_master_key(&self) -> PathBuf {
        self.master_key.with_added_extension("new")
    }

    fn check_peers(&self) -> Result<()> {
        ensure!(
            !self.peers.is_empty(),
            "this party has no peer yet; give `twinsignd pair` its card"
        );
        ensure!(
            self.peers.len() < Group::MAX_LEN,
            "there can be {} parties at most",
            Group::MAX_LEN
        );
        for (index, Peer { name, identity_key, address, .. }) in self.peers.iter().enumerate() {
            ensure!(*name != self.name, "the peer has this daemon's own name");
            let same = |other: &Peer| other.name == *name || other.identity_key == *identity_key;
            ensure!(
                !self.peers[..index].iter().any(same),
                "peer {name} has the name or the identity key of another"
            );
            ensure!(
                self.peers.len() == 1 || address.is_some() == (*name > self.name),
                "peer {name}: with three or more parties, exactly those peers whose names sort after {} have an `address`",
                self.name
            );
        }
        Ok(())
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.check_peers()?;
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
                "client {} has the peer's identity key, so that peer could approve its own requests",
                client.name
            );
        }
        Ok(())
    }
}
