//! Freezes. Each lasts until this daemon's own operator lifts it.

mod guard_dir;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use tokio::sync::{Notify, RwLock};
use tokio::task::block_in_place;
use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::audit::{Event, Freezer};

use self::guard_dir::GuardDir;
use crate::Reply;
use crate::store::{Change, Store};
pub use twinsign_core::api::Scope;

const FAILED_CHECK: &str = "failed a check in";

#[derive(PartialEq)]
pub enum FrozenBy {
    Operator,
    Client(Name),
    FailedCheck,
    Rollback,
    GuardDir,
}

pub struct Freezes {
    party: Name,
    /// Locked for writing until a freeze is on disk. Every answer to a peer reads it first, so
    /// until then the peer sees only a pause.
    reasons: RwLock<BTreeMap<Scope, String>>,
    changed: Notify,
    guard_dir: GuardDir,
    store: Store,
}

impl Freezes {
    pub async fn load(party: &Name, guard_dir: &Path, store: Store) -> anyhow::Result<Self> {
        let guard_dir = GuardDir::open(guard_dir)?;
        let (mut only_guarded, mut reasons) =
            (BTreeMap::from_iter(guard_dir.freezes()?), BTreeMap::new());
        for (scope, reason) in store.freezes().await? {
            let scope = scope.parse()?;
            if only_guarded.remove(&scope).is_none() {
                guard_dir.add(&scope, &reason)?;
            }
            reasons.insert(scope, reason);
        }
        for (scope, reason) in only_guarded {
            // If this fails, the file still holds, and the next start tries again.
            store.commit(changes(&scope, &FrozenBy::GuardDir, &reason)).await.ok();
            reasons.insert(scope, reason);
        }
        for (scope, reason) in &reasons {
            tracing::warn!(%scope, ?reason, "frozen; `twinsignd unfreeze {scope}` lifts it");
        }
        let (party, reasons) = (party.clone(), RwLock::new(reasons));
        Ok(Self { party, reasons, changed: Notify::new(), guard_dir, store })
    }

    /// Refuses if any of the scopes is frozen. It never says why: that is for the operator.
    pub async fn check(&self, scopes: &[Scope]) -> Reply<()> {
        let reasons = self.reasons.read().await;
        match scopes.iter().find(|scope| reasons.contains_key(scope)) {
            Some(scope) => Err(self.refusal(scope)),
            None => Ok(()),
        }
    }

    pub fn refusal(&self, scope: &Scope) -> Status {
        let party = &self.party;
        Status::failed_precondition(format!(
            "`{scope}` is frozen at {party}; its operator can see why with `twinsignd freezes`"
        ))
    }

    /// Ends once `scope` is frozen, with the refusal.
    pub async fn frozen(&self, scope: Scope) -> Status {
        loop {
            let changed = self.changed.notified();
            if let Err(refusal) = self.check(std::slice::from_ref(&scope)).await {
                return refusal;
            }
            changed.await;
        }
    }

    pub async fn list(&self) -> BTreeMap<Scope, String> {
        self.reasons.read().await.clone()
    }

    /// Returns only when the freeze is on disk. Must not be cancelled.
    pub async fn add(&self, scope: Scope, by: FrozenBy, reason: String) {
        let mut reasons = self.reasons.write().await;
        // The first reason stays, unless the operator would then never hear of a failed check.
        let reason = match &by {
            FrozenBy::FailedCheck => format!("{FAILED_CHECK} {reason}"),
            FrozenBy::Client(client) => format!("by client {client}: {reason}"),
            FrozenBy::Operator | FrozenBy::Rollback | FrozenBy::GuardDir => reason,
        };
        if reasons
            .get(&scope)
            .is_some_and(|old| by != FrozenBy::FailedCheck || old.starts_with(FAILED_CHECK))
        {
            return;
        }
        reasons.insert(scope.clone(), reason.clone());
        loop {
            let guarded = block_in_place(|| self.guard_dir.add(&scope, &reason));
            let committed = self.store.commit(changes(&scope, &by, &reason)).await;
            if let Err(cause) = &guarded {
                tracing::error!(%scope, "cannot write the freeze to guard_dir: {cause}");
            }
            if guarded.is_ok() || committed.is_ok() {
                break;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        drop(reasons);
        self.changed.notify_waiters();
        tracing::error!(%scope, ?reason, "frozen; `twinsignd unfreeze {scope}` lifts it");
    }

    /// Must not be cancelled.
    pub async fn remove(&self, scope: &Scope) -> Reply<()> {
        let mut reasons = self.reasons.write().await;
        if !reasons.contains_key(scope) {
            return Err(Status::not_found(format!("`{scope}` is not frozen")));
        }
        let record = Event::Unfrozen { scope: scope.to_string() };
        self.store
            .commit(vec![Change::Unfreeze { scope: scope.to_string() }, record.into()])
            .await?;
        block_in_place(|| self.guard_dir.remove(scope))
            .map_err(|cause| Status::unavailable(format!("cannot write to guard_dir: {cause}")))?;
        reasons.remove(scope);
        tracing::warn!(%scope, "unfrozen by the operator");
        Ok(())
    }
}

fn changes(scope: &Scope, by: &FrozenBy, reason: &str) -> Vec<Change> {
    let (by, client) = match by {
        FrozenBy::Operator => (Freezer::Operator, None),
        FrozenBy::Client(client) => (Freezer::Client, Some(client.clone())),
        FrozenBy::FailedCheck => (Freezer::FailedCheck, None),
        FrozenBy::Rollback => (Freezer::Rollback, None),
        FrozenBy::GuardDir => (Freezer::GuardDir, None),
    };
    let record = Event::Frozen { scope: scope.to_string(), by, client };
    vec![Change::Freeze { scope: scope.to_string(), reason: reason.into() }, record.into()]
}
