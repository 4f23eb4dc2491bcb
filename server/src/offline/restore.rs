use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use twinsign_client::config::read_identity;
use twinsign_client::process::unix_time;
use twinsign_core::api::{IdentityKey, Name};
use twinsign_core::audit::Event;
use twinsign_core::backup::ShareBackup;
use twinsign_core::key::{Epoch, KeyInfo, KeyState};

use super::{Found, open, plain};
use crate::config::{Config, Overrides};
use crate::keys::{Key, Slot};
use crate::node::Node;
use crate::seal::SealingKey;
use crate::store::Change;

pub struct Restored {
    pub key: KeyInfo,
    /// A refresh whose end the backups do not show. It takes over if another party is in it.
    pub waiting: Option<Epoch>,
    /// False if the backups do not show that the key was ever finished. Any other party can.
    pub confirmed: bool,
}

/// Puts back the newest backup of each key that the database lacks, and first the party's own
/// files if there is no config at `config_file`. Gives the keys that it restored.
///
/// With `replace`, a key that is in another epoch, or deleted, goes back to its backup too.
pub async fn restore(
    config_file: &Path,
    overrides: &Overrides,
    found: Found,
    replace: bool,
) -> Result<Vec<Restored>> {
    if !config_file.exists() {
        let absent = || {
            format!(
                "there is no {}, and no party.*.age among the backups to make it from",
                config_file.display()
            )
        };
        let party = found.parties.first().with_context(absent)?;
        check_owner(&found, &party.deployment, &party.party, party.identity_key()?)?;
        party.unpack(config_file)?;
    }
    let config = Config::load(config_file, overrides)?;
    check_owner(
        &found,
        &config.deployment,
        &config.name,
        read_identity(&config.identity)?.public(),
    )?;
    if !config.master_key.exists() && !config.data_dir.join(crate::store::FILE_NAME).exists() {
        SealingKey::create_master(&config.master_key)?;
    }

    let (node, _lock) = open(&config).await?;
    // First, so that no crash leaves keys without it. A new host has no guard directory to tell it.
    if config.has_window_caps() && node.store.confirmed_key_count().await? == 0 {
        node.freeze_caps("this party was restored from backups").await;
    }
    let restored = restore_keys(&node, found, replace).await;
    node.store.close().await;
    restored
}

fn check_owner(
    found: &Found,
    deployment: &Name,
    party: &Name,
    identity: IdentityKey,
) -> Result<()> {
    for (path, ShareBackup { label, .. }) in &found.shares {
        let (path, theirs) = (path.display(), (&label.party, &label.deployment));
        ensure!(
            theirs == (party, deployment),
            "{path} is a backup of {} in deployment {}, not of {party} in {deployment}",
            theirs.0,
            theirs.1
        );
        ensure!(label.identity_key == identity, "{path} is not signed by this party's identity");
    }
    Ok(())
}

async fn restore_keys(node: &Node, found: Found, replace: bool) -> Result<Vec<Restored>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (path, backup) in found.shares {
        by_name.entry(backup.label.key.name.clone()).or_default().push((path, backup));
    }
    let (mut changes, mut restored) = (Vec::new(), Vec::new());
    for (name, backups) in by_name {
        let (path, mut key, is_finished) = newest(backups);
        let confirmed = is_finished || replace;
        if let (_, Slot::Confirmed(held)) = node.keys.lock(&name).await.map_err(plain)? {
            let (path, epoch) = (path.display(), key.info.epoch);
            if !confirmed {
                continue;
            }
            ensure!(
                held.info.id == key.info.id,
                "{path} is of another key than the {name} in the database"
            );
            let deleted = held.info.state == KeyState::Deleted;
            if key.share.is_none()
                || (deleted && !replace)
                || (!deleted && held.info.epoch == epoch)
            {
                continue;
            }
            ensure!(
                replace,
                "{path} is of epoch {epoch}, and the database holds key {name} in epoch {}; \
                 if the other parties are in the first, restore that one file with --replace",
                held.info.epoch
            );
            // So that this can be undone.
            node.back_up(&held).map_err(plain)?;
            // The key's state is not the backup's to change.
            let state = if deleted { KeyState::Disabled } else { held.info.state };
            key = Key {
                info: KeyInfo { epoch, state, ..held.info.clone() },
                share: key.share,
                next: None,
                certificate: key.certificate,
                disowned: false,
                ..held.revised()
            };
        }
        if key.info.state == KeyState::PendingDeletion {
            key.deletable_at = unix_time() + node.deletion_wait_seconds;
        }
        changes.push(node.keys.seal(&key, confirmed).map_err(plain)?);
        changes.push(
            Event::KeyRestored { key: name, epoch: key.info.epoch, state: key.info.state }.into(),
        );
        let waiting = key.next.map(|share| share.epoch(&key.info));
        restored.push(Restored { key: key.info, waiting, confirmed });
    }
    if !changes.is_empty() {
        // This database may be from before a refresh, whose new share must not meet an old setup.
        changes.push(Change::DeletePairSetups);
        node.store.commit(changes).await?;
    }
    Ok(restored)
}

/// From one key's backups, newest first: what was last current, with any refresh that waited on it.
/// Says too whether the key is known to have been finished.
fn newest(mut backups: Vec<(PathBuf, ShareBackup)>) -> (PathBuf, Key, bool) {
    // A refresh may begin before the epoch that it ends has got its second backup.
    let is_built_on = |epoch| backups.iter().any(|(_, each)| each.label.waiting_on == Some(epoch));
    let current = backups.iter().position(|(_, ShareBackup { label, .. })| {
        label.waiting_on.is_none() || is_built_on(label.key.epoch)
    });
    let (path, ShareBackup { label, share }) = backups.remove(current.unwrap_or(0));
    let waiting =
        backups.into_iter().find(|(_, backup)| backup.label.waiting_on == Some(label.key.epoch));
    let next =
        waiting.and_then(|(_, backup)| backup.share).filter(|_| share.is_some()).map(Arc::new);
    let confirmed = current.is_some() || label.waiting_on != Some(Epoch::default());
    let key = Key {
        // No backup says whether the leader had disowned it, so we wait for another follower's word.
        disowned: label.key.parties.len() > 2 && (next.is_some() || !confirmed),
        info: label.key,
        share: share.map(Arc::new),
        next,
        certificate: label.certificate,
        acts: Arc::default(),
        revision: label.revision,
        deletable_at: 0,
    };
    (path, key, confirmed)
}
