use twinsign_core::Invalid;
use twinsign_core::api::Receipt;
use twinsign_core::key::{Epoch, KeyInfo, KeySpec, KeyState, PublicKey, Scheme};

use crate::enums::Numbered;
use crate::{convert_all, not_negative, required, v1};

impl From<KeySpec> for v1::KeySpec {
    fn from(KeySpec { kind, scheme }: KeySpec) -> Self {
        Self { curve: scheme.curve.number(), kind: kind.number(), mta: scheme.mta.number() }
    }
}

impl TryFrom<v1::KeySpec> for KeySpec {
    type Error = Invalid;

    fn try_from(spec: v1::KeySpec) -> Result<Self, Invalid> {
        let (curve, mta) = (Numbered::from_number(spec.curve)?, Numbered::from_number(spec.mta)?);
        Ok(Self { kind: Numbered::from_number(spec.kind)?, scheme: Scheme { curve, mta } })
    }
}

impl From<&KeyInfo> for v1::Key {
    fn from(key: &KeyInfo) -> Self {
        Self {
            id: key.id.into(),
            name: key.name.to_string(),
            spec: Some(key.spec.into()),
            parties: key.parties.iter().map(ToString::to_string).collect(),
            public_key: key.public_key.0.into(),
            chain_code: key.chain_code.into(),
            origin: key.origin.number(),
            state: key.state.number(),
            state_version: key.state_version.cast_signed(),
            epoch: key.epoch.0.into(),
            ..Self::default()
        }
    }
}

impl TryFrom<v1::Key> for KeyInfo {
    type Error = Invalid;

    fn try_from(key: v1::Key) -> Result<Self, Invalid> {
        Ok(Self {
            id: Invalid::unless_sized("a key id", &key.id)?,
            name: key.name.parse()?,
            spec: required("spec", key.spec)?.try_into()?,
            parties: convert_all("parties", key.parties)?,
            public_key: PublicKey(Invalid::unless_sized("a public key", &key.public_key)?),
            chain_code: Invalid::unless_sized("a chain code", &key.chain_code)?,
            epoch: Epoch(Invalid::unless_sized("an epoch", &key.epoch)?),
            origin: Numbered::from_number(key.origin)?,
            state: Numbered::from_number(key.state)?,
            state_version: not_negative("state_version", key.state_version)?,
        })
    }
}

impl From<Receipt> for v1::Receipt {
    fn from(receipt: Receipt) -> Self {
        Self { party: receipt.party.to_string(), signature: receipt.signature.into() }
    }
}

impl TryFrom<v1::Receipt> for Receipt {
    type Error = Invalid;

    fn try_from(receipt: v1::Receipt) -> Result<Self, Invalid> {
        let signature = Invalid::unless_sized("a receipt's signature", &receipt.signature)?;
        Ok(Self { party: receipt.party.parse()?, signature })
    }
}

impl v1::KeyStatus {
    pub fn new(key: &KeyInfo, presignatures: usize) -> Self {
        Self {
            name: key.name.to_string(),
            state: key.state.number(),
            epoch: key.epoch.0.into(),
            presignature_count: presignatures as i64,
        }
    }

    pub fn checked_state(&self) -> Result<KeyState, Invalid> {
        KeyState::from_number(self.state)
    }
}
