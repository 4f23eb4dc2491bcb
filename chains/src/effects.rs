//! What signing an item would let its holder spend, for a policy to judge.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use alloy_primitives::Address;
use twinsign_core::Invalid;
use twinsign_core::api::PayloadKind;
use twinsign_core::key::Path;

use crate::{Amount, bitcoin, ethereum};

/// Why something cannot be told from the item.
pub type Unknown = Cow<'static, str>;

pub struct Effects {
    pub kind: PayloadKind,
    /// Of the keys that sign.
    pub paths: Vec<Path>,
    pub chain: Result<Chain, Unknown>,
    pub payments: Result<Vec<Payment>, Unknown>,
    /// The most that it can be, in the chain's own coin.
    pub fee: Result<Amount, Unknown>,
}

impl Effects {
    pub(crate) fn unknown(kind: PayloadKind, path: &Path, why: &'static str) -> Self {
        Self {
            kind,
            paths: vec![path.clone()],
            chain: Err(why.into()),
            payments: Err(why.into()),
            fee: Err(why.into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payment {
    pub asset: Asset,
    pub to: Recipient,
    pub amount: Amount,
    /// If it goes back to this key, at a path where a wallet would look for change.
    pub change_path: Option<Path>,
}

/// A PSBT does not say which Bitcoin network it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Chain {
    Bitcoin,
    Ethereum(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Asset {
    pub chain: Chain,
    /// An ERC-20 contract, or `None` for the chain's own coin.
    pub token: Option<[u8; 20]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recipient {
    Ethereum([u8; 20]),
    /// An output's script.
    Bitcoin(Vec<u8>),
}

impl Chain {
    pub fn coin(self) -> Asset {
        Asset { chain: self, token: None }
    }
}

impl Asset {
    /// Counters are stored under it, so it never changes.
    pub fn id(&self) -> String {
        match self.chain {
            Chain::Bitcoin => "bitcoin".into(),
            Chain::Ethereum(id) => {
                format!("eip155:{id}/{}", self.token.map(hex::encode).unwrap_or_default())
            }
        }
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bitcoin => f.write_str("bitcoin"),
            Self::Ethereum(id) => write!(f, "chain {id}"),
        }
    }
}

impl fmt::Display for Asset {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.token, self.chain) {
            (Some(token), chain) => write!(f, "token {} on {chain}", Address::from(token)),
            (None, Chain::Bitcoin) => f.write_str("bitcoin"),
            (None, chain) => write!(f, "the coin of {chain}"),
        }
    }
}

impl FromStr for Recipient {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim() {
            text if text.starts_with("0x") || text.starts_with("0X") => {
                ethereum::parse_address(text).map(|address| Self::Ethereum(address.into()))
            }
            text => bitcoin::script_of(text).map(Self::Bitcoin),
        }
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ethereum(address) => Address::from(address).fmt(f),
            Self::Bitcoin(script) => f.write_str(&bitcoin::describe(script)),
        }
    }
}
