mod changes;
mod entry;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::{Response, Status};
use twinsign_chains::{Expansion, Outcome};
use twinsign_core::api::{
    Approval, Identity, IdentityKey, Item, Name, RequestId, SignRequest, Statement, Target, Terms,
};
use twinsign_core::key::{Deriver, KeyInfo, Parents, Signature};
use twinsign_proto::{convert_all, required, v1};

pub(crate) use self::entry::is_unavailable;
use self::entry::{Entry, Stub, first_answer};
use crate::Error;
use crate::config::{Config, read_identity};
use crate::encryption::Recipient;
use crate::process::unix_time;

/// Long enough for clocks that are a little off, and short enough to be of little use to a thief.
pub const APPROVAL_LIFETIME_SECONDS: u64 = 300;
const DEFAULT_RETRY_PERIOD: Duration = Duration::from_secs(10);

/// A key that at least two of its parties have vouched for.
#[derive(Clone, Debug)]
pub struct Key {
    pub info: KeyInfo,
    /// The key's parties whose receipts do not show these details. They were down, or are behind.
    pub unconfirmed_by: Vec<Name>,
    /// The depth of the entry daemon's pool, on its word alone.
    pub presignatures: u64,
    /// When the entry daemon's waiting period for deletion ends, on its word alone.
    pub deletable_at: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct KeyPage {
    pub keys: Vec<Key>,
    /// Left out of `keys`, because no second party vouches for them now. On the entry daemon's word.
    pub unvouched: Vec<Name>,
    /// Empty on the last page.
    pub next_page_token: String,
}

/// A signature that the client has verified.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signed {
    pub digest: [u8; 32],
    pub signature: Signature,
}

#[derive(Clone, Debug)]
pub struct SignedItems {
    /// In the order of the items. A PSBT has one for each input of ours.
    pub signatures: Vec<Signed>,
    /// One for each item, unless all are hashes or plain messages.
    pub outcomes: Vec<Outcome>,
}

/// A unique id, for callers that have none of their own, such as an order number.
pub fn new_request_id() -> RequestId {
    // Ids that rise with time land next to each other in the daemons' indexes.
    uuid::Uuid::now_v7().into()
}

/// Cheap to clone. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    retry_period: Duration,
    /// Sorted.
    new_keys_parties: Arc<[Name]>,
}

struct Shared {
    deployment: Name,
    identity: Identity,
    parties: Vec<(Name, IdentityKey)>,
    encryption_keys: HashMap<Name, Recipient>,
    /// One for each party.
    entries: Vec<Arc<Entry>>,
    /// A name is never reused, so its public key never changes.
    known_keys: Mutex<HashMap<Name, Arc<KeyInfo>>>,
    parents: Parents,
}

impl Client {
    pub fn from_config_file(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        Self::new(&Config::load(path.as_ref())?)
    }

    /// Connects on first use. Call it within a Tokio runtime.
    pub fn new(config: &Config) -> Result<Self, Error> {
        config.check()?;
        let entry = |party| Ok(Arc::new(Entry::new(config.remote(party)?, party.avoid)));
        let shared = Shared {
            deployment: config.deployment.clone(),
            identity: read_identity(&config.identity)?,
            parties: config.pinned_identities(),
            encryption_keys: config
                .parties
                .iter()
                .filter_map(|party| Some((party.name.clone(), party.encryption_key.clone()?)))
                .collect(),
            entries: config.parties.iter().map(entry).collect::<Result<_, Error>>()?,
            known_keys: Mutex::default(),
            parents: Parents::default(),
        };
        let client = Self {
            shared: Arc::new(shared),
            retry_period: DEFAULT_RETRY_PERIOD,
            new_keys_parties: Arc::default(),
        };
        client.creating_among(config.parties.iter().map(|party| party.name.clone()).collect())
    }

    /// For how long a call is sent again after errors that a retry can help. The default is 10 s.
    pub fn with_retry_period(self, retry_period: Duration) -> Self {
        Self { retry_period, ..self }
    }

