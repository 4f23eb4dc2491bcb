//! Authenticated encryption of what the store holds, under the master key.

use std::path::Path;

use anyhow::{Result, anyhow};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use rand::RngExt;
use tonic::Status;
use twinsign_client::config::read_text;
use twinsign_core::Secret;
use twinsign_core::api::parse_hex;

use crate::Reply;
use crate::compute::rng;
use twinsign_client::files;

const NONCE_LEN: usize = 24;
const WRAPPING: &str = "twinsign key wrapping v1";

pub struct SealingKey(Secret<[u8; 32]>);

impl SealingKey {
    pub fn load_master(path: &Path) -> Result<Self> {
        // The parser's message would quote the key.
        let key = parse_hex("", &read_text(path)?)
            .map_err(|_| anyhow!("{}: a master key must be 64 hex digits", path.display()))?;
        Ok(Self(Secret::new(key)))
    }

    pub fn random() -> Self {
        Self(Secret::new(rng().random()))
    }

    /// Never replaces a file.
    pub fn create_master(path: &Path) -> Result<Self> {
        let key = Self::random();
        files::write_new(path, &*Secret::new(hex::encode(&key.0[..])))?;
        Ok(key)
    }

    pub fn wrap(&self, other: &Self) -> Reply<Vec<u8>> {
        self.derive(WRAPPING, &[]).seal(&[], &*other.0)
    }

    pub fn unwrap_key(&self, wrapped: &[u8]) -> Option<Self> {
        Some(Self(Secret::new(self.derive(WRAPPING, &[]).open(&[], wrapped)?[..].try_into().ok()?)))
    }

    /// An unrelated key for each purpose, and for each `salt`.
    pub fn derive(&self, purpose: &str, salt: &[u8]) -> Self {
        let for_purpose = Secret::new(blake3::derive_key(purpose, &*self.0));
        Self(Secret::new(blake3::keyed_hash(&for_purpose, salt).into()))
    }

    /// A random nonce, then the ciphertext. It opens only with the same `binding`.
    pub fn seal(&self, binding: &[u8], plaintext: &[u8]) -> Reply<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let ciphertext =
            self.cipher().encrypt(&nonce.into(), Payload { msg: plaintext, aad: binding });
        Ok([&nonce, &ciphertext.map_err(|_| Status::internal("too much to seal"))?[..]].concat())
    }

    pub fn open(&self, binding: &[u8], sealed: &[u8]) -> Option<Secret<Vec<u8>>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_LEN>()?;
        self.cipher().decrypt(nonce.into(), Payload { msg, aad: binding }).ok().map(Secret::new)
    }

    pub fn tag(&self, bytes: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.0, bytes)
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new((&*self.0).into())
    }
}
