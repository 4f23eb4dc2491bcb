use std::fmt;
use std::str::FromStr;

use twinsign_core::Invalid;
use twinsign_core::api::Name;

/// What a freeze stops. Written `all`, `key.NAME` or `peer.NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Every signature and every new key.
    All,
    /// Signatures by one key.
    Key(Name),
    /// All work with one peer.
    Peer(Name),
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Key(name) => write!(f, "key.{name}"),
            Self::Peer(name) => write!(f, "peer.{name}"),
        }
    }
}

impl FromStr for Scope {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.split_once('.') {
            None if text == "all" => Ok(Self::All),
            Some(("key", name)) => name.parse().map(Self::Key),
            Some(("peer", name)) => name.parse().map(Self::Peer),
            _ => Err(Invalid::new("a scope is `all`, `key.NAME` or `peer.NAME`")),
        }
    }
}
