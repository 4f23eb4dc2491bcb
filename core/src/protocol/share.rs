//! One party's share of a key.

use elliptic_curve::{CurveGroup, Field, PrimeField};

use super::line::{Line, weight};
use super::transcript::Transcript;
use super::wire::{impl_wire, pack, pack_secret, unpack, unpack_own};
use super::{Abort, Check};
use crate::api::{IdentityKey, Name};
use crate::curve::{
    Affine, Curve, Point, Scalar, compress, decompress, parse_scalar, reduce, with_curve,
};
use crate::key::{CurveId, Epoch, KeyInfo, KeyState, PublicKey};
use crate::{Invalid, Secret};

const WHAT: &str = "key share";

/// It serves with any other party, in either role.
pub struct KeyShare {
    secret: Secret<[u8; 32]>,
    /// From 1.
    index: [u8; 1],
    sharing: Sharing,
}
impl_wire!(KeyShare { secret, index, sharing });

/// What is public of an epoch, and the same at every party.
pub struct Sharing {
    /// With the public key, it gives every public share.
    slope: [u8; 33],
    /// A hash of the identities that were given shares. A party's name may outlive its identity.
    pub(crate) holders: [u8; 32],
}
impl_wire!(Sharing { slope, holders });

/// Our share as one of two that add up to the key.
pub(super) struct Additive<C: Curve> {
    pub secret: Secret<Scalar<C>>,
    pub peer_point: Affine<C>,
}

impl KeyShare {
    /// The length of [`Self::to_bytes`]: the secret, the index, the slope and the holders.
    pub const LEN: usize = 32 + 1 + 33 + 32;

    pub(super) fn new<C: Curve>(
        secret: &Scalar<C>,
        position: usize,
        line: &Line<C>,
        parties: usize,
        holders: [u8; 32],
    ) -> Result<Self, Check> {
        Check::Degenerate.unless(!line.is_degenerate(parties))?;
        Ok(Self {
            secret: Secret::new(secret.to_repr().into()),
            index: [position as u8 + 1],
            sharing: Sharing { slope: compress::<C>(&line.slope.to_affine()).0, holders },
        })
    }

    /// Whether this is the share of `party` in `key`. It needs nothing from the other parties.
    pub(crate) fn check(&self, key: &KeyInfo, party: &Name) -> Result<(), Invalid> {
        let fits = with_curve!(key.spec.scheme.curve, C => {
            let public = self.sharing.line::<C>(key).map(|line| line.at(self.position()));
            self.secret::<C>().is_ok_and(|secret| Some(C::mul_base(&secret)) == public)
        });
        let faults = [
            (key.parties.get(self.position()) == Some(party), "its share is another party's"),
            (fits, "its share does not fit the public key"),
            (self.epoch(key) == key.epoch, "its share is not of the epoch that it names"),
        ];
        faults
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, fault)| Err(Invalid::new(*fault)))
    }

    /// The private key. For the offline recovery only.
    pub(crate) fn combine(&self, other: &Self, curve: CurveId) -> Secret<[u8; 32]> {
        with_curve!(curve, C => {
            let part = |a: &Self, b: &Self| {
                Secret::new(weight::<C>(a.position(), b.position(), Field::ZERO) * reduce::<C>(&a.secret))
            };
            Secret::new((*part(self, other) + *part(other, self)).to_repr().into())
        })
    }

    pub fn to_bytes(&self) -> Secret<Vec<u8>> {
        pack_secret(self)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Abort> {
        let share: Self = unpack_own(WHAT, bytes)?;
        if share.index == [0] { Err(Abort::OwnFault(WHAT)) } else { Ok(share) }
    }

    pub fn sharing(&self) -> &Sharing {
        &self.sharing
    }

    pub fn epoch(&self, key: &KeyInfo) -> Epoch {
        self.sharing.epoch(key)
    }

    pub(super) fn position(&self) -> usize {
        usize::from(self.index[0]) - 1
    }

    pub(super) fn secret<C: Curve>(&self) -> Result<Secret<Scalar<C>>, Abort> {
        parse_scalar::<C>(&self.secret).map(Secret::new).ok_or(Abort::OwnFault(WHAT))
    }

    /// Λᵢ·vᵢ and Λⱼ·Vⱼ, for signing with `peer`.
    pub(super) fn toward<C: Curve>(
        &self,
        key: &KeyInfo,
        peer: &Name,
    ) -> Result<Additive<C>, Abort> {
        let (own, peer) = (self.position(), key.parties.iter().position(|party| party == peer));
        let peer = peer
            .filter(|&peer| peer != own && own < key.parties.len())
            .ok_or(Abort::OwnFault("list of parties"))?;
        let line = self.sharing.line::<C>(key).ok_or(Abort::OwnFault(WHAT))?;
        Ok(Additive {
            secret: Secret::new(weight::<C>(own, peer, Field::ZERO) * *self.secret::<C>()?),
            peer_point: (line.at(peer) * weight::<C>(peer, own, Field::ZERO)).to_affine(),
        })
    }
}

impl Sharing {
    pub(crate) fn holders_of(identities: impl Iterator<Item = IdentityKey>) -> [u8; 32] {
        let add = |so_far: Transcript, each: IdentityKey| so_far.with("identity", each.as_bytes());
        identities.fold(Transcript::new("holders"), add).bytes("hash")
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        pack(self).into_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Invalid> {
        unpack(bytes, 0).map_err(|_| Invalid::new("the public shares are malformed"))
    }

    /// Covers the public shares, their holders, and every detail of the key but its state.
    pub(super) fn epoch(&self, key: &KeyInfo) -> Epoch {
        let lasting = KeyInfo {
            epoch: Epoch::default(),
            state: KeyState::Enabled,
            state_version: 0,
            ..key.clone()
        };
        let transcript = Transcript::new("epoch").with_bytes("key", &lasting.canonical_bytes());
        Epoch(transcript.with("sharing", self).bytes("id"))
    }

    pub(super) fn line<C: Curve>(&self, key: &KeyInfo) -> Option<Line<C>> {
        let point = |bytes| decompress::<C>(bytes).map(Point::<C>::from);
        Some(Line { constant: point(&key.public_key)?, slope: point(&PublicKey(self.slope))? })
    }
}
