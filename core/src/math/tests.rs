use crypto_bigint::{U64, U256, U1536, U3072, U6144};
use crypto_primes::{Flavor, is_prime};

use super::paillier::{PublicKey, SecretKey};
use super::*;
use crate::protocol::tests::seeded;

/// Public, so only unit tests are compiled with them.
const SAFE_PRIMES: &str = include_str!("safe_primes_for_tests.txt");

fn safe_primes() -> Vec<U1536> {
    SAFE_PRIMES.lines().map(U1536::from_be_hex).collect()
}

/// Stands in for the search, which takes seconds.
pub(crate) fn safe_factors(rng: Rng) -> Factors {
    let (primes, first) = (safe_primes(), 2 * (rng.next_u32() as usize % 2));
    Factors::of_primes(&primes[first], &primes[first + 1]).unwrap()
}

#[test]
fn primes_are_of_the_kind_asked_for() {
    assert!(safe_primes().iter().all(|prime| is_prime(Flavor::Safe, prime)));
    for prime in primes::safe_factors(&mut seeded(1)).factors {
        assert!(is_prime(Flavor::Safe, prime.value().as_ref()));
    }
    for seed in 0..4 {
        for flavor in [Flavor::Any, Flavor::Safe] {
            let prime: U256 = *find_prime(flavor, &mut seeded(seed));
            assert!(is_prime(flavor, &prime));
            assert_eq!((prime.as_words()[0] % 4, prime.shr_vartime(254)), (3, U256::from_u8(3)));
        }
    }
}

#[test]
fn tables_and_the_factors_give_the_plain_power() {
    let rng = &mut seeded(1);
    let factors = safe_factors(rng);
    let n = &factors.product;
    let (base, factor) = (n.random(rng), n.random(rng));
    let powers = Powers::new(n, &base, U3072::BITS);
    for exponent in [U3072::ZERO, U3072::ONE, U3072::MAX, **factors.phi(), *random(rng)] {
        let power = n.pow(&base, &exponent);
        assert_eq!(factors.pow(&base, &exponent), power);
        assert_eq!(powers.mul_pow(n, &factor, &exponent), n.mul(&factor, &power));
    }
    assert_eq!(powers.mul_pow(n, &U3072::ONE, &U64::from_u8(2)), n.mul(&base, &base));
}

#[test]
fn paillier_decrypts_sums_and_multiples() {
    let rng = &mut seeded(2);
    let secret = SecretKey::generate(rng);
    let (key, n) = (secret.public(), &secret.public().n);
    for m in [U3072::ZERO, U3072::ONE, n.sub(&U3072::ZERO, &U3072::ONE), *n.random(rng)] {
        let (r, k) = (n.random(rng), n.random(rng));
        let c = key.encrypt(&m, &r);
        assert_eq!(secret.encrypt(&m, &r), c);
        assert_eq!(*secret.decrypt(&c), m);
        assert_eq!(*secret.decrypt(&key.add(&key.scale(&c, &k), &c)), n.add(&n.mul(&m, &k), &m));
    }
}

#[test]
fn only_full_size_odd_moduli_and_units_pass() {
    let secret = SecretKey::generate(&mut seeded(3));
    let (key, n) = (secret.public(), secret.public().modulus());
    let short = n.shr_vartime(1) | U3072::ONE;
    for bad in [U3072::ZERO, U3072::ONE, short, n.wrapping_add(&U3072::ONE)] {
        assert!(PublicKey::new(&bad).is_none());
    }
    let p = secret.primes.factors[0].value().as_ref();
    assert!(SecretKey::from_primes(p, p).is_none());

    let n_squared: U6144 = n.concatenating_square();
    for bad in [U6144::ZERO, p.resize(), n.resize(), n_squared.wrapping_add(&U6144::ONE)] {
        assert!(!key.is_ciphertext_vartime(&bad));
    }
    assert!(key.is_ciphertext_vartime(&n_squared.wrapping_sub(&U6144::ONE)));
    assert!(!key.n.is_unit_vartime(&n.wrapping_add(&U3072::ONE)));
}
