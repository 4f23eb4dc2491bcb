//! P2's side of a new key, a refresh and a change of state. None of these may be cancelled.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::audit::Event;
use twinsign_core::protocol::{Role, refresh_key};
use twinsign_proto::v1;

use super::epoch;
use crate::Reply;
use crate::compute::{Priority, rng};
use crate::freeze::Scope;
use crate::keys::{Key, Slot};
use crate::link::Conversation;
use crate::session::Session;

type Stream = Conversation<v1::RunResponse, v1::RunRequest>;

pub async fn create(
    session: &Session,
    conversation: &mut Stream,
    message: &v1::CreateKeyRequest,
) -> Reply<()> {
    let node = &session.node;
    let (authorised, claim) = session.admit_change(None, message).await?;
    node.freezes.check(&[Scope::All]).await?;

    // Held from before our first message until our commit. So when P1 hears from us, no earlier
    // run for this name can still succeed, and it may replace its pending share.
    let name = &authorised.terms().key;
    let (lock, slot) = node.keys.lock(name).await?;
    if let Slot::Confirmed(_) = slot {
        return Err(Status::already_exists(format!(
            "it holds a share of another key named {name}; if {} has lost its own, restore it \
             from a backup, and otherwise choose another name",
            session.peer.name
        )));
    }
    let start = session.start_new_key(authorised.terms(), message)?;
    let (key, last) = conversation.run("keygen", Priority::Foreground, start).await?;

    node.freezes.check(&[Scope::All]).await?;
    let key = Key::from(key);
    node.back_up(&key)?;
    let mut also = vec![authorised.record_of_creating(&key.info)];
    also.extend(node.requests.bind(&claim, &[])?);
    session.bar_older_setups(&key.info);
    node.keys.put(&lock, key, also).await?;
    authorised.log("created a key");
    conversation.finish(last, None).await
}

pub async fn refresh(
    session: &Session,
    conversation: &mut Stream,
    message: &v1::RefreshKeyRequest,
    held: &v1::HeldEpoch,
) -> Reply<()> {
    let node = &session.node;
    let (authorised, claim) = session.admit_change(None, message).await?;
    let (lock, key) = node.keys.lock_confirmed(&authorised.terms().key).await?;
    let old = epoch::follow(session, &lock, key, held).await?;
    authorised.check_refreshes(&old)?;
    session.check_not_frozen_for(&old).await?;

    let start = session
        .judge(
            "a refresh",
            refresh_key(&session.pair(), Role::P2, &old.info, old.share()?, &mut rng()),
        )
        .await?;
    let (next, last) = conversation.run("a refresh", Priority::Foreground, start).await?;
    session.check_not_frozen_for(&old).await?;
    let (epoch, share) = (next.info.epoch, Arc::new(next.share));
    node.back_up_next(&old, &old.in_epoch_of(share.clone()))?;

    // P1 has just named the old epoch, so it never switched to one that this replaces.
    let mut also =
        vec![authorised.record(|client, request| Event::KeyRefreshed { client, request, epoch })];
    also.extend(node.requests.bind(&claim, &[])?);
    also.push(session.renew_setups_for(&next.info));
    node.keys.put(&lock, Key { next: Some(share), ..Key::clone(&old) }, also).await?;
    authorised.log(&format!("stored its share of epoch {epoch}"));
    conversation.finish(last, Some(node.held_epoch(&next.info))).await
}

pub async fn follow_state(session: &Session, message: &v1::SetKeyStateRequest) -> Reply<()> {
    let node = &session.node;
    let (authorised, claim) = session.admit_change(None, message).await?;
    let held = node.keys.lock_confirmed(&authorised.terms().key).await?;
    let new = node.plan_state(&held.1, &authorised).await?;
    node.change_state(&held, new, &authorised, &claim).await.map(drop)
}
