//! The protocols that all parties of a key run together. They go in rounds, in which each party
//! sends one message to each other party, over a private link.

mod import;
mod keygen;
mod refresh;
mod replace;
#[cfg(test)]
pub(crate) mod tests;
mod view;

use std::sync::Arc;

pub use self::import::import_key;
pub use self::keygen::generate_key;
pub use self::refresh::refresh_key;
pub use self::replace::{give_shares, receive_share};
use super::share::Sharing;
use super::transcript::Transcript;
use super::{Abort, Check, KeyShare, Packed, Party};
use crate::api::Name;
use crate::key::KeyInfo;
use crate::{Invalid, Rng};

/// The parties of one key, as one of them sees it.
#[derive(Clone)]
pub struct Group {
    deployment: Name,
    /// Sorted by name.
    parties: Arc<[Party]>,
    own: usize,
}

impl Group {
    pub const MAX_LEN: usize = 16;

    pub fn new(deployment: &Name, mut parties: Vec<Party>, own: &Name) -> Result<Self, Invalid> {
        parties.sort_by(|a, b| a.name.cmp(&b.name));
        let distinct = parties.is_sorted_by(|a, b| a.name < b.name);
        if !distinct || !(2..=Self::MAX_LEN).contains(&parties.len()) {
            return Err(Invalid::new(format!(
                "a key has 2 to {} different parties",
                Self::MAX_LEN
            )));
        }
        let own = (parties.iter().position(|party| party.name == *own))
            .ok_or_else(|| Invalid::new(format!("{own} is not among the key's parties")))?;
        Ok(Self { deployment: deployment.clone(), parties: parties.into(), own })
    }

    pub fn parties(&self) -> &[Party] {
        &self.parties
    }

    fn names(&self) -> Vec<Name> {
        self.parties.iter().map(|party| party.name.clone()).collect()
    }

    /// The positions of the other parties.
    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let own = self.own;
        (0..self.parties.len()).filter(move |&position| position != own)
    }

    fn blame(&self, position: usize, abort: impl Into<Abort>) -> Fault {
        Fault::With(self.parties[position].name.clone(), abort.into())
    }

    fn transcript(&self, protocol: &'static str) -> Transcript {
        let start = Transcript::of_deployment(protocol, &self.deployment);
        self.parties.iter().fold(start, |transcript, party| {
            let named = transcript.with_bytes("name", party.name.as_str().as_bytes());
            named.with("identity", party.identity.as_bytes())
        })
    }

    fn holders(&self) -> [u8; 32] {
        Sharing::holders_of(self.parties.iter().map(|party| party.identity))
    }
}

/// What a party does now.
pub enum Round<T> {
    /// Send one message to each other party, by the order of their names, and gather theirs.
    Exchange(Vec<Packed>, Gathering<T>),
    Done(T),
}

type Continuation<T> = dyn FnOnce(&[&[u8]], Rng) -> Result<Round<T>, Fault> + Send;

/// A party that waits for the others. It holds the run's secrets, and is consumed by their messages.
pub struct Gathering<T>(Box<Continuation<T>>);

impl<T> Gathering<T> {
    /// Takes one message from each other party, by the order of their names.
    pub fn receive(self, messages: &[&[u8]], rng: Rng) -> Result<Round<T>, Fault> {
        (self.0)(messages, rng)
    }
}

/// Why a run ended without a result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Over the message of this party. It is a cheat only if the abort says so.
    #[error("with {0}: {1}")]
    With(Name, Abort),
    /// It shows no culprit, and its failure tells nobody a secret. So it freezes nobody.
    #[error("{0}")]
    Unattributed(#[from] Check),
}

pub struct NewKey {
    pub info: KeyInfo,
    pub share: KeyShare,
}

impl NewKey {
    /// Sets the epoch from the share.
    fn new(info: KeyInfo, share: KeyShare) -> Self {
        Self { info: KeyInfo { epoch: share.epoch(&info), ..info }, share }
    }
}
