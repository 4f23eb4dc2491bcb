//! Binds each client's request id to one request, which makes retries safe.

use std::time::Duration;

use tonic::Status;
use twinsign_client::process::unix_time;
use twinsign_core::api::Fingerprint;
use twinsign_core::key::Signature;

use crate::Reply;
use crate::authorise::Authorised;
use crate::keyed_lock::{KeyedGuard, KeyedLock};
use crate::seal::SealingKey;
use crate::store::{Change, RequestRow, Store, StoreError};

const SIGNATURE_LEN: usize = 65;

pub struct Requests {
    store: Store,
    sealing_key: SealingKey,
    window_seconds: u64,
    in_progress: KeyedLock<Vec<u8>>,
}

/// The sole right to work on one request id. Hold it until its binding is committed.
pub struct Claim {
    id: Vec<u8>,
    fingerprint: Fingerprint,
    /// If the id is already bound to this request: the signatures that we released for it.
    pub earlier: Option<Vec<Signature>>,
    _guard: KeyedGuard<Vec<u8>>,
}

impl Requests {
    pub fn new(store: Store, window_hours: u32) -> Self {
        Self {
            sealing_key: store.records_key.derive("twinsign requests v1", &[]),
            store,
            window_seconds: 3600 * u64::from(window_hours),
            in_progress: KeyedLock::default(),
        }
    }

    /// Waits for any other call with this id, and refuses if the id stands for something else.
    pub async fn claim(&self, authorised: &Authorised) -> Reply<Claim> {
        let (request_id, fingerprint) = (&authorised.terms().request_id, *authorised.fingerprint());
        let id =
            [authorised.client().identity_key.as_bytes(), request_id.as_str().as_bytes()].concat();
        let _guard = self.in_progress.lock(id.clone()).await;
        let Some(sealed) = self.store.request(id.clone()).await? else {
            return Ok(Claim { id, fingerprint, earlier: None, _guard });
        };
        let damaged = || StoreError::Damaged(format!("the record of request {request_id}"));
        let outcome = self.sealing_key.open(&id, &sealed).ok_or_else(damaged)?;
        let Some(signatures) = outcome.strip_prefix(fingerprint.as_bytes()) else {
            return Err(Status::already_exists(format!(
                "conflict: request id {request_id} was already used for a different request; use a new id"
            )));
        };
        let earlier = signatures.as_chunks().0.iter().map(unpack).collect();
        Ok(Claim { id, fingerprint, earlier: Some(earlier), _guard })
    }

    /// The change that records the claim, unless it is on record already.
    pub fn bind(&self, claim: &Claim, released: &[Signature]) -> Reply<Option<Change>> {
        // An id that we bound as P2 has no result yet, should we ever become P1.
        if claim.earlier.as_ref().is_some_and(|earlier| earlier.len() >= released.len()) {
            return Ok(None);
        }
        let mut outcome = claim.fingerprint.as_bytes().to_vec();
        for signature in released {
            outcome.extend(signature.compact());
            outcome.push(signature.recovery_id);
        }
        let sealed_outcome = self.sealing_key.seal(&claim.id, &outcome)?;
        let row = RequestRow { id: claim.id.clone(), bound_at: unix_time(), sealed_outcome };
        Ok(Some(Change::BindRequest(row)))
    }

    /// Runs until dropped.
    pub async fn forget_old_ones(&self) {
        loop {
            let before = unix_time().saturating_sub(self.window_seconds);
            let due =
                matches!(self.store.oldest_request_time().await, Ok(Some(time)) if time < before);
            // A little at a time, so that signing commits get their turn.
            let forget = || self.store.commit(vec![Change::ForgetRequests { before, limit: 256 }]);
            if !due || forget().await.is_err() {
                tokio::time::sleep(Duration::from_secs(10)).await;
            }
        }
    }
}

fn unpack(bytes: &[u8; SIGNATURE_LEN]) -> Signature {
    let half = |start: usize| std::array::from_fn(|index| bytes[start + index]);
    Signature { r: half(0), s: half(32), recovery_id: bytes[64] }
}
