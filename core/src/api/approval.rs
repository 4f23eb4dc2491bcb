//! A client's signature over a request, which each party checks for itself.

use sha2::{Digest, Sha256};

use super::fields::Fields;
use super::{Approvable, Identity, IdentityKey, Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    /// The client's identity key, as claimed.
    pub client: [u8; 32],
    /// Seconds since the Unix epoch.
    pub expires_at: u64,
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

    pub fn new(
        client: &Identity,
        deployment: &Name,
        request: &impl Approvable,
        expires_at: u64,
    ) -> Self {
        let signature = client.sign(body(deployment, request).push_text(expires_at).bytes());
        Self { client: *client.public().as_bytes(), expires_at, signature }
    }

    /// `client` is the key that the checking party has on file, and `now` is its own clock.
    pub fn check(
        &self,
        client: &IdentityKey,
        deployment: &Name,
        request: &impl Approvable,
        now: u64,
    ) -> Result<Fingerprint, ApprovalError> {
        let mut fields = body(deployment, request);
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
}

fn body<R: Approvable>(deployment: &Name, request: &R) -> Fields {
    let mut fields = Fields::new("twinsign/approval/v1");
    fields.push(deployment.as_str()).push(R::OPERATION);
    fields.push(request.id().as_str()).push(request.key().as_str());
    request.push_parameters(&mut fields);
    fields
}
