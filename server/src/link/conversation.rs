//! Carries the protocols of several rounds over one stream, for either role.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::Status;
use twinsign_core::protocol::{Next, Packed, Step};
use twinsign_proto::v1::{self, run_request, run_response};

use crate::Reply;
use crate::compute::{Priority, rng};
use crate::session::Session;

/// Generous, because the peer's refill yields to its signing. The heartbeat finds a dead peer.
const TURN_TIMEOUT: Duration = Duration::from_secs(60);
/// A search for safe primes on a small, busy host.
const LONG_TURN_TIMEOUT: Duration = Duration::from_secs(900);

/// Each round of a meeting takes milliseconds, and the key's name is locked meanwhile.
const MEETING_TURN_TIMEOUT: Duration = Duration::from_secs(10);

/// What travels in one direction.
pub trait Frame: Send + 'static {
    fn from_message(message: Bytes) -> Self;
    fn into_message(self) -> Option<Bytes>;
}

impl Frame for v1::RunRequest {
    fn from_message(message: Bytes) -> Self {
        Self { frame: Some(run_request::Frame::Message(message)) }
    }

    fn into_message(self) -> Option<Bytes> {
        let run_request::Frame::Message(message) = self.frame? else { return None };
        Some(message)
    }
}

impl Frame for v1::RunResponse {
    fn from_message(message: Bytes) -> Self {
        Self { frame: Some(run_response::Frame::Message(message)) }
    }

    fn into_message(self) -> Option<Bytes> {
        let run_response::Frame::Message(message) = self.frame? else { return None };
        Some(message)
    }
}

pub struct Conversation<Out, In> {
    session: Session,
    outgoing: mpsc::Sender<Out>,
    /// Never locked. The mutex only lets a meeting be shared across an await.
    incoming: Mutex<BoxStream<'static, Reply<In>>>,
    /// Read while we watched for the end of the stream.
    early: VecDeque<In>,
    turn_timeout: Duration,
}

impl<Out: Frame, In: Frame> Conversation<Out, In> {
    pub fn new(
        session: Session,
        outgoing: mpsc::Sender<Out>,
        incoming: impl Stream<Item = Reply<In>> + Send + 'static,
    ) -> Self {
        Self {
            session,
            outgoing,
            incoming: incoming.boxed().into(),
            early: VecDeque::new(),
            turn_timeout: TURN_TIMEOUT,
        }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn for_a_meeting(self) -> Self {
        Self { turn_timeout: MEETING_TURN_TIMEOUT, ..self }
    }

    /// For the setups of a slow multiplication.
    pub fn allow_long_turns(&mut self, allow: bool) {
        self.turn_timeout = if allow { LONG_TURN_TIMEOUT } else { TURN_TIMEOUT };
    }

    /// Runs a protocol of the pair to its result, and gives the last message to send.
    pub async fn run<T: Send + 'static>(
        &mut self,
        protocol: &'static str,
        priority: Priority,
        step: Step<T>,
    ) -> Reply<(T, Option<Packed>)> {
        self.run_watched(protocol, priority, step, || ()).await
    }

    pub async fn run_watched<T: Send + 'static>(
        &mut self,
        protocol: &'static str,
        priority: Priority,
        mut step: Step<T>,
        on_message: impl Fn(),
    ) -> Reply<(T, Option<Packed>)> {
        loop {
            let awaiting = match step.next {
                Next::Done(result) => return Ok((result, step.send)),
                Next::Await(awaiting) => awaiting,
            };
            self.send_message(step.send).await?;
            let message = self.receive_bytes().await?;
            on_message();
            let session = self.session.clone();
            let work = async move {
                session.check_peer_not_frozen().await?;
                let result = awaiting.receive(&message, &mut rng());
                session.judge(protocol, result).await
            };
            step = self.session.node.detach(priority, work).await?;
        }
    }

    pub async fn send_message(&mut self, message: Option<Packed>) -> Reply<()> {
        match message {
            Some(message) => self.send(Out::from_message(message.into_bytes().into())).await,
            None => Ok(()),
        }
    }

    pub async fn receive_bytes(&mut self) -> Reply<Bytes> {
        self.receive().await?.into_message().ok_or_else(|| self.out_of_turn())
    }

    /// Waits for the stream to end, and keeps the frames that come before. Safe to cancel.
    pub async fn ended(&mut self) -> Status {
        loop {
            match self.read_frame().await {
                Err(cause) => return cause,
                // A handover and a greeting. Anything more needs a word from us first.
                Ok(frame) if self.early.len() < 2 => self.early.push_back(frame),
                Ok(_) => return self.out_of_turn(),
            }
        }
    }

    pub async fn send(&mut self, frame: Out) -> Reply<()> {
        self.session.check_peer_not_frozen().await?;
        // If the stream has ended, the next `receive` says why.
        let sent = tokio::time::timeout(self.turn_timeout, self.outgoing.send(frame)).await;
        sent.map(drop).map_err(|_| self.timed_out())
    }

    pub async fn receive(&mut self) -> Reply<In> {
        tokio::time::timeout(self.turn_timeout, self.receive_whenever())
            .await
            .map_err(|_| self.timed_out())?
    }

    /// For the pause between two runs. Safe to cancel.
    pub async fn receive_whenever(&mut self) -> Reply<In> {
        match self.early.pop_front() {
            Some(frame) => Ok(frame),
            None => self.read_frame().await,
        }
    }

    async fn read_frame(&mut self) -> Reply<In> {
        let closed = || {
            Status::unavailable(format!(
                "the stream with {} closed or timed out",
                self.session.peer.name
            ))
        };
        tokio::select! {
            biased;
            refusal = self.session.node.freezes.frozen(self.session.peer_scope()) => Err(refusal),
            frame = self.incoming.get_mut().next() => frame.unwrap_or_else(|| Err(closed())),
        }
    }

    pub fn out_of_turn(&self) -> Status {
        Status::unavailable(format!("{} sent a frame out of turn", self.session.peer.name))
    }

    fn timed_out(&self) -> Status {
        Status::unavailable(format!(
            "{} timed out after {:?}",
            self.session.peer.name, self.turn_timeout
        ))
    }
}

/// P1's end.
impl Conversation<v1::RunRequest, v1::RunResponse> {
    pub async fn begin(&mut self, run: run_request::Frame) -> Reply<()> {
        self.send(v1::RunRequest { frame: Some(run) }).await
    }

    /// Waits until P2 has stored its result.
    pub async fn finished(&mut self) -> Reply<()> {
        match self.receive().await?.frame {
            Some(run_response::Frame::Finished(_)) => Ok(()),
            _ => Err(self.out_of_turn()),
        }
    }
}

/// P2's end.
impl Conversation<v1::RunResponse, v1::RunRequest> {
    /// Says that our result is stored.
    pub async fn finish(&mut self, last_message: Option<Packed>) -> Reply<()> {
        self.send_message(last_message).await?;
        self.send(v1::RunResponse { frame: Some(run_response::Frame::Finished(v1::Finished {})) })
            .await
    }
}
