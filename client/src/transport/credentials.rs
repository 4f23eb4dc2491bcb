use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::Error;
use crate::config::{Tls, read_text};

pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

/// Our own certificate and its key.
#[derive(Clone)]
pub struct Credentials(pub(super) Arc<SingleCertAndKey>);

impl Credentials {
    pub fn load(tls: &Tls) -> Result<Self, Error> {
        let chain = read_certificates(&tls.certificate)?;
        let key = PrivateKeyDer::from_pem_slice(read_text(&tls.key)?.as_bytes())
            .map_err(|_| Error::in_file(&tls.key, "holds no private key in PEM form"))?;
        let unusable = |cause| {
            let certificate = tls.certificate.display();
            Error::in_file(&tls.key, format_args!("is no usable key for {certificate}: {cause}"))
        };
        let certified = CertifiedKey::from_der(chain, key, &provider()).map_err(unusable)?;
        Ok(Self(Arc::new(certified.into())))
    }
}

/// The CA of one party or client.
#[derive(Clone)]
pub struct Authority(pub(super) Arc<RootCertStore>);

impl Authority {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        for certificate in read_certificates(path)? {
            roots.add(certificate).map_err(|cause| Error::in_file(path, cause))?;
        }
        Ok(Self(Arc::new(roots)))
    }

    /// Whether one CA key is in both, so that its holder could pass for either.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.roots.iter().any(|own| {
            let key = &own.subject_public_key_info;
            other.0.roots.iter().any(|theirs| theirs.subject_public_key_info == *key)
        })
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_slice_iter(read_text(path)?.as_bytes())
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| Error::in_file(path, "holds no certificate in PEM form"))
}
