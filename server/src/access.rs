//! Who is calling, and what this daemon's own config lets them do.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use tonic::{Request, Status};
use twinsign_client::transport::{Limits, Principal};
use twinsign_core::Invalid;
use twinsign_core::api::Name;
use twinsign_core::protocol::Party;

use crate::Reply;
use crate::config::Client;
use crate::node::Node;

/// Known by the CA of its TLS certificate, and the name in it.
#[derive(Clone)]
pub enum Caller {
    Client(Arc<Client>),
    Peer {
        party: Arc<Party>,
        clients: usize,
    },
    /// Holds this daemon's own certificate, or one like it.
    Operator,
}

impl Caller {
    pub async fn client<T>(node: &Node, request: &Request<T>) -> Reply<Arc<Client>> {
        match request.extensions().get() {
            Some(Self::Client(client)) => Ok(client.clone()),
            other => Err(Self::refuse(node, other, "SignerService", "a client").await),
        }
    }

    pub async fn peer(node: &Node, caller: Option<&Self>) -> Reply<Party> {
        match caller {
            Some(Self::Peer { party, .. }) => Ok(Party::clone(party)),
            other => Err(Self::refuse(node, other, "PeerService", "a peer").await),
        }
    }

    pub async fn operator<T>(node: &Node, request: &Request<T>) -> Reply<()> {
        match request.extensions().get() {
            Some(Self::Operator) => Ok(()),
            other => Err(Self::refuse(node, other, "AdminService", "this daemon's operator").await),
        }
    }

    pub async fn auditor<T>(node: &Node, request: &Request<T>) -> Reply<()> {
        match request.extensions().get() {
            Some(Self::Operator) => Ok(()),
            Some(Self::Client(client)) if client.grants.iter().any(Grant::allows_audit) => Ok(()),
            other => {
                Err(Self::refuse(node, other, "AuditService", "a client with `audit` on all keys")
                    .await)
            }
        }
    }

    async fn refuse(
        node: &Node,
        caller: Option<&Self>,
        service: &'static str,
        allowed: &str,
    ) -> Status {
        let refusal = Status::permission_denied(format!("only {allowed} may call {service}"));
        match caller {
            Some(caller) => node.note_refusal(caller, service, refusal).await,
            None => refusal,
        }
    }
}

impl Principal for Caller {
    fn limits(&self) -> Limits {
        match self {
            // It forwards for every client, and has streams of its own.
            Self::Peer { clients, .. } => Limits {
                calls: (2 * clients + 1) * Limits::CLIENT.calls,
                bytes: (2 * clients + 4) * Limits::CLIENT.bytes,
            },
            Self::Client(_) | Self::Operator => Limits::CLIENT,
        }
    }
}

impl fmt::Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Client(client) => write!(f, "client {}", client.name),
            Self::Peer { party, .. } => write!(f, "peer {}", party.name),
            Self::Operator => f.write_str("this daemon"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Create,
    Import,
    Sign,
    Refresh,
    /// Disable, enable and delete.
    Retire,
    /// The others include it, because a client checks their results against the key.
    Read,
    /// The log is about every key, so this counts only in a grant for `*`.
    Audit,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    keys: Vec<KeyPattern>,
    operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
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

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys = self.keys.iter().map(|pattern| match pattern {
            KeyPattern::Any => "*".into(),
            KeyPattern::Prefix(prefix) => format!("{prefix}*"),
            KeyPattern::Exact(name) => name.to_string(),
        });
        let operations: Vec<_> = self.operations.iter().map(ToString::to_string).collect();
        write!(f, "{} on {}", operations.join(","), keys.collect::<Vec<_>>().join(","))
    }
}

impl Grant {
    fn allows_audit(&self) -> bool {
        self.keys.iter().any(|keys| matches!(keys, KeyPattern::Any))
            && self.operations.contains(&Operation::Audit)
    }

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
        let client = &self.name;
        Err(Status::permission_denied(format!(
            "client {client} has no `{operation}` grant for key {key}; the operator can add one"
        )))
    }
}
