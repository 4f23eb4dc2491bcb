//! Creating, importing, refreshing and retiring keys. Each change counts only once enough parties'
//! receipts show it, so P1 cannot swallow one unnoticed.

use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use tonic::{Response, Status};
use twinsign_core::Invalid;
use twinsign_core::api::{Action, Name, RequestId};
use twinsign_core::key::{KeyInfo, KeySpec, KeyState, Origin, PrivateKey};
use twinsign_proto::{KeyChange, v1};

use super::{Client, Key, Stub, logged};
use crate::Error;
use crate::process::unix_time_millis;

type Vouched = (Option<v1::Key>, Vec<v1::Receipt>);

impl Client {
    /// For a client whose new keys go to only some of the parties in its config: at least two,
    /// among them the one whose name sorts first.
    pub fn creating_among(self, mut parties: Vec<Name>) -> Result<Self, Error> {
        let is_unknown = |name: &&Name| self.shared.parties.iter().all(|(party, _)| party != *name);
        if let Some(unknown) = parties.iter().find(is_unknown) {
            return Err(Invalid::new(format!("{unknown} is no party in the config")).into());
        }
        parties.sort();
        Ok(Self { new_keys_parties: parties.into(), ..self })
    }

    pub async fn create_key(
        &self,
        name: &Name,
        spec: KeySpec,
        id: RequestId,
    ) -> Result<Key, Error> {
        self.send_create(creation(name, spec, &id)).await
    }

    /// Splits the key, and gives each party its share unread by the others. Follow it with
    /// [`Self::refresh_key`], so that the shares in use have never been on this machine.
    ///
    /// Each call splits anew, so repeat a failed one with a new id.
    pub async fn import_key(
        &self,
        name: &Name,
        spec: KeySpec,
        key: &PrivateKey,
        id: RequestId,
    ) -> Result<Key, Error> {
        if key.curve() != spec.scheme.curve {
            let cause = format!("the key is on {}, and not on {}", key.curve(), spec.scheme.curve);
            return Err(Invalid::new(cause).into());
        }
        let (parties, mut shares) = (&self.new_keys_parties, Vec::new());
        for (party, (secret, point)) in
            parties.iter().zip(key.split(parties.len(), &mut UnwrapErr(SysRng)))
        {
            let missing = || {
                Error::Config(format!("import needs the `encryption_key` of {party} in the config"))
            };
            let encrypted =
                self.shared.encryption_keys.get(party).ok_or_else(missing)?.encrypt(&*secret);
            let encrypted_share = encrypted.map_err(|cause| Error::Config(cause.to_string()))?;
            shares.push(v1::ImportedShare {
                party: party.to_string(),
                public_share: point.0.into(),
                encrypted_share,
            });
        }
        let chain_code = key.chain_code.unwrap_or_else(rand::random).into();
        let import = Some(v1::Import { public_key: key.public_key().0.into(), chain_code, shares });
        let request = creation(name, spec, &id);
        self.send_create(v1::CreateKeyRequest { import, ..request }).await
    }

    /// Renews the shares of `key`, which must be in the epoch that it shows.
    pub async fn refresh_key(&self, key: &KeyInfo, id: RequestId) -> Result<Key, Error> {
        self.replace_parties(key, &[], id).await
    }

    /// Gives each of `newcomers` a share from two other parties, and refreshes the key. Every party
    /// must have pinned the identities that this client's config has for them.
    pub async fn replace_parties(
        &self,
        key: &KeyInfo,
        newcomers: &[Name],
        id: RequestId,
    ) -> Result<Key, Error> {
        let newcomer = |name: &Name| {
            let pinned = self
                .shared
                .parties
                .iter()
                .find(|(party, _)| party == name && key.parties.contains(party));
            let (party, identity) = pinned
                .ok_or_else(|| Invalid::new(format!("{name} is no party of key {}", key.name)))?;
            Ok(v1::Newcomer { party: party.to_string(), identity_key: identity.as_bytes().into() })
        };
        self.send_refresh(v1::RefreshKeyRequest {
            name: key.name.to_string(),
            from_epoch: key.epoch.0.into(),
            request_id: id.to_string(),
            newcomers: newcomers.iter().map(newcomer).collect::<Result<_, Invalid>>()?,
            key: (!newcomers.is_empty()).then(|| key.into()),
            ..Default::default()
        })
        .await
    }

    /// Each call takes a new version, so repeat a failed one with a new id.
    pub async fn set_key_state(
        &self,
        name: &Name,
        state: KeyState,
        id: RequestId,
    ) -> Result<Key, Error> {
        let request = v1::SetKeyStateRequest {
            name: name.to_string(),
            request_id: id.to_string(),
            ..Default::default()
        };
        self.send_state(request.with_state(state)).await
    }

