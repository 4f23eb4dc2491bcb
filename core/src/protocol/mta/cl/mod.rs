//! The multiplication from CL encryption (section 4.3 and appendix D of the paper).
//!
//! Plaintexts are scalars, so nothing needs a range proof. P1 sends no affine proof either, so
//! P2's key must never outlive a failed consistency check: each stream makes its own.

mod group;
mod proofs;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use elliptic_curve::PrimeField;

use self::group::{Blinded, EncodedCiphertext, Exponent, Group, random};
use self::proofs::{ProvenInput, ProvenKey, PublicKey};
use super::{Mta, Scalars, context_of, random_scalars};
use crate::curve::{Curve, Scalar};
use crate::protocol::toss::toss;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::pack;
use crate::protocol::{Abort, Check, Role, Step};
use crate::{Rng, Secret};

pub(crate) struct Cl;

fn prepare<C: Curve>(run: Transcript, role: Role, rng: Rng) -> Step<Group> {
    toss(run, role, rng).map(|tossed| Group::derive::<C>(&tossed))
}

impl<C: Curve> Mta<C> for Cl {
    const CHECKS_RESPONSE: bool = false;

    type SenderSetup = Group;
    type ReceiverSetup = Group;
    type Sender = (Arc<Group>, PublicKey);
    type Receiver = (Arc<Group>, PublicKey, Exponent);
    type Request = Vec<ProvenInput<C>>;
    type Response = Vec<EncodedCiphertext>;
    type Pending = ();
    type Accepted = Vec<Blinded>;

    fn prepare_sender(run: Transcript, rng: Rng) -> Step<Group> {
        prepare::<C>(run, Role::P1, rng)
    }

    fn prepare_receiver(run: Transcript, rng: Rng) -> Step<Group> {
        prepare::<C>(run, Role::P2, rng)
    }

    fn set_up_sender(
        group: Arc<Group>,
        run: Transcript,
        _: Rng,
    ) -> Result<Step<Self::Sender>, Abort> {
        Ok(Step::awaiting(0, move |key: ProvenKey, _| {
            let key = key.verify(&run, &group)?;
            Ok(Step::done((group, key)))
        }))
    }

    fn set_up_receiver(
        group: Arc<Group>,
        run: Transcript,
        rng: Rng,
    ) -> Result<Step<Self::Receiver>, Abort> {
        let secret = random(rng);
        let (key, proven) = ProvenKey::new(&run, &group, &secret, rng);
        Ok(Step::send(pack(&proven), Step::done((group, key, secret))))
    }

    fn request(
        (group, key, _): &Self::Receiver,
        transcript: &mut Transcript,
        count: usize,
        rng: Rng,
    ) -> (Scalars<C>, (), Self::Request) {
        let inputs = random_scalars::<C>(count, rng);
        let prove =
            |(index, b)| ProvenInput::new(&context_of(transcript, index), group, key, b, rng);
        let request = inputs.iter().enumerate().map(prove).collect();
        *transcript = transcript.with("request", &request);
        (inputs, (), request)
    }

    fn accept(
        (group, key): &Self::Sender,
        transcript: &mut Transcript,
        request: Self::Request,
        rng: Rng,
    ) -> Result<Vec<Blinded>, Check> {
        let accepted = (request.iter().enumerate())
            .map(|(index, input)| input.verify(&context_of(transcript, index), group, key))
            .map(|c_b| Ok(group.blind(&key.table, &c_b?, rng)))
            .collect();
        *transcript = transcript.with("request", &request);
        accepted
    }

    /// c_A = c_B^a · Enc(−t_A), whose fresh randomness hides a.
    fn respond(
        (group, key): &Self::Sender,
        _: Transcript,
        accepted: Vec<Blinded>,
        inputs: &[Scalar<C>],
        rng: Rng,
    ) -> (Scalars<C>, Self::Response) {
        let t_a = random_scalars::<C>(inputs.len(), rng);
        let response = accepted.iter().zip(inputs).zip(t_a.iter()).map(|((c_b, a), t_a)| {
            let (a, r): (Secret<[u8; 32]>, Exponent) =
                (Secret::new(a.to_repr().into()), random(rng));
            let product = c_b.0.each_ref().map(|part| group.forms.pow(part, &*a));
            group.encode(&group.add(&product, &group.encrypt::<C>(&key.table, &-*t_a, &*r)))
        });
        let response = response.collect();
        (t_a, response)
    }

    fn finish(
        (group, key, secret): &Self::Receiver,
        _: Transcript,
        (): (),
        response: Self::Response,
        rng: Rng,
    ) -> Result<Scalars<C>, Check> {
        let products: Vec<_> =
            response.iter().map(|c_a| group.decode(c_a)).collect::<Result<_, _>>()?;
        // What does not decrypt stays random, and so fails as any wrong product does, and no sooner.
        let mut t_b = random_scalars::<C>(products.len(), rng);
        for (t_b, c_a) in t_b.iter_mut().zip(&products) {
            *t_b = group.decrypt::<C>(secret, &group.blind(&key.table, c_a, rng)).unwrap_or(*t_b);
        }
        Ok(t_b)
    }
}
