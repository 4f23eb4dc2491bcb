//! What this daemon puts in its audit log, other than with an act's own commit.

use std::fmt::Display;
use std::time::Duration;

use tonic::{Code, Status};
use twinsign_client::code_name;
use twinsign_core::api::{CreateKeyRequest, SignRequest, Terms};
use twinsign_core::audit::{Approved, Event, Head};
use twinsign_core::printable;
use twinsign_proto::v1;

use crate::Reply;
use crate::node::Node;
use crate::store::Change;

/// A call that may be refused.
pub trait Call {
    const NAME: &str;

    /// What it asks for, if that and its approval can be read.
    fn request(&self) -> Option<Approved>;
}

impl Call for v1::BatchSignRequest {
    const NAME: &str = "sign";

    fn request(&self) -> Option<Approved> {
        approved(SignRequest::try_from(self).ok()?.terms(), self.approval.as_ref()?)
    }
}

impl Call for v1::CreateKeyRequest {
    const NAME: &str = "create_key";

    fn request(&self) -> Option<Approved> {
        approved(CreateKeyRequest::try_from(self).ok()?.terms(), self.approval.as_ref()?)
    }
}

fn approved(terms: Terms, approval: &v1::Approval) -> Option<Approved> {
    Some(Approved { terms, approval: approval.try_into().ok()? })
}

impl Node {
    /// Passes the result on, once it is on record if it is a refusal.
    pub async fn note_if_refused<C: Call, T>(
        &self,
        caller: impl Display,
        call: C,
        result: Reply<T>,
    ) -> Reply<T> {
        let Err(refusal) = result else { return result };
        // These are counted instead.
        if refusal.code() == Code::ResourceExhausted {
            return Err(refusal);
        }
        let request = call.request();
        drop(call);
        Err(self.note_refusal(caller, C::NAME, request, refusal).await)
    }

    /// Only TLS-authenticated callers get this far. A refusal stands even if it cannot be written.
    pub async fn note_refusal(
        &self,
        caller: impl Display,
        call: &str,
        request: Option<Approved>,
        refusal: Status,
    ) -> Status {
        let (code, reason) = (code_name(refusal.code()), printable(refusal.message()));
        let event =
            Event::Refused { caller: caller.to_string(), call: call.into(), code, reason, request };
        self.store.commit(vec![event.into()]).await.ok();
        refusal
    }

    pub async fn note_overloads(&self) {
        let counts = self.overloads.take().into_iter();
        let changes: Vec<_> = counts
            .map(|(caller, refusals)| Event::Overloaded { caller, refusals }.into())
            .collect();
        if !changes.is_empty() {
            self.store.commit(changes).await.ok();
        }
    }

    /// The hash shows that the operator has read the log up to there.
    pub async fn prune_audit_log(&self, through: Head) -> Reply<()> {
        if self.store.audit_head_at(through.seq).await? != Some(through) {
            return Err(Status::failed_precondition(format!(
                "the log has no record {} with that hash",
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
