//! Non-hardened derivation, by BIP32 on secp256k1 and SLIP-10 on P-256, and the usual ways to write a public key.

use elliptic_curve::pkcs8::{EncodePublicKey, LineEnding};
use elliptic_curve::{CurveGroup, Group, PrimeField};
use hmac::{Hmac, KeyInit, Mac};
use ripemd::Ripemd160;
use sha2::{Digest, Sha256, Sha512};
use sha3::Keccak256;

use super::{CurveId, Deriver, KeyInfo, KeyKind, Path, PublicKey, Signature};
use crate::Invalid;
use crate::curve::{
    Curve, Secp256k1, compress, coordinates, decompress, parse_scalar, reduce, with_curve,
};

/// A key at one path. The root is the key at `m`.
#[derive(Clone, Copy, Debug)]
pub struct DerivedKey {
    curve: CurveId,
    kind: KeyKind,
    public_key: PublicKey,
    chain_code: [u8; 32],
    /// ε: this key is the root plus ε·G.
    pub(crate) tweak: [u8; 32],
    depth: u8,
    index: u32,
    parent: Option<PublicKey>,
}

impl KeyInfo {
    pub fn derive(&self, path: &Path) -> Result<DerivedKey, Invalid> {
        Deriver::new(self).derive(path)
    }

    pub(super) fn root(&self) -> DerivedKey {
        DerivedKey {
            curve: self.spec.scheme.curve,
            kind: self.spec.kind,
            public_key: self.public_key,
            chain_code: self.chain_code,
            tweak: [0; 32],
            depth: 0,
            index: 0,
            parent: None,
        }
    }
}

impl DerivedKey {
    pub fn curve(&self) -> CurveId {
        self.curve
    }

    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }

    pub fn verifies(&self, digest: &[u8; 32], signature: &Signature) -> bool {
        self.public_key.verifies(self.curve, digest, signature)
    }

    /// SubjectPublicKeyInfo, with the point uncompressed.
    pub fn der(&self) -> Option<Vec<u8>> {
        with_curve!(self.curve, C => {
            let key = elliptic_curve::PublicKey::<C>::from_sec1_bytes(&self.public_key.0).ok()?;
            key.to_public_key_der().ok().map(|der| der.into_vec())
        })
    }

    /// As SubjectPublicKeyInfo, which OpenSSL reads.
    pub fn pem(&self) -> Option<String> {
        with_curve!(self.curve, C => {
            let key = elliptic_curve::PublicKey::<C>::from_sec1_bytes(&self.public_key.0).ok()?;
            key.to_public_key_pem(LineEnding::LF).ok()
        })
    }

    /// For keys that have children.
    pub fn chain_code(&self) -> Option<[u8; 32]> {
        (self.kind == KeyKind::Hashes).then_some(self.chain_code)
    }

    /// The extended public key, for secp256k1 keys that have children.
    pub fn xpub(&self) -> Option<String> {
        const MAINNET_PUBLIC: [u8; 4] = [0x04, 0x88, 0xb2, 0x1e];
        let fields = [&MAINNET_PUBLIC[..], &self.position()?, &self.public_key.0];
        Some(bs58::encode(fields.concat()).with_check().into_string())
    }

    /// The middle of an extended key: depth, parent, index and chain code.
    pub(super) fn position(&self) -> Option<Vec<u8>> {
        if (self.curve, self.kind) != (CurveId::Secp256k1, KeyKind::Hashes) {
            return None;
        }
        let parent_id =
            self.parent.map(|key| Ripemd160::digest(Sha256::digest(key.0))).unwrap_or_default();
        Some([&[self.depth], &parent_id[..4], &self.index.to_be_bytes(), &self.chain_code].concat())
    }

    /// The address with its EIP-55 checksum, for secp256k1 keys.
    pub fn ethereum_address(&self) -> Option<String> {
        let point = match self.curve {
            CurveId::Secp256k1 => decompress::<Secp256k1>(&self.public_key)?,
            CurveId::P256 => return None,
        };
        let key_hash = Keccak256::digest(coordinates::<Secp256k1>(&point).as_flattened());
        let lower = hex::encode(&key_hash[12..]);
        let checksum = hex::encode(Keccak256::digest(&lower));
        let cased = lower.chars().zip(checksum.chars()).map(|(digit, check)| match check {
            '0'..='7' => digit,
            _ => digit.to_ascii_uppercase(),
        });
        Some("0x".chars().chain(cased).collect())
    }

    /// `None` for the one index in 2¹²⁷ that BIP32 declares unusable. On P-256 it would be one in
    /// 2³², so SLIP-10 tries again.
    pub(super) fn child<C: Curve>(&self, index: u32) -> Option<Self> {
        let mut data = self.public_key.0;
        loop {
            let mac = Hmac::<Sha512>::new_from_slice(&self.chain_code).ok()?;
            let output = mac.chain_update(data).chain_update(index.to_be_bytes());
            let output: [u8; 64] = output.finalize().into_bytes().into();
            match self.child_from::<C>(index, &output) {
                None if self.curve == CurveId::P256
                    && decompress::<C>(&self.public_key).is_some() =>
                {
                    data[0] = 1;
                    data[1..].copy_from_slice(&output[32..]);
                }
                child => return child,
            }
        }
    }

    fn child_from<C: Curve>(&self, index: u32, output: &[u8; 64]) -> Option<Self> {
        let step = parse_scalar::<C>(output.first_chunk()?)?;
        let point = C::mul_base(&step) + decompress::<C>(&self.public_key)?;
        if point.is_identity().into() {
            return None;
        }
        Some(Self {
            public_key: compress::<C>(&point.to_affine()),
            chain_code: *output.last_chunk()?,
            tweak: (reduce::<C>(&self.tweak) + step).to_repr().into(),
            depth: self.depth + 1,
            index,
            parent: Some(self.public_key),
            ..*self
        })
    }
}
