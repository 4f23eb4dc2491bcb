//! P2's side of the runs that P1 leads on one stream.

use std::convert::Infallible;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tonic::Status;
use twinsign_core::key::KeySpec;
use twinsign_core::protocol::{Batch, PairSetup, Presigner, Role};
use twinsign_proto::v1::{self, run_request};

use super::{changes, key_in_epoch};
use crate::audit::Changing;
use crate::compute::{Priority, rng};
use crate::config::PoolSize;
use crate::link::Conversation;
use crate::pair_setups::Generation;
use crate::session::Session;
use crate::{Reply, invalid};

struct Runs {
    session: Session,
    conversation: Conversation<v1::RunResponse, v1::RunRequest>,
    presigner: Option<(Generation, Presigner)>,
}

/// Must not be cancelled. Any error ends the stream, and its setup with it.
pub async fn serve_runs(
    session: Session,
    conversation: Conversation<v1::RunResponse, v1::RunRequest>,
    stopping: CancellationToken,
) -> Reply<Infallible> {
    let mut runs = Runs { session, conversation, presigner: None };
    loop {
        let request = tokio::select! {
            biased;
            () = stopping.cancelled() => return Err(Status::unavailable("the daemon is shutting down")),
            request = runs.conversation.receive_whenever() => request?,
        };
        match request.frame {
            Some(run_request::Frame::Keygen(request)) => {
                let result = changes::create(&runs.session, &mut runs.conversation, &request).await;
                runs.session.note_if_refused(Changing(request), result).await?
            }
            Some(run_request::Frame::Refresh(v1::Refresh { request, key })) => {
                let (request, held) = (request.unwrap_or_default(), key.unwrap_or_default());
                let result =
                    changes::refresh(&runs.session, &mut runs.conversation, &request, &held).await;
                runs.session.note_if_refused(Changing(request), result).await?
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
        self.conversation.finish(last, None).await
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
        self.conversation.finish(last, None).await
    }

    async fn presign(&mut self, request: v1::Presign) -> Reply<()> {
        let (session, count) = (&self.session, request.count as usize);
        let key = key_in_epoch(session, &request.key.unwrap_or_default()).await?;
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
        self.conversation.finish(last, None).await
    }
}