    pub(crate) async fn send_create(
        &self,
        mut request: v1::CreateKeyRequest,
    ) -> Result<Key, Error> {
        if request.parties.is_empty() && request.import.is_none() {
            request.parties = self.new_keys_parties.iter().map(Name::to_string).collect();
        }
        request.parties.sort();
        let send = async |mut stub: Stub, request| {
            Ok(stub.create_key(request).await?.map(|reply| (reply.key, reply.receipts)))
        };
        self.change(request, send).await
    }

    pub(crate) async fn send_refresh(&self, request: v1::RefreshKeyRequest) -> Result<Key, Error> {
        let send = async |mut stub: Stub, request| {
            Ok(stub.refresh_key(request).await?.map(|reply| (reply.key, reply.receipts)))
        };
        self.change(request, send).await
    }

    pub(crate) async fn send_state(
        &self,
        mut request: v1::SetKeyStateRequest,
    ) -> Result<Key, Error> {
        if request.state_version == 0 {
            // Enabling again keeps the version, so that a party that is behind has less to follow.
            let is_repeat = |key: &KeyInfo| {
                key.state == KeyState::Enabled && request.state() == v1::KeyState::Enabled
            };
            let next = self.get_key(&request.name.parse()?).await;
            let next =
                next.map(|key| key.info.state_version as i64 + i64::from(!is_repeat(&key.info)));
            let now = unix_time_millis();
            request.state_version = match next {
                // Only enabling needs the parties to agree first, so any other change can mend a split.
                Err(error) if error.is_retryable() || request.state() == v1::KeyState::Enabled => {
                    return Err(error);
                }
                Ok(next) if request.state() == v1::KeyState::Enabled => next,
                next => now.max(next.unwrap_or(0)),
            };
        }
        let send = async |mut stub: Stub, request| {
            Ok(stub.set_key_state(request).await?.map(|reply| (reply.key, reply.receipts)))
        };
        self.change(request, send).await
    }

    async fn change<R: KeyChange, F>(
        &self,
        request: R,
        send: impl Fn(Stub, R) -> F,
    ) -> Result<Key, Error>
    where
        F: Future<Output = Result<Response<Vouched>, Status>>,
    {
        let (terms, nonce) = (request.terms()?, rand::random());
        let approved = || request.clone().approved(self.approve(&terms).into(), &nonce);
        let entries = match terms.action {
            Action::SetKeyState { state, .. } if state != KeyState::Deleted => {
                self.entries_for(None)?
            }
            // It takes every party, and only the first can lead.
            _ => self.shared.entries.iter().take(1).collect(),
        };
        let call = self.call(&entries, |stub| send(stub, approved()));
        let (key, receipts) = logged(R::NAME, &terms.request_id, &terms.key, call).await?;
        let key = self.check_key(&terms.key, key, receipts, &nonce)?;
        let info = &key.info;
        let (as_asked, otherwise) = match &terms.action {
            Action::CreateKey { spec, parties } => (
                (info.spec, info.origin, &info.parties) == (*spec, Origin::Generated, parties),
                "it is not a new key of that kind",
            ),
            Action::ImportKey { spec, import } => (
                (info.spec, info.public_key, info.chain_code)
                    == (*spec, import.public_key, import.chain_code)
                    && info.parties.iter().eq(import.shares.iter().map(|share| &share.party)),
                "it is not the key that was imported",
            ),
            Action::RefreshKey { from_epoch, .. } => {
                (info.epoch != *from_epoch, "the shares were not renewed")
            }
            Action::SetKeyState { state, state_version } => (
                (info.state, info.state_version) == (*state, *state_version),
                "the key's state was not changed, or has been changed again",
            ),
            Action::Sign { .. } => (false, "it is about a key"),
        };
        let (parties, missing) = (info.parties.len(), &key.unconfirmed_by);
        match missing.first() {
            _ if !as_asked => Err(Error::untrusted(otherwise)),
            Some(party) if parties - missing.len() < terms.action.parties_needed(parties) => {
                Err(Error::untrusted(format_args!("{party} has not vouched for the change")))
            }
            _ => Ok(key),
        }
    }
}

fn creation(name: &Name, spec: KeySpec, id: &RequestId) -> v1::CreateKeyRequest {
    v1::CreateKeyRequest {
        name: name.to_string(),
        spec: Some(spec.into()),
        request_id: id.to_string(),
        ..Default::default()
    }
}
