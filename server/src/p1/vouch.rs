//! Gathers the parties' receipts for key details.

use tonic::{Code, Status};
use twinsign_core::api::{Name, Receipt, Statement};
use twinsign_core::key::KeyInfo;
use twinsign_proto::{required, v1};

use super::canvass::canvass;
use super::{Cosigner, P1};
use crate::Reply;
use crate::link::PeerConnection;

/// Receipts that leave some key short.
pub struct Shortfall {
    pub cause: Status,
    pub keys: Vec<Name>,
}

impl From<Shortfall> for Status {
    fn from(shortfall: Shortfall) -> Self {
        shortfall.cause
    }
}

impl P1 {
    /// For confirmed keys: ours, and those of the co-signers that answer. Each key gets `needed`.
    pub async fn receipts(
        &self,
        keys: &[KeyInfo],
        nonce: &[u8; 32],
        needed: usize,
    ) -> Result<Vec<v1::Receipt>, Shortfall> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let is_short = |key: &KeyInfo, given: &[(Name, Receipt)]| {
            1 + given.iter().filter(|(party, _)| key.parties.contains(party)).count() < needed
        };
        let is_enough = |given: &[_]| !keys.iter().any(|key| is_short(key, given));
        let concerned = self.cosigners.iter().map(AsRef::as_ref);
        let concerned =
            concerned.filter(|each: &&Cosigner| keys.iter().any(|key| each.session.shares(key)));
        let statement = Statement { deployment: &self.node.deployment, nonce, keys };
        let answers =
            canvass(concerned.collect(), |peer| receipt_of(peer, &statement), is_enough).await;
        if !is_enough(&answers.given) {
            let short = keys.iter().filter(|key| is_short(key, &answers.given));
            return Err(Shortfall {
                cause: answers.shortfall(keys.iter().all(|key| key.parties.len() == 2)),
                keys: short.map(|key| key.name.clone()).collect(),
            });
        }
        let theirs = answers.given.into_iter().map(|(_, receipt)| receipt);
        Ok([self.node.vouch(keys, nonce)].into_iter().chain(theirs).map(Into::into).collect())
    }

    /// Whether a co-signer is there, so that a key without a receipt says nothing of the others.
    pub fn can_list_in_part(&self) -> bool {
        self.node.peers.len() > 1
            && self.cosigners.iter().any(|each| each.link.impatient_connection().is_ok())
    }
}

/// If it does not vouch at first, one of us may have some catching up to do.
async fn receipt_of(peer: PeerConnection, statement: &Statement<'_>) -> Reply<Receipt> {
    let shared = statement.keys.iter().filter(|key| peer.session.shares(key));
    let names: Vec<_> = shared.map(|key| key.name.clone()).collect();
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
