//! A whole private key. Only a client that imports one, and the offline recovery, ever hold it.

use elliptic_curve::PrimeField;
use k256::SecretKey;
use k256::pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding};
use zeroize::Zeroizing;

use super::{DerivedKey, PublicKey};
use crate::api::parse_hex;
use crate::curve::{Curve, Secp256k1, compress, random_scalar, reduce};
use crate::text_enum::text_enum;
use crate::{Invalid, Rng, Secret};

const WIF_MAINNET: u8 = 0x80;
const WIF_TESTNET: u8 = 0xef;
const XPRV_MAINNET: [u8; 4] = [0x04, 0x88, 0xad, 0xe4];

text_enum! {
    KeyFormat, "key format" {
        Hex = "hex",
        Wif = "wif",
        Xprv = "xprv",
        Pkcs8 = "pkcs8",
    }
}

/// On secp256k1.
pub struct PrivateKey {
    secret: SecretKey,
    /// Only an extended key has one.
    pub chain_code: Option<[u8; 32]>,
}

impl PrivateKey {
    /// Reads hex, WIF, an xprv or PEM. No error repeats any of the text.
    pub fn parse(text: &str) -> Result<Self, Invalid> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        if text.contains("-----BEGIN") {
            Ok(Self { secret: from_pem(text)?, chain_code: None })
        } else if digits.chars().all(|digit| digit.is_ascii_hexdigit()) {
            let wrong = |_| {
                Invalid::new(format!("a key in hex has 64 digits, and this has {}", digits.len()))
            };
            Self::new(&*Secret::new(parse_hex::<32>("", text).map_err(wrong)?), None)
        } else {
            Self::from_base58(text)
        }
    }

    fn from_base58(text: &str) -> Result<Self, Invalid> {
        let unknown = || Invalid::new("it is not one private key in hex, WIF, xprv or PEM form");
        // Decoding is quadratic, and an xprv has 111 characters.
        let bytes = match Some(text)
            .filter(|text| text.len() < 200)
            .map(|text| bs58::decode(text).with_check(None).into_vec())
        {
            Some(Ok(bytes)) => Secret::new(bytes),
            Some(Err(bs58::decode::Error::InvalidChecksum { .. })) => {
                return Err(Invalid::new("its checksum is wrong, so it is mistyped or cut short"));
            }
            _ => return Err(unknown()),
        };
        match (bytes.len(), &bytes[..]) {
            (33, [WIF_MAINNET | WIF_TESTNET, key @ ..])
            | (34, [WIF_MAINNET | WIF_TESTNET, key @ .., 1]) => Self::new(key, None),
            (78, _) if bytes[45] == 0 => {
                Self::new(&bytes[46..], bytes[13..].first_chunk().copied())
            }
            (78, _) => Err(Invalid::new("it is an extended public key; import needs the xprv")),
            _ => Err(unknown()),
        }
    }

    pub(crate) fn new(secret: &[u8], chain_code: Option<[u8; 32]>) -> Result<Self, Invalid> {
        let out_of_range = |_| Invalid::new("it is zero, or not below the order of secp256k1");
        Ok(Self { secret: SecretKey::from_slice(secret).map_err(out_of_range)?, chain_code })
    }

    pub fn public_key(&self) -> PublicKey {
        compress::<Secp256k1>(self.secret.public_key().as_affine())
    }

    /// Two random shares that add up to the key, each with its point.
    pub fn split(&self, rng: Rng) -> [(Secret<[u8; 32]>, PublicKey); 2] {
        let first = Secret::new(random_scalar::<Secp256k1>(rng));
        let second = Secret::new(*self.secret.to_nonzero_scalar() - *first);
        [first, second].map(|share| {
            let point = compress::<Secp256k1>(&Secp256k1::mul_base(&share).to_affine());
            (Secret::new(share.to_repr().into()), point)
        })
    }

    /// Writes the key at the path of `derived`, which must be derived from this key.
    pub fn export(
        &self,
        derived: &DerivedKey,
        format: KeyFormat,
    ) -> Result<Zeroizing<String>, Invalid> {
        let sum = *self.secret.to_nonzero_scalar() + reduce::<Secp256k1>(&derived.tweak);
        let bytes = Secret::new(<[u8; 32]>::from(sum.to_repr()));
        let base58 = |parts: &[&[u8]]| {
            bs58::encode(&*Secret::new(parts.concat())).with_check().into_string()
        };
        Ok(Zeroizing::new(match format {
            KeyFormat::Hex => hex::encode(&bytes[..]),
            KeyFormat::Wif => base58(&[&[WIF_MAINNET], &*bytes, &[1]]),
            KeyFormat::Xprv => {
                let position = derived
                    .position()
                    .ok_or_else(|| Invalid::new("a `messages` key has no xprv"))?;
                base58(&[&XPRV_MAINNET, &position, &[0], &*bytes])
            }
            KeyFormat::Pkcs8 => {
                let pem = Self::new(&*bytes, None)?.secret.to_pkcs8_pem(LineEnding::LF);
                pem.map_err(|cause| Invalid::new(cause.to_string()))?.trim_end().into()
            }
        }))
    }
}

fn from_pem(text: &str) -> Result<SecretKey, Invalid> {
    // The parser refuses the spaces that pasting leaves around lines.
    let text = Zeroizing::new(text.lines().map(str::trim).collect::<Vec<_>>().join("\n"));
    // OpenSSL may put a block of parameters first.
    let block = |label: &str| {
        let end = format!("-----END {label}-----");
        text.get(text.find(&format!("-----BEGIN {label}-----"))?..text.find(&end)? + end.len())
    };
    let key = match (block("EC PRIVATE KEY"), block("PRIVATE KEY")) {
        _ if text.contains("ENCRYPTED") => {
            return Err(Invalid::new("the PEM is encrypted; decrypt it with `openssl pkey`"));
        }
        _ if text.matches("PRIVATE KEY-----").count() > 2 => {
            return Err(Invalid::new("the PEM holds more than one key"));
        }
        (Some(sec1), _) => SecretKey::from_sec1_pem(sec1).ok(),
        (_, Some(pkcs8)) => SecretKey::from_pkcs8_pem(pkcs8).ok(),
        _ => return Err(Invalid::new("the PEM holds no whole private key")),
    };
    key.ok_or_else(|| Invalid::new("the PEM is damaged, or its key is not on secp256k1"))
}
