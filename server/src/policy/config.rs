//! `[[clients.policies]]`.

use std::collections::BTreeSet;

use serde::Deserialize;
use twinsign_chains::{Amount, Asset, Chain, Recipient};
use twinsign_core::Invalid;
use twinsign_core::api::{Name, PayloadKind};
use twinsign_core::key::Path;

use super::{MAX_WINDOW_MINUTES, amount};
use crate::access::KeyPattern;

/// A rule that is left out allows anything, and an empty list allows nothing.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    keys: Vec<KeyPattern>,
    pub(super) paths: Option<Vec<Path>>,
    pub(super) kinds: Option<Vec<PayloadKind>>,
    pub(super) chains: Option<Vec<Listed<Chain>>>,
    pub(super) recipients: Option<BTreeSet<Listed<Recipient>>>,
    pub(super) limits: Option<Vec<Limit>>,
}

impl Policy {
    pub(super) fn covers(&self, key: &Name) -> bool {
        self.keys.iter().any(|pattern| pattern.covers(key))
    }

    pub fn has_window(&self) -> bool {
        self.limits.iter().flatten().any(|limit| limit.window.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Scalar", bound = "Self: TryFrom<Scalar, Error = Invalid>")]
pub(super) struct Listed<T>(pub T);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a whole number, or text in quotes")]
pub(super) enum Scalar {
    Number(u64),
    Text(String),
}

impl Scalar {
    fn into_text(self) -> String {
        match self {
            Self::Number(number) => number.to_string(),
            Self::Text(text) => text.trim().into(),
        }
    }
}

impl TryFrom<Scalar> for Listed<Chain> {
    type Error = Invalid;

    fn try_from(scalar: Scalar) -> Result<Self, Invalid> {
        match scalar.into_text() {
            name if name.eq_ignore_ascii_case("bitcoin") => Ok(Self(Chain::Bitcoin)),
            id => (id.parse().map(|id| Self(Chain::Ethereum(id))))
                .map_err(|_| Invalid::new("a chain is an Ethereum chain id, or \"bitcoin\"")),
        }
    }
}

impl TryFrom<Scalar> for Listed<Recipient> {
    type Error = Invalid;

    fn try_from(scalar: Scalar) -> Result<Self, Invalid> {
        scalar.into_text().parse().map(Self)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "LimitFields")]
pub(super) struct Limit {
    pub asset: Asset,
    pub each: Caps,
    /// With its length in minutes.
    pub window: Option<(Caps, u64)>,
}

/// A fee that has no cap of its own counts as value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Caps {
    pub value: Option<Amount>,
    pub fee: Option<Amount>,
}

impl Limit {
    pub fn caps_value(&self) -> bool {
        self.each.value.or(self.window.and_then(|(caps, _)| caps.value)).is_some()
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LimitFields {
    chain: Listed<Chain>,
    token: Option<Listed<Recipient>>,
    max_value: Option<Scalar>,
    max_fee: Option<Scalar>,
    window_hours: Option<u64>,
    window_value: Option<Scalar>,
    window_fee: Option<Scalar>,
}

impl TryFrom<LimitFields> for Limit {
    type Error = Invalid;

    fn try_from(fields: LimitFields) -> Result<Self, Invalid> {
        let token = match (fields.token, fields.chain.0) {
            (None, _) => None,
            (Some(Listed(Recipient::Ethereum(contract))), Chain::Ethereum(_)) => Some(contract),
            _ => {
                return Err(Invalid::new(
                    "`token` is the address of an ERC-20 contract, on an Ethereum chain",
                ));
            }
        };
        let asset = Asset { chain: fields.chain.0, token };
        let read = |given: Option<Scalar>| {
            given.map(|given| amount::parse(&given.into_text(), asset)).transpose()
        };
        let each = Caps { value: read(fields.max_value)?, fee: read(fields.max_fee)? };
        let window = Caps { value: read(fields.window_value)?, fee: read(fields.window_fee)? };
        if token.is_some() && each.fee.or(window.fee).is_some() {
            return Err(Invalid::new(
                "fees are paid in the chain's own coin, so cap them in a limit with no `token`",
            ));
        }
        let window = match (window == Caps::default(), fields.window_hours) {
            (true, None) => None,
            (false, Some(hours)) if (1..=MAX_WINDOW_MINUTES / 60).contains(&hours) => {
                Some((window, 60 * hours))
            }
            _ => {
                let most = MAX_WINDOW_MINUTES / 60;
                return Err(Invalid::new(format!(
                    "`window_value` and `window_fee` go with `window_hours`, from 1 to {most}"
                )));
            }
        };
        Ok(Self { asset, each, window })
    }
}
