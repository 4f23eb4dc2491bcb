//! The checks on a client's request, which are the same in both roles.

use std::sync::Arc;

use twinsign_chains::Expansion;
use twinsign_core::api::{Name, SignRequest};
use twinsign_core::audit::Event;
use twinsign_core::key::{Deriver, Signature};
use twinsign_proto::{KeyChange, v1};

use crate::authorise::Authorised;
use crate::compute::Weight;
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::Key;
use crate::node::Node;
use crate::policy::Reservation;
use crate::requests::Claim;
use crate::{Reply, invalid};

/// A signing request that has passed every check, and holds its request id.
pub struct Signing {
    pub authorised: Authorised,
    pub key: Arc<Key>,
    pub expansion: Expansion,
    pub reservation: Option<Reservation>,
    pub claim: Claim,
    pub weight: Weight,
}

impl Signing {
    pub fn record(&self, released: &[Signature]) -> Event {
        let signatures =
            released.iter().map(|signature| hex::encode(signature.compact())).collect();
        let targets = if self.expansion.is_opaque() { &[][..] } else { &self.expansion.targets };
        let digests = targets.iter().map(|target| hex::encode(target.digest())).collect();
        self.authorised.record(|client, request| Event::Signed {
            client,
            request,
            signatures,
            digests,
        })
    }
}

impl Node {
    /// Decodes and authorises a signing request, and reserves its id and its amounts. It spends nothing.
    pub async fn admit(
        &self,
        caller: Option<&Client>,
        message: &v1::BatchSignRequest,
    ) -> Reply<Signing> {
        let request = SignRequest::try_from(message).map_err(invalid)?;
        let items = request.items();
        let terms = Weight::of_hashing(items).run(|| request.terms()).await;
        let mut authorised = self.clients.authorise(caller, terms, message.approval.as_ref())?;

        let key = self.keys.get(request.key()).await?;
        let curve = key.info.spec.scheme.curve;
        let expand = || Expansion::of(&mut Deriver::remembering(&key.info, &self.parents), items);
        let expansion = Weight::of_deriving(curve, items).run(expand).await.map_err(invalid)?;
        let weight = Weight::of_signing(curve, expansion.targets.len());
        self.clients.queue_more(&mut authorised, expansion.targets.len() - items.len())?;
        self.check_may_sign(&authorised).await?;
        let claim = self.requests.claim(&authorised).await?;
        let (client, is_counted) = (authorised.client(), claim.earlier.is_some());
        let reservation = self.apply_policies(client, &key.info, &expansion, is_counted).await?;
        Ok(Signing { authorised, key, expansion, reservation, claim, weight })
    }

    /// Decodes and authorises a change to a key, and reserves its id.
    pub async fn admit_change(
        &self,
        caller: Option<&Client>,
        message: &impl KeyChange,
    ) -> Reply<(Authorised, Claim)> {
        let terms = message.terms().map_err(invalid)?;
        let authorised = self.clients.authorise(caller, terms, message.approval())?;
        self.check_client_not_frozen(authorised.client()).await?;
        let claim = self.requests.claim(&authorised).await?;
        Ok((authorised, claim))
    }

    /// By the key's state right now, so call it again before a result leaves.
    pub async fn check_may_sign(&self, authorised: &Authorised) -> Reply<()> {
        self.keys.get(&authorised.terms().key).await?.check_enabled()?;
        self.check_not_frozen_for(authorised).await
    }

    pub async fn check_not_frozen_for(&self, authorised: &Authorised) -> Reply<()> {
        let [key, client] = [&authorised.terms().key, &authorised.client().name].map(Name::clone);
        self.freezes.check(&[Scope::All, Scope::Key(key), Scope::Client(client)]).await
    }

    pub async fn check_client_not_frozen(&self, client: &Client) -> Reply<()> {
        self.freezes.check(&[Scope::Client(client.name.clone())]).await
    }
}
