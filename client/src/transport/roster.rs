//! Who may call, as of one reading of the config.

use std::io;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::{RootCertStore, ServerConfig};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;

use super::budget::{Budget, Overloads, Principal};
use super::credentials::{caller_verifier, provider};
use super::verifier::Verifier;
use super::{ALPN_H2, Authority, Credentials};
use crate::Error;

pub const MAX_CONNECTIONS_PER_CALLER: usize = 512;

pub(super) struct Roster<T> {
    pub acceptor: TlsAcceptor,
    verifier: Arc<Verifier>,
    /// In the order of its authorities.
    callers: Vec<KnownCaller<T>>,
    overloads: Overloads,
}

struct KnownCaller<T> {
    connections: Arc<Semaphore>,
    budget: Arc<Budget<T>>,
}

/// One connection's place.
pub(super) struct Seat<T> {
    pub budget: Arc<Budget<T>>,
    _slot: OwnedSemaphorePermit,
}

impl<T: Principal> Roster<T> {
    pub fn new(
        credentials: &Credentials,
        callers: Vec<(Authority, T)>,
        overloads: &Overloads,
    ) -> Result<Self, Error> {
        for (index, (authority, caller)) in callers.iter().enumerate() {
            let alike = |(each, _): &&(Authority, T)| each.clashes_with(authority);
            if let Some((_, other)) = callers[..index].iter().find(alike) {
                return Err(Error::Config(format!(
                    "{other} and {caller} share a CA and a TLS name; give each a name of its own"
                )));
            }
        }
        let mut roots: RootCertStore =
            callers.iter().flat_map(|(each, _)| each.roots.roots.clone()).collect();
        if roots.is_empty() {
            // The library insists on one. With no authority to fit, nobody gets in by it.
            roots.add_parsable_certificates(credentials.chain().iter().cloned());
        }
        let verifier = Verifier {
            any_issuer: caller_verifier(roots.into())?,
            authorities: callers.iter().map(|(authority, _)| authority.clone()).collect(),
        };
        let verifier = Arc::new(verifier);
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(|cause| Error::Config(cause.to_string()))?
            .with_client_cert_verifier(verifier.clone())
            .with_cert_resolver(credentials.resolver());
        config.alpn_protocols = vec![ALPN_H2.into()];
        // Every connection shows its certificate anew.
        config.send_tls13_tickets = 0;

        let known = |(_, caller)| KnownCaller {
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS_PER_CALLER)),
            budget: Arc::new(Budget::new(caller, overloads)),
        };
        let callers = callers.into_iter().map(known).collect();
        Ok(Self {
            acceptor: Arc::new(config).into(),
            verifier,
            callers,
            overloads: overloads.clone(),
        })
    }

    pub fn seat(&self, chain: &[CertificateDer]) -> io::Result<Seat<T>> {
        let known =
            &self.callers[self.verifier.identify(chain).ok_or(io::ErrorKind::PermissionDenied)?];
        let _slot = known.connections.clone().try_acquire_owned().map_err(|_| {
            self.overloads.refuse(&known.budget.caller, MAX_CONNECTIONS_PER_CALLER, "connections");
            io::ErrorKind::QuotaExceeded
        })?;
        Ok(Seat { budget: known.budget.clone(), _slot })
    }
}
