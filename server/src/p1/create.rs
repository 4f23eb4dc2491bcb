//! Key generation at P1.
//!
//! P1 stores its share as pending before it sends the message that lets P2 finish. So after a
//! crash either P2 has the key too, and a retry confirms it, or it has not, and a retry replaces it.

use std::sync::Arc;

use tonic::Code;
use twinsign_core::api::CreateKeyRequest;
use twinsign_core::protocol::{Role, generate_key};
use twinsign_proto::v1::{self, run_request};

use super::P1;
use crate::compute::{Priority, rng};
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::{Key, NameLock, Slot, name_taken};
use crate::link::PeerConnection;
use crate::{Reply, invalid};

impl P1 {
    /// Must not be cancelled, because it holds the name until its commits are made.
    pub async fn create_key(
        &self,
        client: &Client,
        message: &v1::CreateKeyRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.session.node;
        let request = &CreateKeyRequest::try_from(message).map_err(invalid)?;
        let approval = message.approval.as_ref();
        let authorised = node.clients.authorise(Some(client), request.terms(), approval)?;
        node.freezes.check(&[Scope::All, self.session.peer_scope()]).await?;
        let claim = node.requests.claim(&authorised).await?;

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
            (Ok(key), _) => key,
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
        // An interrupted request may have asked for another kind of key under this name.
        let as_asked = key.info.spec == request.spec;
        let mut changes =
            vec![node.keys.put(&lock, &key, true)?, authorised.record_of_creating(&key.info)];
        changes.extend(node.requests.bind(&claim, &[])?.filter(|_| as_asked));
        node.store.commit(changes).await?;
        tracing::info!(key = %request.key, client = %client.name, "created a key");
        self.supply.top_up(&key);
        if as_asked { Ok(key) } else { Err(name_taken(&request.key)) }
    }

    async fn generate(
        &self,
        peer: &PeerConnection,
        lock: &NameLock,
        request: &CreateKeyRequest,
        message: &v1::CreateKeyRequest,
    ) -> Reply<Arc<Key>> {
        let node = &self.session.node;
        let mut conversation = peer.converse().await?;
        conversation.begin(run_request::Frame::Keygen(message.clone())).await?;
        let start =
            generate_key(&self.session.pair(), Role::P1, &request.key, request.spec, &mut rng());
        let (key, opening) = conversation.run("keygen", Priority::Foreground, start).await?;

        let key = Key::from(key);
        node.store.commit(vec![node.keys.put(lock, &key, false)?]).await?;
        conversation.send_message(opening).await?;
        conversation.finished().await?;
        Ok(Arc::new(key))
    }
}
