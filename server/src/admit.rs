//! The checks on a client's request, which are the same in both roles.

use std::sync::Arc;

use twinsign_core::api::{Name, SignRequest, Target};
use twinsign_proto::{KeyChange, v1};

use crate::authorise::Authorised;
use crate::compute::Weight;
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::Key;
use crate::node::Node;
use crate::requests::Claim;
use crate::{Reply, invalid};

/// A signing request that has passed every check, and holds its request id.
pub struct Signing {
    pub authorised: Authorised,
    pub key: Arc<Key>,
    pub targets: Vec<Target>,
    pub claim: Claim,
    pub weight: Weight,
}

impl Node {
    /// Decodes and authorises a signing request, and reserves its id. It spends nothing.
    pub async fn admit(
        &self,
        caller: Option<&Client>,
        message: &v1::BatchSignRequest,
    ) -> Reply<Signing> {
        let request = SignRequest::try_from(message).map_err(invalid)?;
        let items = request.items();
        let terms = Weight::of_hashing(items).run(|| request.terms()).await;
        let authorised = self.clients.authorise(caller, terms, message.approval.as_ref())?;

        let key = self.keys.get(request.key()).await?;
        let curve = key.info.spec.scheme.curve;
        let targets = Weight::of_deriving(curve, items)
            .run(|| key.info.targets(items))
            .await
            .map_err(invalid)?;
        let weight = Weight::of_signing(curve, items);
        self.check_may_sign(&authorised).await?;
        let claim = self.requests.claim(&authorised).await?;
        Ok(Signing { authorised, key, targets, claim, weight })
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
