//! One refill stream, with its own setup and one batch in flight.

use std::convert::Infallible;
use std::sync::Arc;

use tonic::Code;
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

pub struct Lane<'a> {
    peer: &'a PeerConnection,
    session: &'a Session,
    preparation: &'a Preparation,
    scheme: Scheme,
    conversation: Conversation<v1::RunRequest, v1::RunResponse>,
    presigner: Option<(Generation, Presigner)>,
}

impl Lane<'_> {
    pub async fn work(supply: &Supply, peer: &PeerConnection, scheme: Scheme) -> Reply<Infallible> {
        // A slow scheme costs nothing until a key needs it.
        let mut first =
            if scheme.mta.is_slow() { Some(supply.next_job(scheme).await) } else { None };
        let (session, preparation) = (&peer.session, supply.preparation(scheme));
        let conversation = peer.converse().await?;
        let mut lane = Lane { peer, session, preparation, scheme, conversation, presigner: None };
        if first.is_none() {
            // Ahead of need, so that a new key's first signature does not wait for it.
            lane.presigner = Some(lane.set_up().await?);
        }
        loop {
            let job = match first.take() {
                Some(job) => job,
                None => lane.unless_stream_ends(supply.next_job(scheme)).await?,
            };
            let result = lane.fill(&job).await;
            match &result {
                _ if !session.is_current(job.key()).await => job.obsolete(),
                // Nobody's fault, so the job goes back in line.
                Err(again) if again.code() == Code::Aborted => drop(job),
                Err(cause) => {
                    tracing::warn!(key = %job.key().info.name, "cannot refill: {}", cause.message());
                    job.failed(cause.clone());
                }
                Ok(()) => drop(job),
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
        while session.is_current(key).await {
            match self.presigner.take() {
                Some((generation, presigner))
                    if session.node.pair_setups.trusts(generation, key) =>
                {
                    self.presigner = Some((generation, self.presign(presigner, job).await?));
                    break;
                }
                _ => self.presigner = Some(self.set_up().await?),
            }
        }
        Ok(())
    }

    async fn set_up(&mut self) -> Reply<(Generation, Presigner)> {
        let (setup, generation) = self.pair_setup().await?;
        let begin = v1::StreamSetup { spec: Some(self.spec()), pair_setup_id: setup.id.into() };
        self.conversation.begin(run_request::Frame::StreamSetup(begin)).await?;
        let start = Presigner::set_up(&self.session.pair(), &setup, &mut rng());
        let run = self.conversation.run("setup", Priority::of(self.scheme), start).await;
        if run.as_ref().is_err_and(|refusal| refusal.code() == Code::Aborted) {
            self.session.forget_pair_setup(self.scheme, &setup);
        }
        let (presigner, last) = run?;
        self.conversation.send_message(last).await?;
        self.conversation.finished().await?;
        Ok((generation, presigner))
    }

    /// The first lane to need it makes it, and the others wait.
    async fn pair_setup(&mut self) -> Reply<(Arc<PairSetup>, Generation)> {
        let (session, scheme) = (self.session, self.scheme);
        let turn = self.preparation.turn().await;
        let (held, generation) = session.pair_setup(scheme).await?;
        if let Some(setup) = held {
            return Ok((setup, generation));
        }
        self.conversation.begin(run_request::Frame::PairSetup(self.spec())).await?;
        let start = PairSetup::make(&session.pair(), Role::P1, scheme, &mut rng());
        let run =
            self.conversation.run_watched("setup", Priority::Slow, start, || turn.next_stage());
        let (setup, last) = run.await?;
        self.conversation.send_message(last).await?;
        self.conversation.finished().await?;
        let setup = Arc::new(setup);
        session.keep_pair_setup(scheme, generation, setup.clone()).await?;
        tracing::info!(mta = %scheme.mta, "the pair's setup is made");
        Ok((setup, generation))
    }

    async fn presign(&mut self, presigner: Presigner, job: &Job<'_>) -> Reply<Presigner> {
        let key = job.key();
        let run = v1::Presign {
            key: Some(self.session.node.held_epoch(&key.info)),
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
