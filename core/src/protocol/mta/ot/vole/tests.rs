//! Selective failure by P1: it spoils rows, and learns P2's bits from whether P2 objects.

use super::*;
use crate::curve::Secp256k1;
use crate::protocol::mta::ot::base::tests::base_ots;
use crate::protocol::mta::ot::extension;
use crate::protocol::tests::{honestly, seeded};

type C = Secp256k1;

/// P1 adds 1 to Aⱼ in the rows that `pick` chooses from w, and makes η and μ fit. Gives whether
/// the shares still add up to a·k2.
fn spoil(pick: fn(&[bool]) -> Vec<usize>) -> Result<bool, Check> {
    let ((chosen, both), gadget, rng) =
        (base_ots(1, &mut honestly), Gadget::<C>::new(), &mut seeded(1));
    let mut run = Transcript::new("run");
    let (receiver, request) = extension::request(&both, &mut { run }, 1, rng);
    let sender = extension::accept(&chosen, &mut run, request).unwrap();
    let (mut rows, a) = ([0; ROWS], random_scalar::<C>(rng));
    sender.q.rows_into(0, &mut rows);
    let (t_a, mut response) = send(&gadget, run, sender, &[a], rng);

    let (salted, honest) = (run.with("salt", &response.salt), &mut response.multiplications[0]);
    let a_hat = honest.eta - challenge::<C>(&mut { salted }, &honest.corrections) * a;
    for row in pick(&receiver.choices(0).map(bool::from).collect::<Vec<_>>()) {
        let correction = &mut honest.corrections.0[2 * row];
        *correction = (parse_scalar::<C>(correction).unwrap() + Scalar::<C>::ONE).to_repr().into();
    }
    let (mut transcript, mut pads) = (salted, Pads::<C>::zeroed(ROWS));
    let theta = challenge::<C>(&mut transcript, &honest.corrections);
    PadHash::new::<C>(&salted).fill::<C>(0, &rows, 0, &mut pads);
    let checks: Vec<_> = pads.iter().map(|[t0, u0]| (theta * t0 + u0).to_repr().into()).collect();
    (honest.eta, honest.mu) = (a_hat + theta * a, digest(&transcript, &checks));

    let k2 = receiver_inputs(&gadget, &receiver)[0];
    Ok(t_a[0] + receive(&gadget, run, receiver, response)?[0] == a * k2)
}

#[test]
fn a_right_guess_changes_nothing_and_a_wrong_one_is_caught() {
    assert_eq!(spoil(|w| vec![w.iter().position(|bit| !bit).unwrap()]), Ok(true));
    assert_eq!(spoil(|w| vec![w.iter().position(|bit| *bit).unwrap()]), Err(Check::Multiplication));
    assert_eq!(spoil(|_| (0..40).collect()), Err(Check::Multiplication));
}

#[test]
fn theta_depends_on_every_correction() {
    let theta =
        |corrections| challenge::<C>(&mut Transcript::new("run"), &Corrections(corrections));
    let mut changed = vec![[0; 32]; 2 * ROWS];
    changed[2 * ROWS - 1][31] = 1;
    assert_ne!(theta(vec![[0; 32]; 2 * ROWS]), theta(changed));
}
