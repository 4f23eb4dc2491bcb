//! A new key at P1, generated or imported.
//!
//! P1 stores its share as pending before it sends the message that lets P2 finish. So after a
//! crash either P2 has the key too, and a retry confirms it, or it has not, and a retry replaces it.

use std::sync::Arc;

use tonic::Code;
use twinsign_core::api::Terms;
use twinsign_proto::v1::{self, run_request};

use super::P1;
use crate::Reply;
use crate::compute::Priority;
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::{Key, NameLock, Slot, name_taken};
use crate::link::PeerConnection;
use crate::new_key::is_as_asked;

impl P1 {
    /// Must not be cancelled, because it holds the name until its commits are made.
    pub async fn create_key(
        &self,
        client: &Client,
        message: &v1::CreateKeyRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.session.node;
        let (authorised, claim) = self.session.admit_change(Some(client), message).await?;
        let request = authorised.terms();
        node.freezes.check(&[Scope::All]).await?;

        let (lock, pending) = match node.keys.lock(&request.key).await? {
            (_, Slot::Confirmed(key)) if claim.earlier.is_some() => return Ok(key),
            (_, Slot::Confirmed(_)) => return Err(name_taken(&request.key)),
            (lock, Slot::Pending(key)) => (lock, Some(key)),
            (lock, Slot::Free) => (lock, None),
        };
        let peer = self.link.connection().await?;
        let generated = tokio::select! {
            generated = self.generate(&peer, &lock, request, message) => generated,
            lost = peer.lost() => Err(lost),
        };
        let key = match (generated, pending) {
            (Ok(key), replaced) => {
                replaced.inspect(|replaced| node.erase_epoch(replaced));
                key
            }
            (Err(refusal), Some(key)) if refusal.code() == Code::AlreadyExists => {
                match self.peer_receipt(std::slice::from_ref(&key.info), &rand::random()).await {
                    Ok(_) => key,
                    Err(missing) if missing.code() == Code::NotFound => return Err(refusal),
                    Err(other) => return Err(other),
                }
            }
            (Err(refusal), _) => return Err(refusal),
        };

        node.freezes.check(&[Scope::All]).await?;
        node.back_up(&key)?;
        // An interrupted request may have asked for another key under this name.
        let as_asked = is_as_asked(&key.info, request);
        let mut also = vec![authorised.record_of_creating(&key.info)];
        also.extend(node.requests.bind(&claim, &[])?.filter(|_| as_asked));
        self.session.bar_older_setups(&key.info);
        let key = node.keys.put(&lock, Key::clone(&key), also).await?;
        authorised.log("created a key");
        self.supply.top_up(&key);
        if as_asked { Ok(key) } else { Err(name_taken(&request.key)) }
    }

    async fn generate(
        &self,
        peer: &PeerConnection,
        lock: &NameLock,
        request: &Terms,
        message: &v1::CreateKeyRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.session.node;
        let start = self.session.start_new_key(request, message)?;
        let mut conversation = peer.converse().await?;
        conversation.begin(run_request::Frame::Keygen(message.clone())).await?;
        let (key, opening) = conversation.run("keygen", Priority::Foreground, start).await?;

        let key = Key::from(key);
        node.keys.put_pending(lock, &key).await?;
        conversation.send_message(opening).await?;
        conversation.finished().await?;
        Ok(Arc::new(key))
    }
}
