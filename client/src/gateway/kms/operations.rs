//! Each KMS operation, as calls of the client library.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::Code;

use super::fault::Fault;
use crate::{
    Client, CurveId, DerivedKey, Error, HashFunction, Item, Key, KeyState, Name, Origin, Path,
    RequestId, Signature,
};

const ALGORITHM: &str = "ECDSA_SHA_256";
const ACCOUNT: &str = "000000000000";
const MAX_MESSAGE_BYTES: usize = 4096;

/// The fields of all five operations. Others, such as `GrantTokens`, mean nothing here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Input {
    key_id: String,
    message: String,
    message_type: Option<String>,
    signing_algorithm: String,
    signature: String,
    dry_run: Option<bool>,
    limit: Option<i32>,
    marker: Option<String>,
}

pub struct Call<'a> {
    pub client: &'a Client,
    pub region: &'a str,
    pub id: &'a RequestId,
}

impl Call<'_> {
    pub async fn run(&self, target: &str, body: &[u8]) -> Result<Value, Fault> {
        let input = || {
            serde_json::from_slice::<Input>(body)
                .map_err(|cause| Fault::new("SerializationException", cause))
        };
        match target.strip_prefix("TrentService.") {
            Some("Sign") => self.sign(&input()?).await,
            Some("Verify") => self.verify(&input()?).await,
            Some("GetPublicKey") => self.get_public_key(&input()?).await,
            Some("DescribeKey") => self.describe_key(&input()?).await,
            Some("ListKeys") => self.list_keys(&input()?).await,
            _ => Err(Fault::new(
                "UnknownOperationException",
                "twinsign has Sign, Verify, GetPublicKey, DescribeKey and ListKeys",
            )),
        }
    }

    async fn sign(&self, input: &Input) -> Result<Value, Fault> {
        let ((name, path), item) = (input.key()?, input.item()?);
        if input.dry_run == Some(true) {
            return Err(Fault::invalid(
                "`DryRun` is not supported: only the parties can say whether they would sign",
            ));
        }
        let signed = match self.client.sign(&name, item.at(path.clone()), self.id.clone()).await {
            // KMS tells a disabled key from any other that cannot sign.
            Err(refusal) if refusal.code() == Code::FailedPrecondition => {
                return Err(self.enabled_key(&name, &path).await.err().unwrap_or(refusal.into()));
            }
            signed => signed?,
        };
        let signature = BASE64_STANDARD.encode(signed.signature.der());
        Ok(
            json!({ "KeyId": self.arn(&name, &path), "Signature": signature, "SigningAlgorithm": ALGORITHM }),
        )
    }

    async fn verify(&self, input: &Input) -> Result<Value, Fault> {
        let ((name, path), digest) = (input.key()?, input.item()?.payload.digest());
        let (der, key) =
            (blob("Signature", &input.signature)?, self.enabled_key(&name, &path).await?);
        let is_valid = |candidate: Signature| {
            candidate.der() == der && key.verifies(&digest, &candidate.with_low_s(key.curve()))
        };
        match Signature::candidates(&der)
            .is_ok_and(|candidates| candidates.into_iter().any(is_valid))
        {
            false => Err(Fault::new(
                "KMSInvalidSignatureException",
                "the signature is not valid for this key and message",
            )),
            true if input.dry_run == Some(true) => Err(dry_run()),
            true => Ok(
                json!({ "KeyId": self.arn(&name, &path), "SignatureValid": true, "SigningAlgorithm": ALGORITHM }),
            ),
        }
    }

    async fn get_public_key(&self, input: &Input) -> Result<Value, Fault> {
        let (name, path) = input.key()?;
        let key = self.enabled_key(&name, &path).await?;
        let mut output = usage(key.curve());
        output["KeyId"] = self.arn(&name, &path).into();
        output["PublicKey"] = key.der().map(|der| BASE64_STANDARD.encode(der)).into();
        Ok(output)
    }

    async fn describe_key(&self, input: &Input) -> Result<Value, Fault> {
        let (name, path) = input.key()?;
        let Key { info, deletable_at, .. } = self.client.get_key(&name).await?;
        let state = match info.state {
            KeyState::Enabled => "Enabled",
            KeyState::Disabled => "Disabled",
            KeyState::PendingDeletion => "PendingDeletion",
            KeyState::Deleted => return Err(deleted(&name)),
        };
        let mut metadata = usage(info.derive(&path).map_err(Error::Invalid)?.curve());
        for (field, value) in [
            ("AWSAccountId", ACCOUNT.into()),
            ("KeyId", key_id(&name, &path).into()),
            ("Arn", self.arn(&name, &path).into()),
            ("Description", "".into()),
            ("Enabled", (info.state == KeyState::Enabled).into()),
            ("KeyState", state.into()),
            ("KeyManager", "CUSTOMER".into()),
            ("MultiRegion", false.into()),
            ("Origin", if info.origin == Origin::Imported { "EXTERNAL" } else { "AWS_KMS" }.into()),
        ]
        .into_iter()
        .chain(deletable_at.map(|time| ("DeletionDate", Value::from(time))))
        {
            metadata[field] = value;
        }
        Ok(json!({ "KeyMetadata": metadata }))
    }

    async fn list_keys(&self, input: &Input) -> Result<Value, Fault> {
        let (limit, marker) = (input.limit.unwrap_or(100), input.marker.as_deref());
        if !(1..=1000).contains(&limit) {
            return Err(Fault::invalid("`Limit` must be from 1 to 1000"));
        }
        if marker.is_some_and(|marker| marker.parse::<Name>().is_err()) {
            return Err(Fault::new(
                "InvalidMarkerException",
                "`Marker` is not one that this service gave out",
            ));
        }
        let page = self.client.list_keys(marker.unwrap_or_default(), limit).await?;
        let live = page
            .keys
            .iter()
            .filter(|key| key.info.state != KeyState::Deleted)
            .map(|key| &key.info.name);
        let keys = live
            .chain(&page.unvouched)
            .map(|name| json!({ "KeyId": name, "KeyArn": self.arn(name, &Path::default()) }));
        let mut output = json!({ "Keys": keys.collect::<Vec<_>>(), "Truncated": !page.next_page_token.is_empty() });
        if !page.next_page_token.is_empty() {
            output["NextMarker"] = page.next_page_token.into();
        }
        Ok(output)
    }

    async fn enabled_key(&self, name: &Name, path: &Path) -> Result<DerivedKey, Fault> {
        let info = self.client.get_key(name).await?.info;
        match info.state {
            KeyState::Enabled => Ok(info.derive(path).map_err(Error::Invalid)?),
            KeyState::Disabled => {
                Err(Fault::new("DisabledException", format!("key {name} is disabled")))
            }
            KeyState::PendingDeletion => Err(Fault::new(
                "KMSInvalidStateException",
                format!("key {name} is pending deletion"),
            )),
            KeyState::Deleted => Err(deleted(name)),
        }
    }

    fn arn(&self, name: &Name, path: &Path) -> String {
        format!("arn:aws:kms:{}:{ACCOUNT}:key/{}", self.region, key_id(name, path))
    }
}

