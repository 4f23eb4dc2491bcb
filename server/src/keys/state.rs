//! Disabling, enabling and deleting. Each party applies these rules by its own clock.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;
use tonic::Status;
use twinsign_client::process::unix_time;
use twinsign_core::api::{Action, Approval, Name};
use twinsign_core::audit::Event;
use twinsign_core::key::KeyState;

use super::{Key, NameLock, Slot};
use crate::Reply;
use crate::authorise::Authorised;
use crate::freeze::Scope;
use crate::node::Node;
use crate::requests::Claim;
use crate::store::Change;
use twinsign_client::files;

const MIRROR_PREFIX: &str = "state.";

/// A key's state, which is also kept in the guard directory so that no restore undoes it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct NewState {
    #[serde(with = "hex")]
    key_id: [u8; 16],
    state: KeyState,
    version: u64,
    deletable_at: u64,
}

impl NewState {
    fn applied_to(self, key: &Key) -> Key {
        let mut changed = Key { deletable_at: self.deletable_at, ..key.revised() };
        (changed.info.state, changed.info.state_version) = (self.state, self.version);
        if self.state == KeyState::Deleted {
            (changed.share, changed.next) = (None, None);
        }
        changed
    }
}

impl Node {
    /// Refuses a change that is not allowed now. It changes nothing.
    pub async fn plan_state(&self, key: &Key, authorised: &Authorised) -> Reply<NewState> {
        let Action::SetKeyState { state, state_version: version } = authorised.terms().action
        else {
            return Err(Status::internal("not a change of state"));
        };
        let (name, old, now) = (&key.info.name, key.info.state, unix_time());
        let refuse =
            |cause: String| Err(Status::failed_precondition(format!("key {name} {cause}")));
        if state != KeyState::Disabled {
            self.freezes.check(&[Scope::All, Scope::Key(name.clone())]).await?;
        }
        let next = key.info.state_version + 1;
        if version > next.max(1000 * (now + Approval::MAX_LIFETIME_SECONDS)) {
            return Err(Status::invalid_argument(
                "`state_version` is over an hour ahead; check the clocks",
            ));
        }
        // Enabling names the very state that it ends, so no clock lets it outrank a later disable.
        let fresh = if state == KeyState::Enabled { version == next } else { version >= next };
        if !fresh && (version, state) != (key.info.state_version, old) {
            return refuse(format!(
                "is at state version {}, so this change is stale",
                key.info.state_version
            ));
        }
        let deletable_at = match (old, state) {
            (KeyState::Deleted, KeyState::Deleted) => 0,
            (KeyState::Deleted, _) => return refuse("is deleted, which is final".into()),
            (KeyState::PendingDeletion, KeyState::PendingDeletion) => key.deletable_at,
            (_, KeyState::PendingDeletion) => now + self.deletion_wait_seconds,
            (KeyState::PendingDeletion, KeyState::Deleted) if now >= key.deletable_at => 0,
            (KeyState::PendingDeletion, KeyState::Deleted) => {
                return refuse(format!("can be deleted in {} seconds", key.deletable_at - now));
            }
            (_, KeyState::Deleted) => {
                return refuse("must first go through the waiting period for deletion".into());
            }
            (_, KeyState::Enabled | KeyState::Disabled) => 0,
        };
        Ok(NewState { key_id: key.info.id, state, version, deletable_at })
    }

    pub async fn change_state(
        &self,
        (lock, key): &(NameLock, Arc<Key>),
        new: NewState,
        authorised: &Authorised,
        claim: Option<&Claim>,
    ) -> Reply<Arc<Key>> {
        let mirror = || files::replace(&self.mirror_of(&key.info.name), &serde_json::to_vec(&new)?);
        block_in_place(mirror)
            .map_err(|cause| Status::unavailable(format!("cannot write to guard_dir: {cause}")))?;
        let act = authorised.record(|client, request| Event::KeyStateChanged { client, request });
        let bind = claim.map(|claim| self.requests.bind(claim, &[])).transpose()?.flatten();
        let changed = self.apply_state(lock, key, new, act, bind).await?;
        authorised.log(&format!("the key is now {}", new.state));
        // A full backup folder must not stop a key from being disabled. `status` will show it.
        self.back_up(&changed).ok();
        Ok(changed)
    }

    async fn apply_state(
        &self,
        lock: &NameLock,
        key: &Key,
        new: NewState,
        act: Event,
        bind: Option<Change>,
    ) -> Reply<Arc<Key>> {
        let also = bind.into_iter().chain([act.clone().into()]).collect();
        // A party that has missed an enabling can follow it only from the state that it ended.
        let mut acts = if new.state == KeyState::Enabled { key.acts.to_vec() } else { Vec::new() };
        if acts.is_empty() || new.version != key.info.state_version {
            acts.truncate(Key::MAX_ACTS - 1);
            acts.push(act);
        }
        let changed = Key { acts: acts.into(), ..new.applied_to(key) };
        let changed = self.keys.put(lock, changed, also).await?;
        if new.state == KeyState::Deleted {
            self.erase_epoch(key);
        }
        Ok(changed)
    }

    /// At start: applies the states that a restored database has missed.
    pub async fn catch_up_with_guard_dir(&self) -> anyhow::Result<()> {
        for entry in fs::read_dir(&self.guard_dir)? {
            let (path, file_name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let Some(name) = file_name.to_str().and_then(|name| name.strip_prefix(MIRROR_PREFIX))
            else {
                continue;
            };
            let read = || {
                anyhow::Ok((
                    name.parse::<Name>()?,
                    serde_json::from_slice::<NewState>(&fs::read(&path)?)?,
                ))
            };
            let (name, new) = read().with_context(|| path.display().to_string())?;
            let (lock, slot) = self.keys.lock(&name).await?;
            let is_behind =
                |key: &&Arc<Key>| key.info.id == new.key_id && key.info.state_version < new.version;
            let Some(key) = slot.key().filter(is_behind) else { continue };
            let record = Event::KeyRestored { key: name, epoch: key.info.epoch, state: new.state };
            if matches!(slot, Slot::Pending(_)) && new.state != KeyState::Deleted {
                self.keys.put_pending(&lock, &new.applied_to(key), vec![record.into()]).await?;
            } else {
                self.apply_state(&lock, key, new, record, None).await?;
            }
        }
        Ok(())
    }

    fn mirror_of(&self, key: &Name) -> PathBuf {
        self.guard_dir.join(format!("{MIRROR_PREFIX}{key}"))
    }
}
