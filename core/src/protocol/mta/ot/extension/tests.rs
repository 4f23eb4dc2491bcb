use super::*;
use crate::protocol::mta::ot::base::tests::base_ots;
use crate::protocol::tests::{honestly, seeded};

#[test]
fn rows_differ_by_delta_exactly_where_the_choice_bit_is_set() {
    let (chosen, both) = base_ots(1, &mut honestly);
    let run = Transcript::new("run");
    let (receiver, message) = request(&both, &mut { run }, 3, &mut seeded(1));
    let sender = accept(&chosen, &mut { run }, message).unwrap();
    let (mut t, mut q) = ([0; ROWS], [0; ROWS]);
    for index in 0..3 {
        receiver.t0.rows_into(index, &mut t);
        sender.q.rows_into(index, &mut q);
        for (row, w) in receiver.choices(index).enumerate() {
            assert_eq!(q[row] ^ t[row], if w.into() { *chosen.delta } else { 0 });
        }
    }
}

#[test]
fn no_block_of_a_column_repeats_in_another_run() {
    let (_, both) = base_ots(2, &mut honestly);
    let t0 = |run| request(&both, &mut Transcript::new(run), 1, &mut seeded(2)).0.t0.0;
    let (first, second) = (t0("one"), t0("two"));
    let blocks: std::collections::HashSet<_> = first.iter().chain(second.iter()).collect();
    assert_eq!(blocks.len(), 2 * first.len());
}

/// Schoolbook multiplication modulo x¹²⁸ + x¹²⁷ + x¹²⁶ + x¹²¹ + 1, times x⁻¹²⁸ (RFC 8452).
fn field_product(a: u128, b: u128) -> u128 {
    (0..128).fold(0, |sum, bit| {
        let sum = sum ^ (a * (b >> bit & 1));
        (sum >> 1) ^ ((0xe1 << 120) * (sum & 1))
    })
}

#[test]
fn the_column_hash_is_the_sum_of_independent_field_products() {
    let u = MaskedColumns(vec![[0; 16]; WIDTH * column_len(1)]);
    let mut transcript = Transcript::new("run");
    let mut hash = ColumnHash::new(&mut transcript, &u);
    let column: [u128; 5] = rand::RngExt::random(&mut seeded(3));
    let chi = transcript.blocks("chi", 4);
    let products =
        chi.iter().zip(column).map(|(chi, v)| field_product(u128::from_le_bytes(*chi), v));
    assert_eq!(hash.of(&column), products.fold(column[4], |sum, product| sum ^ product));
}

/// Selective failure by P2: it uses other choice bits in some columns, makes its hashes fit the
/// guess that Δ is 0 there, and learns from whether P1 objects.
fn split_choices(pick: fn(u128) -> Vec<usize>) -> Result<(), Check> {
    let ((chosen, both), run) = (base_ots(4, &mut honestly), Transcript::new("run"));
    let (rows, mut message) = request(&both, &mut { run }, 1, &mut seeded(4));
    for column in pick(*chosen.delta) {
        message.u.0[column * column_len(1)][0] ^= 1;
    }
    let mut hash = ColumnHash::new(&mut { run }, &message.u);
    message.h_w = hash.of(&rows.w).to_le_bytes();
    message.h_t0.0 =
        rows.t0.0.chunks(column_len(1)).map(|column| hash.of(column).to_le_bytes()).collect();
    accept(&chosen, &mut { run }, message).map(drop)
}

#[test]
fn each_guess_at_a_bit_of_delta_is_an_even_bet_on_being_caught() {
    assert_eq!(split_choices(|delta| vec![delta.trailing_ones() as usize]), Ok(()));
    assert_eq!(
        split_choices(|delta| vec![delta.trailing_zeros() as usize]),
        Err(Check::OtExtension)
    );
    assert_eq!(split_choices(|_| (0..40).collect()), Err(Check::OtExtension));
}

#[test]
fn chi_depends_on_every_column() {
    let hash = |u| ColumnHash::new(&mut Transcript::new("run"), &MaskedColumns(u)).of(&[1; 5]);
    let mut changed = vec![[0; 16]; WIDTH * column_len(1)];
    changed.last_mut().unwrap()[15] = 1;
    assert_ne!(hash(vec![[0; 16]; WIDTH * column_len(1)]), hash(changed));
}

#[test]
fn a_bad_multiplication_is_caught_even_if_the_last_one_is_good() {
    use crate::protocol::mta::ot::vole;
    let ((chosen, both), rng, mut run) =
        (base_ots(5, &mut honestly), &mut seeded(5), Transcript::new("run"));
    let (receiver, message) = request(&both, &mut { run }, 2, rng);
    let (mut sender, gadget) =
        (accept(&chosen, &mut run, message).unwrap(), vole::Gadget::<k256::Secp256k1>::new());
    sender.q.0[0] ^= 1;
    let (_, response) = vole::send(&gadget, run, sender, &[k256::Scalar::ONE; 2], rng);
    assert_eq!(vole::receive(&gadget, run, receiver, response).err(), Some(Check::Multiplication));
}
