//! The multiplication from oblivious transfer: base OTs once, an extension for each batch, and
//! the random VOLE of Doerner, Kondi, Lee and shelat (2023) for each multiplication.

mod base;
mod extension;
mod pads;
mod transpose;
mod vole;

use std::sync::Arc;

use super::{Mta, Scalars};
use crate::Rng;
use crate::curve::{Curve, Scalar};
use crate::protocol::transcript::Transcript;
use crate::protocol::{Abort, Check, Step};

/// The number of base OTs, and so the bits in a row of the extension and in a block of a column.
const WIDTH: usize = 128;

/// The OTs in one multiplication. The 2023 paper's 416 are too few.
const ROWS: usize = 512;

const BLOCKS_PER_MULTIPLICATION: usize = ROWS / WIDTH;

pub(crate) struct Ot;

impl<C: Curve> Mta<C> for Ot {
    const CHECKS_RESPONSE: bool = true;

    type SenderSetup = ();
    type ReceiverSetup = ();
    type Sender = (base::Chosen, vole::Gadget<C>);
    type Receiver = (base::Both, vole::Gadget<C>);
    type Request = extension::Request;
    type Response = vole::Response<C>;
    type Pending = extension::ReceiverRows;
    type Accepted = extension::SenderRows;

    fn prepare_sender(_: Transcript, _: Rng) -> Step<()> {
        Step::done(())
    }

    fn prepare_receiver(_: Transcript, _: Rng) -> Step<()> {
        Step::done(())
    }

    fn set_up_sender(_: Arc<()>, run: Transcript, rng: Rng) -> Result<Step<Self::Sender>, Abort> {
        Ok(base::choose::<C>(run, rng)?.map(|seeds| (seeds, vole::Gadget::new())))
    }

    fn set_up_receiver(
        _: Arc<()>,
        run: Transcript,
        rng: Rng,
    ) -> Result<Step<Self::Receiver>, Abort> {
        Ok(base::offer::<C>(run, rng).map(|seeds| (seeds, vole::Gadget::new())))
    }

    fn request(
        (seeds, gadget): &Self::Receiver,
        transcript: &mut Transcript,
        count: usize,
        rng: Rng,
    ) -> (Scalars<C>, Self::Pending, Self::Request) {
        let (rows, request) = extension::request(seeds, transcript, count, rng);
        (vole::receiver_inputs(gadget, &rows), rows, request)
    }

    fn accept(
        (seeds, _): &Self::Sender,
        transcript: &mut Transcript,
        request: Self::Request,
        _: Rng,
    ) -> Result<Self::Accepted, Check> {
        extension::accept(seeds, transcript, request)
    }

    fn respond(
        (_, gadget): &Self::Sender,
        transcript: Transcript,
        rows: Self::Accepted,
        inputs: &[Scalar<C>],
        rng: Rng,
    ) -> (Scalars<C>, Self::Response) {
        vole::send(gadget, transcript, rows, inputs, rng)
    }

    fn finish(
        (_, gadget): &Self::Receiver,
        transcript: Transcript,
        rows: Self::Pending,
        response: Self::Response,
        _: Rng,
    ) -> Result<Scalars<C>, Check> {
        vole::receive(gadget, transcript, rows, response)
    }
}
