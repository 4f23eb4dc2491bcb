use crypto_bigint::{U1536, U3072, Uint, nlimbs};
use crypto_primes::Flavor;

use super::super::blum::{BlumProof, Roots, challenges};
use super::super::factor::FactorProof;
use super::super::key::ProvenKey;
use super::super::pedersen::{Parameters, ProvenParameters, Trapdoor};
use super::super::{MASKED_FACTOR, ROUNDS};
use super::*;
use crate::math::{Factors, Modulus, find_prime, random};
use crate::protocol::tests::assert_every_field_is_checked;
use crate::protocol::wire::Exactly;

fn primes() -> [&'static U1536; 2] {
    SETUP.1.key.primes.factors.each_ref().map(|prime| prime.value().as_ref())
}

#[test]
fn every_field_of_the_pedersen_proof_is_checked() {
    let proofs = [1, 2].map(|run| SETUP.0.trapdoor.prove(&context(run), &mut seeded(run as u64)));
    let expected = |forgery: &Forgery| match (forgery.name, forgery.cheat) {
        // All ones is odd and of full size, and has small factors that any element may share.
        ("modulus", Cheat::Saturate) => {
            [["s", "t", "commitments"].map(Check::Malformed).to_vec(), vec![Check::Pedersen]]
                .concat()
        }
        ("modulus", _) => vec![Check::Malformed("modulus")],
        _ => guarded_by(Check::Pedersen, forgery),
    };
    let verify = |proof: ProvenParameters| proof.verify(&context(1));
    assert_every_field_is_checked(proofs.each_ref(), 0, verify, expected);
}

#[test]
fn pedersen_parameters_that_would_not_hide_are_refused() {
    let outcome = |spoil: &dyn Fn(&mut Parameters, &Factors)| {
        let rng = &mut seeded(2);
        let mut trapdoor = Trapdoor::generate(rng);
        spoil(&mut trapdoor.parameters, &trapdoor.factors);
        trapdoor.prove(&context(1), rng).verify(&context(1)).err().unwrap()
    };
    // Then a commitment's sign gives away the parity of x, or the whole commitment gives away x.
    let negate_s = |each: &mut Parameters, _: &Factors| each.s = each.modulus.wrapping_sub(&each.s);
    assert_eq!(outcome(&negate_s), Check::Pedersen);
    assert_eq!(outcome(&|each, _| each.t = U3072::ONE), Check::Pedersen);

    let factor = |factors: &Factors| factors.factors[0].value().as_ref().resize();
    assert_eq!(outcome(&|each, factors| each.s = factor(factors)), Check::Malformed("s"));
    assert_eq!(outcome(&|each, factors| each.t = factor(factors)), Check::Malformed("t"));
    assert_eq!(
        outcome(&|each, factors| each.modulus = factor(factors)),
        Check::Malformed("modulus")
    );
}

#[test]
fn every_field_of_the_blum_proof_is_checked() {
    let primes = &SETUP.1.key.primes;
    let proofs = [1, 2].map(|run| BlumProof::new(&context(run), primes, &mut seeded(run as u64)));
    let verify = |proof: BlumProof| proof.verify(&context(1), &primes.product);
    assert_every_field_is_checked(proofs.each_ref(), 0, verify, |forgery| {
        guarded_by(Check::BlumModulus, forgery)
    });
}

#[test]
fn a_fourth_root_is_always_the_one_that_is_a_square() {
    let primes = &SETUP.1.key.primes;
    for Roots { fourth_root, .. } in BlumProof::new(&context(1), primes, &mut seeded(1)).rounds.0 {
        let symbol = |p: &Modulus<_>| i8::from(fourth_root.jacobi_symbol_vartime(p.value()));
        assert_eq!(primes.factors.each_ref().map(symbol), [1, 1]);
    }
}

