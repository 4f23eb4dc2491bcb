//! Who is calling, and what this daemon's own config lets them do.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use tonic::{Request, Status};
use twinsign_client::process::unix_time;
use twinsign_core::Invalid;
use twinsign_core::api::{Approvable, Approval, ApprovalError, Fingerprint, Name};
use twinsign_core::protocol::Party;
use twinsign_proto::{required, v1};

use crate::config::Client;
use crate::{Reply, invalid};

/// Known by the CA of its TLS certificate.
#[derive(Clone)]
pub enum Caller {
    Client(Arc<Client>),
    Peer(Party),
    /// Holds a certificate from this daemon's own CA.
    Operator,
}

impl Caller {
    pub fn client<T>(request: &Request<T>) -> Reply<Arc<Client>> {
        match request.extensions().get() {
            Some(Self::Client(client)) => Ok(client.clone()),
            _ => Err(Status::permission_denied("only a client may call this service")),
        }
    }

    pub fn peer<T>(request: &Request<T>) -> Reply<Party> {
        match request.extensions().get() {
            Some(Self::Peer(peer)) => Ok(peer.clone()),
            _ => Err(Status::permission_denied("only a peer may call this service")),
        }
    }

    pub fn operator<T>(request: &Request<T>) -> Reply<()> {
        match request.extensions().get() {
            Some(Self::Operator) => Ok(()),
            _ => {
                Err(Status::permission_denied("only this daemon's operator may call this service"))
            }
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Client(client) => write!(f, "client {}", client.name),
            Self::Peer(peer) => write!(f, "peer {}", peer.name),
            Self::Operator => f.write_str("this daemon"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Create,
    Sign,
    /// The other two include it, because a client checks their results against the key.
    Read,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    keys: Vec<KeyPattern>,
    operations: Vec<Operation>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
enum KeyPattern {
    Any,
    Prefix(Name),
    Exact(Name),
}

impl TryFrom<String> for KeyPattern {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        match text.strip_suffix('*') {
            Some("") => Ok(Self::Any),
            Some(prefix) => prefix.parse().map(Self::Prefix),
            None => text.parse().map(Self::Exact),
        }
    }
}

impl Grant {
    fn allows(&self, operation: Operation, key: &Name) -> bool {
        let covers = |pattern: &KeyPattern| match pattern {
            KeyPattern::Any => true,
            KeyPattern::Prefix(prefix) => key.as_str().starts_with(prefix.as_str()),
            KeyPattern::Exact(name) => key == name,
        };
        let includes = |&granted: &Operation| granted == operation || operation == Operation::Read;
        self.keys.iter().any(covers) && self.operations.iter().any(includes)
    }
}

impl Client {
    pub(crate) fn may(&self, operation: Operation, key: &Name) -> bool {
        self.grants.iter().any(|grant| grant.allows(operation, key))
    }

    pub(crate) fn require(&self, operation: Operation, key: &Name) -> Reply<()> {
        if self.may(operation, key) {
            return Ok(());
        }
        let (client, operation) = (&self.name, format!("{operation:?}").to_lowercase());
        Err(Status::permission_denied(format!(
            "client {client} has no `{operation}` grant for key {key}; the operator can add one"
        )))
    }
}

/// A request whose approval and grant this daemon has checked. Only [`Clients`] makes one.
pub struct Authorised<R> {
    request: R,
    client: Arc<Client>,
    fingerprint: Fingerprint,
}

impl<R> Authorised<R> {
    pub fn request(&self) -> &R {
        &self.request
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }
}

pub struct Clients {
    deployment: Name,
    by_identity: HashMap<[u8; 32], Arc<Client>>,
}

impl Clients {
    pub fn new(deployment: &Name, clients: &[Client]) -> Self {
        let entry = |client: &Client| (*client.identity_key.as_bytes(), Arc::new(client.clone()));
        Self { deployment: deployment.clone(), by_identity: clients.iter().map(entry).collect() }
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Client>> {
        self.by_identity.values()
    }

    /// Both parties run this, each against its own config and clock. `caller` is the client on
    /// the connection, or `None` when the peer forwards the request.
    pub fn authorise<R: Approvable>(
        &self,
        caller: Option<&Client>,
        operation: Operation,
        request: R,
        approval: Option<&v1::Approval>,
    ) -> Reply<Authorised<R>> {
        let approval = required("approval", approval).map_err(|cause| {
            Status::unauthenticated(format!(
                "{cause}; make one, or call through `twinsign gateway`"
            ))
        })?;
        let approval = Approval::try_from(approval).map_err(invalid)?;
        let client = self.by_identity.get(&approval.client).ok_or_else(|| {
            let key = hex::encode(approval.client);
            Status::unauthenticated(format!("no client in the config has the identity key {key}"))
        })?;
        if caller.is_some_and(|caller| caller.name != client.name) {
            return Err(Status::permission_denied("the approval is another client's"));
        }
        let fingerprint = approval
            .check(&client.identity_key, &self.deployment, &request, unix_time())
            .map_err(|cause: ApprovalError| Status::unauthenticated(cause.to_string()))?;
        client.require(operation, request.key())?;
        Ok(Authorised { request, client: client.clone(), fingerprint })
    }
}
