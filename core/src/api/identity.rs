use std::fmt;
use std::str::FromStr;

use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{DecodePrivateKey, EncodePrivateKey, KeypairBytes};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use zeroize::Zeroizing;

use super::parse_hex;
use crate::text_enum::serde_as_text;
use crate::{Invalid, Rng, Secret, random_bytes};

/// The long-lived Ed25519 key of a party or a client.
pub struct Identity(SigningKey);

impl Identity {
    pub fn generate(rng: Rng) -> Self {
        Self(SigningKey::from_bytes(&Secret::new(random_bytes(rng))))
    }

    pub fn from_pem(pem: &str) -> Result<Self, Invalid> {
        let wrong = |_| Invalid::new("not an Ed25519 private key in PKCS#8 PEM form");
        SigningKey::from_pkcs8_pem(pem.trim()).map(Self).map_err(wrong)
    }

    /// PKCS#8 version 1, because OpenSSL does not read version 2.
    pub fn to_pem(&self) -> Result<Zeroizing<String>, Invalid> {
        let key = KeypairBytes { secret_key: self.0.to_bytes(), public_key: None };
        key.to_pkcs8_pem(LineEnding::LF).map_err(|error| Invalid::new(error.to_string()))
    }

    pub fn public(&self) -> IdentityKey {
        IdentityKey(self.0.verifying_key())
    }

    pub(crate) fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }
}

/// The public half of an [`Identity`], written as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct IdentityKey(VerifyingKey);
serde_as_text!(IdentityKey);

impl IdentityKey {
    pub fn from_bytes(bytes: &[u8; 32]) -> Option<Self> {
        VerifyingKey::from_bytes(bytes).ok().filter(|key| !key.is_weak()).map(Self)
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    pub(crate) fn signed(&self, message: &[u8], signature: &[u8; 64]) -> bool {
        self.0.verify_strict(message, &Signature::from_bytes(signature)).is_ok()
    }
}

impl FromStr for IdentityKey {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::from_bytes(&parse_hex("an identity key", text)?)
            .ok_or_else(|| Invalid::new("not an Ed25519 public key"))
    }
}

impl fmt::Display for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.as_bytes()))
    }
}

impl fmt::Debug for IdentityKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
