//! A party's word that it has backed up its share of an epoch. With the other party's, it lets the
//! share of the epoch before go.

use super::{Fields, Identity, IdentityKey, Name};
use crate::key::KeyInfo;
use crate::protocol::Check;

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
