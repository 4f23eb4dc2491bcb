//! Who is calling, and what this daemon's own config lets them do.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use tonic::{Request, Status};
use twinsign_client::transport::{Limits, Principal};
use twinsign_core::Invalid;
use twinsign_core::api::Name;

use crate::Reply;
use crate::config::Client;
use crate::freeze::Scope;
use crate::node::Node;
use crate::peer::Peer;

/// Known by the CA of its TLS certificate, and the name in it.
#[derive(Clone)]
pub enum Caller {
    Client(Arc<Client>),
    Peer {
        name: Name,
        clients: usize,
    },
    /// Holds this daemon's own certificate, or one like it.
    Operator,
}

impl Caller {
    pub async fn client<T>(node: &Node, request: &Request<T>) -> Reply<Arc<Client>> {
        match request.extensions().get() {
            Some(Self::Client(client)) => Self::unless_frozen(node, client, "SignerService").await,
            other => Err(Self::refuse(node, other, "SignerService", "a client").await),
        }
    }

    pub async fn peer(node: &Node, caller: Option<&Self>) -> Reply<Arc<Peer>> {
        match caller {
            Some(Self::Peer { name, .. }) => node.peer(name).cloned(),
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
            Some(Self::Client(client)) if client.may_on_all_keys(Operation::Audit) => {
                Self::unless_frozen(node, client, "AuditService").await.map(drop)
            }
            other => {
                Err(Self::refuse(node, other, "AuditService", "a client with `audit` on all keys")
                    .await)
            }
        }
    }

    /// Gives the client, unless it is the operator who calls.
    pub async fn freezer<T>(
        node: &Node,
        request: &Request<T>,
        scope: &Scope,
    ) -> Reply<Option<Arc<Client>>> {
        let may_freeze = |client: &Client| match scope {
            Scope::Key(name) => client.may(Operation::Freeze, name),
            _ => client.may_on_all_keys(Operation::Freeze),
        };
        match request.extensions().get() {
            Some(Self::Operator) => Ok(None),
            Some(Self::Client(client)) if may_freeze(client) => {
                Self::unless_frozen(node, client, "Freeze").await.map(Some)
            }
            other => {
                let allowed = "this daemon's operator, or a client with `freeze` on that scope,";
                Err(Self::refuse(node, other, "Freeze", allowed).await)
            }
        }
    }

    async fn unless_frozen(
        node: &Node,
        client: &Arc<Client>,
        call: &'static str,
    ) -> Reply<Arc<Client>> {
        let checked = node.check_client_not_frozen(client).await;
        node.note_if_refused(Self::Client(client.clone()), call, checked)
            .await
            .map(|()| client.clone())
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
            Self::Peer { name, .. } => write!(f, "peer {name}"),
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
    /// Add a freeze, and never lift one. Any scope but a key takes a grant for `*`.
    Freeze,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    keys: Vec<KeyPattern>,
    operations: Vec<Operation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) enum KeyPattern {
    Any,
    Prefix(Name),
    Exact(Name),
}

impl KeyPattern {
    pub fn covers(&self, key: &Name) -> bool {
        match self {
            Self::Any => true,
            Self::Prefix(prefix) => key.as_str().starts_with(prefix.as_str()),
            Self::Exact(name) => key == name,
        }
    }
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

impl fmt::Display for KeyPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Prefix(prefix) => write!(f, "{prefix}*"),
            Self::Exact(name) => name.fmt(f),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let keys = self.keys.iter().map(ToString::to_string);
        let operations: Vec<_> = self.operations.iter().map(ToString::to_string).collect();
        write!(f, "{} on {}", operations.join(","), keys.collect::<Vec<_>>().join(","))
    }
}

impl Grant {
    fn allows(&self, operation: Operation, key: &Name) -> bool {
        let includes = |&granted: &Operation| granted == operation || operation == Operation::Read;
        self.keys.iter().any(|pattern| pattern.covers(key)) && self.operations.iter().any(includes)
    }
}

impl Client {
    pub(crate) fn may_on_all_keys(&self, operation: Operation) -> bool {
        let allows = |grant: &Grant| {
            grant.keys.contains(&KeyPattern::Any) && grant.operations.contains(&operation)
        };
        self.grants.iter().any(allows)
    }

    /// Empty if it has none.
    pub fn policy_hash(&self) -> String {
        let hash = blake3::hash(format!("{:?}", self.policies).as_bytes()).to_hex();
        if self.policies.is_empty() { String::new() } else { hash[..16].into() }
    }

    /// The same however the config groups and orders them.
    pub(crate) fn listed_grants(&self) -> BTreeSet<String> {
        let pairs = self.grants.iter().flat_map(|Grant { keys, operations }| {
            operations
                .iter()
                .flat_map(move |operation| keys.iter().map(move |keys| (operation, keys)))
        });
        pairs.map(|(operation, keys)| format!("{operation} on {keys}")).collect()
    }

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
