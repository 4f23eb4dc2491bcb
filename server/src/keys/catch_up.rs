//! How a party that has missed the end of a refresh, or a change of state, learns of it from a peer.
//! It takes the peer's word for nothing: an epoch comes with every party's signature, and a state
//! with the client's approval.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::api::{Certificate, Name};
use twinsign_core::audit::Event;
use twinsign_core::key::KeyInfo;
use twinsign_core::protocol::Abort;
use twinsign_proto::{KeyChange, v1};

use super::{Key, NameLock, Slot};
use crate::authorise::Authorised;
use crate::node::Node;
use crate::peer::Peer;
use crate::session::Session;
use crate::store::Change;
use crate::{Reply, invalid};

impl Key {
    pub fn standing(&self) -> v1::Standing {
        let changes = self.acts.iter().filter_map(Event::act);
        v1::Standing {
            key_name: self.info.name.to_string(),
            epoch: self.info.epoch.0.into(),
            state_version: self.info.state_version.cast_signed(),
            certificate: self.certificate.0.clone(),
            changes: changes.filter_map(v1::SetKeyStateRequest::of).collect(),
        }
    }
}

pub fn differ(a: &v1::Standing, b: &v1::Standing) -> bool {
    (&a.epoch, a.state_version) != (&b.epoch, b.state_version)
}

/// Comes before any protocol check, so that a restored party is never taken for a cheat.
pub fn other_epoch(session: &Session, key: &KeyInfo, theirs: &[u8]) -> Status {
    let mend = match key.parties.len() {
        2 => "restore one party's backup of the other's epoch, with --replace",
        _ => "`twinsign key replace` gives the one that is behind a new share",
    };
    Status::out_of_range(format!(
        "the shares of key {} do not match: {} has epoch {} and {} has epoch {}; {mend}",
        key.name,
        session.peer.name,
        hex::encode(&theirs[..theirs.len().min(16)]),
        session.node.me.name,
        key.epoch
    ))
}

impl Session {
    pub async fn standing(&self, name: &Name) -> Reply<v1::Standing> {
        Ok(match self.node.keys.slot(name).await? {
            Slot::Confirmed(key) if self.shares(&key.info) => key.standing(),
            _ => v1::Standing { key_name: name.to_string(), ..Default::default() },
        })
    }

    /// Follows the peer where it is ahead, and gives our standing then. Must not be cancelled.
    pub async fn catch_up_with(&self, theirs: &v1::Standing) -> Reply<v1::Standing> {
        let name = theirs.key_name.parse().map_err(invalid)?;
        let ours = self.standing(&name).await?;
        if !differ(&ours, theirs) {
            return Ok(ours);
        }
        if ours.epoch != theirs.epoch && !theirs.certificate.is_empty() {
            let (lock, slot) = self.node.keys.lock(&name).await?;
            self.follow_epoch(&lock, slot, theirs).await?;
        }
        if let Err(refusal) = self.follow_missed_changes(&name, &theirs.changes).await {
            tracing::warn!(key = %name, "cannot catch up with {}: {}", self.peer.name, refusal.message());
        }
        self.standing(&name).await
    }

    /// If the peer shows every party's signature on the share that waits here, that share takes over.
    pub async fn follow_epoch(
        &self,
        lock: &NameLock,
        slot: Slot,
        theirs: &v1::Standing,
    ) -> Reply<Slot> {
        let is_shown = |key: &Key| {
            theirs.epoch == key.info.epoch.0
                && !theirs.certificate.is_empty()
                && self.shares(&key.info)
        };
        let Some(mut key) = slot.waiting().filter(is_shown) else { return Ok(slot) };
        // Others may have dropped this share on the leader's word, so only one of them, by holding
        // on to it, can show that the word was false.
        let is_leader = key.info.parties.first() == Some(&self.peer.name);
        if is_leader && slot.key().is_some_and(|held| held.disowned) {
            return Ok(slot);
        }
        key.certificate = Certificate(theirs.certificate.clone());
        let checked = key.certificate.check(&self.node.deployment, &key.info, key.share()?);
        self.judge("a new epoch", checked.map_err(Abort::Cheat)).await?;
        let also = match &slot {
            Slot::Pending(pending) => pending.acts.iter().cloned().map(Into::into).collect(),
            _ => Vec::new(),
        };
        self.node.enter_epoch(lock, &slot, key, also).await.map(Slot::Confirmed)
    }

    /// A pair changes a state together or not at all. With more parties one may have been down.
    async fn follow_missed_changes(
        &self,
        name: &Name,
        changes: &[v1::SetKeyStateRequest],
    ) -> Reply<()> {
        let has_missed = |key: &Key, change: &v1::SetKeyStateRequest| {
            key.info.parties.len() > 2
                && key.info.state_version.cast_signed() < change.state_version
                && change.name == name.as_str()
        };
        let (node, changes) = (&self.node, &changes[..changes.len().min(Key::MAX_ACTS)]);
        if !self
            .key(name)
            .await
            .is_ok_and(|key| changes.iter().any(|change| has_missed(&key, change)))
        {
            return Ok(());
        }
        self.peer.changes_shown.lock().insert(name.clone(), changes.iter().map(outcome).collect());
        for change in changes {
            let held = node.keys.lock_confirmed(name).await?;
            if has_missed(&held.1, change) {
                let authorised = node.authorise_missed(name, change).await?;
                let new = node.plan_state(&held.1, &authorised).await?;
                node.change_state(&held, new, &authorised, None).await?;
            }
        }
        node.peers.iter().for_each(|peer| _ = peer.changes_shown.lock().remove(name));
        Ok(())
    }
}

fn outcome(change: &v1::SetKeyStateRequest) -> (i32, i64) {
    (change.state, change.state_version)
}

impl Node {
    /// One peer may have kept an approval that nobody acted on. So one that has expired counts only
    /// once two peers have shown it.
    async fn authorise_missed(
        &self,
        name: &Name,
        change: &v1::SetKeyStateRequest,
    ) -> Reply<Authorised> {
        let has_shown = |peer: &&Arc<Peer>| {
            peer.changes_shown
                .lock()
                .get(name)
                .is_some_and(|shown| shown.contains(&outcome(change)))
        };
        let (terms, approval) = (change.terms().map_err(invalid)?, change.approval());
        let authorised = match self.peers.iter().filter(has_shown).count() {
            2.. => self.clients.authorise_however_late(terms, approval)?,
            _ => self.clients.authorise(None, terms, approval)?,
        };
        self.check_client_not_frozen(authorised.client()).await.map(|()| authorised)
    }

    /// Puts `key`, whose epoch every party has signed, in the place of what we hold.
    pub async fn enter_epoch(
        &self,
        lock: &NameLock,
        held: &Slot,
        key: Key,
        mut also: Vec<Change>,
    ) -> Reply<Arc<Key>> {
        if let Slot::Confirmed(_) = held {
            also.push(
                Event::OldShareErased { key: key.info.name.clone(), epoch: key.info.epoch }.into(),
            );
        }
        let key = self.keys.put(lock, key, also).await?;
        // Every party has just signed it.
        self.peers.iter().for_each(|peer| _ = peer.out_of_step.lock().remove(&key.info.name));
        if let Some(old) = held.key().filter(|old| old.info.epoch != key.info.epoch) {
            self.erase_epoch(old);
        }
        Ok(key)
    }
}
