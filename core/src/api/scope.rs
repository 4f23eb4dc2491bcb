use std::fmt;
use std::str::FromStr;

use super::Name;
use crate::Invalid;

/// What a freeze stops. Written `all`, `caps`, `key.NAME`, `peer.NAME` or `client.NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Every signature and every new key.
    All,
    /// Whatever would count toward a cap over a rolling window.
    Caps,
    /// Signatures by one key.
    Key(Name),
    /// All work with one peer.
    Peer(Name),
    /// Every call by one client, and every approval of its.
    Client(Name),
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Caps => f.write_str("caps"),
            Self::Key(name) => write!(f, "key.{name}"),
            Self::Peer(name) => write!(f, "peer.{name}"),
            Self::Client(name) => write!(f, "client.{name}"),
        }
    }
}

impl FromStr for Scope {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('.') {
            None if text == "all" => Ok(Self::All),
            None if text == "caps" => Ok(Self::Caps),
            Some(("key", name)) => name.parse().map(Self::Key),
            Some(("peer", name)) => name.parse().map(Self::Peer),
            Some(("client", name)) => name.parse().map(Self::Client),
            _ => Err(Invalid::new(
                "a scope is `all`, `caps`, `key.NAME`, `peer.NAME` or `client.NAME`",
            )),
        }
    }
}
