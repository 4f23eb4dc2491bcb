//! Clients that keep signing, a P1 that keeps replaying, and a ledger of all that they see.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::Code;
use twinsign_client::{Client, HashFunction, Item, KeyInfo, RequestId, Signed, new_request_id};
use twinsign_proto::v1;

use crate::harness::*;

const KEPT: usize = 2000;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(20);

pub struct Acknowledged {
    pub key: usize,
    pub id: RequestId,
    pub items: Vec<Item>,
    pub signed: Vec<Signed>,
}

#[derive(Default)]
pub struct Ledger {
    /// For each batch, the presignatures that P1 asked with and those that P2 answered from.
    used: [HashMap<Vec<u8>, u64>; 2],
    answered: VecDeque<v1::CosignRequest>,
    pub nonces: HashSet<[u8; 32]>,
    pub acknowledged: Vec<Acknowledged>,
    /// For each key, when the last request that succeeded began.
    pub last_success: [Option<Instant>; 2],
    pub failures: u64,
    pub replays: u64,
    pub violations: Vec<String>,
}

pub type Shared = Arc<Mutex<Ledger>>;

impl Ledger {
    fn note_use(&mut self, party: usize, question: &v1::CosignRequest) {
        for set in &question.presignatures {
            let used = self.used[party].entry(set.batch_id.clone()).or_default();
            if *used & set.members != 0 {
                self.violations.push(format!("P{} used a presignature twice", party + 1));
            }
            *used |= set.members;
        }
    }
}

pub fn watch(tap: &Tap, ledger: Shared) {
    tap.set(move |passing| {
        let mut ledger = ledger.lock();
        match passing {
            Passing::Question(question) => ledger.note_use(0, question),
            Passing::Answer(question, _) => {
                ledger.note_use(1, question);
                ledger.answered.push_front(question.clone());
                ledger.answered.truncate(KEPT);
            }
            _ => {}
        }
        true
    });
}

pub async fn keep_signing(client: Client, key: usize, info: KeyInfo, ledger: Shared) {
    for round in 0.. {
        let item = |_| Item::message(HashFunction::Sha256, rand::random::<[u8; 8]>());
        let (items, id, began): (Vec<_>, _, _) =
            ((0..1 + round % 5).map(item).collect(), new_request_id(), Instant::now());
        match client.sign_batch(&info.name, items.clone(), id.clone()).await {
            Ok(signed) => {
                signed.iter().for_each(|each| assert_verifies(&info.public_key.0, each));
                let mut ledger = ledger.lock();
                if !signed.iter().all(|each| ledger.nonces.insert(each.signature.r)) {
                    ledger.violations.push("a nonce was repeated".into());
                }
                ledger.last_success[key] = ledger.last_success[key].max(Some(began));
                ledger.acknowledged.push(Acknowledged { key, id, items, signed });
            }
            Err(error) if error.is_retryable() => {
                ledger.lock().failures += 1;
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
            Err(error) => {
                return ledger
                    .lock()
                    .violations
                    .push(format!("a request failed for good: {error}"));
            }
        }
    }
}

/// Asks P2 again what it has answered before, recently or long ago.
pub async fn keep_replaying(tap: Arc<Tap>, ledger: Shared) {
    for round in 0usize.. {
        let question = {
            let answered = &ledger.lock().answered;
            answered.get(round * 37 % answered.len().clamp(1, [20, KEPT][round % 2])).cloned()
        };
        if let Some(question) = question {
            match tap.cosign(question).await {
                Ok(_) => ledger.lock().violations.push("P2 answered a replay".into()),
                Err(refusal) => ledger.lock().replays += u64::from(refusal.code() == Code::Aborted),
            }
        }
        tokio::time::sleep(PAUSE_AFTER_ERROR).await;
    }
}
