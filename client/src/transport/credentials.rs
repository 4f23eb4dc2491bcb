use std::path::Path;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, DnsName, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use twinsign_core::api::Name;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;

use crate::Error;
use crate::config::{Tls, read_text};

pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Our own certificate and its key.
#[derive(Clone)]
pub struct Credentials(Arc<CertifiedKey>);

impl Credentials {
    pub fn load(tls: &Tls) -> Result<Self, Error> {
        let chain = parse_certificates(&read_text(&tls.certificate)?)
            .map_err(|cause| Error::in_file(&tls.certificate, cause))?;
        let key = PrivateKeyDer::from_pem_slice(read_text(&tls.key)?.as_bytes())
            .map_err(|_| Error::in_file(&tls.key, "holds no private key in PEM form"))?;
        let unusable = |cause| {
            let certificate = tls.certificate.display();
            Error::in_file(&tls.key, format_args!("is no usable key for {certificate}: {cause}"))
        };
        Ok(Self(CertifiedKey::from_der(chain, key, &provider()).map_err(unusable)?.into()))
    }

    pub fn chain(&self) -> &[CertificateDer<'static>] {
        &self.0.cert
    }

    /// When the first certificate of the chain runs out, in seconds since the Unix epoch.
    pub fn expires_at(&self) -> u64 {
        self.chain().iter().map(expiry).min().unwrap_or(0)
    }

    /// For HTTPS whose callers prove themselves in another way than by a certificate.
    pub(crate) fn open_acceptor(&self) -> Result<TlsAcceptor, Error> {
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13]);
        let builder = builder.map_err(|cause| Error::Config(cause.to_string()))?;
        Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(self.resolver())).into())
    }

    pub(super) fn resolver(&self) -> Arc<SingleCertAndKey> {
        Arc::new(self.0.clone().into())
    }
}

/// How one party or client is recognised: by a CA, and by the name that it must have issued.
#[derive(Clone)]
pub struct Authority {
    certificates: Vec<CertificateDer<'static>>,
    pub(super) roots: Arc<RootCertStore>,
    pub(super) name: DnsName<'static>,
}

impl Authority {
    pub fn load(path: &Path, name: &Name) -> Result<Self, Error> {
        Self::parse(&read_text(path)?, name).map_err(|cause| Error::in_file(path, cause))
    }

    pub fn parse(pem: &str, name: &Name) -> Result<Self, Error> {
        let (certificates, mut roots) = (parse_certificates(pem)?, RootCertStore::empty());
        for certificate in &certificates {
            roots.add(certificate.clone()).map_err(|cause| Error::Config(cause.to_string()))?;
        }
        Ok(Self { certificates, roots: roots.into(), name: dns_name(name)? })
    }

    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }

    /// When the last of its CAs runs out, since a file holds both the old and the new for a while.
    pub fn expires_at(&self) -> u64 {
        self.certificates.iter().map(expiry).max().unwrap_or(0)
    }

    /// Whether one CA key is in both, so that its holder could pass for either.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.roots.roots.iter().any(|own| {
            let key = &own.subject_public_key_info;
            other.roots.roots.iter().any(|theirs| theirs.subject_public_key_info == *key)
        })
    }

    /// Whether nothing would tell their holders apart.
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.name == other.name && self.overlaps(other)
    }

    /// Whether it passes everyone whom `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        self.name == other.name
            && other.certificates.iter().all(|each| self.certificates.contains(each))
    }

    /// Whether the holder of `chain` may call as this member, now. A wildcard names nobody.
    pub fn check_caller(&self, chain: &[CertificateDer]) -> Result<(), Error> {
        let (leaf, rest) = split(chain)?;
        if !self.is_named_in(leaf) {
            let cause = format!("it is not for the DNS name {}", self.name.as_ref());
            return Err(Error::Config(cause));
        }
        let verified = caller_verifier(self.roots.clone())?
            .verify_client_cert(leaf, rest, UnixTime::now())
            .map(drop);
        verified.map_err(|cause| Error::Config(cause.to_string()))
    }

    /// Whether the holder of `chain` may answer as this member, now.
    pub fn check_server(&self, chain: &[CertificateDer]) -> Result<(), Error> {
        let ((leaf, rest), name) = (split(chain)?, ServerName::DnsName(self.name.clone()));
        let verifier = WebPkiServerVerifier::builder_with_provider(self.roots.clone(), provider());
        let verifier = verifier.build().map_err(|cause| Error::Config(cause.to_string()))?;
        let verified = verifier.verify_server_cert(leaf, rest, &name, &[], UnixTime::now());
        verified.map(drop).map_err(|cause| Error::Config(cause.to_string()))
    }

    pub(super) fn is_named_in(&self, leaf: &CertificateDer) -> bool {
        let is_ours = |name: &GeneralName| matches!(name, GeneralName::DNSName(name) if name.eq_ignore_ascii_case(self.name.as_ref()));
        parse_x509_certificate(leaf).is_ok_and(|(_, leaf)| {
            let names = leaf.subject_alternative_name().ok().flatten();
            names.is_some_and(|names| names.value.general_names.iter().any(is_ours))
        })
    }
}

pub(crate) fn dns_name(name: &Name) -> Result<DnsName<'static>, Error> {
    DnsName::try_from(name.to_string()).map_err(|_| {
        Error::Config(format!("{name} is no host name, so no certificate can carry it"))
    })
}

pub(super) fn caller_verifier(
    roots: Arc<RootCertStore>,
) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    // Without hints, a stranger does not learn who our clients are.
    WebPkiClientVerifier::builder_with_provider(roots, provider())
        .clear_root_hint_subjects()
        .build()
        .map_err(|cause| Error::Config(cause.to_string()))
}

fn split<T>(chain: &[T]) -> Result<(&T, &[T]), Error> {
    chain.split_first().ok_or_else(|| Error::Config("there is no certificate".into()))
}

fn expiry(certificate: &CertificateDer) -> u64 {
    let parsed = parse_x509_certificate(certificate);
    parsed.map_or(0, |(_, parsed)| parsed.validity().not_after.timestamp().max(0).cast_unsigned())
}

fn parse_certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| Error::Config("holds no certificate in PEM form".into()))
}
