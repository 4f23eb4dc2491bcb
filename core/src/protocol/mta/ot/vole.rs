//! One multiplication from 512 rows of the extension.

use elliptic_curve::{Field, PrimeField};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use super::ROWS;
use super::extension::{ReceiverRows, SenderRows};
use super::pads::{PadHash, Pads};
use crate::curve::{Curve, Scalar, parse_scalar, random_scalar};
use crate::protocol::mta::Scalars;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Malformed, Reader, Wire, Writer};
use crate::{Rng, Secret, random_bytes};

/// The public vector g. P2's input is Σ gⱼ·wⱼ, which stays uniform even if P1 learns some of w.
pub(crate) struct Gadget<C: Curve>(Vec<Scalar<C>>);

impl<C: Curve> Gadget<C> {
    pub(super) fn new() -> Self {
        let label = Transcript::new("vole gadget");
        Self((0..ROWS).map(|row| label.with_number("row", row).scalar::<C>("g")).collect())
    }
}

/// P1's message.
pub(crate) struct Response<C: Curve> {
    salt: [u8; 32],
    multiplications: Vec<Multiplication<C>>,
}
impl_wire!(Response<C> { salt, multiplications });

struct Multiplication<C: Curve> {
    corrections: Corrections,
    eta: Scalar<C>,
    mu: [u8; 32],
}
impl_wire!(Multiplication<C> { corrections, eta, mu });

/// Aⱼ and Bⱼ for each row. They stay bytes, to be hashed as they are, and are parsed when used.
struct Corrections(Vec<[u8; 32]>);

impl Wire for Corrections {
    fn write(&self, out: &mut Writer) {
        out.bytes(self.0.as_flattened());
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Ok(Self(input.bytes(32 * 2 * ROWS)?.as_chunks().0.to_vec()))
    }
}

/// k2 = Σ gⱼ·wⱼ, for each multiplication.
pub(super) fn receiver_inputs<C: Curve>(gadget: &Gadget<C>, rows: &ReceiverRows) -> Scalars<C> {
    let inputs = (0..rows.multiplications()).map(|index| {
        gadget.0.iter().zip(rows.choices(index)).map(|(g, w)| times_bit::<C>(g, w)).sum()
    });
    Secret::new(inputs.collect())
}

pub(super) fn send<C: Curve>(
    gadget: &Gadget<C>,
    transcript: Transcript,
    matrix: SenderRows,
    inputs: &[Scalar<C>],
    rng: Rng,
) -> (Scalars<C>, Response<C>) {
    let salt = random_bytes(rng);
    let mut transcript = transcript.with("salt", &salt);
    let mut hash = PadHash::new::<C>(&transcript);
    let mut rows = Secret::new([0; ROWS]);
    let (mut pads0, mut pads1) = (Pads::<C>::zeroed(ROWS), Pads::<C>::zeroed(ROWS));
    let mut checks = Secret::<Box<[[u8; 32]]>>::zeroed(ROWS);

    let mut t_a = Scalars::<C>::zeroed(inputs.len());
    let mut multiplications = Vec::with_capacity(inputs.len());
    for (index, a) in inputs.iter().enumerate() {
        matrix.q.rows_into(index, &mut rows);
        hash.fill::<C>(index, &rows, 0, &mut pads0);
        hash.fill::<C>(index, &rows, *matrix.delta, &mut pads1);

        let a_hat = Secret::new(random_scalar::<C>(rng));
        let mut corrections = Corrections(Vec::with_capacity(2 * ROWS));
        for ([t0, u0], [t1, u1]) in pads0.iter().zip(pads1.iter()) {
            corrections.0.push((*t0 - t1 + a).to_repr().into());
            corrections.0.push((*u0 - u1 + *a_hat).to_repr().into());
        }

        let theta = challenge::<C>(&mut transcript, &corrections);
        for (([t0, u0], g), check) in pads0.iter().zip(&gadget.0).zip(checks.iter_mut()) {
            *check = (theta * t0 + u0).to_repr().into();
            t_a[index] -= *g * t0;
        }
        let (eta, mu) = (*a_hat + theta * a, digest(&transcript, &checks));
        transcript = transcript.with("eta", &eta).with("mu", &mu);
        multiplications.push(Multiplication { corrections, eta, mu });
    }
    (t_a, Response { salt, multiplications })
}

pub(super) fn receive<C: Curve>(
    gadget: &Gadget<C>,
    transcript: Transcript,
    matrix: ReceiverRows,
    response: Response<C>,
) -> Result<Scalars<C>, Check> {
    let mut transcript = transcript.with("salt", &response.salt);
    let mut hash = PadHash::new::<C>(&transcript);
    let mut rows = Secret::new([0; ROWS]);
    let mut pads = Pads::<C>::zeroed(ROWS);
    let mut checks = Secret::<Box<[[u8; 32]]>>::zeroed(ROWS);
    let parse = |bytes| parse_scalar::<C>(bytes).ok_or(Check::Malformed("corrections"));

    // Which multiplication failed would tell P1 more of w, so decide only at the end.
    let mut consistent = Choice::from(1);
    let mut t_b = Scalars::<C>::zeroed(response.multiplications.len());
    for (index, Multiplication { corrections, eta, mu }) in
        response.multiplications.iter().enumerate()
    {
        matrix.t0.rows_into(index, &mut rows);
        hash.fill::<C>(index, &rows, 0, &mut pads);

        let theta = challenge::<C>(&mut transcript, corrections);
        for (row, w) in matrix.choices(index).enumerate() {
            let (a, b) = (parse(&corrections.0[2 * row])?, parse(&corrections.0[2 * row + 1])?);
            let [t, u] = pads[row];
            let d = t + times_bit::<C>(&a, w);
            // eⱼ + θ·dⱼ − wⱼ·η, with eⱼ = Uⱼ + wⱼ·Bⱼ.
            checks[row] = (u + times_bit::<C>(&(b - eta), w) + theta * d).to_repr().into();
            t_b[index] += gadget.0[row] * d;
        }
        consistent &= digest(&transcript, &checks).ct_eq(mu);
        transcript = transcript.with("eta", eta).with("mu", mu);
    }
    if consistent.into() { Ok(t_b) } else { Err(Check::Multiplication) }
}

/// Appends A and B to the transcript, and draws θ from it.
fn challenge<C: Curve>(transcript: &mut Transcript, corrections: &Corrections) -> Scalar<C> {
    *transcript = transcript.with_bytes("corrections", corrections.0.as_flattened());
    transcript.scalar::<C>("theta")
}

fn digest(transcript: &Transcript, checks: &[[u8; 32]]) -> [u8; 32] {
    transcript.with_bytes("checks", checks.as_flattened()).bytes("mu")
}

fn times_bit<C: Curve>(scalar: &Scalar<C>, bit: Choice) -> Scalar<C> {
    Scalar::<C>::conditional_select(&Scalar::<C>::ZERO, scalar, bit)
}

#[cfg(test)]
mod tests;