impl Input {
    /// `NAME`, `alias/NAME` or the ARN of either, and after it any path, as in `alias/hot/0/7`.
    fn key(&self) -> Result<(Name, Path), Fault> {
        let id = match self.key_id.splitn(6, ':').collect::<Vec<_>>()[..] {
            [""] => return Err(Fault::invalid("`KeyId` is missing")),
            ["arn", _, "kms", _, _, resource] => {
                resource.strip_prefix("key/").or(resource.strip_prefix("alias/"))
            }
            _ => Some(self.key_id.strip_prefix("alias/").unwrap_or(&self.key_id)),
        };
        let id = id.ok_or_else(|| {
            Fault::new("InvalidArnException", "the ARN is of neither a key nor an alias")
        })?;
        if id.ends_with('/') {
            return Err(Fault::new("NotFoundException", "`KeyId` ends in / with no path after it"));
        }
        let (name, path) = id.split_once('/').unwrap_or((id, ""));
        name.parse()
            .and_then(|name| Ok((name, path.parse()?)))
            .map_err(|cause| Fault::new("NotFoundException", cause))
    }

    fn item(&self) -> Result<Item, Fault> {
        let message = blob("Message", &self.message)?;
        if self.signing_algorithm != ALGORITHM {
            return Err(Fault::new(
                "InvalidKeyUsageException",
                format!("these keys sign only with {ALGORITHM}"),
            ));
        }
        match self.message_type.as_deref().unwrap_or("RAW") {
            "RAW" => Ok(Item::message(HashFunction::Sha256, message)),
            "DIGEST" => message.try_into().map(Item::hash).map_err(|_| {
                Fault::invalid(format!("Digest is invalid length for algorithm {ALGORITHM}"))
            }),
            _ => Err(Fault::invalid("`MessageType` must be RAW or DIGEST")),
        }
    }
}

fn blob(field: &str, text: &str) -> Result<Vec<u8>, Fault> {
    let bytes = BASE64_STANDARD
        .decode(text)
        .ok()
        .filter(|bytes| (1..=MAX_MESSAGE_BYTES).contains(&bytes.len()));
    bytes.ok_or_else(|| {
        Fault::invalid(format!("`{field}` must be 1 to {MAX_MESSAGE_BYTES} bytes, in base64"))
    })
}

fn key_id(name: &Name, path: &Path) -> String {
    path.steps().iter().fold(name.to_string(), |id, step| format!("{id}/{step}"))
}

fn usage(curve: CurveId) -> Value {
    let spec = match curve {
        CurveId::Secp256k1 => "ECC_SECG_P256K1",
        CurveId::P256 => "ECC_NIST_P256",
    };
    json!({ "KeySpec": spec, "CustomerMasterKeySpec": spec, "KeyUsage": "SIGN_VERIFY", "SigningAlgorithms": [ALGORITHM] })
}

fn deleted(name: &Name) -> Fault {
    Fault::new("NotFoundException", format!("key {name} is deleted"))
}

fn dry_run() -> Fault {
    Fault::new("DryRunOperationException", "the key is usable, but DryRun is set")
}
