use tonic::Status;
use twinsign_core::api::{Receipt, Statement};
use twinsign_core::key::KeyInfo;
use twinsign_proto::{required, v1};

use super::P1;
use crate::Reply;

impl P1 {
    /// Both parties' receipts for confirmed keys.
    pub async fn receipts(&self, keys: &[KeyInfo], nonce: &[u8; 32]) -> Reply<Vec<v1::Receipt>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let theirs = self.peer_receipt(keys, nonce).await?;
        Ok(vec![self.session.node.vouch(keys, nonce).into(), theirs.into()])
    }

    /// P2 signs what it has stored under these names, so this passes only if that equals ours.
    pub(super) async fn peer_receipt(&self, keys: &[KeyInfo], nonce: &[u8; 32]) -> Reply<Receipt> {
        let held = keys.iter().map(|key| self.session.node.held_epoch(key)).collect();
        let request = v1::VouchRequest { keys: held, nonce: nonce.into() };
        let peer = self.link.connection().await?;
        let response = peer.call(|mut stub| async move { stub.vouch(request).await }).await?;

        let statement = Statement { deployment: &self.session.node.deployment, nonce, keys };
        let receipt = required("receipt", response.receipt).and_then(Receipt::try_from).ok();
        receipt.filter(|receipt| statement.signed_by(&self.session.peer.identity, receipt)).ok_or_else(|| {
            Status::failed_precondition(format!(
                "{} does not vouch for the same key details; if a change of state was cut short or a \
                     party was restored, repeat the change or disable the key, and otherwise check its \
                     identity key in the config",
                self.session.peer.name
            ))
        })
    }
}
