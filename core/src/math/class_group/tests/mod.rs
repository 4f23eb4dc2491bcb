mod arithmetic;
mod encoding;
mod powers;
mod setup;

use std::cell::RefCell;
use std::sync::LazyLock;

use dashu_int::UBig;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{ClassGroup, Form, PRIME_BYTES, to_be_array};

const SEED: [u8; 32] = [1; 32];
static Q: LazyLock<[u8; 32]> = LazyLock::new(|| {
    let order = "fffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141";
    to_be_array(&UBig::from_str_radix(order, 16).unwrap())
});
static P: LazyLock<[u8; PRIME_BYTES]> = LazyLock::new(|| ClassGroup::find_prime(&SEED, &Q));
static GROUP: LazyLock<ClassGroup> = LazyLock::new(|| ClassGroup::new(&SEED, &P, &Q).unwrap());

thread_local! {
    static OPERATIONS: RefCell<Option<Vec<&'static str>>> = const { RefCell::new(None) };
}

pub(super) fn record(operation: &'static str) {
    OPERATIONS.with_borrow_mut(|list| list.iter_mut().for_each(|list| list.push(operation)));
}

fn operations_of(work: impl FnOnce() -> Form) -> Vec<&'static str> {
    OPERATIONS.set(Some(Vec::new()));
    work();
    OPERATIONS.take().unwrap()
}

fn seeded(seed: u64) -> StdRng {
    StdRng::seed_from_u64(seed)
}

fn random_bytes(len: usize, rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill_bytes(&mut bytes);
    bytes
}

fn random_number(bits: usize, rng: &mut StdRng) -> UBig {
    UBig::from_be_bytes(&random_bytes(bits.div_ceil(8), rng)).split_bits(bits).0
}

/// Squares of full size.
fn random_forms(count: usize) -> Vec<Form> {
    let next = |form: &Form| Some(GROUP.compose(&GROUP.square(form), GROUP.generator()));
    std::iter::successors(Some(GROUP.generator().clone()), next).take(count).collect()
}

/// Squares with every size of a, and with common factors in their a's.
fn special_forms() -> Vec<Form> {
    let discriminant = GROUP.discriminant();
    let mut pairs = (2..200).flat_map(|a| (0..a).map(move |b| (a, b)));
    let (a, b) = pairs.find(|&(a, b)| (b * b - discriminant) % (4 * a) == 0).unwrap();
    let small = GROUP.square(&Form::reduce(a.into(), b.into(), discriminant));
    let mut forms = vec![GROUP.identity()];
    forms.extend([1u16, 2, 3, 20, 50, 100, 200, 500].map(|e| GROUP.pow(&small, &e.to_be_bytes())));
    forms.extend([to_be_array(&UBig::ONE), [7; 32]].map(|m| GROUP.power_of_f(&m)));
    forms.push(GROUP.compose(&small, &GROUP.power_of_f(&[9; 32])));
    let inverses: Vec<_> = forms.iter().map(Form::inverse).collect();
    [forms, inverses].concat()
}

/// Every primitive reduced form of a small discriminant.
fn all_forms(discriminant: i64) -> Vec<Form> {
    let pairs = (1..=(-discriminant / 3).isqrt()).flat_map(|a| (1 - a..=a).map(move |b| (a, b)));
    pairs
        .map(|(a, b)| (a, b, (b * b - discriminant) / (4 * a)))
        .filter(|&(a, b, c)| b * b - 4 * a * c == discriminant && (a < c || (a == c && b >= 0)))
        .filter(|&(a, b, c)| (2..=a).all(|d| a % d != 0 || b % d != 0 || c % d != 0))
        .map(|(a, b, c)| Form { a: a.into(), b: b.into(), c: c.into() })
        .collect()
}

fn small_discriminants() -> impl Iterator<Item = i64> {
    (-1500..0i64).filter(|discriminant| discriminant.rem_euclid(4) < 2)
}
