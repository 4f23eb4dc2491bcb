use crypto_bigint::{U256, U3072, U6144, Uint};
use elliptic_curve::Field;

use super::super::affine::{self, ProvenProduct};
use super::super::encryption::{self, Accepted, ProvenInput, Sent};
use super::super::multiply::{self, t_b};
use super::super::opening::Opening;
use super::super::range::Committed;
use super::super::{MASKED_ADDEND, MASKED_INPUT, PaillierEc, ec};
use super::*;
use crate::Secret;
use crate::curve::Scalar;
use crate::math::paillier::SecretKey;
use crate::protocol::mta::{context_of, random_scalars};
use crate::protocol::tests::assert_every_field_is_checked;

const COUNT: usize = 2;

fn request(run: usize, count: usize) -> (Vec<Sent>, Vec<ProvenInput>) {
    let rng = &mut seeded(run as u64);
    let (_, sent, request) = <Paillier as Mta<C>>::request(&SETUP.1, &mut context(run), count, rng);
    (sent, request)
}

fn accept(request: Vec<ProvenInput>) -> Result<Vec<Accepted>, Check> {
    <Paillier as Mta<C>>::accept(&SETUP.0, &mut context(1), request, &mut seeded(9))
}

fn respond(run: usize, sent: &[Sent]) -> Vec<ProvenProduct> {
    let (rng, accepted) = (&mut seeded(run as u64), sent.iter().map(|each| Accepted(each.c_b)));
    let inputs = random_scalars::<C>(sent.len(), &mut seeded(0));
    <Paillier as Mta<C>>::respond(&SETUP.0, context(run), accepted.collect(), &inputs, rng).1
}

fn verify(sent: &[Sent], response: &[ProvenProduct]) -> Result<(), Check> {
    affine::verify(&SETUP.1.key, &SETUP.1.trapdoor, &context(1), sent, response, &mut seeded(9))
}

fn two_to<const L: usize>(bits: u32) -> Uint<L> {
    Uint::ONE.shl_vartime(bits)
}

#[test]
fn every_field_of_the_encryption_proof_is_checked() {
    let requests = [&request(1, COUNT).1, &request(2, COUNT).1];
    assert_every_field_is_checked(requests, COUNT, accept, |forgery| {
        guarded_by(Check::Encryption, forgery)
    });
}

#[test]
fn every_field_of_the_affine_proof_is_checked() {
    let (sent, _) = request(1, COUNT);
    let responses = [&respond(1, &sent), &respond(2, &sent)];
    assert_every_field_is_checked(
        responses,
        COUNT,
        |response| verify(&sent, &response),
        |forgery| guarded_by(Check::Affine, forgery),
    );
}

#[test]
fn a_proof_holds_only_at_its_place_in_the_batch() {
    let (mut sent, mut request) = request(1, COUNT);
    let mut response = respond(1, &sent);
    sent.reverse();
    request.reverse();
    response.reverse();
    assert_eq!(accept(request).err(), Some(Check::Encryption));
    assert_eq!(verify(&sent, &response), Err(Check::Affine));
}

#[test]
fn an_input_out_of_range_is_refused() {
    let (rng, Receiver { key, committer, .. }) = (&mut seeded(2), &*SETUP.1);
    // What is encrypted, and what is committed to.
    for (encrypted, committed, passes) in
        [(255, 255, true), (767, 767, false), (767, 255, false), (3000, 255, false)]
    {
        let rho = key.public().n.random(rng);
        let c_b = key.encrypt(&two_to(encrypted), &rho);
        let range = Committed::new(committer, &two_to::<MASKED_INPUT>(committed), rng);
        let context = context_of(&context(1), 0);
        let input =
            encryption::prove(&context, key, &committer.parameters, (c_b, &rho), range, rng);
        assert_eq!(accept(vec![input]).map(drop), Check::Encryption.unless(passes), "{encrypted}");
    }
}