    pub async fn get_key(&self, name: &Name) -> Result<Key, Error> {
        let nonce: [u8; 32] = rand::random();
        let message = || v1::GetKeyRequest {
            name: name.to_string(),
            nonce: nonce.into(),
            ..Default::default()
        };
        let send = |mut stub: Stub| async move { stub.get_key(message()).await };
        let response = self.call(&self.entries_for(None)?, send).await?;
        self.check_key(name, response.key, response.receipts, &nonce)
    }

    /// Start with an empty token. A size of 0 means 100, and the most is 1,000.
    pub async fn list_keys(&self, page_token: &str, page_size: i32) -> Result<KeyPage, Error> {
        let nonce: [u8; 32] = rand::random();
        let message = || v1::ListKeysRequest {
            page_size,
            page_token: page_token.into(),
            nonce: nonce.into(),
        };
        let send = |mut stub: Stub| async move { stub.list_keys(message()).await };
        let response = self.call(&self.entries_for(None)?, send).await?;
        let keys = self.check_receipts(response.keys, response.receipts, &nonce)?;
        let unvouched =
            convert_all("unvouched_names", response.unvouched_names).map_err(Error::untrusted)?;
        Ok(KeyPage { keys, unvouched, next_page_token: response.next_page_token })
    }

    /// The same id and item give the same signature again, so it is safe to repeat after any error.
    /// After a failover it may be another signature on the same digest.
    pub async fn sign(&self, key: &Name, item: Item, id: RequestId) -> Result<Signed, Error> {
        let signed = self.sign_batch(key, vec![item], id).await?.into_iter().next();
        signed.ok_or_else(|| Error::untrusted("no signature came back"))
    }

    /// Signs 1 to 1,024 items under one approval: all of them, in order, or none.
    pub async fn sign_batch(
        &self,
        key: &Name,
        items: Vec<Item>,
        id: RequestId,
    ) -> Result<Vec<Signed>, Error> {
        Ok(self.sign_items(key, items, id).await?.signatures)
    }

    /// The same, and also gives each transaction, Ethereum message or PSBT in its signed form.
    pub async fn sign_items(
        &self,
        key: &Name,
        items: Vec<Item>,
        id: RequestId,
    ) -> Result<SignedItems, Error> {
        let request = SignRequest::new(id, key.clone(), items)?;
        let info = self.key_info(key).await?;
        let expansion =
            Expansion::of(&mut Deriver::remembering(&info, &self.shared.parents), request.items())?;
        let (targets, entries) = (&expansion.targets, self.entries_for(Some(&info))?);
        let message = || v1::BatchSignRequest::new(&request, self.approve(&request.terms()));
        let call = self.call(&entries, |mut stub| async move { stub.batch_sign(message()).await });
        let response = logged("sign", request.id(), key, call).await?;

        let signatures: Vec<Signature> =
            convert_all("signatures", response.signatures).map_err(Error::untrusted)?;
        if signatures.len() != targets.len() {
            return Err(Error::untrusted("the number of signatures is not what the items come to"));
        }
        let check = |(target, signature): (&Target, Signature)| {
            let valid = target.key().verifies(target.digest(), &signature);
            let signed = valid.then_some(Signed { digest: *target.digest(), signature });
            signed.ok_or_else(|| Error::untrusted("a signature does not verify under the key"))
        };
        let checked =
            targets.iter().zip(signatures.iter().copied()).map(check).collect::<Result<_, _>>()?;
        // From what we have decoded and verified ourselves, and not from the daemon's own.
        let outcomes =
            if expansion.is_opaque() { Vec::new() } else { expansion.finish(&signatures)? };
        Ok(SignedItems { signatures: checked, outcomes })
    }

    /// The word of the daemon that a request would go to. It asks once, with no retries.
    pub async fn status(&self) -> Result<v1::GetStatusResponse, Error> {
        self.send_status(v1::GetStatusRequest::default()).await
    }

    pub(crate) async fn send_status(
        &self,
        request: v1::GetStatusRequest,
    ) -> Result<v1::GetStatusResponse, Error> {
        let unready = Mutex::new(None);
        let ask = async |mut stub: Stub| {
            let reply = stub.get_status(request).await?;
            if reply.get_ref().ready || reply.get_ref().refuses {
                return Ok(reply);
            }
            unready.lock().get_or_insert(reply.into_inner());
            Err(Status::unavailable("it is not ready"))
        };
        let answer = first_answer(&self.entries_for(None)?, &ask).await;
        answer.or_else(|failure| unready.into_inner().ok_or(Error::Rpc(failure)))
    }

