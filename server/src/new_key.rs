//! The start of a new key, generated or imported, which is the same in both roles.

use tonic::Status;
use twinsign_core::api::{Action, Terms};
use twinsign_core::key::{KeyInfo, Origin};
use twinsign_core::protocol::{NewKey, Step, generate_key, import_key};
use twinsign_core::{Invalid, Secret};
use twinsign_proto::v1;

use crate::compute::rng;
use crate::session::Session;
use crate::{Reply, invalid};

impl Session {
    pub fn start_new_key(
        &self,
        terms: &Terms,
        message: &v1::CreateKeyRequest,
    ) -> Reply<Step<NewKey>> {
        match &terms.action {
            Action::CreateKey { spec } => {
                Ok(generate_key(&self.pair(), self.role, &terms.key, *spec, &mut rng()))
            }
            Action::ImportKey { spec, import } => {
                let secret = self.own_share_in(message).map_err(invalid)?;
                import_key(&self.pair(), self.role, (&terms.key, *spec), import, secret, &mut rng())
                    .map_err(invalid)
            }
            _ => Err(Status::internal("not a request for a new key")),
        }
    }

    fn own_share_in(&self, message: &v1::CreateKeyRequest) -> Result<Secret<[u8; 32]>, Invalid> {
        let me = &self.node.me.name;
        let share = message
            .import
            .iter()
            .flat_map(|import| &import.shares)
            .find(|share| share.party == me.as_str());
        let share =
            share.ok_or_else(|| Invalid::new(format!("the import has no share for {me}")))?;
        let unreadable = |cause| {
            Invalid::new(format!(
                "cannot decrypt the share for {me}: {cause}; check its `encryption_key` in the client's config"
            ))
        };
        let bytes = self.node.encryption_key.decrypt(&share.encrypted_share).map_err(unreadable)?;
        Invalid::unless_sized("a share", &bytes).map(Secret::new)
    }
}

/// Whether `key`, which an interrupted request left behind, is what these terms ask for.
pub fn is_as_asked(key: &KeyInfo, terms: &Terms) -> bool {
    match &terms.action {
        Action::CreateKey { spec } => (key.spec, key.origin) == (*spec, Origin::Generated),
        Action::ImportKey { spec, import } => {
            (key.spec, key.public_key, key.chain_code)
                == (*spec, import.public_key, import.chain_code)
        }
        _ => false,
    }
}
