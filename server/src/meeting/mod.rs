//! The runs that need every party of a key: creating it, refreshing it, and replacing a party.
//!
//! The party that takes the request leads. It opens a stream to each of the others, and they open
//! streams among themselves, so no message passes through a third party.

mod conclude;
mod create;
mod refresh;
mod rendezvous;
mod seat;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use tonic::Status;
use twinsign_core::Invalid;
use twinsign_core::api::Name;
use twinsign_core::key::CurveId;
use twinsign_core::protocol::{Fault, Group, NewKey, Role, Round};
use twinsign_proto::v1::{self, run_request};

pub use self::create::create_key;
pub use self::refresh::refresh_key;
pub use self::rendezvous::Rendezvous;
use self::seat::Seat;
use crate::compute::{Weight, rng};
use crate::config::Client;
use crate::link::Conversation;
use crate::node::Node;
use crate::p1::P1;
use crate::session::Session;
use crate::{Reply, invalid};

type MeetingId = [u8; 16];
pub type Incoming = Conversation<v1::RunResponse, v1::RunRequest>;

/// Our part in a meeting.
pub enum Part<'a> {
    /// For the client that has called us.
    Lead(&'a Client),
    Follow {
        leader: Box<Incoming>,
        id: &'a [u8],
    },
}

impl<'a> Part<'a> {
    fn caller(&self) -> Option<&'a Client> {
        match self {
            Self::Lead(client) => Some(client),
            Self::Follow { .. } => None,
        }
    }

    fn leader(&self) -> Option<&Session> {
        match self {
            Self::Lead(_) => None,
            Self::Follow { leader, .. } => Some(leader.session()),
        }
    }
}

struct Meeting {
    node: Arc<Node>,
    group: Group,
    /// The other parties, by name. If we follow, the first of them leads.
    seats: Vec<Seat>,
    we_lead: bool,
}

impl Node {
    fn group_of(&self, names: &[Name]) -> Reply<Group> {
        let party = |name: &Name| match self.peer(name) {
            Ok(peer) => Ok(peer.party()),
            Err(_) if *name == self.me.name => Ok(self.me.clone()),
            Err(_) => Err(Status::failed_precondition(format!(
                "{name} is no party in this daemon's config"
            ))),
        };
        let parties = names.iter().map(party).collect::<Reply<_>>()?;
        Group::new(&self.deployment, parties, &self.me.name).map_err(invalid)
    }
}

impl Meeting {
    /// `invitation` is the frame with which a leader opens each stream.
    async fn open(
        p1: &P1,
        group: Group,
        part: Part<'_>,
        invitation: impl Fn(Vec<u8>) -> run_request::Frame,
    ) -> Reply<Self> {
        let node = &p1.node;
        let names = || group.parties().iter().map(|party| &party.name);
        let others = || names().filter(|name| **name != node.me.name);
        let leader = part.leader().map_or(&node.me.name, |session| &session.peer.name);
        // A share that waits is dropped on the leader's word, so it must always be the same party.
        let first = names().next().filter(|_| group.parties().len() > 2).unwrap_or(leader);
        if leader != first || !names().any(|name| name == leader) {
            return Err(Status::failed_precondition(format!(
                "only {first} can lead this, and not {leader}"
            )));
        }

        let (we_lead, seats) = match part {
            Part::Lead(_) => {
                let connections = try_join_all(others().map(|name| p1.connection_to(name))).await?;
                let id: MeetingId = rand::random();
                let calls = connections.iter().map(|peer| Seat::call(peer, invitation(id.into())));
                (true, try_join_all(calls).await?)
            }
            Part::Follow { mut leader, id } => {
                let id: MeetingId = Invalid::unless_sized("a meeting's id", id).map_err(invalid)?;
                let link = async |name| match node.peer(name)?.role {
                    Role::P1 => {
                        Seat::call(
                            &p1.connection_to(name).await?,
                            run_request::Frame::Join(id.to_vec().into()),
                        )
                        .await
                    }
                    Role::P2 => node.rendezvous.await_arrival(id, name).await,
                };
                let mut seats = tokio::select! {
                    seats = try_join_all(others().skip(1).map(link)) => seats?,
                    ended = leader.ended() => return Err(ended),
                };
                seats.insert(0, Seat::Caller(leader.for_a_meeting(), None));
                (false, seats)
            }
        };
        Ok(Self { node: node.clone(), group, seats, we_lead })
    }

    /// Must not be cancelled, because it may have to freeze a peer.
    async fn run(
        &mut self,
        protocol: &str,
        curve: CurveId,
        mut round: Round<NewKey>,
    ) -> Reply<NewKey> {
        loop {
            let (messages, gathering) = match round {
                Round::Done(key) => return Ok(key),
                Round::Exchange(messages, gathering) => (messages, gathering),
            };
            let received =
                self.exchange(messages.into_iter().map(|each| each.into_bytes().into())).await?;
            let received: Vec<&[u8]> = received.iter().map(AsRef::as_ref).collect();
            let weight = Weight::of_round(curve, received.len());
            round = match weight.run(|| gathering.receive(&received, &mut rng())).await {
                Ok(round) => round,
                Err(Fault::With(party, abort)) => {
                    let session =
                        Session { node: self.node.clone(), peer: self.node.peer(&party)?.clone() };
                    session.judge(protocol, Err(abort)).await?
                }
                Err(Fault::Unattributed(check)) => {
                    return Err(Status::failed_precondition(format!(
                        "{protocol} failed, and nothing was changed: {check}"
                    )));
                }
            };
        }
    }

    /// Sends each other party its message, and gives theirs.
    async fn exchange(&mut self, messages: impl IntoIterator<Item = Bytes>) -> Reply<Vec<Bytes>> {
        let turns =
            self.seats.iter_mut().zip(messages).map(|(seat, message)| seat.exchange(message));
        try_join_all(turns.collect::<Vec<_>>()).await
    }

    fn seat_of(&mut self, party: &Name) -> Reply<&mut Seat> {
        let seat = self.seats.iter_mut().find(|seat| seat.session().peer.name == *party);
        seat.ok_or_else(|| {
            Status::invalid_argument(format!("{party} is not among the key's parties"))
        })
    }
}
