//! The parties' signatures over key details, so that no one party can pass off its own key.

use super::fields::Fields;
use super::{Identity, IdentityKey, Name};
use crate::key::KeyInfo;

/// One party's signature over a [`Statement`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub party: Name,
    pub signature: [u8; 64],
}

/// "I hold a share of each of these keys that names me, and will not discard it", in answer to `nonce`.
pub struct Statement<'a> {
    pub deployment: &'a Name,
    pub nonce: &'a [u8; 32],
    pub keys: &'a [KeyInfo],
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReceiptError {
    #[error("key {0} does not name two different parties")]
    TooFewParties(Name),
    #[error("the key names the party {0}, which is not in this config")]
    UnknownParty(Name),
    #[error("{0} has not vouched for these key details")]
    NotVouched(Name),
}

impl Statement<'_> {
    pub fn sign(&self, party: &Name, identity: &Identity) -> Receipt {
        Receipt { party: party.clone(), signature: identity.sign(self.fields(party).bytes()) }
    }

    pub fn signed_by(&self, identity: &IdentityKey, receipt: &Receipt) -> bool {
        identity.signed(self.fields(&receipt.party).bytes(), &receipt.signature)
    }

    /// Passes only if two parties of every key signed, by the identities in `pinned`. One of the
    /// two is then honest. Gives all the parties that signed.
    pub fn check(
        &self,
        receipts: &[Receipt],
        pinned: &[(Name, IdentityKey)],
    ) -> Result<Vec<Name>, ReceiptError> {
        let has_signed = |(party, identity): &&(Name, IdentityKey)| {
            let receipt = receipts.iter().find(|receipt| receipt.party == *party);
            receipt.is_some_and(|receipt| self.signed_by(identity, receipt))
        };
        let signers: Vec<_> =
            pinned.iter().filter(has_signed).map(|(party, _)| party.clone()).collect();
        for key in self.keys {
            if key.parties.len() < 2 || !key.parties.is_sorted_by(|a, b| a < b) {
                return Err(ReceiptError::TooFewParties(key.name.clone()));
            }
            let silent: Vec<_> =
                key.parties.iter().filter(|party| !signers.contains(party)).collect();
            if let Some(&party) = silent.first().filter(|_| key.parties.len() - silent.len() < 2) {
                return Err(match pinned.iter().any(|(name, _)| name == party) {
                    true => ReceiptError::NotVouched(party.clone()),
                    false => ReceiptError::UnknownParty(party.clone()),
                });
            }
        }
        Ok(signers)
    }

    fn fields(&self, party: &Name) -> Fields {
        let keys = || self.keys.iter().filter(|key| key.parties.contains(party));
        let mut fields = Fields::new("twinsign/receipt/v1");
        fields.push(self.deployment.as_str()).push(self.nonce).push_text(keys().count());
        keys().for_each(|key| key.push_to(&mut fields));
        fields
    }
}

impl KeyInfo {
    /// Every field in one unambiguous string, for a store to bind a share to.
    pub fn canonical_bytes(&self) -> Vec<u8> {
        let mut fields = Fields::new("twinsign/key/v1");
        self.push_to(&mut fields);
        fields.bytes().to_vec()
    }

    fn push_to(&self, fields: &mut Fields) {
        fields.push(self.id).push(self.name.as_str());
        fields.push_all(self.spec.as_strs());
        fields.push_text(self.parties.len());
        for party in &self.parties {
            fields.push(party.as_str());
        }
        fields.push(self.public_key.0).push(self.chain_code).push(self.epoch.0);
        fields.push(self.origin.as_str()).push(self.state.as_str()).push_text(self.state_version);
    }
}
