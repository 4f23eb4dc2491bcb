//! Where a stream from another follower waits for our side of its meeting. Either may come first.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;
use tonic::Status;
use twinsign_core::Invalid;
use twinsign_core::api::Name;

use super::{Incoming, MeetingId, Seat};
use crate::{Reply, invalid};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Rendezvous {
    waiting: Mutex<HashMap<(MeetingId, Name), Seat>>,
    arrived: Notify,
}

impl Rendezvous {
    /// Returns when the meeting is over, or has not come about. Must not be cancelled.
    pub async fn join(&self, id: &[u8], conversation: Incoming) -> Reply<()> {
        let id = Invalid::unless_sized("a meeting's id", id).map_err(invalid)?;
        let (place, (seated, mut left)) =
            ((id, conversation.session().peer.name.clone()), oneshot::channel());
        self.waiting
            .lock()
            .insert(place.clone(), Seat::Caller(conversation.for_a_meeting(), Some(seated)));
        self.arrived.notify_waiters();
        if timeout(PATIENCE, &mut left).await.is_err() {
            if self.waiting.lock().remove(&place).is_some() {
                return Err(Status::unavailable("the leader has not invited it to that meeting"));
            }
            left.await.ok();
        }
        Ok(())
    }

    pub(super) async fn await_arrival(&self, id: MeetingId, party: &Name) -> Reply<Seat> {
        let arrival = async {
            loop {
                let arrived = self.arrived.notified();
                if let Some(seat) = self.waiting.lock().remove(&(id, party.clone())) {
                    return seat;
                }
                arrived.await;
            }
        };
        let absent = |_| Status::unavailable(format!("{party} has not called within {PATIENCE:?}"));
        timeout(PATIENCE, arrival).await.map_err(absent)
    }
}
