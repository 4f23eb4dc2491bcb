//! A client's signature over a request, which each party checks for itself.

use sha2::{Digest, Sha256};

use super::{Identity, IdentityKey, Name, Terms};

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Approval {
    /// The client's identity key, as claimed.
    #[serde(rename = "client_key", with = "hex")]
    pub client: [u8; 32],
    /// Seconds since the Unix epoch.
    pub expires_at: u64,
    #[serde(with = "hex")]
    pub signature: [u8; 64],
}

/// Identifies an approved request. It leaves out the expiry, so a retry may renew its approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApprovalError {
    #[error(
        "the approval's signature does not match this request and deployment; \
         compare the bytes that you signed with the approval format"
    )]
    Signature,
    #[error(
        "the approval expired {0} seconds ago; make a new one, and check that the clocks agree"
    )]
    Expired(u64),
    #[error(
        "the approval expires in {0} seconds, and the limit is {max}; \
         shorten it, and check that the clocks agree",
        max = Approval::MAX_LIFETIME_SECONDS
    )]
    TooLong(u64),
}

impl Approval {
    pub const MAX_LIFETIME_SECONDS: u64 = 3600;

    pub fn new(client: &Identity, deployment: &Name, terms: &Terms, expires_at: u64) -> Self {
        let signature = client.sign(terms.fields(deployment).push_text(expires_at).bytes());
        Self { client: *client.public().as_bytes(), expires_at, signature }
    }

    /// `client` is the key that the checking party has on file, and `now` is its own clock.
    pub fn check(
        &self,
        client: &IdentityKey,
        deployment: &Name,
        terms: &Terms,
        now: u64,
    ) -> Result<Fingerprint, ApprovalError> {
        let mut fields = terms.fields(deployment);
        let fingerprint = Fingerprint(Sha256::digest(fields.bytes()).into());
        if !client.signed(fields.push_text(self.expires_at).bytes(), &self.signature) {
            return Err(ApprovalError::Signature);
        }
        match self.expires_at.checked_sub(now) {
            None => Err(ApprovalError::Expired(now - self.expires_at)),
            Some(left) if left > Self::MAX_LIFETIME_SECONDS => Err(ApprovalError::TooLong(left)),
            Some(_) => Ok(fingerprint),
        }
    }

    /// For reading the log later: whether the key that it names signed it, whenever that was.
    pub(crate) fn is_by_its_client(&self, deployment: &Name, terms: &Terms) -> bool {
        IdentityKey::from_bytes(&self.client)
            .is_some_and(|client| self.check(&client, deployment, terms, self.expires_at).is_ok())
    }
}
