//! What a share's backup holds once it is decrypted: a line of JSON, then the party's signature.
//!
//! age does not say who wrote a file, and the recipient is public. Hence the signature.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::api::{Certificate, Fields, Identity, IdentityKey, Name, parse_hex};
use crate::key::{Epoch, KeyInfo, KeyState, PrivateKey};
use crate::protocol::KeyShare;
use crate::{Invalid, Secret};

const FORMAT: &str = "twinsign/share-backup/v1";

#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    pub deployment: Name,
    pub party: Name,
    pub identity_key: IdentityKey,
    /// When this became current, and when it was written, in microseconds since the Unix epoch.
    pub revision: u64,
    pub written_at: u64,
    /// For a share that not every party had signed yet: the epoch that was still current, which is
    /// all zero if this party had none.
    pub waiting_on: Option<Epoch>,
    /// Empty while it waits.
    pub certificate: Certificate,
    pub key: KeyInfo,
}

#[derive(Serialize, Deserialize)]
struct Body<'a> {
    format: &'a str,
    label: Label,
    share: &'a str,
}

/// Signed by the party that it names, and a true share of the key that it names.
pub struct ShareBackup {
    pub label: Label,
    /// `None` in the backup that says a key was deleted.
    pub share: Option<KeyShare>,
}

impl ShareBackup {
    pub fn encode(
        label: Label,
        share: Option<&KeyShare>,
        identity: &Identity,
    ) -> Result<Secret<Vec<u8>>, Invalid> {
        let share =
            Zeroizing::new(share.map(|share| hex::encode(&*share.to_bytes())).unwrap_or_default());
        // Sized ahead, so that growth leaves no copy behind.
        let mut text = Secret::new(Vec::with_capacity(8192));
        serde_json::to_writer(&mut *text, &Body { format: FORMAT, label, share: &share })
            .map_err(|cause| Invalid::new(cause.to_string()))?;
        let signature = identity.sign(statement(&text).bytes());
        text.extend(format!("\n{}\n", hex::encode(signature)).bytes());
        Ok(text)
    }

    /// No error repeats any of the text.
    pub fn decode(text: &[u8]) -> Result<Self, Invalid> {
        let foreign =
            || Invalid::new("it is no backup of a key share, or is from a newer twinsign");
        let (line, signature) =
            str::from_utf8(text).ok().and_then(|text| text.split_once('\n')).ok_or_else(foreign)?;
        let body = serde_json::from_str::<Body>(line).ok().filter(|body| body.format == FORMAT);
        let Body { label, share, .. } = body.ok_or_else(foreign)?;
        if !parse_hex("", signature).is_ok_and(|signature| {
            label.identity_key.signed(statement(line.as_bytes()).bytes(), &signature)
        }) {
            return Err(Invalid::new("the party's signature on it is wrong"));
        }
        if label.key.state == KeyState::Deleted {
            return Ok(Self { label, share: None });
        }
        let share = hex::decode(share)
            .ok()
            .and_then(|bytes| KeyShare::from_bytes(&Secret::new(bytes)).ok());
        let share = share.ok_or_else(foreign)?;
        share.check(&label.key, &label.party)?;
        Ok(Self { label, share: Some(share) })
    }

    /// The private key, from the backups of two parties.
    pub fn recover(&self, other: &Self) -> Result<PrivateKey, Invalid> {
        let [a, b] = [&self.label, &other.label];
        if (a.key.id, a.key.public_key) != (b.key.id, b.key.public_key) {
            return Err(Invalid::new("the backups are of two different keys"));
        }
        if a.key.epoch != b.key.epoch {
            return Err(Invalid::new(format!(
                "the backups are of different epochs: {} has {}, and {} has {}",
                a.party, a.key.epoch, b.party, b.key.epoch
            )));
        }
        let shares = self.share.as_ref().zip(other.share.as_ref());
        let (ours, theirs) = shares.ok_or_else(|| {
            Invalid::new("the backup of a deleted key holds no share; use an older one")
        })?;
        if a.party == b.party {
            let party = &a.party;
            return Err(Invalid::new(format!(
                "both backups hold the share of {party}; add another party's"
            )));
        }
        let curve = a.key.spec.scheme.curve;
        PrivateKey::new(curve, &*ours.combine(theirs, curve), Some(a.key.chain_code))
    }
}

/// Of the hash, so that the secret is not copied.
fn statement(line: &[u8]) -> Fields {
    let mut fields = Fields::new(FORMAT);
    fields.push(<sha2::Sha256 as sha2::Digest>::digest(line));
    fields
}
