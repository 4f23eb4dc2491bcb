//! Paillier-EC (section 4.2.1 of the paper), in which P1 sends no affine proof.
//!
//! Its assumption holds only if a Paillier key never outlives a failed consistency check
//! (CVE-2023-33242). So each stream makes its own, and only P1's Pedersen parameters are stored.

use std::sync::Arc;

use crypto_bigint::U6144;

use super::check_ciphertext;
use super::encryption::{self, Accepted, ProvenInput, Sent};
use super::key::ProvenKey;
use super::multiply::{Product, t_b};
use super::pedersen::{Committer, ProvenParameters, Trapdoor};
use crate::curve::{Curve, Scalar};
use crate::math::paillier::{PublicKey, SecretKey};
use crate::protocol::mta::{Mta, Scalars};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{impl_wire, pack};
use crate::protocol::{Abort, Check, Role, Step};
use crate::{Rng, Secret};

pub(crate) struct PaillierEc;

pub(crate) struct Response {
    pub(super) c_a: Vec<U6144>,
}
impl_wire!(Response { c_a });

impl<C: Curve> Mta<C> for PaillierEc {
    const CHECKS_RESPONSE: bool = false;

    type SenderSetup = Trapdoor;
    type ReceiverSetup = Committer;
    type Sender = (Arc<Trapdoor>, PublicKey);
    type Receiver = (Arc<Committer>, SecretKey);
    type Request = Vec<ProvenInput>;
    type Response = Response;
    type Pending = Vec<Sent>;
    type Accepted = Vec<Accepted>;

    fn prepare_sender(run: Transcript, rng: Rng) -> Step<Trapdoor> {
        let trapdoor = Trapdoor::generate(rng);
        Step::send(pack(&trapdoor.prove(&run.by(Role::P1), rng)), Step::done(trapdoor))
    }

    fn prepare_receiver(run: Transcript, _: Rng) -> Step<Committer> {
        Step::awaiting(0, move |parameters: ProvenParameters, _| {
            Ok(Step::done(parameters.verify(&run.by(Role::P1))?))
        })
    }

    fn set_up_sender(
        trapdoor: Arc<Trapdoor>,
        run: Transcript,
        _: Rng,
    ) -> Result<Step<Self::Sender>, Abort> {
        Ok(Step::awaiting(0, move |key: ProvenKey, _| {
            let key = key.verify(&run, &trapdoor)?;
            Ok(Step::done((trapdoor, key)))
        }))
    }

    fn set_up_receiver(
        committer: Arc<Committer>,
        run: Transcript,
        rng: Rng,
    ) -> Result<Step<Self::Receiver>, Abort> {
        let key = SecretKey::generate(rng);
        let proven = ProvenKey::new(&run, &committer, &key, rng);
        Ok(Step::send(pack(&proven), Step::done((committer, key))))
    }

    fn request(
        (committer, key): &Self::Receiver,
        transcript: &mut Transcript,
        count: usize,
        rng: Rng,
    ) -> (Scalars<C>, Vec<Sent>, Vec<ProvenInput>) {
        encryption::request::<C>(key, committer, transcript, count, rng)
    }

    fn accept(
        (trapdoor, key): &Self::Sender,
        transcript: &mut Transcript,
        request: Vec<ProvenInput>,
        rng: Rng,
    ) -> Result<Vec<Accepted>, Check> {
        encryption::accept(key, trapdoor, transcript, request, rng)
    }

    fn respond(
        (_, key): &Self::Sender,
        _: Transcript,
        accepted: Vec<Accepted>,
        inputs: &[Scalar<C>],
        rng: Rng,
    ) -> (Scalars<C>, Response) {
        let products: Vec<_> = accepted
            .iter()
            .zip(inputs)
            .map(|(c_b, a)| Product::new::<C>(key, c_b, a, rng))
            .collect();
        let t_a = Secret::new(products.iter().map(Product::t_a::<C>).collect());
        (t_a, Response { c_a: products.iter().map(|product| product.c_a).collect() })
    }

    fn finish(
        (_, key): &Self::Receiver,
        _: Transcript,
        _: Vec<Sent>,
        Response { c_a }: Response,
        _: Rng,
    ) -> Result<Scalars<C>, Check> {
        c_a.iter().try_for_each(|c_a| check_ciphertext(key.public(), "c_a", c_a))?;
        Ok(Secret::new(c_a.iter().map(|c_a| t_b::<C>(key, c_a)).collect()))
    }
}