#[test]
fn a_factor_or_an_addend_out_of_range_is_refused() {
    let (rng, Sender { key, committer, .. }, (sent, _)) =
        (&mut seeded(3), &*SETUP.0, request(1, 1));
    // The bits of a and y that are used, and those that are committed to.
    for (used, committed, passes) in [
        ([255, 1279], [255, 1279], true),
        ([767, 1279], [767, 1279], false),
        ([255, 1791], [255, 1791], false),
        ([2900, 1279], [255, 1279], false),
        ([255, 3070], [255, 1279], false),
    ] {
        let [a, y]: [U3072; 2] = used.map(two_to);
        let (c_a, rho) = multiply::affine(key, &sent[0].c_b, &a, &y, rng);
        let a = Committed::new(committer, &two_to::<MASKED_INPUT>(committed[0]), rng);
        let y = Committed::new(committer, &two_to::<MASKED_ADDEND>(committed[1]), rng);
        let (context, statement) = (context_of(&context(1), 0), (&sent[0].c_b, c_a, &*rho));
        let product = affine::prove(&context, key, &committer.parameters, statement, (a, y), rng);
        assert_eq!(verify(&sent, &[product]), Check::Affine.unless(passes), "{used:?}");
    }
}

#[test]
fn a_ciphertext_that_shares_a_factor_with_the_modulus_is_refused() {
    let key = &SETUP.1.key;
    let multiple: U6144 = key.primes.factors[1].value().as_ref().resize();
    let (sent, mut request) = request(1, 1);
    let mut response = respond(1, &sent);
    (request[0].c_b, response[0].c_a) = (multiple, multiple);
    assert_eq!(accept(request).err(), Some(Check::Malformed("c_b")));
    assert_eq!(verify(&sent, &response), Err(Check::Malformed("c_a")));

    let [p, q] = key.primes.factors.each_ref().map(|prime| prime.value().as_ref());
    let committer =
        SETUP.0.trapdoor.prove(&context(1), &mut seeded(4)).verify(&context(1)).unwrap();
    let receiver = (committer.into(), SecretKey::from_primes(p, q).unwrap());
    let response = ec::Response { c_a: vec![multiple] };
    let outcome =
        <PaillierEc as Mta<C>>::finish(&receiver, context(1), sent, response, &mut seeded(4));
    assert_eq!(outcome.err(), Some(Check::Malformed("c_a")));
}

#[test]
fn errors_in_two_openings_cannot_cancel() {
    let (rng, key) = (&mut seeded(5), &SETUP.0.key);
    let openings = [(5, 6), (5, 4)].map(|(encrypted, claimed)| Opening {
        ciphertext: key.encrypt(&U3072::from_u8(encrypted), &U3072::ONE),
        plaintext: Secret::new(U3072::from_u8(claimed)),
        randomness: Secret::new(U3072::ONE),
    });
    let sum = Opening::weighted_sum(key, &openings, rng);
    assert_ne!(key.encrypt(&sum.plaintext, &sum.randomness), sum.ciphertext);
}

#[test]
fn a_negative_product_does_not_wrap_around() {
    let key = &SETUP.1.key;
    let minus_five = key.public().modulus().wrapping_sub(&U3072::from_u8(5));
    let five = Scalar::<C>::from(5u64);
    assert_eq!(t_b::<C>(key, &key.encrypt(&minus_five, &U3072::ONE)), -five);
    assert_eq!(t_b::<C>(key, &key.encrypt(&U3072::from_u8(5), &U3072::ONE)), five);
    let wide = t_b::<C>(key, &key.encrypt(&two_to(1024), &U3072::ONE));
    assert_eq!(wide, Field::pow_vartime(&Scalar::<C>::from(2u64), [1024]));
}

#[test]
fn a_product_is_randomised_afresh_and_its_addend_is_wide() {
    // With c_B = 1, what is left of c_A modulo N is the randomness alone.
    let (rng, Receiver { key, .. }) = (&mut seeded(6), &*SETUP.1);
    let mut product =
        || multiply::Product::new::<C>(key.public(), &Accepted(U6144::ONE), &Field::ONE, rng);
    let [first, second] = [product(), product()].map(|each| each.c_a);
    let n = &key.public().n;
    assert!(![U3072::ONE, n.reduce(&second)].contains(&n.reduce(&first)));
    assert!(key.decrypt(&first).bit_width() > 4 * U256::BITS + 200);
}
