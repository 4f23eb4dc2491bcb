//! The requests that change a key.

use twinsign_core::Invalid;
use twinsign_core::api::{Action, IdentityKey, ImportTerms, Newcomer, PublicShare, Terms};
use twinsign_core::audit::Approved;
use twinsign_core::key::{Epoch, KeyState, PublicKey};
use twinsign_core::protocol::Group;

use crate::enums::Numbered;
use crate::{not_negative, v1};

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
        let Some(import) = &self.import else {
            return Ok(Action::CreateKey {
                spec,
                parties: each_party("parties", &self.parties, |name| name.parse())?,
            });
        };
        if !self.parties.is_empty() {
            return Err(Invalid::new(
                "an import names its parties in its shares, not in `parties`",
            ));
        }
        let import = ImportTerms {
            public_key: PublicKey(Invalid::unless_sized("a public key", &import.public_key)?),
            chain_code: Invalid::unless_sized("a chain code", &import.chain_code)?,
            shares: each_party("shares", &import.shares, TryInto::try_into)?,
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
            newcomers: each_party("newcomers", &self.newcomers, TryInto::try_into)?,
        })
    }
}

impl TryFrom<&v1::Newcomer> for Newcomer {
    type Error = Invalid;

    fn try_from(newcomer: &v1::Newcomer) -> Result<Self, Invalid> {
        let bytes = Invalid::unless_sized("an identity key", &newcomer.identity_key)?;
        let identity_key = IdentityKey::from_bytes(&bytes)
            .ok_or_else(|| Invalid::new("not an Ed25519 public key"))?;
        Ok(Self { party: newcomer.party.parse()?, identity_key })
    }
}

fn each_party<'a, A, B>(
    field: &str,
    list: &'a [A],
    convert: impl Fn(&'a A) -> Result<B, Invalid>,
) -> Result<Vec<B>, Invalid> {
    if list.len() > Group::MAX_LEN {
        return Err(Invalid::new(format!("`{field}` has over {} entries", Group::MAX_LEN)));
    }
    list.iter().map(|each| convert(each).map_err(|cause| cause.within(field))).collect()
}

impl v1::SetKeyStateRequest {
    /// The request behind an audit record, if it is a change of state.
    pub fn of(Approved { terms, approval }: &Approved) -> Option<Self> {
        let Action::SetKeyState { state, state_version } = terms.action else { return None };
        Some(Self {
            name: terms.key.to_string(),
            state: state.number(),
            state_version: state_version.cast_signed(),
            request_id: terms.request_id.to_string(),
            approval: Some(approval.clone().into()),
            nonce: Vec::new(),
        })
    }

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
