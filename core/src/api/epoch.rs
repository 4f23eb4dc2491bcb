//! Each party's word that it has backed up and stored its share of an epoch. With every party's,
//! the epoch may be used, and the shares of the one before may go.

use serde::{Deserialize, Serialize};

use super::{Fields, Identity, IdentityKey, Name};
use crate::key::KeyInfo;
use crate::protocol::{Check, KeyShare, Sharing};

const ENTRY_LEN: usize = 32 + 64;

/// For each party of a key, in order: its identity key, and its signature on one epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate(#[serde(with = "hex")] pub Vec<u8>);

impl Certificate {
    pub fn push(&mut self, party: &IdentityKey, signature: &[u8]) {
        self.0.extend(party.as_bytes().iter().chain(signature));
    }

    /// `share` is ours in the epoch of `key`. It says whose signatures count, so a certificate
    /// outlives the replacement of a party.
    pub fn check(&self, deployment: &Name, key: &KeyInfo, share: &KeyShare) -> Result<(), Check> {
        let (entries, rest) = self.0.as_chunks::<ENTRY_LEN>();
        Check::EpochSignature.unless(entries.len() == key.parties.len() && rest.is_empty())?;
        let signer_of = |entry: &[u8; ENTRY_LEN]| {
            let party = entry.first_chunk().and_then(IdentityKey::from_bytes);
            let party = party.ok_or(Check::EpochSignature)?;
            key.check_epoch_signature(deployment, &party, &entry[32..]).map(|()| party)
        };
        let signers = entries.iter().map(signer_of).collect::<Result<Vec<_>, _>>()?;
        Check::EpochSignature
            .unless(Sharing::holders_of(signers.into_iter()) == share.sharing().holders)
    }
}

impl KeyInfo {
    pub fn sign_epoch(&self, deployment: &Name, identity: &Identity) -> [u8; 64] {
        identity.sign(self.epoch_fields(deployment).bytes())
    }

    pub fn check_epoch_signature(
        &self,
        deployment: &Name,
        party: &IdentityKey,
        signature: &[u8],
    ) -> Result<(), Check> {
        let signed = |signature| party.signed(self.epoch_fields(deployment).bytes(), signature);
        if signature.try_into().is_ok_and(signed) { Ok(()) } else { Err(Check::EpochSignature) }
    }

    fn epoch_fields(&self, deployment: &Name) -> Fields {
        let mut fields = Fields::new("twinsign/epoch/v1");
        fields.push(deployment.as_str()).push(self.id).push(self.epoch.0);
        fields
    }
}
