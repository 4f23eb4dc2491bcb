//! The arguments that `sign` and `verify` share.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use twinsign_client::files::open;
use twinsign_client::{Error, HashFunction, Item, Payload};
use twinsign_core::api::{SignRequest, parse_hex};

#[derive(clap::Args)]
pub struct PayloadArgs {
    /// 32 bytes in hex
    #[arg(value_name = "HASH", group = "payload")]
    digest: Option<String>,
    /// The exact bytes of this file, up to 1 MiB; - for stdin
    #[arg(long, value_name = "FILE", group = "payload")]
    message: Option<PathBuf>,
    /// How to hash the message [default: sha256]
    #[arg(long, value_name = "sha256|sha256d|keccak256", conflicts_with = "digest")]
    hash: Option<HashFunction>,
    /// Use the derived key at this path, such as m/0/7
    #[arg(long, default_value = "m")]
    pub path: twinsign_client::Path,
}

impl PayloadArgs {
    pub fn item(&self) -> Result<Item> {
        let payload = match &self.message {
            Some(file) => {
                let function = self.hash.unwrap_or(HashFunction::Sha256);
                Payload::Message(function, read_message(file)?)
            }
            None => {
                let hash = parse_hex("a hash", self.digest.as_deref().unwrap_or_default());
                Payload::Hash(hash.map_err(Error::Invalid)?)
            }
        };
        Ok(Item { path: self.path.clone(), payload })
    }
}

pub fn read_message(file: &Path) -> Result<Vec<u8>> {
    const LIMIT: usize = SignRequest::MAX_MESSAGE_BYTES;
    let mut message = Vec::new();
    let read = open(file)?.take(LIMIT as u64 + 1).read_to_end(&mut message);
    read.with_context(|| format!("cannot read {}", file.display()))?;
    ensure!(
        message.len() <= LIMIT,
        "a message or a transaction may have {LIMIT} bytes; hash a larger one yourself"
    );
    Ok(message)
}
