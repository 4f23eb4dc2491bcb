use dashu_base::{BitTest, ExtendedGcd, RemEuclid};
use dashu_int::{IBig, UBig};
use rand::RngExt;

use super::super::compose::{nucomp, nudupl};
use super::super::euclid::{Row, partial_euclid};
use super::*;

/// Dirichlet's composition at full size.
fn textbook(f: &Form, g: &Form, discriminant: &IBig) -> Form {
    let (common, u, v) = (&f.a).gcd_ext(&g.a);
    let (d, z, w) = common.gcd_ext((&f.b + &g.b) / 2u8);
    let a = &f.a * &g.a / d.sqr();
    let b = (z * (u * &f.a * &g.b + v * &g.a * &f.b) + w * (&f.b * &g.b + discriminant) / 2) / d;
    Form::reduce(a, b, discriminant)
}

fn plain_euclid(modulus: &IBig, x: &IBig, stop_bits: usize) -> [Row; 2] {
    let mut old = Row { remainder: modulus.clone(), cofactor: IBig::ZERO };
    let mut new = Row { remainder: x.rem_euclid(modulus).into(), cofactor: IBig::ONE };
    while new.remainder.bit_len() > stop_bits {
        let quotient = &old.remainder / &new.remainder;
        old.remainder -= &quotient * &new.remainder;
        old.cofactor -= &quotient * &new.cofactor;
        std::mem::swap(&mut old, &mut new);
    }
    [old, new]
}

#[test]
fn lehmer_gives_the_rows_of_plain_euclid() {
    let rng = &mut seeded(1);
    // Long runs of ones and zeros give extreme quotients and carries.
    let number = |rng: &mut StdRng| {
        let bits = rng.random_range(0..=640);
        let runs = (0..rng.random_range(0..5)).map(|_| UBig::ones(rng.random_range(0..=bits)));
        let runs = runs.fold(UBig::ones(bits), |number, run| number ^ run);
        IBig::from(if rng.random() { runs } else { random_number(bits, rng) })
    };
    for round in 0..20_000 {
        let modulus = number(rng).max(IBig::ONE);
        let x = if round % 3 == 0 { -number(rng) } else { number(rng) };
        let stop_bits = if rng.random() { 0 } else { rng.random_range(0..=modulus.bit_len()) };
        assert_eq!(partial_euclid(&modulus, &x, stop_bits), plain_euclid(&modulus, &x, stop_bits));
    }
}

#[test]
fn every_product_in_small_groups_is_the_textbook_one() {
    for small in small_discriminants().chain([-4 * 3 * 5 * 7 * 11 * 13, -23 * 81 * 25]) {
        let (forms, discriminant) = (all_forms(small), &IBig::from(small));
        for f in &forms {
            assert!(forms.contains(&f.inverse()));
            assert_eq!(nucomp(f, &f.inverse(), discriminant), Form::identity(discriminant));
            assert_eq!(nudupl(f, discriminant), textbook(f, f, discriminant));
            for g in &forms {
                let product = nucomp(f, g, discriminant);
                assert!(forms.contains(&product));
                assert_eq!(product, textbook(f, g, discriminant));
            }
        }
    }
}

#[test]
fn products_at_full_size_are_the_textbook_ones() {
    let forms = [random_forms(20), special_forms(), vec![GROUP.element_of_order_two()]].concat();
    for f in &forms {
        assert_eq!(GROUP.square(f), textbook(f, f, GROUP.discriminant()));
        for g in &forms {
            assert_eq!(GROUP.compose(f, g), textbook(f, g, GROUP.discriminant()));
        }
    }
}

#[test]
fn the_group_laws_hold() {
    for [f, g, h] in [random_forms(60), special_forms()].concat().array_windows() {
        let product = GROUP.compose(f, g);
        assert_eq!(product.b.sqr() - 4 * &product.a * &product.c, *GROUP.discriminant());
        assert_eq!(product, GROUP.compose(g, f));
        assert_eq!(GROUP.compose(&product, h), GROUP.compose(f, &GROUP.compose(g, h)));
        assert_eq!(GROUP.compose(f, &GROUP.identity()), *f);
        assert_eq!(GROUP.compose(f, &GROUP.inverse(f)), GROUP.identity());
    }
}
