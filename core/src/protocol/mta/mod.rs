//! Multiplicative-to-additive conversion: P1 holds a, P2 holds b, and they end with
//! t_A + t_B = a·b. One request and one response serve a whole batch.

pub(crate) mod ot;

use super::transcript::Transcript;
use super::{Abort, Check, Step, Wire};
use crate::curve::{Curve, Scalar};
use crate::{Rng, Secret};

/// One secret scalar for each multiplication of a batch.
pub(crate) type Scalars<C> = Secret<Box<[Scalar<C>]>>;

pub(crate) trait Mta<C: Curve>: 'static {
    /// P1's setup.
    type Sender: Send;
    /// P2's setup.
    type Receiver: Send;
    type Request: Wire;
    type Response: Wire;
    /// P2, waiting for the response.
    type Pending: Send;
    /// A request that passed P1's checks.
    type Accepted;

    fn set_up_sender(run: Transcript, rng: Rng) -> Result<Step<Self::Sender>, Abort>;

    fn set_up_receiver(run: Transcript, rng: Rng) -> Result<Step<Self::Receiver>, Abort>;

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
    ) -> Result<Scalars<C>, Check>;
}
