//! Paillier with a proof from each party. All its keys are made once for the pair, and stored.

use std::sync::Arc;

use super::affine::{self, ProvenProduct};
use super::encryption::{self, Accepted, ProvenInput, Sent};
use super::key::ProvenKey;
use super::multiply::{Product, t_b};
use super::pedersen::{Committer, ProvenParameters, Trapdoor};
use super::range::Committed;
use crate::curve::{Curve, Scalar};
use crate::math::paillier::{PublicKey, SecretKey};
use crate::protocol::mta::{Mta, Scalars, context_of};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{impl_wire, pack};
use crate::protocol::{Abort, Check, Role, Step};
use crate::{Rng, Secret};

pub(crate) struct Paillier;

pub(crate) struct Sender {
    pub(super) trapdoor: Trapdoor,
    pub(super) committer: Committer,
    pub(super) key: PublicKey,
}
impl_wire!(Sender { trapdoor, committer, key });

pub(crate) struct Receiver {
    pub(super) trapdoor: Trapdoor,
    pub(super) committer: Committer,
    pub(super) key: SecretKey,
}
impl_wire!(Receiver { trapdoor, committer, key });

/// Each party sends its Pedersen parameters, and checks the other's. The two messages cross.
fn exchange_parameters<T: 'static>(
    run: Transcript,
    [own, peer]: [Role; 2],
    rng: Rng,
    then: impl FnOnce(Trapdoor, Committer, Rng) -> Step<T> + Send + 'static,
) -> Step<T> {
    let trapdoor = Trapdoor::generate(rng);
    Step::send(
        pack(&trapdoor.prove(&run.by(own), rng)),
        Step::awaiting(0, move |theirs: ProvenParameters, rng| {
            Ok(then(trapdoor, theirs.verify(&run.by(peer))?, rng))
        }),
    )
}

impl<C: Curve> Mta<C> for Paillier {
    const CHECKS_RESPONSE: bool = true;

    type SenderSetup = Sender;
    type ReceiverSetup = Receiver;
    type Sender = Arc<Sender>;
    type Receiver = Arc<Receiver>;
    type Request = Vec<ProvenInput>;
    type Response = Vec<ProvenProduct>;
    type Pending = Vec<Sent>;
    type Accepted = Vec<Accepted>;

    fn prepare_sender(run: Transcript, rng: Rng) -> Step<Sender> {
        exchange_parameters(run, [Role::P1, Role::P2], rng, move |trapdoor, committer, _| {
            Step::awaiting(0, move |key: ProvenKey, _| {
                Ok(Step::done(Sender { key: key.verify(&run, &trapdoor)?, trapdoor, committer }))
            })
        })
    }

    fn prepare_receiver(run: Transcript, rng: Rng) -> Step<Receiver> {
        exchange_parameters(run, [Role::P2, Role::P1], rng, move |trapdoor, committer, rng| {
            let key = SecretKey::generate(rng);
            let proven = ProvenKey::new(&run, &committer, &key, rng);
            Step::send(pack(&proven), Step::done(Receiver { trapdoor, committer, key }))
        })
    }

    fn set_up_sender(
        setup: Arc<Sender>,
        _: Transcript,
        _: Rng,
    ) -> Result<Step<Arc<Sender>>, Abort> {
        Ok(Step::done(setup))
    }

    fn set_up_receiver(
        setup: Arc<Receiver>,
        _: Transcript,
        _: Rng,
    ) -> Result<Step<Arc<Receiver>>, Abort> {
        Ok(Step::done(setup))
    }

    fn request(
        receiver: &Arc<Receiver>,
        transcript: &mut Transcript,
        count: usize,
        rng: Rng,
    ) -> (Scalars<C>, Vec<Sent>, Vec<ProvenInput>) {
        encryption::request::<C>(&receiver.key, &receiver.committer, transcript, count, rng)
    }

    fn accept(
        sender: &Arc<Sender>,
        transcript: &mut Transcript,
        request: Vec<ProvenInput>,
        rng: Rng,
    ) -> Result<Vec<Accepted>, Check> {
        encryption::accept(&sender.key, &sender.trapdoor, transcript, request, rng)
    }

    fn respond(
        sender: &Arc<Sender>,
        transcript: Transcript,
        accepted: Vec<Accepted>,
        inputs: &[Scalar<C>],
        rng: Rng,
    ) -> (Scalars<C>, Vec<ProvenProduct>) {
        let Sender { committer, key, .. } = &**sender;
        let mut t_a = Scalars::<C>::zeroed(inputs.len());
        let respond = |(index, (c_b, a))| {
            let product = Product::new::<C>(key, c_b, a, rng);
            t_a[index] = product.t_a::<C>();
            let Product { c_a, a, y, rho } = product;
            let ranges = (Committed::new(committer, &a, rng), Committed::new(committer, &y, rng));
            let (context, statement) = (context_of(&transcript, index), (&c_b.0, c_a, &*rho));
            affine::prove(&context, key, &committer.parameters, statement, ranges, rng)
        };
        let response = accepted.iter().zip(inputs).enumerate().map(respond).collect();
        (t_a, response)
    }

    fn finish(
        receiver: &Arc<Receiver>,
        transcript: Transcript,
        sent: Vec<Sent>,
        response: Vec<ProvenProduct>,
        rng: Rng,
    ) -> Result<Scalars<C>, Check> {
        let Receiver { trapdoor, key, .. } = &**receiver;
        affine::verify(key, trapdoor, &transcript, &sent, &response, rng)?;
        Ok(Secret::new(response.iter().map(|product| t_b::<C>(key, &product.c_a)).collect()))
    }
}
