//! One party's share of a key.

use std::fmt;

use elliptic_curve::PrimeField;

use super::Abort;
use super::schnorr::Witness;
use super::transcript::Transcript;
use super::wire::{impl_wire, pack_secret, unpack_own};
use crate::Secret;
use crate::curve::{Affine, Curve, Scalar, compress, decompress, parse_scalar};
use crate::key::{KeyInfo, PublicKey};

const WHAT: &str = "key share";

/// An additive share. It serves in either role.
pub struct KeyShare {
    secret: Secret<[u8; 32]>,
    own_point: [u8; 33],
    peer_point: [u8; 33],
}
impl_wire!(KeyShare { secret, own_point, peer_point });

/// Names one sharing of one key. Two shares sign together only if their epochs are equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Epoch(pub [u8; 16]);

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl KeyShare {
    pub(super) fn new<C: Curve>(own: &Witness<C>, peer_point: &Affine<C>) -> Self {
        Self {
            secret: Secret::new(own.scalar.to_repr().into()),
            own_point: compress::<C>(&own.point).0,
            peer_point: compress::<C>(peer_point).0,
        }
    }

    pub fn to_bytes(&self) -> Secret<Vec<u8>> {
        pack_secret(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Abort> {
        unpack_own(WHAT, bytes)
    }

    pub fn epoch(&self, key: &KeyInfo) -> Epoch {
        let transcript = Transcript::new("epoch")
            .with("key id", &key.id)
            .with("chain code", &key.chain_code)
            .with("lower public share", &self.own_point.min(self.peer_point))
            .with("higher public share", &self.own_point.max(self.peer_point));
        Epoch(transcript.bytes("id"))
    }

    pub(super) fn secret<C: Curve>(&self) -> Result<Secret<Scalar<C>>, Abort> {
        parse_scalar::<C>(&self.secret).map(Secret::new).ok_or(Abort::OwnFault(WHAT))
    }

    pub(super) fn peer_point<C: Curve>(&self) -> Result<Affine<C>, Abort> {
        decompress::<C>(&PublicKey(self.peer_point)).ok_or(Abort::OwnFault(WHAT))
    }
}
