//! The stream to one other party of a meeting, whichever of us opened it.

use bytes::Bytes;
use tokio::sync::oneshot;
use twinsign_proto::v1::{self, run_request};

use super::Incoming;
use crate::Reply;
use crate::link::{Conversation, Frame, PeerConnection};
use crate::session::Session;

pub enum Seat {
    Called(Conversation<v1::RunRequest, v1::RunResponse>),
    /// Dropping the sender tells the task that accepted the stream to end it.
    Caller(Incoming, #[expect(dead_code)] Option<oneshot::Sender<()>>),
}

impl Seat {
    pub async fn call(peer: &PeerConnection, first: run_request::Frame) -> Reply<Self> {
        let mut conversation = peer.converse().await?.for_a_meeting();
        conversation.begin(first).await.map(|()| Self::Called(conversation))
    }

    pub fn session(&self) -> &Session {
        match self {
            Self::Called(conversation) => conversation.session(),
            Self::Caller(conversation, _) => conversation.session(),
        }
    }

    pub async fn send(&mut self, message: Bytes) -> Reply<()> {
        match self {
            Self::Called(conversation) => conversation.send(Frame::from_message(message)).await,
            Self::Caller(conversation, _) => conversation.send(Frame::from_message(message)).await,
        }
    }

    pub async fn receive(&mut self) -> Reply<Bytes> {
        match self {
            Self::Called(conversation) => conversation.receive_bytes().await,
            Self::Caller(conversation, _) => conversation.receive_bytes().await,
        }
    }

    pub async fn exchange(&mut self, message: Bytes) -> Reply<Bytes> {
        self.send(message).await?;
        self.receive().await
    }
}
