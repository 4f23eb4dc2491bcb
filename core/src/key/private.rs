//! A whole private key. Only a client that imports one, and the offline recovery, ever hold it.

use elliptic_curve::pkcs8::{DecodePrivateKey, EncodePrivateKey, LineEnding};
use elliptic_curve::{PrimeField, SecretKey};
use zeroize::Zeroizing;

use super::{CurveId, DerivedKey, PublicKey};
use crate::api::parse_hex;
use crate::curve::{Curve, Scalar, compress, random_scalar, reduce, with_curve};
use crate::protocol::index_of;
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

pub struct PrivateKey {
    curve: CurveId,
    /// Above zero, and below the order.
    secret: Secret<[u8; 32]>,
    /// Only an extended key has one.
    pub chain_code: Option<[u8; 32]>,
}

impl PrivateKey {
    /// Reads hex or PEM, and on secp256k1 WIF or an xprv. No error repeats any of the text.
    pub fn parse(text: &str, curve: CurveId) -> Result<Self, Invalid> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(text);
        if text.contains("-----BEGIN") {
            Self::new(curve, &*from_pem(text, curve)?, None)
        } else if digits.chars().all(|digit| digit.is_ascii_hexdigit()) {
            let wrong = |_| {
                Invalid::new(format!("a key in hex has 64 digits, and this has {}", digits.len()))
            };
            Self::new(curve, &*Secret::new(parse_hex::<32>("", text).map_err(wrong)?), None)
        } else if curve == CurveId::Secp256k1 {
            Self::from_base58(text)
        } else {
            Err(Invalid::new(format!("a key on {curve} must be in hex or PEM form")))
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
            | (34, [WIF_MAINNET | WIF_TESTNET, key @ .., 1]) => {
                Self::new(CurveId::Secp256k1, key, None)
            }
            (78, _) if bytes[45] == 0 => {
                Self::new(CurveId::Secp256k1, &bytes[46..], bytes[13..].first_chunk().copied())
            }
            (78, _) => Err(Invalid::new("it is an extended public key; import needs the xprv")),
            _ => Err(unknown()),
        }
    }

    pub(crate) fn new(
        curve: CurveId,
        secret: &[u8],
        chain_code: Option<[u8; 32]>,
    ) -> Result<Self, Invalid> {
        let secret = with_curve!(curve, C => SecretKey::<C>::from_slice(secret).map(bytes_of));
        let out_of_range =
            |_| Invalid::new(format!("it is zero, or not below the order of {curve}"));
        Ok(Self { curve, secret: secret.map_err(out_of_range)?, chain_code })
    }

    pub fn curve(&self) -> CurveId {
        self.curve
    }

    pub fn public_key(&self) -> PublicKey {
        with_curve!(self.curve, C => point_of::<C>(&Secret::new(reduce::<C>(&self.secret))))
    }

    /// A share for each of the parties, in the order of their names, with its point.
    pub fn split(&self, parties: usize, rng: Rng) -> Vec<(Secret<[u8; 32]>, PublicKey)> {
        with_curve!(self.curve, C => {
            let slope = Secret::new(random_scalar::<C>(rng));
            let share_at = |position| {
                let share = Secret::new(reduce::<C>(&self.secret) + *slope * index_of::<C>(position));
                (Secret::new(share.to_repr().into()), point_of::<C>(&share))
            };
            (0..parties).map(share_at).collect()
        })
    }

    /// Writes the key at the path of `derived`, which must be derived from this key.
    pub fn export(
        &self,
        derived: &DerivedKey,
        format: KeyFormat,
    ) -> Result<Zeroizing<String>, Invalid> {
        let bytes: Secret<[u8; 32]> = with_curve!(self.curve, C => {
            Secret::new((reduce::<C>(&self.secret) + reduce::<C>(&derived.tweak)).to_repr().into())
        });
        let base58 = |parts: &[&[u8]]| {
            bs58::encode(&*Secret::new(parts.concat())).with_check().into_string()
        };
        Ok(Zeroizing::new(match format {
            KeyFormat::Hex => hex::encode(&bytes[..]),
            KeyFormat::Wif | KeyFormat::Xprv if self.curve != CurveId::Secp256k1 => {
                return Err(Invalid::new(format!(
                    "{format} is only for secp256k1; use hex or pkcs8"
                )));
            }
            KeyFormat::Wif => base58(&[&[WIF_MAINNET], &*bytes, &[1]]),
            KeyFormat::Xprv => {
                let position = derived
                    .position()
                    .ok_or_else(|| Invalid::new("a `messages` key has no xprv"))?;
                base58(&[&XPRV_MAINNET, &position, &[0], &*bytes])
            }
            KeyFormat::Pkcs8 => {
                let pem = with_curve!(self.curve, C => {
                    let key = SecretKey::<C>::from_slice(&*bytes);
                    key.map_err(|cause| Invalid::new(cause.to_string()))?.to_pkcs8_pem(LineEnding::LF)
                });
                pem.map_err(|cause| Invalid::new(cause.to_string()))?.trim_end().into()
            }
        }))
    }
}

fn from_pem(text: &str, curve: CurveId) -> Result<Secret<[u8; 32]>, Invalid> {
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
        (Some(sec1), _) => {
            with_curve!(curve, C => SecretKey::<C>::from_sec1_pem(sec1).ok().map(bytes_of))
        }
        (_, Some(pkcs8)) => {
            with_curve!(curve, C => SecretKey::<C>::from_pkcs8_pem(pkcs8).ok().map(bytes_of))
        }
        _ => return Err(Invalid::new("the PEM holds no whole private key")),
    };
    key.ok_or_else(|| {
        Invalid::new(format!("the PEM is damaged, or its key is not on {curve}; see --curve"))
    })
}

fn bytes_of<C: Curve>(key: SecretKey<C>) -> Secret<[u8; 32]> {
    Secret::new(key.to_bytes().into())
}

fn point_of<C: Curve>(secret: &Scalar<C>) -> PublicKey {
    compress::<C>(&C::mul_base(secret).into())
}
