//! One thing to sign, and the digest and key that it comes to.

use sha2::{Digest, Sha256};
use sha3::Keccak256;

use crate::Invalid;
use crate::invalid::quote;
use crate::key::{DerivedKey, Deriver, KeyInfo, KeyKind, Path};
use crate::text_enum::text_enum;

text_enum! {
    HashFunction, "hash function" {
        Sha256 = "sha256",
        /// SHA-256 twice, as in Bitcoin.
        Sha256d = "sha256d",
        /// Keccak-256 as in Ethereum, which is not SHA3-256.
        Keccak256 = "keccak256",
    }
}

impl HashFunction {
    pub fn digest(self, message: &[u8]) -> [u8; 32] {
        match self {
            Self::Sha256 => Sha256::digest(message).into(),
            Self::Sha256d => Sha256::digest(Sha256::digest(message)).into(),
            Self::Keccak256 => Keccak256::digest(message).into(),
        }
    }
}

text_enum! {
    PayloadKind, "kind of payload" {
        Hash = "hash",
        Message = "message",
        EthereumTransaction = "ethereum_transaction",
        EthereumMessage = "ethereum_message",
        EthereumTypedData = "ethereum_typed_data",
        Psbt = "psbt",
    }
}

impl PayloadKind {
    /// Whether it is signed without being understood.
    pub fn is_opaque(self) -> bool {
        matches!(self, Self::Hash | Self::Message)
    }
}

/// `twinsign-chains` turns each of the last four into hashes or messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// Signed as it is.
    Hash([u8; 32]),
    /// Hashed by each party.
    Message(HashFunction, Vec<u8>),
    /// JSON, as nodes and wallets write it.
    EthereumTransaction(String),
    /// For EIP-191, without its prefix.
    EthereumMessage(Vec<u8>),
    /// EIP-712, as JSON.
    EthereumTypedData(String),
    /// Binary, base64 or hex.
    Psbt(Vec<u8>),
}

impl Payload {
    pub fn kind(&self) -> PayloadKind {
        match self {
            Self::Hash(_) => PayloadKind::Hash,
            Self::Message(..) => PayloadKind::Message,
            Self::EthereumTransaction(_) => PayloadKind::EthereumTransaction,
            Self::EthereumMessage(_) => PayloadKind::EthereumMessage,
            Self::EthereumTypedData(_) => PayloadKind::EthereumTypedData,
            Self::Psbt(_) => PayloadKind::Psbt,
        }
    }

    /// Empty for a hash.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Hash(_) => &[],
            Self::Message(_, bytes) | Self::EthereumMessage(bytes) | Self::Psbt(bytes) => bytes,
            Self::EthereumTransaction(json) | Self::EthereumTypedData(json) => json.as_bytes(),
        }
    }

    pub(super) fn hash_function(&self) -> Option<HashFunction> {
        match self {
            Self::Hash(_) => None,
            Self::Message(function, _) => Some(*function),
            _ => Some(HashFunction::Sha256),
        }
    }

    /// What an approval covers. For a hash or a message, it is also what is signed.
    pub fn digest(&self) -> [u8; 32] {
        match self {
            Self::Hash(hash) => *hash,
            _ => self.hash_function().unwrap_or(HashFunction::Sha256).digest(self.bytes()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    pub path: Path,
    pub payload: Payload,
}

impl From<Payload> for Item {
    /// For the root key.
    fn from(payload: Payload) -> Self {
        Self { path: Path::default(), payload }
    }
}

impl Item {
    /// A hash for the root key.
    pub fn hash(hash: [u8; 32]) -> Self {
        Self { path: Path::default(), payload: Payload::Hash(hash) }
    }

    /// A message for the root key.
    pub fn message(function: HashFunction, message: impl Into<Vec<u8>>) -> Self {
        Self { path: Path::default(), payload: Payload::Message(function, message.into()) }
    }

    /// The same payload for the key at `path`.
    pub fn at(self, path: Path) -> Self {
        Self { path, ..self }
    }
}

/// A digest and the key to sign it with. Only [`Deriver::target`] makes one, so no raw hash
/// and no path ever reaches a `messages` key.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    digest: [u8; 32],
    key: DerivedKey,
}

impl Target {
    pub fn digest(&self) -> &[u8; 32] {
        &self.digest
    }

    pub fn key(&self) -> &DerivedKey {
        &self.key
    }
}

impl KeyInfo {
    /// For hashes and messages.
    pub fn targets(&self, items: &[Item]) -> Result<Vec<Target>, Invalid> {
        let mut deriver = Deriver::new(self);
        items.iter().map(|item| deriver.target(item)).collect()
    }
}

impl Deriver<'_> {
    /// For a hash or a message.
    pub fn target(&mut self, item: &Item) -> Result<Target, Invalid> {
        let key = match (item.payload.kind(), self.key.spec.kind) {
            (PayloadKind::Hash, KeyKind::Messages) => Err(Invalid::new(
                "a `messages` key signs no raw hashes and no PSBT; send the message, or use a `hashes` key",
            )),
            (kind, _) if !kind.is_opaque() => {
                Err(Invalid::new(format!("a payload of kind {kind} must be decoded first")))
            }
            _ => self.derive(&item.path),
        };
        let key = key.map_err(|cause| cause.within(format_args!("key {}", self.key.name)))?;
        Ok(Target { digest: item.payload.digest(), key })
    }
}

/// Reads hex as people type it: in either case, with or without `0x`.
pub fn parse_hex<const N: usize>(what: &str, text: &str) -> Result<[u8; N], Invalid> {
    let text = text.trim();
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
    let mut bytes = [0; N];
    hex::decode_to_slice(digits, &mut bytes).map_err(|_| {
        let cause = match digits.chars().find(|digit| !digit.is_ascii_hexdigit()) {
            Some(stray) => format!("{stray:?} in {} is not a hex digit", quote(text)),
            None if digits.len() % 2 == 1 => format!("this has {} digits", digits.len()),
            None => format!("this is {} bytes", digits.len() / 2),
        };
        Invalid::new(format!("{what} must be {N} bytes as {} hex digits, but {cause}", 2 * N))
    })?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_functions_match_their_published_values_for_the_empty_message() {
        for (function, digest) in [
            (
                HashFunction::Sha256,
                "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
            ),
            (
                HashFunction::Sha256d,
                "5df6e0e2761359d30a8275058e299fcc0381534545f55cf43e41983f5d4c9456",
            ),
            (
                HashFunction::Keccak256,
                "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470",
            ),
        ] {
            assert_eq!(hex::encode(function.digest(b"")), digest);
        }
    }

    #[test]
    fn hex_is_read_as_typed() {
        for typed in ["0abc", "0x0abc", "0X0ABC", " 0AbC\r"] {
            assert_eq!(parse_hex("it", typed), Ok([0x0a, 0xbc]));
        }
        for (typed, cause) in
            [("", "is 0 bytes"), ("0a", "is 1 bytes"), ("abc", "has 3 digits"), ("0abé", "'é'")]
        {
            let error = parse_hex::<2>("it", typed).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
