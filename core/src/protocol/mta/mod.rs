//! Multiplicative-to-additive conversion: P1 holds a, P2 holds b, and they end with
//! t_A + t_B = a·b. One request and one response serve a whole batch.

pub(crate) mod cl;
pub(crate) mod ot;
pub(crate) mod paillier;

use std::sync::Arc;

use super::transcript::Transcript;
use super::{Abort, Check, Step, Wire};
use crate::curve::{Curve, Scalar, random_scalar};
use crate::{Rng, Secret};

/// One secret scalar for each multiplication of a batch.
pub(crate) type Scalars<C> = Secret<Box<[Scalar<C>]>>;

pub(crate) fn random_scalars<C: Curve>(count: usize, rng: Rng) -> Scalars<C> {
    let mut scalars = Scalars::<C>::zeroed(count);
    scalars.fill_with(|| random_scalar::<C>(rng));
    scalars
}

pub(crate) trait Mta<C: Curve>: 'static {
    /// Whether [`Self::finish`] shows that P1 multiplied as it should. If not, P1 proves that it
    /// knows its inputs, and only the caller's consistency check catches a cheat. Each failure of
    /// that check leaks, so the receiver's key must then be in [`Self::Receiver`], which ends there.
    const CHECKS_RESPONSE: bool;

    /// What P1 prepares once for the pair, and stores.
    type SenderSetup: Wire + Sync;
    /// What P2 prepares once for the pair, and stores.
    type ReceiverSetup: Wire + Sync;
    /// P1's end of one stream, in memory only.
    type Sender: Send;
    /// P2's end of one stream, in memory only.
    type Receiver: Send;
    type Request: Wire;
    type Response: Wire;
    /// P2, waiting for the response.
    type Pending: Send;
    /// A request that passed P1's checks.
    type Accepted;

    fn prepare_sender(run: Transcript, rng: Rng) -> Step<Self::SenderSetup>;

    fn prepare_receiver(run: Transcript, rng: Rng) -> Step<Self::ReceiverSetup>;

    fn set_up_sender(
        setup: Arc<Self::SenderSetup>,
        run: Transcript,
        rng: Rng,
    ) -> Result<Step<Self::Sender>, Abort>;

    fn set_up_receiver(
        setup: Arc<Self::ReceiverSetup>,
        run: Transcript,
        rng: Rng,
    ) -> Result<Step<Self::Receiver>, Abort>;

    /// P2 draws its uniform inputs b, and appends the request to `transcript`.
    fn request(
        receiver: &Self::Receiver,
        transcript: &mut Transcript,
        count: usize,
        rng: Rng,
    ) -> (Scalars<C>, Self::Pending, Self::Request);

    /// P1 checks the request, and appends it to `transcript`.
    fn accept(
        sender: &Self::Sender,
        transcript: &mut Transcript,
        request: Self::Request,
        rng: Rng,
    ) -> Result<Self::Accepted, Check>;

    /// P1 gets t_A for its inputs a.
    fn respond(
        sender: &Self::Sender,
        transcript: Transcript,
        accepted: Self::Accepted,
        inputs: &[Scalar<C>],
        rng: Rng,
    ) -> (Scalars<C>, Self::Response);

    /// P2 checks the response, and gets t_B.
    fn finish(
        receiver: &Self::Receiver,
        transcript: Transcript,
        pending: Self::Pending,
        response: Self::Response,
        rng: Rng,
    ) -> Result<Scalars<C>, Check>;
}

/// Evaluates `$body` with `$M` as the type of the multiplication that `$id` names.
macro_rules! with_mta {
    ($id:expr, $M:ident => $body:expr) => {
        with_mta!($id, $M => $body; Ot in ot, Paillier in paillier, PaillierEc in paillier, Cl in cl)
    };
    ($id:expr, $M:ident => $body:expr; $($name:ident in $module:ident),+) => {
        match $id {
            $($crate::key::MtaId::$name => {
                type $M = $crate::protocol::mta::$module::$name;
                $body
            })+
        }
    };
}
pub(crate) use with_mta;

/// The context of the proofs in one multiplication of a batch.
fn context_of(batch: &Transcript, index: usize) -> Transcript {
    batch.with_number("multiplication", index)
}
