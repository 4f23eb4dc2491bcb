//! Cheats on each proof, and with forms that no honest party makes.

use std::sync::LazyLock;

use elliptic_curve::Field;

use super::group::Ciphertext;
use super::proofs::{input_challenge, key_challenge};
use super::*;
use crate::curve::Secp256k1;
use crate::math::class_group::Form;
use crate::protocol::tests::{
    Cheat, Forgery, assert_all_differ, assert_every_field_is_checked, honestly, run, seeded,
};

type C = Secp256k1;
type Request = <Cl as Mta<C>>::Request;

static ENDS: LazyLock<(<Cl as Mta<C>>::Sender, <Cl as Mta<C>>::Receiver)> = LazyLock::new(|| {
    let (rng, group) = (&mut seeded(1), Arc::new(Group::derive::<C>(&context(0))));
    let sender = <Cl as Mta<C>>::set_up_sender(group.clone(), context(0), rng).unwrap();
    let receiver = <Cl as Mta<C>>::set_up_receiver(group, context(0), rng).unwrap();
    run(sender, receiver, &mut honestly, rng).unwrap()
});

fn group() -> &'static Group {
    &ENDS.0.0
}

fn context(run: usize) -> Transcript {
    Transcript::new("test").with_number("run", run)
}

fn request(run: usize, count: usize) -> Request {
    <Cl as Mta<C>>::request(&ENDS.1, &mut context(run), count, &mut seeded(run as u64)).2
}

fn accept(request: Request) -> Result<Vec<Blinded>, Check> {
    Cl::accept(&ENDS.0, &mut context(1), request, &mut seeded(0))
}

fn respond(c_b: Ciphertext, seed: u64) -> Vec<EncodedCiphertext> {
    let accepted = vec![Blinded(c_b)];
    <Cl as Mta<C>>::respond(&ENDS.0, context(1), accepted, &[Field::ONE], &mut seeded(seed)).1
}

fn guarded_by(check: Check, forgery: &Forgery) -> Vec<Check> {
    let is_form = ["public_key", "c1", "c2"].contains(&forgery.name);
    match forgery.cheat {
        Cheat::Swap => vec![check],
        Cheat::Saturate if forgery.name == "z2" => vec![Check::Malformed("z2")],
        _ if is_form => vec![Check::Malformed(forgery.name)],
        _ => vec![check],
    }
}

#[test]
fn every_field_of_the_key_proof_is_checked() {
    let prove = |run: usize| {
        let rng = &mut seeded(run as u64);
        ProvenKey::new(&context(run), group(), &random(rng), rng).1
    };
    let verify = |key: ProvenKey| key.verify(&context(1), group());
    assert_every_field_is_checked([&prove(1), &prove(2)], 0, verify, |forgery| {
        guarded_by(Check::Proof, forgery)
    });
}

#[test]
fn every_field_of_the_encryption_proof_is_checked() {
    assert_every_field_is_checked([&request(1, 2), &request(2, 2)], 2, accept, |forgery| {
        guarded_by(Check::Encryption, forgery)
    });
    let mut reversed = request(1, 2);
    reversed.reverse();
    assert_eq!(accept(reversed).err(), Some(Check::Encryption));
}

#[test]
fn a_form_of_order_two_or_of_another_discriminant_is_refused_wherever_it_is_sent() {
    let (forms, other) = (&group().forms, Group::derive::<C>(&context(7)));
    let order_two = forms.element_of_order_two();
    assert_eq!(forms.square(&order_two), forms.identity());
    let foreign = other.forms.encode(&other.generator_to(&[0xab; 126]));
    let times_it =
        |encoded| forms.encode(&forms.compose(&forms.decode(&encoded).unwrap(), &order_two));
    let spoilt = |encoded| [forms.encode(&order_two), times_it(encoded), foreign];

    let key = || ProvenKey::new(&context(1), group(), &random(&mut seeded(1)), &mut seeded(2)).1;
    for public_key in spoilt(key().public_key) {
        let mut key = key();
        key.public_key = public_key;
        assert_eq!(key.verify(&context(1), group()).err(), Some(Check::Malformed("public_key")));
    }
    let EncodedCiphertext { c1, c2 } = request(1, 1).remove(0).c_b;
    let first = spoilt(c1).map(|c1| ("c1", c1, c2));
    for (field, c1, c2) in first.into_iter().chain(spoilt(c2).map(|c2| ("c2", c1, c2))) {
        let mut request = request(1, 1);
        request[0].c_b = EncodedCiphertext { c1, c2 };
        assert_eq!(accept(request).err(), Some(Check::Malformed(field)));
        let response = vec![EncodedCiphertext { c1, c2 }];
        let outcome = <Cl as Mta<C>>::finish(&ENDS.1, context(1), (), response, &mut seeded(0));
        assert_eq!(outcome.err(), Some(Check::Malformed(field)));
    }
}

