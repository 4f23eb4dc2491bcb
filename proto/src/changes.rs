//! The requests that change a key.

use twinsign_core::Invalid;
use twinsign_core::api::{Action, ImportTerms, PublicShare, Terms};
use twinsign_core::key::{Epoch, KeyState, PublicKey};

use crate::enums::Numbered;
use crate::{convert_all, not_negative, v1};

pub trait KeyChange: Clone + Send + Sync + 'static {
    const NAME: &str;

    fn terms(&self) -> Result<Terms, Invalid>;

    fn approval(&self) -> Option<&v1::Approval>;

    fn nonce(&self) -> &[u8];

    fn approved(self, approval: v1::Approval, nonce: &[u8; 32]) -> Self;
}

macro_rules! key_change {
    ($request:ident, $name:literal) => {
        impl KeyChange for v1::$request {
            const NAME: &str = $name;

            fn terms(&self) -> Result<Terms, Invalid> {
                Ok(Terms {
                    key: self.name.parse()?,
                    request_id: self.request_id.parse()?,
                    action: self.action()?,
                })
            }

            fn approval(&self) -> Option<&v1::Approval> {
                self.approval.as_ref()
            }

            fn nonce(&self) -> &[u8] {
                &self.nonce
            }

            fn approved(self, approval: v1::Approval, nonce: &[u8; 32]) -> Self {
                Self { approval: Some(approval), nonce: nonce.into(), ..self }
            }
        }
    };
}

key_change!(CreateKeyRequest, "create_key");
key_change!(RefreshKeyRequest, "refresh_key");
key_change!(SetKeyStateRequest, "set_key_state");

impl v1::CreateKeyRequest {
    fn action(&self) -> Result<Action, Invalid> {
        let spec = self.spec.unwrap_or_default().try_into()?;
        let Some(import) = &self.import else { return Ok(Action::CreateKey { spec }) };
        if import.shares.len() != 2 {
            return Err(Invalid::new("an import needs one share for each of the two parties"));
        }
        let import = ImportTerms {
            public_key: PublicKey(Invalid::unless_sized("a public key", &import.public_key)?),
            chain_code: Invalid::unless_sized("a chain code", &import.chain_code)?,
            shares: convert_all("shares", import.shares.iter().collect())?,
        };
        Ok(Action::ImportKey { spec, import })
    }
}

impl TryFrom<&v1::ImportedShare> for PublicShare {
    type Error = Invalid;

    fn try_from(share: &v1::ImportedShare) -> Result<Self, Invalid> {
        let point = PublicKey(Invalid::unless_sized("a public share", &share.public_share)?);
        Ok(Self { party: share.party.parse()?, point })
    }
}

impl v1::RefreshKeyRequest {
    fn action(&self) -> Result<Action, Invalid> {
        Ok(Action::RefreshKey {
            from_epoch: Epoch(Invalid::unless_sized("`from_epoch`", &self.from_epoch)?),
        })
    }
}

impl v1::SetKeyStateRequest {
    pub fn with_state(self, state: KeyState) -> Self {
        Self { state: state.number(), ..self }
    }

    fn action(&self) -> Result<Action, Invalid> {
        // A field that was left out must not enable a key.
        if self.state == i32::from(v1::KeyState::Unspecified) {
            return Err(Invalid::new("`state` is missing"));
        }
        let state_version = not_negative("state_version", self.state_version)?;
        Ok(Action::SetKeyState { state: Numbered::from_number(self.state)?, state_version })
    }
}
