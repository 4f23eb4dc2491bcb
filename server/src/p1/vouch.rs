//! Gathers the parties' receipts for key details.

use tonic::{Code, Status};
use twinsign_core::api::{Name, Receipt, Statement};
use twinsign_core::key::KeyInfo;
use twinsign_proto::{required, v1};

use super::canvass::canvass;
use super::{Cosigner, P1};
use crate::Reply;
use crate::link::PeerConnection;

impl P1 {
    /// For confirmed keys: ours, and those of the co-signers that answer. Each key gets `needed`.
    pub async fn receipts(
        &self,
        keys: &[KeyInfo],
        nonce: &[u8; 32],
        needed: usize,
    ) -> Reply<Vec<v1::Receipt>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let is_enough = |given: &[(Name, Receipt)]| {
            let vouchers = |key: &KeyInfo| {
                given.iter().filter(|(party, _)| key.parties.contains(party)).count()
            };
            keys.iter().all(|key| 1 + vouchers(key) >= needed)
        };
        let concerned = self.cosigners.iter().map(AsRef::as_ref);
        let concerned =
            concerned.filter(|each: &&Cosigner| keys.iter().any(|key| each.session.shares(key)));
        let statement = Statement { deployment: &self.node.deployment, nonce, keys };
        let answers =
            canvass(concerned.collect(), |each| receipt_of(each, &statement), is_enough).await;
        if !is_enough(&answers.given) {
            return Err(answers.shortfall(keys.iter().all(|key| key.parties.len() == 2)));
        }
        let theirs = answers.given.into_iter().map(|(_, receipt)| receipt);
        Ok([self.node.vouch(keys, nonce)].into_iter().chain(theirs).map(Into::into).collect())
    }
}

/// If it does not vouch at first, one of us may have some catching up to do.
async fn receipt_of(cosigner: &Cosigner, statement: &Statement<'_>) -> Reply<Receipt> {
    let shared = statement.keys.iter().filter(|key| cosigner.session.shares(key));
    let names: Vec<_> = shared.map(|key| key.name.clone()).collect();
    let peer = cosigner.link.connection().await?;
    match ask(&peer, &names, statement).await {
        Err(failure) if matches!(failure.code(), Code::NotFound | Code::OutOfRange) => {
            peer.settle_epochs(&names).await?;
            ask(&peer, &names, statement).await
        }
        result => result,
    }
}

/// P2 signs what it has stored under these names, so this passes only if that equals ours.
async fn ask(peer: &PeerConnection, names: &[Name], statement: &Statement<'_>) -> Reply<Receipt> {
    let key_names = names.iter().map(Name::to_string).collect();
    let request = v1::VouchRequest { key_names, nonce: statement.nonce.into() };
    let response = peer.call(|mut stub| async move { stub.vouch(request).await }).await?;

    let p2 = &peer.session.peer;
    let receipt = required("receipt", response.receipt).and_then(Receipt::try_from).ok();
    let is_true =
        |receipt: &Receipt| receipt.party == p2.name && statement.signed_by(&p2.identity, receipt);
    receipt.filter(is_true).ok_or_else(|| {
        Status::out_of_range(format!(
            "{} does not vouch for the same key details; if a change of state was cut short or a \
             party was restored, repeat the change or disable the key, and otherwise check its \
             identity key in the config",
            p2.name
        ))
    })
}
