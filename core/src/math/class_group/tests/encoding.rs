use dashu_base::BitTest;
use dashu_int::IBig;

use super::super::encoding::Compressed;
use super::super::{BadForm, FORM_BYTES};
use super::*;

fn round_trip(form: &Form) -> Result<Form, BadForm> {
    GROUP.decode(&GROUP.encode(form))
}

#[test]
fn squares_survive_a_round_trip() {
    for form in [random_forms(2000), special_forms()].concat() {
        assert_eq!(round_trip(&form), Ok(form));
    }
}

/// These include b = 0 and a = c, which no square of the real group has.
#[test]
fn every_form_of_small_groups_is_recovered() {
    for discriminant in small_discriminants() {
        for form in all_forms(discriminant) {
            let unpacked = Compressed::unpack(&Compressed::new(&form).pack()).unwrap();
            assert_eq!(unpacked.expand(&discriminant.into()), Ok(form));
        }
    }
}

#[test]
fn the_widest_fields_fit() {
    let a = IBig::from(UBig::ones(584)) << 585;
    // |t| = g = 2^584 − 1, and then |t| = 2^585 − 1 with g = 1.
    let widest_t = IBig::from(UBig::ones(585));
    for (a, b) in [(a, IBig::ONE << 585), ((&widest_t << 584) + 1, IBig::ONE << 584)] {
        let discriminant = &b * &b - 4 * &a * &a;
        let form = Form { c: a.clone(), a, b };
        let unpacked = Compressed::unpack(&Compressed::new(&form).pack()).unwrap();
        assert!((&unpacked.t_over_g * &unpacked.g).bit_len() >= 584);
        assert_eq!(unpacked.expand(&discriminant), Ok(form));
    }
}

#[test]
fn the_element_of_order_two_is_refused_alone_and_in_products() {
    let order_two = GROUP.element_of_order_two();
    assert_ne!(order_two, GROUP.identity());
    assert_eq!(GROUP.square(&order_two), GROUP.identity());
    for square in [random_forms(20), special_forms()].concat() {
        assert_eq!(round_trip(&GROUP.compose(&square, &order_two)), Err(BadForm::NotASquare));
    }
}

#[test]
fn a_form_of_another_discriminant_is_refused() {
    let other = ClassGroup::new(&SEED, &ClassGroup::find_prime(&[2; 32], &Q), &Q).unwrap();
    assert_eq!(GROUP.decode(&other.encode(other.generator())), Err(BadForm::WrongDiscriminant));
}

#[test]
fn unreduced_forms_are_refused() {
    let form = random_forms(100).into_iter().find(|form| form.c.bit_len() <= 1169).unwrap();
    let swapped = Form { a: form.c.clone(), b: -&form.b, c: form.a.clone() };
    let negated_identity = Form { a: IBig::ONE, b: IBig::NEG_ONE, c: GROUP.identity().c.clone() };
    for unreduced in [swapped, negated_identity] {
        assert_eq!(round_trip(&unreduced), Err(BadForm::NotReduced));
    }
}

#[test]
fn an_imprimitive_form_is_refused() {
    let q = IBig::from(UBig::from_be_bytes(&*Q));
    let q_times_a_form = Form::reduce(q.clone(), q, GROUP.discriminant());
    assert_eq!(round_trip(&q_times_a_form), Err(BadForm::NotPrimitive));
}

#[test]
fn a_second_encoding_of_a_good_form_is_refused() {
    // Modulo a = 1, any t leads to the same b.
    let mut identity = Compressed::new(&GROUP.identity());
    identity.t_over_g += 1u8;
    assert_eq!(GROUP.decode(&identity.pack()), Err(BadForm::NotCanonical));
}

#[test]
fn fields_out_of_range_are_refused() {
    assert_eq!(GROUP.decode(&[0; FORM_BYTES]), Err(BadForm::OutOfRange));
    assert_eq!(GROUP.decode(&[0xff; FORM_BYTES]), Err(BadForm::OutOfRange));
}

#[test]
fn no_flipped_bit_gives_the_same_form_or_a_panic() {
    for form in [GROUP.generator().clone(), GROUP.identity(), GROUP.power_of_f(&[7; 32])] {
        for bit in 0..8 * FORM_BYTES {
            let mut bytes = GROUP.encode(&form);
            bytes[bit / 8] ^= 1 << (bit % 8);
            // The sign of b gives the inverse, and a bit of the identity's a can give a small form.
            if let Ok(other) = GROUP.decode(&bytes) {
                assert_ne!(other, form);
                assert_eq!(other.b.sqr() - 4 * &other.a * &other.c, *GROUP.discriminant());
            }
        }
    }
}

#[test]
fn random_bytes_are_refused() {
    let rng = &mut seeded(3);
    for _ in 0..5000 {
        assert!(GROUP.decode(&to_be_array(&random_number(8 * FORM_BYTES, rng))).is_err());
    }
}
