//! P2's side of the runs that P1 leads on one stream.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tonic::Status;
use twinsign_core::api::Name;
use twinsign_core::key::KeySpec;
use twinsign_core::protocol::{Batch, PairSetup, Presigner, Role};
use twinsign_proto::v1::{self, run_request};

use crate::audit::Changing;
use crate::compute::{Priority, rng};
use crate::config::PoolSize;
use crate::keys::{Key, Slot, other_epoch};
use crate::meeting::{self, Incoming, Part};
use crate::p1::P1;
use crate::pair_setups::Generation;
use crate::session::Session;
use crate::{Reply, invalid};

struct Runs {
    session: Session,
    conversation: Incoming,
    presigner: Option<(Generation, Presigner)>,
}

/// Must not be cancelled. Any error ends the stream, and its setup with it. So does a meeting.
pub async fn serve_runs(
    p1: Arc<P1>,
    conversation: Incoming,
    stopping: CancellationToken,
) -> Reply<()> {
    let session = conversation.session().clone();
    let mut runs = Runs { session: session.clone(), conversation, presigner: None };
    loop {
        let request = tokio::select! {
            biased;
            () = stopping.cancelled() => return Err(Status::unavailable("the daemon is shutting down")),
            request = runs.conversation.receive_whenever() => request?,
        };
        match request.frame {
            Some(run_request::Frame::Keygen(keygen)) => {
                let v1::Keygen { request, meeting_id } = *keygen;
                let part = Part::Follow { leader: runs.conversation.into(), id: &meeting_id };
                let request = request.unwrap_or_default();
                let result = meeting::create_key(&p1, part, &request).await.map(drop);
                return session.note_if_refused(Changing(request), result).await;
            }
            Some(run_request::Frame::Refresh(refresh)) => {
                let v1::Refresh { request, meeting_id, standing } = *refresh;
                let part = Part::Follow { leader: runs.conversation.into(), id: &meeting_id };
                let (request, standing) =
                    (request.unwrap_or_default(), standing.unwrap_or_default());
                let result =
                    meeting::refresh_key(&p1, part, &request, Some(&standing)).await.map(drop);
                return session.note_if_refused(Changing(request), result).await;
            }
            Some(run_request::Frame::Join(id)) => {
                return session.node.rendezvous.join(&id, runs.conversation).await;
            }
            Some(run_request::Frame::PairSetup(spec)) => runs.make_pair_setup(spec).await?,
            Some(run_request::Frame::StreamSetup(request)) => runs.set_up(request).await?,
            Some(run_request::Frame::Presign(request)) => runs.presign(request).await?,
            Some(run_request::Frame::Message(_)) | None => {
                return Err(runs.conversation.out_of_turn());
            }
        }
    }
}

/// The key in the epoch that P1 names. P1 may have heard of that a moment before us.
async fn key_in_epoch(session: &Session, name: &Name, epoch: &[u8]) -> Reply<Arc<Key>> {
    let keys = &session.node.keys;
    let is_it = |slot: &Slot| matches!(slot, Slot::Confirmed(key) if key.info.epoch.0 == epoch);
    let mut slot = keys.slot(name).await?;
    if !is_it(&slot) {
        slot = keys.lock(name).await?.1;
    }
    let key = slot.key().ok_or_else(|| Status::not_found(format!("there is no key {name}")))?;
    session.check_shares(&key.info)?;
    if is_it(&slot) { Ok(key.clone()) } else { Err(other_epoch(session, &key.info, epoch)) }
}

impl Runs {
    async fn make_pair_setup(&mut self, spec: v1::KeySpec) -> Reply<()> {
        let (session, scheme) = (&self.session, KeySpec::try_from(spec).map_err(invalid)?.scheme);
        if PairSetup::empty(Role::P2, scheme).is_some() {
            return Err(Status::invalid_argument(format!("{} has no pair setup", scheme.mta)));
        }
        self.conversation.allow_long_turns(true);
        let generation = session.setup_generation(scheme);
        let start = PairSetup::make(&session.pair(), Role::P2, scheme, &mut rng());
        let (setup, last) = self.conversation.run("setup", Priority::Slow, start).await?;
        session.keep_pair_setup(scheme, generation, Arc::new(setup)).await?;
        self.conversation.finish(last).await
    }

    async fn set_up(&mut self, request: v1::StreamSetup) -> Reply<()> {
        let scheme = KeySpec::try_from(request.spec.unwrap_or_default()).map_err(invalid)?.scheme;
        self.conversation.allow_long_turns(scheme.mta.is_slow());
        let held = self.session.pair_setup(scheme).await?;
        let (generation, setup) = (held.filter(|(_, setup)| setup.id[..] == request.pair_setup_id))
            .ok_or_else(|| Status::aborted("it does not hold that pair setup"))?;
        let start = Presigner::set_up(&self.session.pair(), &setup, &mut rng());
        let (presigner, last) = self.conversation.run("setup", Priority::of(scheme), start).await?;
        self.presigner = Some((generation, presigner));
        self.conversation.finish(last).await
    }

    async fn presign(&mut self, request: v1::Presign) -> Reply<()> {
        let (session, count) = (&self.session, request.count as usize);
        let key =
            key_in_epoch(session, &request.key_name.parse().map_err(invalid)?, &request.epoch)
                .await?;
        let (pools, pool, scheme) =
            (&session.node.pools, session.pool_of(&key), key.info.spec.scheme);
        self.conversation.allow_long_turns(false);
        let max_len = Batch::max_len(scheme.mta);
        if !(1..=max_len).contains(&count) {
            return Err(Status::invalid_argument(format!(
                "a batch has 1 to {max_len} presignatures"
            )));
        }
        if pools.depth(&pool) > 2 * PoolSize::LIMIT {
            return Err(Status::resource_exhausted(format!(
                "the pool of key {} is full",
                key.info.name
            )));
        }
        let (generation, presigner) =
            self.presigner.take().ok_or_else(|| self.conversation.out_of_turn())?;
        if !session.may_presign(generation, &key.info) {
            return Err(Status::aborted("this stream was set up before a refresh or a freeze"));
        }

        let start = presigner.presign(&key.info, key.share()?, count, &mut rng());
        let start = session.judge("presigning", start).await?;
        let ((presigner, batch), last) =
            self.conversation.run("presigning", Priority::of(scheme), start).await?;
        self.presigner = Some((generation, presigner));
        session.add_batch(&key, session.store_batch(&key, batch).await?).await?;
        self.conversation.finish(last).await
    }
}
