use super::super::setup::is_prime;
use super::*;

/// Parties store p and derive the generator again, so a change here splits them.
#[test]
fn a_seed_always_gives_the_same_group() {
    let digest = blake3::hash(&[&P[..], &GROUP.encode(GROUP.generator())].concat());
    assert_eq!(&digest.to_hex()[..32], "f263de784657bcd61a5b4fa863fa1365");
}

#[test]
fn the_seed_picks_the_generator() {
    assert_ne!(ClassGroup::new(&[2; 32], &P, &Q).unwrap().generator(), GROUP.generator());
}

#[test]
fn unsuitable_parameters_are_refused() {
    let p = UBig::from_be_bytes(&*P);
    let q = UBig::from_be_bytes(&*Q);
    let too_large = &p + (&q << 1316);
    let wrong_mod_four = &p + 2u8 * &q;
    let residue = (1..).map(|i: u32| &p + 4 * i).find(|p| GROUP.q.is_residue(p.as_ibig())).unwrap();
    for bad in [UBig::ZERO, &p % (4u8 * &q), too_large, wrong_mod_four, residue] {
        assert!(ClassGroup::new(&SEED, &to_be_array(&bad), &Q).is_none());
    }
    assert!(ClassGroup::new(&SEED, &P, &[0; 32]).is_none());
    assert!(ClassGroup::new(&SEED, &P, &[0xfe; 32]).is_none());
}

#[test]
fn miller_rabin_tells_primes_from_pseudoprimes() {
    for n in (5..3000u32).step_by(2) {
        assert_eq!(is_prime(&n.into()), (2..n).all(|divisor| n % divisor != 0));
    }
    // A strong pseudoprime to every prime base up to 23.
    assert!(!is_prime(&(149_491u64 * 747_451 * 34_233_211).into()));
    assert!(is_prime(&UBig::ones(521)));
}

#[test]
fn groups_and_tables_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(ClassGroup, super::super::FixedBase)>();
}
