//! Cheats that need the cheat's own state, which an edit in transit cannot reach.

use rand::rngs::StdRng;

use super::*;
use crate::curve::Secp256k1;
use crate::protocol::mta::ot::Ot;
use crate::protocol::tests::{honestly, run, seeded};
use crate::protocol::wire::{pack, unpack};

type C = Secp256k1;

/// Both parties after P1's response to a batch of two.
struct Midway {
    x1: Witness<C>,
    p1_halves: P1Halves<C>,
    response: Response<C, Ot>,
    p2: P2AwaitingResponse<C, Ot>,
    receiver: <Ot as Mta<C>>::Receiver,
    rng: StdRng,
}

/// Everything but P1's last draws is the same for every seed, P2's request included.
fn midway(p1_seed: u64) -> Midway {
    let (mut rng, transcript) = (seeded(0), Transcript::new("test"));
    let sender = <Ot as Mta<C>>::set_up_sender(().into(), transcript, &mut rng).unwrap();
    let receiver = <Ot as Mta<C>>::set_up_receiver(().into(), transcript, &mut rng).unwrap();
    let (sender, receiver) = run(sender, receiver, &mut honestly, &mut rng).unwrap();
    let x1 = Witness::<C>::random(&mut rng);
    let (p2, request) = p2_request::<C, Ot>(&receiver, transcript, 2, &mut rng);
    let (p1_halves, response) =
        p1_respond(&sender, transcript, &*x1.scalar, request, &mut seeded(p1_seed)).unwrap();
    Midway { x1, p1_halves, response, p2, receiver, rng }
}

impl Midway {
    fn finish(mut self) -> Result<Vec<P2Reshared<C>>, Check> {
        self.p2.finish(
            &self.receiver,
            &Scalar::<C>::ZERO,
            &self.x1.point,
            self.response,
            &mut self.rng,
        )
    }
}

#[test]
fn p2_cannot_pick_k2_as_minus_r1() {
    let (first, again) = (midway(1), midway(2));
    // The same request gets another r1, so the r1 of one try is no use in the next.
    assert_eq!(*first.p2.k2, *again.p2.k2);
    assert_ne!(first.response.resharings[0].r1, again.response.resharings[0].r1);

    // With x2 = 0, P2 ends with x2′ = x1 − x1′·K. It would have x1 itself if K were 0.
    let (x1, x1_prime) = (*first.x1.scalar, *first.p1_halves[0].x1_prime);
    let half = first.finish().unwrap().remove(0);
    assert_eq!(*half.x2_prime + x1_prime * *half.k, x1);
    assert_ne!(*half.x2_prime, x1);
}

#[test]
fn a_zero_k_is_refused_even_if_it_is_consistent() {
    let mut midway = midway(1);
    let (resharing, r1) = (&mut midway.response.resharings[0], -midway.p2.k2[0]);
    resharing.cc += *midway.p1_halves[0].x1_prime * (r1 - resharing.r1);
    resharing.r1 = r1;
    assert_eq!(midway.finish().err(), Some(Check::Degenerate));
}

#[test]
fn errors_in_two_resharings_cannot_cancel() {
    let mut midway = midway(1);
    midway.response.resharings[0].cc += Scalar::<C>::ONE;
    midway.response.resharings[1].cc -= Scalar::<C>::ONE;
    assert_eq!(midway.finish().err(), Some(Check::Resharing));
}

#[test]
fn p1_cannot_reshare_another_key_than_its_own() {
    let mut midway = midway(1);
    midway.x1 = Witness::random(&mut midway.rng);
    assert_eq!(midway.finish().err(), Some(Check::Resharing));
}

#[test]
fn each_presignature_of_a_batch_has_its_own_secrets_and_context() {
    let midway = midway(1);
    let [a, b] = [0, 1].map(|index| &midway.p1_halves[index]);
    assert!(*a.x1_prime != *b.x1_prime && a.r1 != b.r1 && midway.p2.k2[0] != midway.p2.k2[1]);
    let first: ProvenPoint<C> = unpack(&pack(&midway.p2.r2[0]).into_bytes(), 0).unwrap();
    assert_eq!(a.f2.check(&a.context.by(Role::P2), &first), Ok(()));
    assert_eq!(a.f2.check(&b.context.by(Role::P2), &first), Err(Check::Commitment));
}
