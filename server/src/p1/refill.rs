//! Background presigning at P1. Each lane is one stream, with its own setup and one batch in
//! flight. Several lanes keep every core busy while messages travel.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::join_all;
use twinsign_core::key::{KeySpec, Scheme};
use twinsign_core::protocol::{Presigner, Role};
use twinsign_proto::v1::{self, run_request};

use super::supply::{Job, Supply};
use crate::Reply;
use crate::compute::{Priority, cores, rng};
use crate::link::{Conversation, PeerConnection};
use crate::pool::Set;
use crate::session::Session;

const SWEEP_PAGE: u32 = 256;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Runs until dropped. A lane that fails leaves the link up, because signing may still work.
pub async fn run(supply: &Supply, peer: PeerConnection) {
    let lanes = join_all((0..(2 * cores()).clamp(4, 16)).map(|_| keep_lane_open(supply, &peer)));
    let sweep = sweep(supply, &peer.session).inspect_err(|cause| {
        tracing::error!("cannot list the keys to refill: {}", cause.message());
    });
    drop(tokio::join!(lanes, sweep));
}

/// Tops up every key once, since a pool may have been dropped while the link was down.
async fn sweep(supply: &Supply, session: &Session) -> Reply<()> {
    let mut after = String::new();
    loop {
        let names = session.node.store.confirmed_key_names(&after, SWEEP_PAGE).await?;
        let Some(last) = names.last() else { return Ok(()) };
        after = last.to_string();
        for name in &names {
            match session.key(name).await {
                Ok(key) => supply.top_up(&key),
                Err(cause) => tracing::error!(key = %name, "cannot refill: {}", cause.message()),
            }
        }
        while supply.backlog() > SWEEP_PAGE as usize {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn keep_lane_open(supply: &Supply, peer: &PeerConnection) {
    loop {
        let Err(cause) = Lane::work(supply, peer).await;
        tracing::debug!("a refill stream ended: {}", cause.message());
        peer.doubt();
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}

struct Lane<'a> {
    peer: &'a PeerConnection,
    session: &'a Session,
    conversation: Conversation<v1::RunRequest, v1::RunResponse>,
    presigners: HashMap<Scheme, Presigner>,
}

impl Lane<'_> {
    async fn work(supply: &Supply, peer: &PeerConnection) -> Reply<Infallible> {
        let conversation = peer.converse().await?;
        let mut lane =
            Lane { peer, session: &peer.session, conversation, presigners: HashMap::new() };
        let mut generation = supply.setup_generation();
        // Ahead of need, so that a new key's first signature does not wait for it.
        let presigner = lane.set_up(Scheme::default()).await?;
        lane.presigners.insert(Scheme::default(), presigner);
        loop {
            let job = tokio::select! {
                biased;
                frame = lane.conversation.receive_whenever() => {
                    return Err(frame.err().unwrap_or_else(|| lane.conversation.out_of_turn()));
                }
                job = supply.next_job() => job,
            };
            if !lane.session.is_current(job.key()).await {
                job.obsolete();
                continue;
            }
            if std::mem::replace(&mut generation, supply.setup_generation()) != generation {
                lane.presigners.clear();
            }
            if let Err(cause) = lane.presign(&job).await {
                if !lane.session.is_current(job.key()).await {
                    job.obsolete();
                    return Err(cause);
                }
                tracing::warn!(key = %job.key().info.name, "cannot refill: {}", cause.message());
                job.failed(cause.clone());
                return Err(cause);
            }
        }
    }

    async fn set_up(&mut self, scheme: Scheme) -> Reply<Presigner> {
        let spec = KeySpec { scheme, ..KeySpec::default() };
        self.conversation.begin(run_request::Frame::Setup(spec.into())).await?;
        let start = Presigner::set_up(&self.session.pair(), Role::P1, scheme, &mut rng());
        let (presigner, last) = self.conversation.run("setup", Priority::Background, start).await?;
        self.conversation.send_message(last).await?;
        self.conversation.finished().await?;
        Ok(presigner)
    }

    async fn presign(&mut self, job: &Job<'_>) -> Reply<()> {
        let key = job.key();
        let scheme = key.info.spec.scheme;
        let presigner = match self.presigners.remove(&scheme) {
            Some(presigner) => presigner,
            None => self.set_up(scheme).await?,
        };
        let run = v1::Presign {
            key: Some(self.session.node.held_epoch(&key.info)),
            count: job.count as u32,
        };
        self.conversation.begin(run_request::Frame::Presign(run)).await?;
        let start = presigner.presign(&key.info, key.share()?, job.count, &mut rng());
        let start = self.session.judge("presigning", start).await?;
        let ((presigner, batch), last) =
            self.conversation.run("presigning", Priority::Background, start).await?;
        self.presigners.insert(scheme, presigner);

        // Unlike a key share, a batch may be lost, so our commit can overlap with P2's work.
        self.conversation.send_message(last).await?;
        let made = Set { epoch: key.info.epoch, batch: batch.id, members: u64::MAX };
        let stored = self.session.store_batch(key, batch).await;
        self.conversation.finished().await?;
        let added = async { self.session.add_batch(key, stored?).await }.await;
        if added.is_err() {
            self.peer.discard(&[made]).await.ok();
        }
        added
    }
}
