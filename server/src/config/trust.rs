//! The certificates that a config names.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use twinsign_client::files::Snapshot;
use twinsign_client::transport::{Authority, Credentials};
use twinsign_core::api::Name;

use super::Config;
use crate::access::Caller;

pub struct Trust {
    pub own: Own,
    pub peers: BTreeMap<Name, Authority>,
    /// The operator, the peers, and then the clients.
    pub callers: Vec<(Authority, Caller)>,
    /// Of every file that a reload reads.
    pub read: Snapshot,
}

#[derive(Clone)]
pub struct Own {
    pub credentials: Credentials,
    pub authority: Authority,
}

impl Trust {
    pub fn load(config: &Config, own: impl FnOnce(&Config) -> Result<Own>) -> Result<Self> {
        Self::with_peers(config, own, config.peer_authorities()?)
    }

    pub fn with_peers(
        config: &Config,
        own: impl FnOnce(&Config) -> Result<Own>,
        peers: BTreeMap<Name, Authority>,
    ) -> Result<Self> {
        let Config { ca, tls, identity, encryption_key, .. } = config;
        let read = (config.read.clone())
            .with([ca, &tls.certificate, &tls.key, identity, encryption_key])
            .with(config.peers.iter().map(|peer| &peer.ca))
            .with(config.clients.iter().map(|client| &client.ca));

        let own = own(config)?;
        check_apart(peers.iter().chain([(&config.name, &own.authority)]))?;
        let mut callers = vec![(own.authority.clone(), Caller::Operator)];
        for (name, authority) in &peers {
            callers.push((
                authority.clone(),
                Caller::Peer { name: name.clone(), clients: config.clients.len() },
            ));
        }
        for client in &config.clients {
            callers.push((client.authority()?, Caller::Client(Arc::new(client.clone()))));
        }
        Ok(Self { own, peers, callers, read })
    }
}

impl Own {
    pub fn load(config: &Config) -> Result<Self> {
        Ok(Self { credentials: Credentials::load(&config.tls)?, authority: config.authority()? })
    }

    pub fn load_checked(config: &Config) -> Result<Self> {
        let own = Self::load(config)?;
        own.check(config).map(|()| own)
    }

    /// Whether others would accept our certificate now, at both ends of TLS.
    pub fn check(&self, config: &Config) -> Result<()> {
        let (certificate, ca) = (config.tls.certificate.display(), config.ca.display());
        let chain = self.credentials.chain();
        (self.authority.check_caller(chain).and_then(|()| self.authority.check_server(chain)))
            .with_context(|| format!("{certificate} is no valid certificate from {ca}"))
    }

    pub fn expires_at(&self) -> u64 {
        self.credentials.expires_at().min(self.authority.expires_at())
    }
}

impl Config {
    pub(crate) fn peer_authorities(&self) -> Result<BTreeMap<Name, Authority>> {
        self.peers.iter().map(|peer| Ok((peer.name.clone(), peer.authority()?))).collect()
    }
}

pub fn check_apart<'a>(parties: impl Iterator<Item = (&'a Name, &'a Authority)>) -> Result<()> {
    let mut seen: Vec<(&Name, &Authority)> = Vec::new();
    for (name, authority) in parties {
        if let Some((other, _)) = seen.iter().find(|(_, other)| other.overlaps(authority)) {
            bail!(
                "{name} and {other} share a CA, whose holder could pass for either; \
                 give each one of its own, such as an intermediate"
            );
        }
        seen.push((name, authority));
    }
    Ok(())
}
