//! Encryption with age, for backups and for the shares of an imported key.

use std::fmt;
use std::io::{Read, Write};
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use age::secrecy::ExposeSecret;
use twinsign_core::{Invalid, Secret};
use zeroize::Zeroizing;

use crate::Error;
use crate::config::read_text;

/// An age public key: post-quantum (`age1pq1…`) or classic (`age1…`).
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Recipient {
    text: String,
    key: Arc<dyn age::Recipient + Send + Sync>,
}

impl Recipient {
    /// A new post-quantum key: the text of its identity file, and its public half.
    pub fn generate() -> (Zeroizing<String>, Self) {
        let identity = age::pq::Identity::generate();
        let (file, key) =
            (format!("{}\n", identity.to_string().expose_secret()), identity.to_public());
        (Zeroizing::new(file), Self { text: key.to_string(), key: Arc::new(key) })
    }

    pub fn encrypt(&self, plaintext: &[u8]) -> std::io::Result<Vec<u8>> {
        let encryptor = age::Encryptor::with_recipients(std::iter::once(&*self.key as _));
        let mut writer = encryptor.map_err(std::io::Error::other)?.wrap_output(Vec::new())?;
        writer.write_all(plaintext)?;
        writer.finish()
    }
}

impl FromStr for Recipient {
    type Err = Invalid;

    #[allow(deprecated, reason = "age before 1.3 makes only classic keys")]
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim().to_ascii_lowercase();
        match (text.parse::<age::pq::Recipient>(), text.parse::<age::x25519::Recipient>()) {
            (Ok(key), _) => Ok(Self { text, key: Arc::new(key) }),
            (_, Ok(key)) => Ok(Self { text, key: Arc::new(key) }),
            _ => Err(Invalid::new(
                "not an age recipient; `age-keygen -y FILE` prints that of an identity",
            )),
        }
    }
}

impl TryFrom<String> for Recipient {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

const NO_IDENTITY: &str = "is not an unencrypted age identity file";

/// age private keys.
pub struct Identities(Vec<Box<dyn age::Identity + Send + Sync>>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecryptError {
    #[error("it is encrypted to another identity")]
    WrongIdentity,
    #[error("it is cut short, damaged, or not an age file")]
    Damaged,
}

impl Identities {
    pub fn load(files: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let mut identities = Vec::new();
        for file in files.iter().map(AsRef::as_ref) {
            let parsed = age::IdentityFile::from_buffer(read_text(file)?.as_bytes()).ok();
            let keys = parsed
                .and_then(|parsed| parsed.into_identities().ok())
                .filter(|keys| !keys.is_empty());
            identities.extend(keys.ok_or_else(|| Error::in_file(file, NO_IDENTITY))?);
        }
        Ok(Self(identities))
    }

    /// The public half of the first key in a file.
    pub fn recipient_of(file: &Path) -> Result<Recipient, Error> {
        let (text, mut recipients) = (read_text(file)?, Vec::new());
        let written = age::IdentityFile::from_buffer(text.as_bytes())
            .is_ok_and(|parsed| parsed.write_recipients_file(&mut recipients).is_ok());
        let first = String::from_utf8_lossy(&recipients).lines().next().map(str::parse);
        first
            .and_then(Result::ok)
            .filter(|_| written)
            .ok_or_else(|| Error::in_file(file, NO_IDENTITY))
    }

    pub fn decrypt(&self, ciphertext: &[u8]) -> Result<Secret<Vec<u8>>, DecryptError> {
        let identities = self.0.iter().map(|identity| &**identity as _);
        let opened =
            age::Decryptor::new_buffered(ciphertext).and_then(|file| file.decrypt(identities));
        let mut reader = opened.map_err(|cause| match cause {
            age::DecryptError::NoMatchingKeys => DecryptError::WrongIdentity,
            _ => DecryptError::Damaged,
        })?;
        let mut plaintext = Secret::new(Vec::with_capacity(ciphertext.len()));
        reader.read_to_end(&mut plaintext).map_err(|_| DecryptError::Damaged)?;
        Ok(plaintext)
    }
}
