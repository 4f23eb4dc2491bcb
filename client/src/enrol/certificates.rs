//! A member's own CA, and its one certificate for both ends of TLS.
//!
//! The keys are P-256, because the gRPC libraries of some languages take no Ed25519.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::CertificateDer;
use time::{Duration, OffsetDateTime};
use twinsign_core::api::Name;
use x509_parser::parse_x509_certificate;
use zeroize::Zeroizing;

use crate::config::{Tls, read_text};
use crate::files;
use crate::transport::Authority;

const CA_SUBJECT: &str = "twinsign CA ";
const CA_DAYS: u16 = 3650;
pub const CERTIFICATE_DAYS: u16 = 825;

pub struct Certificates<'a> {
    /// Its key is beside it, and ends in `.key`.
    pub ca: PathBuf,
    pub tls: Tls,
    pub name: &'a Name,
    /// One more name or address for the certificate, besides loopback.
    pub host: &'a str,
}

/// A certificate and its key, in PEM form.
struct Issued(String, Zeroizing<String>);

impl<'a> Certificates<'a> {
    pub fn in_folder(dir: &Path, name: &'a Name, host: &'a str) -> Self {
        let tls = Tls { certificate: dir.join("tls.pem"), key: dir.join("tls.key"), name: None };
        Self { ca: dir.join("ca.pem"), tls, name, host }
    }

    pub fn create(&self) -> Result<()> {
        self.write_all(CERTIFICATE_DAYS, |path, text| files::write_new(path, text))
    }

    /// Everyone who pins the old CA must then pin the new one.
    pub fn renew_with_new_ca(&self, days: u16) -> Result<()> {
        let is_ours = |ca: &CertificateDer| {
            parse_x509_certificate(ca)
                .is_ok_and(|(_, ca)| ca.subject().to_string().contains(CA_SUBJECT))
        };
        ensure!(
            Authority::load(&self.ca, self.name)?.certificates().iter().all(is_ours),
            "{} is not a CA that twinsign made, so it stays; get a certificate for a new name from it",
            self.ca.display()
        );
        self.write_all(days, |path, text| files::rewrite(path, text, &self.tls.key))
    }

    /// A new key and certificate from the same CA, so nobody else has to do anything.
    pub fn renew(&self, days: u16) -> Result<()> {
        let key = read_text(&self.ca_key()).context(
            "renewing needs the CA's key; for a certificate from another CA, replace the two files",
        )?;
        let Issued(certificate, key) =
            self.issue(&Issued(read_text(&self.ca)?.to_string(), key), days)?;
        files::rewrite(&self.tls.key, &key, &self.tls.key)?;
        files::rewrite(&self.tls.certificate, &certificate, &self.tls.key)
    }

    fn ca_key(&self) -> PathBuf {
        self.ca.with_extension("key")
    }

    fn write_all(&self, days: u16, write: impl Fn(&Path, &str) -> Result<()>) -> Result<()> {
        // A subject of its own, because verifiers look for an issuer by name.
        let subject = format!("{CA_SUBJECT}{}", hex::encode(rand::random::<[u8; 8]>()));
        let (mut ca, key) = (
            params(&subject, Vec::new(), CA_DAYS)?,
            KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?,
        );
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = Issued(ca.self_signed(&key)?.pem(), key.serialize_pem().into());
        let leaf = self.issue(&ca, days)?;
        write(&self.ca_key(), &ca.1)?;
        write(&self.ca, &ca.0)?;
        write(&self.tls.key, &leaf.1)?;
        write(&self.tls.certificate, &leaf.0)
    }

    fn issue(&self, Issued(ca, ca_key): &Issued, days: u16) -> Result<Issued> {
        let mut hosts = vec![self.name.as_str(), self.host, "localhost", "127.0.0.1", "::1"];
        hosts.sort_unstable();
        hosts.dedup();
        let mut leaf =
            params(self.name.as_str(), hosts.into_iter().map(Into::into).collect(), days)?;
        leaf.is_ca = IsCa::ExplicitNoCa;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        leaf.use_authority_key_identifier_extension = true;

        let not_its_key =
            || format!("{} is not the key of {}", self.ca_key().display(), self.ca.display());
        let ca_key = KeyPair::from_pem(ca_key).with_context(not_its_key)?;
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let certificate = leaf.signed_by(&key, &Issuer::from_ca_cert_pem(ca, ca_key)?)?;
        let chain = [certificate.der().clone()];
        Authority::parse(ca, self.name)?.check_caller(&chain).with_context(not_its_key)?;
        Ok(Issued(certificate.pem(), key.serialize_pem().into()))
    }
}

fn params(subject: &str, hosts: Vec<String>, days: u16) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    let now = OffsetDateTime::now_utc();
    // A day early, for hosts whose clocks are behind.
    (params.not_before, params.not_after) =
        (now - Duration::DAY, now + Duration::days(days.into()));
    Ok(params)
}
