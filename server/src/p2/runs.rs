//! P2's side of the runs that P1 leads on one stream.

use std::collections::HashMap;
use std::convert::Infallible;

use tokio_util::sync::CancellationToken;
use tonic::Status;
use twinsign_core::key::{KeySpec, Scheme};
use twinsign_core::protocol::{Batch, Presigner, Role};
use twinsign_proto::v1::{self, run_request};

use super::{changes, key_in_epoch};
use crate::audit::Changing;
use crate::compute::{Priority, rng};
use crate::config::PoolSize;
use crate::link::Conversation;
use crate::session::Session;
use crate::{Reply, invalid};

struct Runs {
    session: Session,
    conversation: Conversation<v1::RunResponse, v1::RunRequest>,
    presigners: HashMap<Scheme, Presigner>,
}

/// Must not be cancelled. Any error ends the stream, and its setups with it.
pub async fn serve_runs(
    session: Session,
    conversation: Conversation<v1::RunResponse, v1::RunRequest>,
    stopping: CancellationToken,
) -> Reply<Infallible> {
    let mut runs = Runs { session, conversation, presigners: HashMap::new() };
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
            Some(run_request::Frame::Setup(spec)) => runs.set_up(spec).await?,
            Some(run_request::Frame::Presign(request)) => runs.presign(request).await?,
            Some(run_request::Frame::Message(_)) | None => {
                return Err(runs.conversation.out_of_turn());
            }
        }
    }
}

impl Runs {
    async fn set_up(&mut self, spec: v1::KeySpec) -> Reply<()> {
        let scheme = KeySpec::try_from(spec).map_err(invalid)?.scheme;
        let start = Presigner::set_up(&self.session.pair(), Role::P2, scheme, &mut rng());
        let (presigner, last) = self.conversation.run("setup", Priority::Background, start).await?;
        self.presigners.insert(scheme, presigner);
        self.conversation.finish(last, None).await
    }

    async fn presign(&mut self, request: v1::Presign) -> Reply<()> {
        let (session, count) = (&self.session, request.count as usize);
        let key = key_in_epoch(session, &request.key.unwrap_or_default()).await?;
        let (pools, pool, scheme) =
            (&session.node.pools, session.pool_of(&key), key.info.spec.scheme);
        if !(1..=Batch::MAX_LEN).contains(&count) {
            return Err(Status::invalid_argument(format!(
                "a batch has 1 to {} presignatures",
                Batch::MAX_LEN
            )));
        }
        if pools.depth(&pool) > 2 * PoolSize::LIMIT {
            return Err(Status::resource_exhausted(format!(
                "the pool of key {} is full",
                key.info.name
            )));
        }
        let presigner =
            self.presigners.remove(&scheme).ok_or_else(|| self.conversation.out_of_turn())?;

        let start = presigner.presign(&key.info, key.share()?, count, &mut rng());
        let start = session.judge("presigning", start).await?;
        let ((presigner, batch), last) =
            self.conversation.run("presigning", Priority::Background, start).await?;
        self.presigners.insert(scheme, presigner);
        session.add_batch(&key, session.store_batch(&key, batch).await?).await?;
        self.conversation.finish(last, None).await
    }
}
