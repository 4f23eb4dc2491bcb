//! The keys and certificates that each party, client or gateway caller makes for itself.

use std::path::Path;

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};
use twinsign_core::api::{Identity, IdentityKey};
use zeroize::Zeroizing;

use crate::compute::rng;
use crate::files::write_new;

const CA_LIFETIME: Duration = Duration::days(3650);
const CERTIFICATE_LIFETIME: Duration = Duration::days(825);

/// All that the others get to see of a member.
pub struct Card {
    pub identity_key: IdentityKey,
    pub ca: String,
}

/// Writes `identity.pem` and the TLS files into `dir`.
pub fn create(dir: &Path, name: &str, extra_hosts: &[&str]) -> Result<Card> {
    let identity = Identity::generate(&mut rng());
    write_new(&dir.join("identity.pem"), identity.to_pem()?)?;
    Ok(Card { identity_key: identity.public(), ca: create_tls(dir, name, extra_hosts)? })
}

/// Writes a CA, and one certificate from it for both ends of TLS. Gives the CA's certificate.
///
/// The keys are P-256, because the gRPC libraries of some languages take no Ed25519.
pub fn create_tls(dir: &Path, name: &str, extra_hosts: &[&str]) -> Result<String> {
    // A subject of its own, because verifiers look for an issuer by name.
    let subject = format!("twinsign {name} CA {}", hex::encode(rand::random::<[u8; 8]>()));
    let mut ca = params(&subject, &[], CA_LIFETIME)?;
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca_key = KeyPair::generate()?;
    write_new(&dir.join("ca.key"), Zeroizing::new(ca_key.serialize_pem()))?;
    let ca = CertifiedIssuer::self_signed(ca, ca_key)?;
    write_new(&dir.join("ca.pem"), ca.pem())?;

    let mut hosts = [&[name, "localhost", "127.0.0.1", "::1"], extra_hosts].concat();
    hosts.sort_unstable();
    hosts.dedup();
    let mut leaf = params(name, &hosts, CERTIFICATE_LIFETIME)?;
    leaf.is_ca = IsCa::ExplicitNoCa;
    leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    leaf.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    write_new(&dir.join("tls.key"), Zeroizing::new(key.serialize_pem()))?;
    write_new(&dir.join("tls.pem"), leaf.signed_by(&key, &ca)?.pem())?;
    Ok(ca.pem())
}

fn params(subject: &str, hosts: &[&str], lifetime: Duration) -> Result<CertificateParams> {
    let mut params =
        CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    // A day early, for hosts whose clocks are behind.
    params.not_before = OffsetDateTime::now_utc() - Duration::DAY;
    params.not_after = params.not_before + lifetime;
    Ok(params)
}