#[test]
fn a_modulus_that_is_no_blum_integer_is_refused() {
    let (rng, [p, _]) = (&mut seeded(3), primes());
    let one_mod_four = (1..).map(|step| p.wrapping_add(&U1536::from_u32(4 * step + 2)));
    let is_prime = |q: &U1536| Modulus::of_full_width(q).unwrap().may_be_prime();
    let one_mod_four = one_mod_four.into_iter().find(is_prime).unwrap();
    let mut half = || *find_prime::<{ nlimbs(768) }>(Flavor::Any, rng);
    let mut composites = std::iter::repeat_with(|| half().resize().wrapping_mul(&half()));
    let composite = composites.find(|q| Factors::of_primes(p, q).is_some()).unwrap();

    for q in [one_mod_four, composite] {
        let factors = Factors::of_primes(p, &q).unwrap();
        let mut proof = BlumProof::new(&context(1), &factors, rng);
        assert_eq!(proof.verify(&context(1), &factors.product), Err(Check::BlumModulus));

        // CVE-2025-66016: zero is a fourth root of 0·y for every y.
        proof.w = U3072::ZERO;
        proof.rounds.0.iter_mut().for_each(|roots| roots.fourth_root = U3072::ZERO);
        assert_eq!(proof.verify(&context(1), &factors.product), Err(Check::Malformed("w")));
    }
}

#[test]
fn a_prime_modulus_is_refused_although_it_has_every_root() {
    let prime = U3072::ZERO.wrapping_sub(&U3072::from_u32(1_103_717));
    let (n, w) = (Modulus::of_full_width(&prime).unwrap(), U3072::ONE);
    let square_root = prime.shr_vartime(2).wrapping_add(&U3072::ONE);
    let roots =
        |y| Roots { fourth_root: n.pow(&n.pow(&y, &square_root), &square_root), nth_root: y };
    let rounds: Vec<_> = challenges(&context(1), &n, &w).map(roots).collect();
    for Roots { fourth_root, nth_root: y } in &rounds {
        let eighth = n.pow(fourth_root, &Uint::<1>::from_u8(8));
        assert_eq!(eighth, n.mul(y, y));
    }
    let proof = BlumProof { w, rounds: Exactly::<_, ROUNDS>(rounds) };
    assert_eq!(proof.verify(&context(1), &n), Err(Check::BlumModulus));
}

#[test]
fn every_field_of_the_factor_proof_is_checked() {
    let ((sender, receiver), n) = (&*SETUP, SETUP.0.key.modulus());
    let prove = |run| {
        FactorProof::new(&context(run), &receiver.committer, n, primes(), &mut seeded(run as u64))
    };
    let verify = |proof: FactorProof| proof.verify(&context(1), &sender.trapdoor, n);
    assert_every_field_is_checked([&prove(1), &prove(2)], 0, verify, |forgery| {
        guarded_by(Check::Factors, forgery)
    });
}

#[test]
fn a_modulus_with_a_small_factor_is_refused() {
    let (rng, (sender, receiver)) = (&mut seeded(4), &*SETUP);
    // The prover can commit to no more than the proof's width of the large factor.
    for (small_bits, passes) in [(1536, true), (16, false), (256, false), (768, false)] {
        let mut factor = |bits: u32| random(rng).shr_vartime(U3072::BITS - bits) | U3072::ONE;
        let (small, large) = (factor(small_bits), factor(U3072::BITS - small_bits));
        let (n, [small, large]) =
            (small.wrapping_mul(&large), [small, large].map(|each| each.resize()));
        for factors in [[&small, &large], [&large, &small]] {
            let proof = FactorProof::new::<MASKED_FACTOR>(
                &context(1),
                &receiver.committer,
                &n,
                factors,
                rng,
            );
            let outcome = proof.verify(&context(1), &sender.trapdoor, &n);
            assert_eq!(outcome, Check::Factors.unless(passes), "{small_bits}");
        }
    }
}

#[test]
fn a_modulus_that_is_short_even_or_another_is_refused() {
    let (sender, receiver) = &*SETUP;
    let n = receiver.key.public().modulus();
    for (modulus, check) in [
        (n.shr_vartime(1) | U3072::ONE, Check::Malformed("modulus")),
        (n.shr_vartime(1024) | U3072::ONE, Check::Malformed("modulus")),
        (n.wrapping_add(&U3072::ONE), Check::Malformed("modulus")),
        (receiver.trapdoor.parameters.modulus, Check::Factors),
    ] {
        let proven =
            ProvenKey::new(&context(1), &receiver.committer, &receiver.key, &mut seeded(5));
        let outcome = ProvenKey { modulus, ..proven }.verify(&context(1), &sender.trapdoor);
        assert_eq!(outcome.err(), Some(check));
    }
}
