//! Euclid's algorithm with one cofactor, by Lehmer's method. It is most of a group operation.

use std::mem::swap;

use dashu_base::{DivRem, RemEuclid};
use dashu_int::{IBig, UBig};
use zeroize::Zeroizing;

/// remainder ≡ cofactor·x, modulo the modulus.
#[derive(PartialEq, Debug)]
pub(super) struct Row {
    pub remainder: IBig,
    pub cofactor: IBig,
}

/// g = gcd(modulus, x), and t with g ≡ t·x. The modulus is positive.
pub(super) fn gcd_with_cofactor(modulus: &IBig, x: &IBig) -> (IBig, IBig) {
    let [last, _zero] = partial_euclid(modulus, x, 0);
    (last.remainder, last.cofactor)
}

/// Starts from the rows (modulus, 0) and (x mod modulus, 1), and returns the last two as soon as
/// the second has a remainder below 2^stop_bits. The modulus is positive.
pub(super) fn partial_euclid(modulus: &IBig, x: &IBig, stop_bits: usize) -> [Row; 2] {
    let mut state = State::new(modulus, x);
    while bit_len(&state.remainders[1][..state.remainder_len]) > stop_bits {
        match state.leading_steps(stop_bits) {
            Some(steps) => state.apply(&steps),
            None => state.divide(),
        }
    }
    state.rows()
}

/// Little-endian, and as long as the modulus, which bounds every remainder and cofactor.
type Limbs = Zeroizing<Box<[u64]>>;

/// Two consecutive rows. Cofactors alternate in sign, so only their magnitudes are kept.
struct State {
    remainders: [Limbs; 2],
    cofactors: [Limbs; 2],
    /// The limbs in use.
    remainder_len: usize,
    cofactor_len: usize,
    odd_steps: bool,
}

/// Several steps at once: new row i is ±(u[i]·row 0 − v[i]·row 1). Entries are below 2³².
struct Steps {
    u: [u64; 2],
    v: [u64; 2],
    odd: bool,
}

impl State {
    fn new(modulus: &IBig, x: &IBig) -> Self {
        let words = modulus.as_sign_words().1;
        let limbs = |value: &[u64]| {
            let mut limbs = Limbs::new(vec![0; words.len()].into());
            store(&mut limbs, value);
            limbs
        };
        Self {
            remainders: [limbs(words), limbs(x.rem_euclid(modulus).as_words())],
            cofactors: [limbs(&[]), limbs(&[1])],
            remainder_len: words.len(),
            cofactor_len: 1,
            odd_steps: false,
        }
    }

    /// The steps that the leading 64 bits of the remainders decide, if there are any.
    fn leading_steps(&self, stop_bits: usize) -> Option<Steps> {
        let shift = bit_len(&self.remainders[0][..self.remainder_len]).saturating_sub(64);
        let [mut x, mut y] = self.remainders.each_ref().map(|limbs| word_at(limbs, shift));
        // In units of 2^shift, y is within v[1] of the true remainder.
        let stop = 1u64 << stop_bits.saturating_sub(shift);
        let mut steps = Steps { u: [1, 0], v: [0, 1], odd: false };
        while y >= stop + steps.v[1] {
            let Steps { u, v, odd } = steps;
            let (quotient, rest) = (x / y, x % y);
            // Neither overflows: next_v·y is at most the first x.
            let (next_u, next_v) = (u[0] + quotient * u[1], v[0] + quotient * v[1]);
            // Jebelean's condition: the true remainder is at least 0, and less than the last one.
            if rest < next_v || y - rest < next_v + v[1] {
                break;
            }
            (x, y) = (y, rest);
            steps = Steps { u: [u[1], next_u], v: [v[1], next_v], odd: !odd };
        }
        (steps.v[0] != 0).then_some(steps)
    }

    fn apply(&mut self, &Steps { u, v, odd }: &Steps) {
        let times = |entry: u64, limb: u64| (u128::from(entry) * u128::from(limb)).cast_signed();
        // After an odd number of steps the signs are the other way round.
        let [i, j] = [usize::from(odd), usize::from(!odd)];
        combine(&mut self.remainders, self.remainder_len, |x, y| {
            [times(u[i], x) - times(v[i], y), times(v[j], y) - times(u[j], x)]
        });
        if odd {
            self.remainders.swap(0, 1);
        }
        self.cofactor_len = (self.cofactor_len + 1).min(self.cofactors[0].len());
        combine(&mut self.cofactors, self.cofactor_len, |x, y| {
            [times(u[0], x) + times(v[0], y), times(u[1], x) + times(v[1], y)]
        });
        self.odd_steps ^= odd;
        self.remainder_len = significant(&self.remainders[0][..self.remainder_len]);
        self.cofactor_len = significant(&self.cofactors[1][..self.cofactor_len]);
    }

    /// One step in full, for a quotient that the leading bits do not decide.
    fn divide(&mut self) {
        let [r0, r1] = &mut self.remainders;
        let [t0, t1] = &mut self.cofactors;
        let (quotient, rest) = UBig::from_words(r0).div_rem(UBig::from_words(r1));
        let cofactor = UBig::from_words(t0) + quotient * UBig::from_words(t1);
        store(r0, rest.as_words());
        store(t0, cofactor.as_words());
        swap(r0, r1);
        swap(t0, t1);
        self.odd_steps ^= true;
        self.remainder_len = significant(r0);
        self.cofactor_len = significant(t1);
    }

    fn rows(&self) -> [Row; 2] {
        [(0, !self.odd_steps), (1, self.odd_steps)].map(|(i, negative)| Row {
            remainder: UBig::from_words(&self.remainders[i]).into(),
            cofactor: IBig::from_parts(negative.into(), UBig::from_words(&self.cofactors[i])),
        })
    }
}

/// Applies a linear map to two numbers in place. Its results are not negative, and fit in `len`.
fn combine([xs, ys]: &mut [Limbs; 2], len: usize, map: impl Fn(u64, u64) -> [i128; 2]) {
    let (mut x_carry, mut y_carry) = (0, 0);
    for (x, y) in xs[..len].iter_mut().zip(&mut ys[..len]) {
        let [new_x, new_y] = map(*x, *y);
        let (new_x, new_y) = (new_x + x_carry, new_y + y_carry);
        (*x, *y) = (new_x as u64, new_y as u64);
        (x_carry, y_carry) = (new_x >> 64, new_y >> 64);
    }
}

fn store(limbs: &mut [u64], value: &[u64]) {
    limbs[..value.len()].copy_from_slice(value);
    limbs[value.len()..].fill(0);
}

fn significant(limbs: &[u64]) -> usize {
    limbs.iter().rposition(|&limb| limb != 0).map_or(0, |top| top + 1)
}

fn bit_len(limbs: &[u64]) -> usize {
    match significant(limbs) {
        0 => 0,
        len => 64 * len - limbs[len - 1].leading_zeros() as usize,
    }
}

/// The 64 bits from `shift` up.
fn word_at(limbs: &[u64], shift: usize) -> u64 {
    let limb = |index: usize| u128::from(limbs.get(index).copied().unwrap_or(0));
    ((limb(shift / 64 + 1) << 64 | limb(shift / 64)) >> (shift % 64)) as u64
}
