//! Steps 1 and 2 of signing, for a batch: P2 commits to its nonce, and one multiplication
//! re-shares the key as x = x1′·K + x2′, where K = k2 + r1.

use elliptic_curve::Field;
use elliptic_curve::ff::BatchInverter;
use elliptic_curve::ops::LinearCombination;

use super::Check;
use super::input_proof::InputProof;
use super::mta::{Mta, random_scalars};
use super::opening::{Commitment, ProvenPoint};
use super::run::Role;
use super::schnorr::Witness;
use super::transcript::Transcript;
use super::wire::impl_wire;
use crate::curve::{Affine, Curve, Point, Scalar, random_scalar};
use crate::{Rng, Secret};

/// P2's message. It fixes k2, before P2 can know r1.
pub(super) struct Request<C: Curve, M: Mta<C>> {
    f2: Vec<Commitment>,
    mta: M::Request,
}
impl_wire!(Request<C, M> { f2, mta });

/// P1's message.
pub(super) struct Response<C: Curve, M: Mta<C>> {
    mta: M::Response,
    resharings: Vec<Resharing<C>>,
    knowledge: InputProof<C, M>,
}
impl_wire!(Response<C, M> { mta, resharings, knowledge });

struct Resharing<C: Curve> {
    q1_prime: Affine<C>,
    r1: Scalar<C>,
    cc: Scalar<C>,
}
impl_wire!(Resharing<C> { q1_prime, r1, cc });

/// P1's half of a presignature after step 2.
pub(super) struct P1Reshared<C: Curve> {
    /// The run and the index in its batch.
    pub context: Transcript,
    pub f2: Commitment,
    pub r1: Scalar<C>,
    pub x1_prime: Secret<Scalar<C>>,
}
impl_wire!(P1Reshared<C> { context, f2, r1, x1_prime });

type P1Halves<C> = Vec<P1Reshared<C>>;

/// P2's half of a presignature after step 2.
pub(super) struct P2Reshared<C: Curve> {
    pub context: Transcript,
    /// Opens f2. It gives away the nonce point, so it waits for step 3.
    pub r2: ProvenPoint<C>,
    pub k: Secret<Scalar<C>>,
    pub k_inverse: Secret<Scalar<C>>,
    pub x2_prime: Secret<Scalar<C>>,
}
impl_wire!(P2Reshared<C> { context, r2, k, k_inverse, x2_prime });

pub(super) struct P2AwaitingResponse<C: Curve, M: Mta<C>> {
    run: Transcript,
    /// The run, and both of the request's parts.
    transcript: Transcript,
    mta: M::Pending,
    k2: Secret<Box<[Scalar<C>]>>,
    r2: Vec<ProvenPoint<C>>,
}

pub(super) fn p2_request<C: Curve, M: Mta<C>>(
    receiver: &M::Receiver,
    run: Transcript,
    count: usize,
    rng: Rng,
) -> (P2AwaitingResponse<C, M>, Request<C, M>) {
    let mut transcript = run;
    let (k2, pending, mta) = M::request(receiver, &mut transcript, count, rng);

    let nonces = Witness::<C>::batch(&k2).into_iter().zip(Witness::random_batch(count, rng));
    let (f2, r2): (Vec<_>, Vec<_>) = nonces
        .enumerate()
        .map(|(index, (k2, t))| {
            let context = context_of(&run, index).by(Role::P2);
            let r2 = ProvenPoint::new(&context, &k2, t);
            (Commitment::to(&context, &r2), r2)
        })
        .unzip();
    let transcript = transcript.with("f2", &f2);
    (P2AwaitingResponse { run, transcript, mta: pending, k2, r2 }, Request { f2, mta })
}

