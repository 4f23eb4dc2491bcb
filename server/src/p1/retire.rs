use std::sync::Arc;

use futures_util::future::try_join_all;
use tonic::Status;
use twinsign_core::api::Action;
use twinsign_core::key::KeyState;
use twinsign_proto::v1;

use super::P1;
use super::canvass::canvass;
use crate::Reply;
use crate::config::Client;
use crate::keys::Key;
use crate::link::PeerConnection;

impl P1 {
    /// The others go first, so that if all refuse, nothing changes here. Must not be cancelled.
    pub async fn set_key_state(
        &self,
        client: &Client,
        message: &v1::SetKeyStateRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.node;
        let (authorised, claim) = node.admit_change(Some(client), message).await?;
        let (name, action) = (&authorised.terms().key, &authorised.terms().action);
        self.key(name).await?;
        let held = node.keys.lock_confirmed(name).await?;
        let (new, info) = (node.plan_state(&held.1, &authorised).await?, &held.1.info);
        if let Action::SetKeyState { state: KeyState::Deleted, .. } = action {
            // A party that missed the waiting period as well could never catch up.
            try_join_all(
                node.others_of(info).map(|party| self.connection_to(party)).collect::<Vec<_>>(),
            )
            .await?;
        }

        let (parties, needed) = (info.parties.len(), action.parties_needed(info.parties.len()));
        let tell = |peer| follow_state(peer, message);
        let answers =
            canvass(self.cosigners_of(info), tell, |given| given.len() + 1 >= needed).await;
        if answers.given.is_empty() {
            return Err(answers.shortfall(parties == 2));
        }
        let key = node.change_state(&held, new, &authorised, Some(&claim)).await?;
        let done = answers.given.len() + 1;
        if done < needed {
            let cause = answers.shortfall(false);
            let text = format!(
                "only {done} parties made the change, and it takes {needed}: {}",
                cause.message()
            );
            return Err(Status::new(cause.code(), text));
        }
        Ok(key)
    }
}

async fn follow_state(peer: PeerConnection, message: &v1::SetKeyStateRequest) -> Reply<()> {
    let request = v1::FollowStateRequest { request: Some(message.clone()) };
    peer.call(|mut stub| async move { stub.follow_state(request).await }).await.map(drop)
}
