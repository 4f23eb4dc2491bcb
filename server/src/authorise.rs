//! The check of a client's approval, which each party makes against its own config and clock.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use twinsign_client::process::unix_time;
use twinsign_client::transport::Overloads;
use twinsign_core::api::{Action, Approval, Fingerprint, Name, Terms};
use twinsign_core::audit::{Approved, Event};
use twinsign_proto::v1;

use crate::access::Operation;
use crate::config::Client;
use crate::{Reply, invalid};

/// About a second of work. Each client has its own queue, so none can crowd out another.
const MAX_QUEUED_SIGNATURES: usize = 4096;
/// New keys and refreshes have a queue apart, because a peer can drag them out.
const MAX_QUEUED_MEETINGS: usize = 32;

/// A request whose approval and grant this daemon has checked. Only [`Clients`] makes one.
pub struct Authorised {
    request: Approved,
    client: Arc<Client>,
    fingerprint: Fingerprint,
    place_in_queue: OwnedSemaphorePermit,
}

impl Authorised {
    pub fn terms(&self) -> &Terms {
        &self.request.terms
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// The client and the other party log the same `request_id`.
    pub fn log(&self, what: &str) {
        let (Terms { request_id, key, .. }, client) = (self.terms(), &self.client.name);
        tracing::info!(%request_id, %client, %key, "{what}");
    }

    /// `event` gets the client's name and the request.
    pub fn record(&self, event: impl FnOnce(Name, Approved) -> Event) -> Event {
        event(self.client.name.clone(), self.request.clone())
    }
}

/// A client, and its queues for signatures and for meetings.
type Enrolled = (Arc<Client>, [Arc<Semaphore>; 2]);

pub struct Clients {
    deployment: Name,
    by_identity: RwLock<HashMap<[u8; 32], Enrolled>>,
    overloads: Overloads,
}

impl Clients {
    pub fn new(deployment: &Name, clients: &[Client], overloads: Overloads) -> Self {
        let all =
            Self { deployment: deployment.clone(), by_identity: RwLock::default(), overloads };
        all.replace(clients);
        all
    }

    /// A client that stays keeps its queues.
    pub fn replace(&self, clients: &[Client]) {
        let mut by_identity = self.by_identity.write();
        let entry = |client: &Client| {
            let identity = *client.identity_key.as_bytes();
            let queue = by_identity.get(&identity).map(|(_, queue)| queue.clone());
            let queue = queue.unwrap_or_else(|| {
                [MAX_QUEUED_SIGNATURES, MAX_QUEUED_MEETINGS].map(|room| Semaphore::new(room).into())
            });
            (identity, (Arc::new(client.clone()), queue))
        };
        *by_identity = clients.iter().map(entry).collect();
    }

    /// Sorted by name.
    pub fn all(&self) -> Vec<Arc<Client>> {
        let mut all: Vec<_> =
            self.by_identity.read().values().map(|(client, _)| client.clone()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }

    /// `caller` is the client on the connection, or `None` when the peer forwards the request.
    pub fn authorise(
        &self,
        caller: Option<&Client>,
        terms: Terms,
        approval: Option<&v1::Approval>,
    ) -> Reply<Authorised> {
        self.authorise_at(unix_time(), caller, terms, approval)
    }

    /// Only for a change of state that two peers have made while this party was down.
    pub fn authorise_however_late(
        &self,
        terms: Terms,
        approval: Option<&v1::Approval>,
    ) -> Reply<Authorised> {
        let expiry = approval.map_or(0, |approval| approval.expire_time_seconds.cast_unsigned());
        self.authorise_at(unix_time().min(expiry), None, terms, approval)
    }

    /// For a request that has come to more signatures than it has items.
    pub fn queue_more(&self, authorised: &mut Authorised, signatures: usize) -> Reply<()> {
        if signatures > 0 {
            let more = authorised
                .place_in_queue
                .semaphore()
                .clone()
                .try_acquire_many_owned(signatures as u32);
            let client = format_args!("client {}", authorised.client.name);
            let more = more
                .map_err(|_| self.overloads.refuse(client, MAX_QUEUED_SIGNATURES, "signatures"))?;
            authorised.place_in_queue.merge(more);
        }
        Ok(())
    }

    fn authorise_at(
        &self,
        now: u64,
        caller: Option<&Client>,
        terms: Terms,
        approval: Option<&v1::Approval>,
    ) -> Reply<Authorised> {
        let missing = "`approval` is missing; make one, or call through `twinsign gateway`";
        let approval = approval.ok_or_else(|| Status::unauthenticated(missing))?;
        let approval = Approval::try_from(approval).map_err(invalid)?;
        let enrolled = self.by_identity.read().get(&approval.client).cloned();
        let (client, [signatures, meetings]) = enrolled.ok_or_else(|| {
            let key = hex::encode(approval.client);
            Status::unauthenticated(format!("no client in the config has the identity key {key}"))
        })?;
        if caller.is_some_and(|caller| caller.name != client.name) {
            return Err(Status::permission_denied("the approval is another client's"));
        }

        let (operation, work) = match &terms.action {
            Action::CreateKey { .. } => (Operation::Create, None),
            Action::ImportKey { .. } => (Operation::Import, None),
            Action::RefreshKey { .. } => (Operation::Refresh, None),
            Action::SetKeyState { .. } => (Operation::Retire, Some(1)),
            Action::Sign { items } => (Operation::Sign, Some(items.len() as u32)),
        };
        let (queue, limit, what) = match work {
            Some(_) => (signatures, MAX_QUEUED_SIGNATURES, "signatures"),
            None => (meetings, MAX_QUEUED_MEETINGS, "new keys and refreshes"),
        };
        let place_in_queue = (queue.try_acquire_many_owned(work.unwrap_or(1))).map_err(|_| {
            self.overloads.refuse(format_args!("client {}", client.name), limit, what)
        })?;
        let fingerprint = approval
            .check(&client.identity_key, &self.deployment, &terms, now)
            .map_err(|cause| Status::unauthenticated(cause.to_string()))?;
        client.require(operation, &terms.key)?;
        Ok(Authorised {
            request: Approved { terms, approval },
            client,
            fingerprint,
            place_in_queue,
        })
    }
}
