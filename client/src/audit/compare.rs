//! Finds what one party did that no other has a record of.

use std::collections::HashMap;
use std::time::Duration;

use sha2::{Digest, Sha256};
use twinsign_core::api::{Name, RequestId};

use super::{Log, Record};
use crate::Error;
use crate::process::unix_time;

/// Longer than a request can take, with room for clocks that differ.
const SLACK_SECONDS: u64 = 60;

#[derive(Debug)]
pub struct Comparison {
    /// Acts that two logs or more have.
    pub matched: u64,
    pub differences: Vec<Difference>,
}

/// An act that only one log has.
#[derive(Clone, Debug)]
pub struct Difference {
    pub only_at: Name,
    pub seq: u64,
    pub time: u64,
    pub operation: &'static str,
    pub key: Name,
    pub request_id: RequestId,
}

#[derive(Default)]
struct Tally {
    /// `None` once two parties have it. A retry adds records, but not an act.
    acts: HashMap<[u8; 32], Option<Box<Difference>>>,
}

/// Leaves out differences from before the second `since`. Nothing in a log moves that line, so no
/// party can hide one by pruning.
pub async fn compare(logs: &mut [Log<'_>], since: u64) -> Result<Comparison, Error> {
    let mut tally = Tally::default();
    tally.read(logs, true).await?;
    // What was in flight has reached one log only, so give the other a moment.
    let recent = unix_time().saturating_sub(SLACK_SECONDS);
    if tally.acts.values().flatten().any(|act| act.time >= recent) {
        tokio::time::sleep(Duration::from_secs(2)).await;
        tally.read(logs, false).await?;
    }
    let matched = tally.acts.values().filter(|act| act.is_none()).count() as u64;
    let mut differences: Vec<_> = tally.acts.into_values().flatten().map(|act| *act).collect();
    differences.retain(|act| act.time >= since);
    differences.sort_by_key(|act| (act.time, act.seq));
    Ok(Comparison { matched, differences })
}

impl Tally {
    async fn read(&mut self, logs: &mut [Log<'_>], first_pass: bool) -> Result<(), Error> {
        for log in logs {
            let party = log.party().clone();
            log.read(|page| {
                for (_, record) in page {
                    self.note(&party, record, first_pass)?;
                }
                Ok::<_, Error>(())
            })
            .await?;
        }
        Ok(())
    }

    fn note(&mut self, party: &Name, record: Record, add_if_new: bool) -> Result<(), Error> {
        let Record { seq, time, event, .. } = record;
        let Some(request) = event.act() else { return Ok(()) };
        let identity = serde_json::to_vec(&(request.approval.client, &request.terms));
        let identity = Sha256::digest(identity.map_err(Error::untrusted)?).into();
        if let Some(act) = self.acts.get_mut(&identity) {
            act.take_if(|act| act.only_at != *party);
        } else if add_if_new {
            let operation = request.terms.operation();
            let (only_at, key, request_id) =
                (party.clone(), request.terms.key.clone(), request.terms.request_id.clone());
            self.acts.insert(
                identity,
                Some(Box::new(Difference { only_at, seq, time, operation, key, request_id })),
            );
        }
        Ok(())
    }
}
