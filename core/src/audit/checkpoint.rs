use serde::{Deserialize, Serialize};

use super::{Head, to_line};
use crate::Invalid;
use crate::api::{Fields, Identity, IdentityKey, Name};

/// A party's signature over a head, and so over every record up to it. It ends each export.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(rename = "checkpoint")]
    pub head: Head,
    pub party: Name,
    #[serde(with = "hex")]
    pub signature: [u8; 64],
}

impl Checkpoint {
    pub(super) const LINE_START: &str = r#"{"checkpoint""#;

    pub fn new(deployment: &Name, party: &Name, identity: &Identity, head: Head) -> Self {
        Self {
            head,
            party: party.clone(),
            signature: identity.sign(fields(deployment, head).bytes()),
        }
    }

    pub fn line(&self) -> Result<String, Invalid> {
        to_line(self)
    }

    pub(super) fn signed_by(&self, deployment: &Name, identity: &IdentityKey) -> bool {
        identity.signed(fields(deployment, self.head).bytes(), &self.signature)
    }
}

fn fields(deployment: &Name, head: Head) -> Fields {
    let mut fields = Fields::new("twinsign/audit/v1");
    fields.push(deployment.as_str()).push_text(head.seq).push(head.hash);
    fields
}
