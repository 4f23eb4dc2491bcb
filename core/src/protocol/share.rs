//! One party's share of a key.

use elliptic_curve::PrimeField;

use super::Abort;
use super::schnorr::Witness;
use super::transcript::Transcript;
use super::wire::{impl_wire, pack_secret, unpack_own};
use crate::curve::{Affine, Curve, Scalar, compress, decompress, parse_scalar, reduce, with_curve};
use crate::key::{CurveId, Epoch, KeyInfo, PublicKey};
use crate::{Invalid, Secret};

const WHAT: &str = "key share";

/// An additive share. It serves in either role.
pub struct KeyShare {
    secret: Secret<[u8; 32]>,
    own_point: [u8; 33],
    peer_point: [u8; 33],
}
impl_wire!(KeyShare { secret, own_point, peer_point });

impl KeyShare {
    /// The length of [`Self::to_bytes`]: the secret, our point and the peer's.
    pub const LEN: usize = 32 + 33 + 33;

    pub(super) fn new<C: Curve>(own: &Witness<C>, peer_point: &Affine<C>) -> Self {
        Self {
            secret: Secret::new(own.scalar.to_repr().into()),
            own_point: compress::<C>(&own.point).0,
            peer_point: compress::<C>(peer_point).0,
        }
    }

    pub(super) fn from_parts(secret: Secret<[u8; 32]>, [own, peer]: [PublicKey; 2]) -> Self {
        Self { secret, own_point: own.0, peer_point: peer.0 }
    }

    /// Whether this is one of two shares of `key`. It needs nothing from the other party.
    pub(crate) fn check(&self, curve: CurveId, key: &PublicKey) -> Result<(), Invalid> {
        with_curve!(curve, C => {
            let own = self.secret::<C>().ok().map(|secret| C::mul_base(&secret));
            let own = own.filter(|own| Some(own.to_affine()) == decompress::<C>(&PublicKey(self.own_point)));
            let own = own.ok_or_else(|| Invalid::new("the share does not match its public share"))?;
            let sum = self.peer_point::<C>().ok().map(|peer| (own + peer).to_affine());
            if sum.is_none() || sum != decompress::<C>(key) {
                return Err(Invalid::new("the public shares do not add up to the public key"));
            }
            Ok(())
        })
    }

    /// For the offline recovery only.
    pub(crate) fn sum_with(&self, other: &Self, curve: CurveId) -> Secret<[u8; 32]> {
        with_curve!(curve, C => {
            Secret::new((reduce::<C>(&self.secret) + reduce::<C>(&other.secret)).to_repr().into())
        })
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
