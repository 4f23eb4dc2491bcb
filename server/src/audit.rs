//! What this daemon puts in its audit log, other than with an act's own commit.

use std::collections::HashMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::Status;
use twinsign_client::code_name;
use twinsign_client::transport::OnRecord;
use twinsign_core::api::{SignRequest, Terms};
use twinsign_core::audit::{Approved, Event, Head};
use twinsign_core::printable;
use twinsign_proto::{KeyChange, v1};

use crate::Reply;
use crate::node::Node;
use crate::store::Change;

const ALLOWANCE_BYTES: f64 = (2 << 20) as f64;
const ALLOWANCE_BYTES_PER_SECOND: f64 = 1024.0;

/// How many bytes of refusals each caller may add to the log, so that none can fill the disk.
#[derive(Default)]
pub struct Allowances(Mutex<HashMap<String, (f64, Instant)>>);

impl Allowances {
    fn spend(&self, caller: &str, bytes: usize) -> bool {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let (left, at) = all.entry(caller.into()).or_insert((ALLOWANCE_BYTES, now));
        let earned = ALLOWANCE_BYTES_PER_SECOND * (now - *at).as_secs_f64();
        (*left, *at) = (ALLOWANCE_BYTES.min(*left + earned), now);
        let affordable = *left >= bytes as f64;
        if affordable {
            *left -= bytes as f64;
        }
        affordable
    }
}

/// A call that may be refused.
pub trait Call {
    fn name(&self) -> &'static str;

    /// What it asks for, if that and its approval can be read.
    fn request(&self) -> Option<Approved> {
        None
    }

    /// About how long its record is.
    fn record_len(&self) -> usize {
        800
    }
}

/// Only a name.
impl Call for &'static str {
    fn name(&self) -> &'static str {
        self
    }
}

impl Call for v1::BatchSignRequest {
    fn name(&self) -> &'static str {
        "sign"
    }

    fn record_len(&self) -> usize {
        800 + self
            .items
            .iter()
            .take(SignRequest::MAX_ITEMS)
            .map(|item| 120 + item.path.len().min(400))
            .sum::<usize>()
    }

    fn request(&self) -> Option<Approved> {
        approved(SignRequest::try_from(self).ok()?.terms(), self.approval.as_ref()?)
    }
}

pub struct Changing<R>(pub R);

impl<R: KeyChange> Call for Changing<R> {
    fn name(&self) -> &'static str {
        R::NAME
    }

    fn request(&self) -> Option<Approved> {
        approved(self.0.terms().ok()?, self.0.approval()?)
    }
}

fn approved(terms: Terms, approval: &v1::Approval) -> Option<Approved> {
    Some(Approved { terms, approval: approval.try_into().ok()? })
}

impl Node {
    /// Passes the result on, once it is on record if it is a refusal.
    pub async fn note_if_refused<T>(
        &self,
        caller: impl Display,
        call: impl Call,
        result: Reply<T>,
    ) -> Reply<T> {
        match result {
            Err(refusal) => Err(self.note_refusal(caller, call, refusal).await),
            done => done,
        }
    }

    /// Only TLS-authenticated callers get this far. A refusal stands even if it cannot be written.
    pub async fn note_refusal(
        &self,
        caller: impl Display,
        call: impl Call,
        refusal: Status,
    ) -> Status {
        if OnRecord::marks(&refusal) {
            return refusal;
        }
        let caller = caller.to_string();
        if self.allowances.spend(&caller, call.record_len()) {
            let (code, reason) = (code_name(refusal.code()), printable(refusal.message()));
            let (name, request) = (call.name(), call.request());
            let terms = request.as_ref().map(|request| &request.terms);
            let request_id = terms.map(|terms| terms.request_id.as_str());
            let key = terms.map(|terms| terms.key.as_str());
            tracing::warn!(request_id, caller, key, call = name, code, reason, "refused");
            let event = Event::Refused { caller, call: name.into(), code, reason, request };
            // It may be large, and the commit is a wait.
            drop(call);
            self.store.commit(vec![event.into()]).await.ok();
        } else {
            self.overloads.count(caller);
        }
        OnRecord::mark(refusal)
    }

    pub async fn note_overloads(&self) {
        let counts = self.overloads.take().into_iter();
        let changes: Vec<_> = counts
            .inspect(|(_, refusals)| _ = self.activity.shed_calls.inc_by(*refusals))
            .map(|(caller, refusals)| Event::RefusalsCounted { caller, refusals }.into())
            .collect();
        if !changes.is_empty() {
            self.store.commit(changes).await.ok();
        }
    }

    /// The hash shows that the operator has read the log up to there.
    pub async fn prune_audit_log(&self, through: Head) -> Reply<()> {
        if !self.store.audit_is_whole_through(through).await? {
            return Err(Status::failed_precondition(format!(
                "the log has no record {} with that hash, or lacks some before it",
                through.seq
            )));
        }
        Ok(self.store.commit(vec![Event::Pruned { through }.into()]).await?)
    }

    /// Records overloads and deletes pruned rows, until dropped.
    pub async fn tend_audit_log(&self) {
        loop {
            self.note_overloads().await;
            // A little at a time, so that signing commits get their turn.
            let delete = || self.store.commit(vec![Change::DeletePrunedAuditRows]);
            let pruning = self.store.has_pruned_audit_rows().await.unwrap_or(false);
            if !pruning || delete().await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}
