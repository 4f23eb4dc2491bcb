//! Adds the check of a caller's name to the handshake, so that a refusal reaches it as an alert.

use std::fmt;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::Authority;

pub(super) struct Verifier {
    /// The library's own, over the CAs of all callers.
    pub any_issuer: Arc<dyn ClientCertVerifier>,
    pub authorities: Vec<Authority>,
}

impl Verifier {
    /// The first that fits, so that no newcomer can displace the operator, the peer or a client.
    pub fn identify(&self, chain: &[CertificateDer]) -> Option<usize> {
        self.authorities.iter().position(|authority| authority.check_caller(chain).is_ok())
    }
}

impl ClientCertVerifier for Verifier {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verified = self.any_issuer.verify_client_cert(leaf, rest, now)?;
        let holder = self.identify(&[std::slice::from_ref(leaf), rest].concat());
        holder.map(|_| verified).ok_or(CertificateError::ApplicationVerificationFailure.into())
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.any_issuer.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.any_issuer.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.any_issuer.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.any_issuer.supported_verify_schemes()
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Verifier").finish_non_exhaustive()
    }
}
