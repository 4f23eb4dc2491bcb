use std::sync::Arc;

use twinsign_proto::v1;

use super::P1;
use crate::Reply;
use crate::config::Client;
use crate::keys::Key;

impl P1 {
    /// P2 goes first, so that its refusal changes nothing here. Must not be cancelled.
    pub async fn set_key_state(
        &self,
        client: &Client,
        message: &v1::SetKeyStateRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.session.node;
        let (authorised, claim) = self.session.admit_change(Some(client), message).await?;
        let held = node.keys.lock_confirmed(&authorised.terms().key).await?;
        let new = node.plan_state(&held.1, &authorised).await?;

        let request = v1::FollowStateRequest { request: Some(message.clone()) };
        self.link
            .connection()
            .await?
            .call(|mut stub| async move { stub.follow_state(request).await })
            .await?;
        let key = node.change_state(&held, new, &authorised, &claim).await?;
        if key.share.is_none() {
            self.supply.forget(&key);
        }
        self.supply.top_up(&key);
        Ok(key)
    }
}
