//! How every run of a pair starts: the parties compare its parameters and toss its id.

use super::transcript::Transcript;
use super::wire::{impl_wire, pack};
use super::{Abort, Step};
use crate::api::{IdentityKey, Name};
use crate::key::Scheme;
use crate::text_enum::text_enum;
use crate::{Rng, random_bytes};

text_enum! {
    Role, "role" {
        /// Takes the request and releases the signature.
        P1 = "p1",
        /// Answers with one message.
        P2 = "p2",
    }
}

#[derive(Clone, Debug)]
pub struct Party {
    pub name: Name,
    pub identity: IdentityKey,
}

/// Two parties, in their roles.
#[derive(Clone, Debug)]
pub struct Pair {
    pub deployment: Name,
    pub p1: Party,
    pub p2: Party,
}

impl Pair {
    pub(super) fn peer_of(&self, role: Role) -> &Party {
        if role == Role::P1 { &self.p2 } else { &self.p1 }
    }

    pub(super) fn transcript(&self, protocol: &'static str) -> Transcript {
        Transcript::of_deployment(protocol, &self.deployment)
            .with_bytes("p1 name", self.p1.name.as_str().as_bytes())
            .with("p1 identity", self.p1.identity.as_bytes())
            .with_bytes("p2 name", self.p2.name.as_str().as_bytes())
            .with("p2 identity", self.p2.identity.as_bytes())
    }
}

impl Transcript {
    pub(super) fn of_deployment(protocol: &'static str, deployment: &Name) -> Self {
        Self::new(protocol)
            .with("version", &super::VERSION.to_be_bytes())
            .with_bytes("deployment", deployment.as_str().as_bytes())
    }

    /// For a proof or commitment that `role` makes, so that it cannot be reflected.
    pub(super) fn by(&self, role: Role) -> Self {
        self.with_bytes("prover", role.as_str().as_bytes())
    }

    pub(super) fn for_scheme(&self, scheme: Scheme) -> Self {
        self.with_bytes("curve", scheme.curve.as_str().as_bytes())
            .with_bytes("mta", scheme.mta.as_str().as_bytes())
    }
}

struct Greeting {
    parameters: [u8; 32],
    nonce: [u8; 32],
}
impl_wire!(Greeting { parameters, nonce });

/// Both parties greet at once. `then` gets a transcript that holds fresh randomness from each.
pub(super) fn agree<T: 'static>(
    parameters: Transcript,
    role: Role,
    rng: Rng,
    then: impl FnOnce(Transcript, Rng) -> Result<Step<T>, Abort> + Send + 'static,
) -> Step<T> {
    let own = Greeting { parameters: parameters.bytes("parameters"), nonce: random_bytes(rng) };
    Step::send(
        pack(&own),
        Step::awaiting(0, move |peer: Greeting, rng| {
            if peer.parameters != own.parameters {
                return Err(Abort::OutOfStep);
            }
            let (p1_nonce, p2_nonce) = match role {
                Role::P1 => (own.nonce, peer.nonce),
                Role::P2 => (peer.nonce, own.nonce),
            };
            then(parameters.with("p1 nonce", &p1_nonce).with("p2 nonce", &p2_nonce), rng)
        }),
    )
}
