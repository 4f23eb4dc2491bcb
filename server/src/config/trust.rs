//! The certificates that a config names.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use twinsign_client::files::Snapshot;
use twinsign_client::transport::{Authority, Credentials};
use twinsign_core::protocol::Party;

use super::Config;
use crate::access::Caller;

pub struct Trust {
    pub credentials: Credentials,
    pub own: Authority,
    pub peer: Authority,
    pub callers: Vec<(Authority, Caller)>,
    /// Of these files and the config.
    pub read: Snapshot,
}

impl Trust {
    pub fn load(config: &Config) -> Result<Self> {
        let peer_config = config.peer()?;
        let own_files = [&config.ca, &config.tls.certificate, &config.tls.key, &peer_config.ca];
        let read = config.read.clone().with(own_files);
        let read = read.with(config.clients.iter().map(|client| &client.ca));

        let (own, peer) = (config.authority()?, peer_config.authority()?);
        config.check_apart(&own, &peer)?;
        let party = Party { name: peer_config.name.clone(), identity: peer_config.identity_key };
        let mut callers = vec![
            (own.clone(), Caller::Operator),
            (peer.clone(), Caller::Peer { party: party.into(), clients: config.clients.len() }),
        ];
        for client in &config.clients {
            callers.push((client.authority()?, Caller::Client(Arc::new(client.clone()))));
        }
        Ok(Self { credentials: Credentials::load(&config.tls)?, own, peer, callers, read })
    }

    pub fn expires_at(&self) -> u64 {
        self.credentials.expires_at().min(self.own.expires_at())
    }
}

impl Config {
    /// Whether others would accept our certificate now, at both ends of TLS.
    pub(crate) fn check_certificate(&self, own: &Authority, shown: &Credentials) -> Result<()> {
        let (certificate, ca) = (self.tls.certificate.display(), self.ca.display());
        (own.check_caller(shown.chain()).and_then(|()| own.check_server(shown.chain())))
            .with_context(|| format!("{certificate} is no valid certificate from {ca}"))
    }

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
