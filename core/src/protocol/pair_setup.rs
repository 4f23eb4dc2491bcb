//! What a pair prepares once for a scheme, and then stores. All its keys of that scheme share it.

use std::sync::Arc;

use super::mta::{Mta, with_mta};
use super::presign::{self, End};
use super::run::agree;
use super::transcript::Transcript;
use super::wire::{pack_large_secret, unpack_own};
use super::{Abort, Pair, Role, Step};
use crate::curve::{Curve, with_curve};
use crate::key::{MtaId, Scheme};
use crate::{Rng, Secret};

const WHAT: &str = "pair setup";

/// One party's half.
pub struct PairSetup {
    /// The same at both parties, and never repeated.
    pub id: [u8; 16],
    pub(super) scheme: Scheme,
    pub(super) role: Role,
    pub(super) half: Arc<dyn Half>,
}

impl PairSetup {
    /// For a multiplication that has nothing to prepare, so that an id is all its stored form.
    pub fn empty(role: Role, scheme: Scheme) -> Option<Self> {
        Self::from_bytes(role, scheme, &[0; 16]).ok()
    }

    /// A step of it can take many seconds.
    pub fn make(pair: &Pair, role: Role, scheme: Scheme, rng: Rng) -> Step<Self> {
        agree(pair.transcript("pair setup").for_scheme(scheme), role, rng, move |run, rng| {
            let step = with_curve!(scheme.curve, C => with_mta!(scheme.mta, M => make::<C, M>(role, run, rng)));
            Ok(step.map(move |half| Self { id: run.bytes("id"), scheme, role, half }))
        })
    }

    /// What goes on once P1 has received its first message of [`Self::make`], its second, and so on.
    pub fn stages(mta: MtaId) -> &'static [&'static str] {
        const PRIMES: &str = "finding safe primes";
        match mta {
            MtaId::Ot => &[],
            MtaId::Paillier => &[PRIMES, "proving the parameters", "checking the Paillier modulus"],
            MtaId::PaillierEc => &[PRIMES],
            MtaId::Cl => &["tossing coins", "deriving the class group"],
        }
    }

    pub fn to_bytes(&self) -> Secret<Vec<u8>> {
        self.half.pack_after(self.id)
    }

    /// It builds tables, which takes a good part of a second.
    pub fn from_bytes(role: Role, scheme: Scheme, bytes: &[u8]) -> Result<Self, Abort> {
        let (&id, bytes) = bytes.split_first_chunk().ok_or(Abort::OwnFault(WHAT))?;
        let half = with_curve!(scheme.curve, C => with_mta!(scheme.mta, M => unpack::<C, M>(role, bytes)?));
        Ok(Self { id, scheme, role, half })
    }
}

/// Hides the curve, the multiplication and the role.
pub(super) trait Half: Send + Sync {
    fn pack_after(&self, id: [u8; 16]) -> Secret<Vec<u8>>;

    fn set_up_stream(&self, run: Transcript, rng: Rng) -> Result<Step<Box<dyn End>>, Abort>;
}

fn make<C: Curve, M: Mta<C>>(role: Role, run: Transcript, rng: Rng) -> Step<Arc<dyn Half>> {
    match role {
        Role::P1 => M::prepare_sender(run, rng).map(P1::<C, M>::hidden),
        Role::P2 => M::prepare_receiver(run, rng).map(P2::<C, M>::hidden),
    }
}

fn unpack<C: Curve, M: Mta<C>>(role: Role, bytes: &[u8]) -> Result<Arc<dyn Half>, Abort> {
    match role {
        Role::P1 => unpack_own(WHAT, bytes).map(P1::<C, M>::hidden),
        Role::P2 => unpack_own(WHAT, bytes).map(P2::<C, M>::hidden),
    }
}

macro_rules! half {
    ($role:ident, $setup:ident, $set_up:ident) => {
        struct $role<C: Curve, M: Mta<C>>(Arc<M::$setup>);

        impl<C: Curve, M: Mta<C>> $role<C, M> {
            fn hidden(setup: M::$setup) -> Arc<dyn Half> {
                Arc::new(Self(Arc::new(setup)))
            }
        }

        impl<C: Curve, M: Mta<C>> Half for $role<C, M> {
            fn pack_after(&self, id: [u8; 16]) -> Secret<Vec<u8>> {
                pack_large_secret(&id, &*self.0)
            }

            fn set_up_stream(
                &self,
                run: Transcript,
                rng: Rng,
            ) -> Result<Step<Box<dyn End>>, Abort> {
                let step = M::$set_up(self.0.clone(), run, rng)?;
                Ok(step.map(|end| Box::new(presign::$role::<C, M>(end)) as _))
            }
        }
    };
}
half!(P1, SenderSetup, set_up_sender);
half!(P2, ReceiverSetup, set_up_receiver);
