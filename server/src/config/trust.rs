//! The certificates that a config names.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use twinsign_client::files::Snapshot;
use twinsign_client::transport::{Authority, Credentials};
use twinsign_core::protocol::Party;

use super::Config;
use crate::access::Caller;

pub struct Trust {
    pub own: Own,
    pub peer: Authority,
    /// The operator, the peer, and then the clients.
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
        let (Config { ca, tls, identity, encryption_key, .. }, peer_config) =
            (config, config.peer()?);
        let read = (config.read.clone())
            .with([ca, &tls.certificate, &tls.key, identity, encryption_key, &peer_config.ca])
            .with(config.clients.iter().map(|client| &client.ca));

        let (own, peer) = (own(config)?, peer_config.authority()?);
        config.check_apart(&own.authority, &peer)?;
        let party = Party { name: peer_config.name.clone(), identity: peer_config.identity_key };
        let mut callers = vec![
            (own.authority.clone(), Caller::Operator),
            (peer.clone(), Caller::Peer { party: party.into(), clients: config.clients.len() }),
        ];
        for client in &config.clients {
            callers.push((client.authority()?, Caller::Client(Arc::new(client.clone()))));
        }
        Ok(Self { own, peer, callers, read })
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
    pub(crate) fn check_apart(&self, own: &Authority, peer: &Authority) -> Result<()> {
        ensure!(
            !own.overlaps(peer),
            "{} and its peer share a CA, whose holder could pass for either; \
             give each one of its own, such as an intermediate",
            self.name
        );
        Ok(())
    }
}
