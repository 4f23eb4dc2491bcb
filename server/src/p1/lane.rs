//! One refill stream, with its own setup and one batch in flight.

use std::convert::Infallible;
use std::sync::Arc;

use tonic::{Code, Status};
use twinsign_core::key::{KeySpec, Scheme};
use twinsign_core::protocol::{PairSetup, Presigner, Role};
use twinsign_proto::v1::{self, run_request};

use super::preparation::Preparation;
use super::supply::{Job, Supply};
use crate::Reply;
use crate::compute::{Priority, rng};
use crate::link::{Conversation, PeerConnection};
use crate::pair_setups::Generation;
use crate::pool::Set;
use crate::session::Session;

/// P2 asks for a new setup when it lacks ours or no longer trusts it. An honest one soon stops.
const MAX_REFUSALS_IN_A_ROW: usize = 3;

pub struct Lane<'a> {
    peer: &'a PeerConnection,
    session: &'a Session,
    preparation: &'a Preparation,
    scheme: Scheme,
    conversation: Conversation<v1::RunRequest, v1::RunResponse>,
    presigner: Option<(Generation, Presigner)>,
    /// The one that this stream last named to P2.
    pair_setup_id: Option<[u8; 16]>,
}

impl Lane<'_> {
    /// `refusals` carries over from one stream to the next.
    pub async fn work(
        supply: &Supply,
        peer: &PeerConnection,
        scheme: Scheme,
        refusals: &mut usize,
    ) -> Reply<Infallible> {
        // Any scheme but the default costs nothing until a key needs it.
        let mut first =
            if scheme != Scheme::default() { Some(supply.next_job(scheme).await) } else { None };
        let (session, preparation) = (&peer.session, supply.preparation(scheme));
        let (conversation, presigner, pair_setup_id) = (peer.converse().await?, None, None);
        let mut lane =
            Lane { peer, session, preparation, scheme, conversation, presigner, pair_setup_id };
        if first.is_none() {
            // Ahead of need, so that a new key's first signature does not wait for it.
            lane.presigner = Some(lane.set_up(|_| true).await?);
        }
        loop {
            let job = match first.take() {
                Some(job) => job,
                None => lane.unless_stream_ends(supply.next_job(scheme)).await?,
            };
            let mut result = lane.fill(&job).await;
            let code = result.as_ref().map_or_else(Status::code, |()| Code::Ok);
            let mut refused = code == Code::Aborted;
            if let Some(id) = lane.pair_setup_id.filter(|_| refused) {
                session.forget_pair_setup(scheme, id);
            }
            if code == Code::OutOfRange {
                let settled = peer.settle_epochs(std::slice::from_ref(&job.key().info.name)).await;
                (refused, result) = (settled.is_ok(), settled.and(result));
            }
            *refusals = if refused { *refusals + 1 } else { 0 };
            match &result {
                _ if !session.is_current(job.key()).await => job.obsolete(),
                Err(cause) if !refused || *refusals > MAX_REFUSALS_IN_A_ROW => {
                    session.node.activity.refill_failures.inc();
                    tracing::warn!(key = %job.key().info.name, "cannot refill: {}", cause.message());
                    job.failed(if refused {
                        Status::unavailable(cause.message())
                    } else {
                        cause.clone()
                    });
                }
                // A refused job goes back in line.
                _ => drop(job),
            }
            result?;
        }
    }

    async fn unless_stream_ends<T>(&mut self, wait: impl Future<Output = T>) -> Reply<T> {
        tokio::select! {
            biased;
            frame = self.conversation.receive_whenever() => {
                Err(frame.err().unwrap_or_else(|| self.conversation.out_of_turn()))
            }
            ready = wait => Ok(ready),
        }
    }

    /// Does nothing for a key that has changed, which it may do during a long setup.
    async fn fill(&mut self, job: &Job<'_>) -> Reply<()> {
        let (session, key) = (self.session, job.key());
        let will_do = |generation| session.may_presign(generation, &key.info);
        while session.is_current(key).await {
            match self.presigner.take() {
                Some((generation, presigner)) if will_do(generation) => {
                    self.presigner = Some((generation, self.presign(presigner, job).await?));
                    break;
                }
                _ => self.presigner = Some(self.set_up(will_do).await?),
            }
        }
        Ok(())
    }

    async fn set_up(
        &mut self,
        will_do: impl Fn(Generation) -> bool,
    ) -> Reply<(Generation, Presigner)> {
        self.conversation.allow_long_turns(self.scheme.mta.is_slow());
        let (generation, setup) = self.pair_setup(will_do).await?;
        self.pair_setup_id = Some(setup.id);
        let begin = v1::StreamSetup { spec: Some(self.spec()), pair_setup_id: setup.id.into() };
        self.conversation.begin(run_request::Frame::StreamSetup(begin)).await?;
        let start = Presigner::set_up(&self.session.pair(), &setup, &mut rng());
        let (presigner, last) =
            self.conversation.run("setup", Priority::of(self.scheme), start).await?;
        self.conversation.send_message(last).await?;
        self.conversation.finished().await?;
        self.conversation.allow_long_turns(false);
        Ok((generation, presigner))
    }

    /// The first lane to need a new one makes it, and any other that needs it waits.
    async fn pair_setup(
        &mut self,
        will_do: impl Fn(Generation) -> bool,
    ) -> Reply<(Generation, Arc<PairSetup>)> {
        let (session, scheme) = (self.session, self.scheme);
        let turn = self.preparation.turn().await;
        if let Some(held) = session.pair_setup(scheme).await?.filter(|held| will_do(held.0)) {
            return Ok(held);
        }
        let generation = session.setup_generation(scheme);
        self.conversation.begin(run_request::Frame::PairSetup(self.spec())).await?;
        let start = PairSetup::make(&session.pair(), Role::P1, scheme, &mut rng());
        let run =
            self.conversation.run_watched("setup", Priority::Slow, start, || turn.next_stage());
        let (setup, last) = run.await?;
        self.conversation.send_message(last).await?;
        self.conversation.finished().await?;
        let setup = Arc::new(setup);
        session.keep_pair_setup(scheme, generation, setup.clone()).await?;
        tracing::info!(mta = %scheme.mta, curve = %scheme.curve, "the pair's setup is made");
        Ok((generation, setup))
    }

    async fn presign(&mut self, presigner: Presigner, job: &Job<'_>) -> Reply<Presigner> {
        let key = job.key();
        let run = v1::Presign {
            key_name: key.info.name.to_string(),
            epoch: key.info.epoch.0.into(),
            count: job.count as u32,
        };
        self.conversation.begin(run_request::Frame::Presign(run)).await?;
        let start = presigner.presign(&key.info, key.share()?, job.count, &mut rng());
        let start = self.session.judge("presigning", start).await?;
        let ((presigner, batch), last) =
            self.conversation.run("presigning", Priority::of(self.scheme), start).await?;

        // Unlike a key share, a batch may be lost, so our commit can overlap with P2's work.
        self.conversation.send_message(last).await?;
        let made = Set { epoch: key.info.epoch, batch: batch.id, members: u64::MAX };
        let stored = self.session.store_batch(key, batch).await;
        self.conversation.finished().await?;
        let added = async { self.session.add_batch(key, stored?).await }.await;
        if added.is_err() {
            self.peer.discard(&[made]).await.ok();
        }
        added.map(|()| presigner)
    }

    fn spec(&self) -> v1::KeySpec {
        KeySpec { scheme: self.scheme, ..KeySpec::default() }.into()
    }
}
