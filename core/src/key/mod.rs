//! The public side of a key.

mod derive;
mod deriver;
mod path;
mod private;
mod signature;

pub use derive::DerivedKey;
pub use deriver::{Deriver, Parents};
pub use path::Path;
pub use private::{KeyFormat, PrivateKey};
pub use signature::Signature;

use serde::{Deserialize, Serialize};

use crate::api::Name;
use crate::curve::{Curve, with_curve};
use crate::text_enum::text_enum;

text_enum! {
    CurveId, "curve" {
        Secp256k1 = "secp256k1",
        P256 = "p256",
    }
}

text_enum! {
    /// The multiplication that makes a key's presignatures.
    MtaId, "multiplication" {
        /// Oblivious transfer: by far the fastest, and the most traffic.
        Ot = "ot",
        Paillier = "paillier",
        /// Paillier without P1's range proof, under a non-standard assumption.
        PaillierEc = "paillier-ec",
        /// Class groups: the least traffic, on arithmetic that is not constant-time.
        Cl = "cl",
    }
}

impl MtaId {
    /// Whether a presignature takes about a tenth of a second, and not a fraction of a millisecond.
    pub fn is_slow(self) -> bool {
        self != Self::Ot
    }
}

text_enum! {
    /// What a key signs, fixed when it is created.
    KeyKind, "kind of key" {
        /// Any hash or message, on any non-hardened path. The nonce point exists only once the
        /// hash is fixed.
        Hashes = "hashes",
        /// Only messages that each party hashes itself, and no paths. The nonce point is made
        /// ahead, so whoever could choose a raw hash or a path could forge.
        Messages = "messages",
    }
}

text_enum! {
    Origin, "origin" {
        Generated = "generated",
        /// It existed whole before.
        Imported = "imported",
    }
}

text_enum! {
    KeyState, "key state" {
        Enabled = "enabled",
        Disabled = "disabled",
        /// Disabled, and each party's waiting period has begun.
        PendingDeletion = "pending_deletion",
        /// The shares are erased, and the name stays taken.
        Deleted = "deleted",
    }
}

/// The curve and multiplication, which decide whether two keys can share a setup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Scheme {
    pub curve: CurveId,
    pub mta: MtaId,
}

impl Scheme {
    pub fn all() -> impl Iterator<Item = Self> {
        CurveId::ALL
            .iter()
            .flat_map(|&curve| MtaId::ALL.iter().map(move |&mta| Self { curve, mta }))
    }
}

impl Default for Scheme {
    fn default() -> Self {
        Self { curve: CurveId::Secp256k1, mta: MtaId::Ot }
    }
}

/// What a client chooses when it creates a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeySpec {
    pub kind: KeyKind,
    #[serde(flatten)]
    pub scheme: Scheme,
}

impl Default for KeySpec {
    fn default() -> Self {
        Self { kind: KeyKind::Hashes, scheme: Scheme::default() }
    }
}

impl KeySpec {
    pub(crate) fn as_strs(&self) -> [&'static str; 3] {
        [self.scheme.curve.as_str(), self.kind.as_str(), self.scheme.mta.as_str()]
    }
}

/// A point in compressed SEC1 form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "hex")] pub [u8; 33]);

impl PublicKey {
    /// Whether the signature is valid, has a low s, and its recovery id gives this key.
    pub fn verifies(&self, curve: CurveId, digest: &[u8; 32], signature: &Signature) -> bool {
        with_curve!(curve, C => C::verify(self, digest, signature))
    }
}

/// Names one sharing of one key. Two shares sign together only if their epochs are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Epoch(#[serde(with = "hex")] pub [u8; 16]);

impl std::fmt::Display for Epoch {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Everything that a receipt vouches for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyInfo {
    #[serde(with = "hex")]
    pub id: [u8; 16],
    pub name: Name,
    pub spec: KeySpec,
    /// Sorted. Any two of them sign.
    pub parties: Vec<Name>,
    pub public_key: PublicKey,
    #[serde(with = "hex")]
    pub chain_code: [u8; 32],
    pub epoch: Epoch,
    pub origin: Origin,
    pub state: KeyState,
    pub state_version: u64,
}
