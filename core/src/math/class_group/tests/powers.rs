use dashu_base::BitTest;

use super::super::FixedBase;
use super::*;

fn square_and_multiply(base: &Form, exponent: &[u8]) -> Form {
    let exponent = UBig::from_be_bytes(exponent);
    (0..exponent.bit_len()).rev().fold(GROUP.identity(), |power, i| {
        let square = GROUP.square(&power);
        if exponent.bit(i) { GROUP.compose(&square, base) } else { square }
    })
}

/// 0, 1, 2, the largest even one, all ones, and a random one.
fn exponents(len: usize) -> Vec<Vec<u8>> {
    let ending_in = |fill, last| [vec![fill; len - 1], vec![last]].concat();
    let edges = [(0, 0), (0, 1), (0, 2), (0xff, 0xfe), (0xff, 0xff)];
    let random = random_bytes(len, &mut seeded(len as u64));
    edges.into_iter().map(|(fill, last)| ending_in(fill, last)).chain([random]).collect()
}

#[test]
fn powers_and_tables_agree_with_square_and_multiply() {
    let base = GROUP.generator();
    let table = FixedBase::new(&GROUP, base, 152);
    for exponent in [1, 2, 3, 16, 32, 152, 153].into_iter().flat_map(exponents).chain([vec![]]) {
        let expected = square_and_multiply(base, &exponent);
        assert_eq!(GROUP.pow(base, &exponent), expected);
        assert_eq!(table.pow(&GROUP, &exponent), expected);
    }
}

#[test]
fn special_bases_have_the_right_powers() {
    for base in special_forms().into_iter().chain([GROUP.element_of_order_two()]) {
        let table = FixedBase::new(&GROUP, &base, 2);
        for exponent in exponents(2) {
            let expected = square_and_multiply(&base, &exponent);
            assert_eq!(GROUP.pow(&base, &exponent), expected);
            assert_eq!(table.pow(&GROUP, &exponent), expected);
        }
    }
}

#[test]
fn exponents_of_one_length_run_the_same_operations() {
    let base = GROUP.generator();
    let table = FixedBase::new(&GROUP, base, 40);
    let expected = operations_of(|| GROUP.pow(base, &[0x55; 32]));
    assert!(expected.len() > 256);
    for exponent in exponents(32) {
        assert_eq!(operations_of(|| GROUP.pow(base, &exponent)), expected);
        assert_eq!(operations_of(|| table.pow(&GROUP, &exponent)), ["compose"; 43]);
    }
}

#[test]
fn powers_of_f_follow_the_formula_and_have_logarithms() {
    let f = GROUP.power_of_f(&to_be_array(&UBig::ONE));
    assert_eq!(GROUP.pow(&f, &*Q), GROUP.identity());
    let rng = &mut seeded(2);
    let edges = [UBig::ZERO, UBig::ONE, UBig::from(2u8), UBig::from_be_bytes(&*Q) - 1u8];
    for m in edges.into_iter().chain((0..10).map(|_| random_number(255, rng))) {
        let m = to_be_array(&m);
        assert_eq!(GROUP.power_of_f(&m), GROUP.pow(&f, &m));
        assert_eq!(GROUP.log_f(&GROUP.power_of_f(&m)), Some(m));
    }
}

#[test]
fn other_forms_have_no_logarithm() {
    for other in [GROUP.generator(), &GROUP.element_of_order_two()] {
        assert_eq!(GROUP.log_f(other), None);
        assert_eq!(GROUP.log_f(&GROUP.compose(other, &GROUP.power_of_f(&[7; 32]))), None);
    }
}
