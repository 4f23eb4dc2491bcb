//! Refresh at P1.
//!
//! P2 stores its new share beside the old one, and signs the new epoch. With that, and its own
//! backup, P1 holds both signatures and switches in one commit. Its next word about the key carries
//! its own signature, on which P2 switches too. A crash anywhere leaves an epoch that both have.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::audit::Event;
use twinsign_core::protocol::{Role, refresh_key};
use twinsign_proto::v1::{self, run_request};

use super::P1;
use crate::Reply;
use crate::compute::{Priority, rng};
use crate::config::Client;
use crate::keys::Key;
use crate::link::PeerConnection;

impl P1 {
    /// Must not be cancelled.
    pub async fn refresh_key(
        &self,
        client: &Client,
        message: &v1::RefreshKeyRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.session.node;
        let (authorised, claim) = self.session.admit_change(Some(client), message).await?;
        let (lock, old) = node.keys.lock_confirmed(&authorised.terms().key).await?;
        if claim.earlier.is_some() && authorised.check_refreshes(&old).is_err() {
            return Ok(old);
        }
        authorised.check_refreshes(&old)?;
        self.session.check_not_frozen_for(&old).await?;

        let peer = self.link.connection().await?;
        let new = tokio::select! {
            new = self.agree_on_next(&peer, &old, message) => new?,
            lost = peer.lost() => return Err(lost),
        };
        let (name, epoch) = (new.info.name.clone(), new.info.epoch);
        let mut also = vec![
            authorised.record(|client, request| Event::KeyRefreshed { client, request, epoch }),
            Event::OldShareErased { key: name.clone(), epoch }.into(),
        ];
        also.extend(node.requests.bind(&claim, &[])?);

        // Signatures under way finish in the old epoch, and later ones wait for the new.
        let _alone = self.use_of(&old.info).write().await;
        self.session.check_not_frozen_for(&old).await?;
        also.push(self.session.renew_setups_for(&new.info));
        let new = node.keys.put(&lock, new, also).await?;
        node.erase_epoch(&old);
        self.supply.forget(&old);
        self.supply.top_up(&new);
        authorised.log(&format!("refreshed a key to epoch {epoch}"));
        Ok(new)
    }

    /// Gives the key in its next epoch, which both parties have backed up.
    async fn agree_on_next(
        &self,
        peer: &PeerConnection,
        old: &Key,
        message: &v1::RefreshKeyRequest,
    ) -> Reply<Key> {
        let (session, node) = (&self.session, &self.session.node);
        let mut conversation = peer.converse().await?;
        let begin =
            v1::Refresh { request: Some(message.clone()), key: Some(node.held_epoch(&old.info)) };
        conversation.begin(run_request::Frame::Refresh(begin)).await?;
        let start = refresh_key(&session.pair(), Role::P1, &old.info, old.share()?, &mut rng());
        let start = session.judge("a refresh", start).await?;
        let (next, opening) = conversation.run("a refresh", Priority::Foreground, start).await?;
        conversation.send_message(opening).await?;

        let theirs = conversation.finished().await?.new_epoch.unwrap_or_default();
        if theirs.epoch != next.info.epoch.0 {
            return Err(Status::unavailable(format!(
                "{} reached another epoch, so nothing was changed",
                session.peer.name
            )));
        }
        session.check_epoch_signature(&next.info, &theirs).await?;
        let new = old.in_epoch_of(Arc::new(next.share));
        node.back_up(&new)?;
        Ok(new)
    }
}