    /// For the details that never change, since it asks only once.
    pub async fn key_info(&self, name: &Name) -> Result<Arc<KeyInfo>, Error> {
        if let Some(info) = self.shared.known_keys.lock().get(name) {
            return Ok(info.clone());
        }
        let info = Arc::new(self.get_key(name).await?.info);
        self.shared.known_keys.lock().insert(name.clone(), info.clone());
        Ok(info)
    }

    fn approve(&self, terms: &Terms) -> Approval {
        let expires_at = unix_time() + APPROVAL_LIFETIME_SECONDS;
        Approval::new(&self.shared.identity, &self.shared.deployment, terms, expires_at)
    }

    fn check_key(
        &self,
        name: &Name,
        key: Option<v1::Key>,
        receipts: Vec<v1::Receipt>,
        nonce: &[u8; 32],
    ) -> Result<Key, Error> {
        let key = required("key", key).map_err(Error::untrusted)?;
        let key = self.check_receipts(vec![key], receipts, nonce)?.pop();
        key.filter(|key| key.info.name == *name)
            .ok_or_else(|| Error::untrusted(format_args!("it is about another key than {name}")))
    }

    fn check_receipts(
        &self,
        keys: Vec<v1::Key>,
        receipts: Vec<v1::Receipt>,
        nonce: &[u8; 32],
    ) -> Result<Vec<Key>, Error> {
        let number = |value: i64| value.try_into().unwrap_or(0);
        let unvouched: Vec<(u64, u64)> = keys
            .iter()
            .map(|key| (number(key.presignature_count), number(key.deletable_time_seconds)))
            .collect();
        let keys: Vec<KeyInfo> = convert_all("keys", keys).map_err(Error::untrusted)?;
        let receipts = convert_all("receipts", receipts).map_err(Error::untrusted)?;
        let vouchers = Statement { deployment: &self.shared.deployment, nonce, keys: &keys }
            .check(&receipts, &self.shared.parties)
            .map_err(Error::untrusted)?;
        let key = |(info, (presignatures, time)): (KeyInfo, _)| Key {
            unconfirmed_by: info
                .parties
                .iter()
                .filter(|party| !vouchers.contains(party))
                .cloned()
                .collect(),
            info,
            presignatures,
            deletable_at: (time > 0).then_some(time),
        };
        Ok(keys.into_iter().zip(unvouched).map(key).collect())
    }

    /// Those of a key's parties, or of all, that have a co-signer. The last has none.
    fn entries_for(&self, key: Option<&KeyInfo>) -> Result<Vec<&Arc<Entry>>, Error> {
        let holds =
            |entry: &&Arc<Entry>| key.is_none_or(|key| key.parties.contains(entry.remote.name()));
        let mut entries: Vec<_> = self.shared.entries.iter().filter(holds).collect();
        entries.pop();
        entries.retain(|entry| !entry.avoid);
        if entries.is_empty() {
            return Err(Error::Config(
                "the config avoids every party that could take this request".into(),
            ));
        }
        Ok(entries)
    }

    async fn call<T, F>(
        &self,
        entries: &[&Arc<Entry>],
        send: impl Fn(Stub) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let start = Instant::now();
        let mut pause = Duration::from_millis(20);
        loop {
            match first_answer(entries, &send).await.map_err(Error::Rpc) {
                Err(error) if error.is_retryable() && start.elapsed() < self.retry_period => {}
                result => return result,
            }
            tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.5))).await;
            pause = (2 * pause).min(Duration::from_millis(500));
        }
    }
}

/// Both daemons log the same `request_id`.
async fn logged<T>(
    call: &str,
    id: &RequestId,
    key: &Name,
    reply: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let (start, reply) = (Instant::now(), reply.await);
    let elapsed_ms = start.elapsed().as_millis() as u64;
    match &reply {
        Ok(_) => tracing::info!(request_id = %id, %key, call, elapsed_ms, "answered"),
        Err(reason) => tracing::warn!(request_id = %id, %key, call, elapsed_ms, %reason, "failed"),
    }
    reply
}
