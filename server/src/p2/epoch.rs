//! Keeps P2 in the epoch that P1 is in.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::Invalid;
use twinsign_core::audit::Event;
use twinsign_core::key::Epoch;
use twinsign_proto::v1;

use crate::keys::{Key, NameLock};
use crate::session::Session;
use crate::{Reply, invalid};

/// The key in the epoch that P1 names. Must not be cancelled, because that may end a refresh.
pub async fn key_in_epoch(session: &Session, held: &v1::HeldEpoch) -> Reply<Arc<Key>> {
    let key = session.key(&held.key_name.parse().map_err(invalid)?).await?;
    if held.epoch == key.info.epoch.0 {
        return Ok(key);
    }
    let (lock, key) = session.node.keys.lock_confirmed(&key.info.name).await?;
    follow(session, &lock, key, held).await
}

/// If P1 has signed the epoch that we hold in waiting, that one takes over and the old one goes.
pub async fn follow(
    session: &Session,
    lock: &NameLock,
    key: Arc<Key>,
    held: &v1::HeldEpoch,
) -> Reply<Arc<Key>> {
    let epoch = Epoch(Invalid::unless_sized("an epoch", &held.epoch).map_err(invalid)?);
    let next = key.next.clone().map(|share| key.in_epoch_of(share));
    let Some(next) = next.filter(|next| next.info.epoch == epoch) else {
        return check_epoch(session, &key, epoch).map(|()| key);
    };
    session.check_epoch_signature(&next.info, held).await?;
    let record = Event::OldShareErased { key: key.info.name.clone(), epoch };
    let next = session.node.keys.put(lock, next, vec![record.into()]).await?;
    session.node.erase_epoch(&key);
    Ok(next)
}

/// Comes before any protocol check, so that a restored party is never taken for a cheat.
pub fn check_epoch(session: &Session, key: &Key, theirs: Epoch) -> Reply<()> {
    if theirs == key.info.epoch {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "the shares of key {} do not match: {} has epoch {theirs} and {} has epoch {}; \
         restore one party's backup of the other's epoch, with --replace",
        key.info.name, session.peer.name, session.node.me.name, key.info.epoch
    )))
}