#[test]
fn a_key_with_a_part_in_the_message_subgroup_is_refused() {
    // Under pk·f, a re-randomised c_A would no longer hide P1's input.
    let (forms, rng) = (&group().forms, &mut seeded(3));
    let mut key = ProvenKey::new(&context(1), group(), &random(rng), rng).1;
    let shifted =
        forms.compose(&forms.decode(&key.public_key).unwrap(), &forms.power_of_f(&[1; 32]));
    key.public_key = forms.encode(&shifted);
    assert_eq!(key.verify(&context(1), group()).err(), Some(Check::Proof));
}

#[test]
fn a_product_is_randomised_afresh() {
    let trivial = || -> [Form; 2] { [group().forms.identity(), group().forms.identity()] };
    let [first, second] = [1, 2].map(|seed| respond(trivial(), seed).remove(0).c1);
    assert!(first != second && first != group().forms.encode(&trivial()[0]));
}

#[test]
fn p2_cannot_choose_the_forms_that_meet_a_secret_exponent() {
    let sent = group().decode(&request(1, 1)[0].c_b).unwrap();
    let Blinded(accepted) = accept(request(1, 1)).unwrap().remove(0);
    assert!(accepted[0] != sent[0] && accepted[1] != sent[1]);

    let zero = Secret::new([0; _]);
    let identity = ProvenKey::new(&context(1), group(), &zero, &mut seeded(1)).1;
    assert_eq!(identity.verify(&context(1), group()).err(), Some(Check::Degenerate));
}

#[test]
fn each_response_is_masked_to_its_full_width() {
    let rng = &mut seeded(4);
    let key = ProvenKey::new(&context(1), group(), &random(rng), rng).1;
    let input = request(1, 1).remove(0);
    // An exponent times a challenge leaves the top ten bytes empty.
    assert!(key.z[..4] != [0; 4] && input.z1[..4] != [0; 4]);

    let b = <Cl as Mta<C>>::request(&ENDS.1, &mut context(1), 1, &mut seeded(1)).0[0];
    assert_ne!(input.z2, Scalar::<C>::from_u128(u128::from_be_bytes(input.e)) * b);
}

#[test]
fn each_challenge_covers_every_input() {
    let (own, other, key) = (group(), &Group::derive::<C>(&context(7)), &ENDS.0.1);
    let [x, y] = [2, 3].map(|exponent| own.generator_to(&[exponent]));
    let [ex, ey] = [&x, &y].map(|form| own.forms.encode(form));
    assert_all_differ([
        key_challenge(&context(1), own, &ex, &x),
        key_challenge(&context(2), own, &ex, &x),
        key_challenge(&context(1), own, &ey, &x),
        key_challenge(&context(1), own, &ex, &y),
    ]);
    let [own_identity, other_identity] = [own, other].map(|group| group.forms.identity());
    assert_ne!(
        key_challenge(&context(1), own, &ex, &own_identity),
        key_challenge(&context(1), other, &ex, &other_identity)
    );

    let other_key = PublicKey { encoded: ex, table: own.table_of(&x) };
    let input = |run, key, [c1, c2]: [_; 2], t: [&Form; 2]| {
        input_challenge(&context(run), own, key, &EncodedCiphertext { c1, c2 }, &t.map(Form::clone))
    };
    assert_all_differ([
        input(1, key, [ex, ex], [&x, &x]),
        input(2, key, [ex, ex], [&x, &x]),
        input(1, &other_key, [ex, ex], [&x, &x]),
        input(1, key, [ey, ex], [&x, &x]),
        input(1, key, [ex, ey], [&x, &x]),
        input(1, key, [ex, ex], [&y, &x]),
        input(1, key, [ex, ex], [&x, &y]),
    ]);
}