pub(super) fn p1_respond<C: Curve, M: Mta<C>>(
    sender: &M::Sender,
    run: Transcript,
    x1: &Scalar<C>,
    request: Request<C, M>,
    rng: Rng,
) -> Result<(P1Halves<C>, Response<C, M>), Check> {
    let count = request.f2.len();
    let mut transcript = run;
    let accepted = M::accept(sender, &mut transcript, request.mta, rng)?;
    let transcript = transcript.with("f2", &request.f2);

    let x1_prime = random_scalars::<C>(count, rng);
    let (t_a, mta) = M::respond(sender, transcript, accepted, &x1_prime, rng);

    let mut halves = Vec::with_capacity(count);
    let mut resharings = Vec::with_capacity(count);
    let witnesses = Witness::<C>::batch(&x1_prime);
    for (index, x1_prime) in witnesses.iter().enumerate() {
        let r1 = random_scalar::<C>(rng);
        let cc = t_a[index] + *x1_prime.scalar * r1 - x1;
        resharings.push(Resharing { q1_prime: x1_prime.point, r1, cc });
        halves.push(P1Reshared {
            context: context_of(&run, index),
            f2: request.f2[index],
            r1,
            x1_prime: Secret::new(*x1_prime.scalar),
        });
    }
    let knowledge = InputProof::new(&transcript, &witnesses, rng);
    Ok((halves, Response { mta, resharings, knowledge }))
}

impl<C: Curve, M: Mta<C>> P2AwaitingResponse<C, M> {
    pub fn finish(
        self,
        receiver: &M::Receiver,
        x2: &Scalar<C>,
        q1: &Affine<C>,
        response: Response<C, M>,
        rng: Rng,
    ) -> Result<Vec<P2Reshared<C>>, Check> {
        let resharings = response.resharings;
        response.knowledge.verify(
            &self.transcript,
            resharings.iter().map(|each| each.q1_prime),
            rng,
        )?;
        let mut offsets = M::finish(receiver, self.transcript, self.mta, response.mta, rng)?;
        let mut k = self.k2;
        for ((k, offset), resharing) in k.iter_mut().zip(offsets.iter_mut()).zip(&resharings) {
            *k += resharing.r1;
            *offset += resharing.cc;
        }
        check_consistency::<C>(&k, &offsets, &resharings, q1, rng)?;
        let k_inverse = invert_all::<C>(&k)?;

        let halves = self.r2.into_iter().enumerate().map(|(index, r2)| P2Reshared {
            context: context_of(&self.run, index),
            r2,
            k: Secret::new(k[index]),
            k_inverse: Secret::new(k_inverse[index]),
            x2_prime: Secret::new(*x2 - offsets[index]),
        });
        Ok(halves.collect())
    }
}

/// Checks (t_B + cc)·G = K·Q1′ − Q1 for the whole batch, as one sum under secret random weights.
fn check_consistency<C: Curve>(
    k: &[Scalar<C>],
    offsets: &[Scalar<C>],
    resharings: &[Resharing<C>],
    q1: &Affine<C>,
    rng: Rng,
) -> Result<(), Check> {
    let mut terms = Secret::new(Vec::with_capacity(k.len() + 1));
    let mut offset_sum = Secret::new(Scalar::<C>::ZERO);
    let mut weight_sum = Secret::new(Scalar::<C>::ZERO);
    for ((k, offset), resharing) in k.iter().zip(offsets).zip(resharings) {
        let weight = random_scalar::<C>(rng);
        terms.push((Point::<C>::from(resharing.q1_prime), weight * k));
        *offset_sum += weight * offset;
        *weight_sum += weight;
    }
    terms.push(((*q1).into(), -*weight_sum));
    let consistent = Point::<C>::lincomb(terms.as_slice()) == C::mul_base(&offset_sum);
    if consistent { Ok(()) } else { Err(Check::Resharing) }
}

/// Inverts secret scalars for the price of one inversion.
pub(super) fn invert_all<C: Curve>(
    scalars: &[Scalar<C>],
) -> Result<Secret<Box<[Scalar<C>]>>, Check> {
    if scalars.iter().any(|scalar| scalar.is_zero().into()) {
        return Err(Check::Degenerate);
    }
    let mut inverses = Secret::<Box<[Scalar<C>]>>::new(scalars.into());
    let mut scratch = Secret::<Box<[Scalar<C>]>>::zeroed(scalars.len());
    BatchInverter::invert_with_external_scratch(&mut inverses, &mut scratch);
    Ok(inverses)
}

fn context_of(run: &Transcript, index: usize) -> Transcript {
    run.with_number("presignature", index)
}

#[cfg(test)]
mod tests;
