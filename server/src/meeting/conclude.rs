//! How a meeting's result becomes the key, so that no crash and no one cheat splits the others.
//!
//! Each follower backs up and stores its new share beside what it holds, and then signs the epoch.
//! The leader signs last, in the commit in which it switches, and sends round all the signatures.
//! A follower that misses them gets them from the first party that it deals with.
//!
//! A follower has room for one waiting share, and a new meeting replaces it. A leader that calls
//! one has never signed that share, or else it cheats. So first each follower notes that it will no
//! longer switch to that share on the leader's word, and none drops it before all have said so.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use tonic::Status;
use twinsign_client::process::unix_time;
use twinsign_core::api::Certificate;
use twinsign_core::audit::Event;
use twinsign_core::key::{Epoch, KeyInfo, KeyState};
use twinsign_core::protocol::{Abort, Check, NewKey};
use twinsign_proto::v1;

use super::{Meeting, Seat};
use crate::Reply;
use crate::authorise::Authorised;
use crate::keys::{Key, NameLock, Slot};
use crate::store::Change;

pub struct Proposal {
    pub new: NewKey,
    pub record: Event,
    /// To be committed with the share.
    pub also: Vec<Change>,
}

impl Meeting {
    pub async fn conclude(
        mut self,
        authorised: &Authorised,
        lock: &NameLock,
        held: Slot,
        Proposal { new, record, mut also }: Proposal,
    ) -> Reply<Arc<Key>> {
        self.release_waiting_share(lock, &held).await?;

        let mut key = match &held {
            Slot::Confirmed(old) => old.in_epoch_of(Arc::new(new.share)),
            Slot::Free | Slot::Pending(_) => Key::from(new),
        };
        if key.info.state == KeyState::PendingDeletion && key.deletable_at == 0 {
            key.deletable_at = unix_time() + self.node.deletion_wait_seconds;
        }
        if self.we_lead {
            key.certificate = self.collect_signatures(&key.info).await?;
            self.check_not_frozen(authorised).await?;
            self.node.back_up(&key)?;
            also.push(record.into());
            let key = self.node.enter_epoch(lock, &held, key, also).await?;
            // It is done, whether or not they hear of it now.
            let certificate = Bytes::from(key.certificate.0.clone());
            join_all(self.seats.iter_mut().map(|seat| seat.exchange(certificate.clone()))).await;
            return Ok(key);
        }
        self.check_not_frozen(authorised).await?;
        self.node.back_up_waiting(&held, &key)?;
        let held = self.store_waiting(lock, held, &key, record, also).await?;
        self.sign_and_await_the_rest(lock, held, &key.info).await
    }

    /// Passes once no party will ever use the share that waits here.
    async fn release_waiting_share(&mut self, lock: &NameLock, held: &Slot) -> Reply<()> {
        if !self.we_lead {
            self.disown_waiting_share(lock, held).await?;
        }
        let own = if let Slot::Confirmed(key) = held { key.info.epoch } else { Epoch::default() };
        let epochs = self.exchange(std::iter::repeat(Bytes::copy_from_slice(&own.0))).await?;
        // A newcomer attends whatever it holds, so it may be in that epoch already.
        match held.waiting().filter(|key| epochs.iter().any(|epoch| *epoch == key.info.epoch.0[..]))
        {
            Some(key) => Err(Status::failed_precondition(format!(
                "another party is in epoch {} already, so this refresh is stale",
                key.info.epoch
            ))),
            None => Ok(()),
        }
    }

    async fn disown_waiting_share(&self, lock: &NameLock, held: &Slot) -> Reply<()> {
        let (keys, disowned) = (&self.node.keys, |key: &Key| Key { disowned: true, ..key.clone() });
        match held {
            Slot::Pending(key) => keys.put_pending(lock, &disowned(key), Vec::new()).await,
            Slot::Confirmed(key) if key.next.is_some() => {
                keys.put(lock, disowned(key), Vec::new()).await.map(drop)
            }
            Slot::Confirmed(_) | Slot::Free => Ok(()),
        }
    }

    async fn check_not_frozen(&self, authorised: &Authorised) -> Reply<()> {
        let peers: Vec<_> = self.seats.iter().map(|seat| seat.session().peer_scope()).collect();
        self.node.check_not_frozen_for(authorised).await?;
        self.node.freezes.check(&peers).await
    }

    async fn collect_signatures(&mut self, key: &KeyInfo) -> Reply<Certificate> {
        let signatures = try_join_all(self.seats.iter_mut().map(Seat::receive)).await?;
        let (node, mut theirs) = (&self.node, self.seats.iter().map(Seat::session).zip(signatures));
        let mut certificate = Certificate::default();
        for party in self.group.parties() {
            if party.name == node.me.name {
                certificate
                    .push(&party.identity, &key.sign_epoch(&node.deployment, &node.identity));
            } else if let Some((session, signature)) = theirs.next() {
                let checked =
                    key.check_epoch_signature(&node.deployment, &party.identity, &signature);
                session.judge("a new epoch", checked.map_err(Abort::Cheat)).await?;
                certificate.push(&party.identity, &signature);
            }
        }
        Ok(certificate)
    }

    async fn store_waiting(
        &self,
        lock: &NameLock,
        held: Slot,
        key: &Key,
        record: Event,
        mut also: Vec<Change>,
    ) -> Reply<Slot> {
        if let Slot::Confirmed(old) = held {
            also.push(record.into());
            let both = Key { next: key.share.clone(), disowned: false, ..Key::clone(&old) };
            return self.node.keys.put(lock, both, also).await.map(Slot::Confirmed);
        }
        // The record names the public key, which must not get out before it can sign.
        let pending = Key { acts: [record].into(), ..key.clone() };
        self.node.keys.put_pending(lock, &pending, also).await?;
        held.key().inspect(|replaced| self.node.erase_epoch(replaced));
        Ok(Slot::Pending(pending.into()))
    }

    async fn sign_and_await_the_rest(
        &mut self,
        lock: &NameLock,
        held: Slot,
        key: &KeyInfo,
    ) -> Reply<Arc<Key>> {
        let (node, leader) = (&self.node, &mut self.seats[0]);
        let signature = key.sign_epoch(&node.deployment, &node.identity);
        let certificate = leader.exchange(signature.to_vec().into()).await?.into();
        let theirs = v1::Standing { epoch: key.epoch.0.into(), certificate, ..Default::default() };
        let session = leader.session().clone();
        match session.follow_epoch(lock, held, &theirs).await? {
            Slot::Confirmed(now) if now.info.epoch == key.epoch => {
                leader.send(Bytes::new()).await.map(|()| now)
            }
            _ => session.judge("a new epoch", Err(Check::EpochSignature.into())).await,
        }
    }
}
