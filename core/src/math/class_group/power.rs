//! Powers, by a sequence of group operations that depends only on the exponent's length.
//!
//! The exponent is made odd and written in odd signed digits, so that no digit is zero.

use super::{ClassGroup, Form};
use crate::Secret;

impl ClassGroup {
    /// The exponent is big-endian, and may be secret.
    pub fn pow(&self, base: &Form, exponent: &[u8]) -> Form {
        let compositions = |width: &usize| (1 << (width - 1)) + digit_count(exponent.len(), *width);
        let width = (2..=MAX_WIDTH).min_by_key(compositions).unwrap_or(MAX_WIDTH);
        let powers = OddPowers::new(self, base, width);
        let digits = odd_digits(exponent, width);
        let factors = digits.iter().rev().map(|&digit| powers.get(digit));
        let odd_power = factors.reduce(|power, factor| {
            self.compose(&(0..width).fold(power, |power, _| self.square(&power)), &factor)
        });
        self.restore_parity(odd_power, base, exponent)
    }

    /// From base^(exponent | 1) to base^exponent, with a composition in either case.
    fn restore_parity(&self, odd_power: Option<Form>, base: &Form, exponent: &[u8]) -> Form {
        // An empty exponent has no digits.
        let Some(odd_power) = odd_power else { return self.identity() };
        let candidates = [self.compose(&odd_power, &base.inverse()), odd_power];
        candidates[usize::from(bit(exponent, 0))].clone()
    }
}

/// Powers of one base at one composition for every six bits, and no squarings.
pub struct FixedBase {
    base: Form,
    /// Row i is for base^(2^(MAX_WIDTH·i)).
    rows: Vec<OddPowers>,
}

impl FixedBase {
    pub fn new(group: &ClassGroup, base: &Form, max_exponent_bytes: usize) -> Self {
        let mut row_base = base.clone();
        let rows = (0..digit_count(max_exponent_bytes, MAX_WIDTH)).map(|_| {
            let row = OddPowers::new(group, &row_base, MAX_WIDTH);
            row_base = group.compose(&row.get((1 << MAX_WIDTH) - 1), &row_base);
            row
        });
        Self { base: base.clone(), rows: rows.collect() }
    }

    /// As [`ClassGroup::pow`], to which it leaves an exponent that is too long for the table.
    pub fn pow(&self, group: &ClassGroup, exponent: &[u8]) -> Form {
        if digit_count(exponent.len(), MAX_WIDTH) > self.rows.len() {
            return group.pow(&self.base, exponent);
        }
        let digits = odd_digits(exponent, MAX_WIDTH);
        let factors = self.rows.iter().zip(digits.iter()).map(|(row, &digit)| row.get(digit));
        let odd_power = factors.reduce(|power, factor| group.compose(&power, &factor));
        group.restore_parity(odd_power, &self.base, exponent)
    }
}

/// One more bit a digit would save a seventh of a table's compositions, and nearly double its size.
const MAX_WIDTH: usize = 6;

/// base¹, base³, …, base^(2^width − 1)
struct OddPowers(Vec<Form>);

impl OddPowers {
    fn new(group: &ClassGroup, base: &Form, width: usize) -> Self {
        let square = group.square(base);
        let mut powers = vec![base.clone()];
        for i in 1..1 << (width - 1) {
            powers.push(group.compose(&powers[i - 1], &square));
        }
        // A clone sheds the spare capacity that the arithmetic left in each number.
        Self(powers.clone())
    }

    fn get(&self, digit: i8) -> Form {
        let power = &self.0[usize::from(digit.unsigned_abs() / 2)];
        if digit < 0 { power.inverse() } else { power.clone() }
    }
}

/// Odd digits dᵢ, lowest first, with |dᵢ| < 2^width and Σ dᵢ·2^(width·i) = exponent | 1.
///
/// An odd number below 2ⁿ is Σ ±2ʲ over j < n, where the sign is plus if bit j + 1 is set, and at
/// the top. A digit is the sum of `width` such terms.
fn odd_digits(exponent: &[u8], width: usize) -> Secret<Box<[i8]>> {
    let mut digits = Secret::<Box<[i8]>>::zeroed(digit_count(exponent.len(), width));
    let n = digits.len() * width;
    for j in 0..n {
        let is_plus = bit(exponent, j + 1) | (j + 1 == n);
        digits[j / width] += (2 * i8::from(is_plus) - 1) << (j % width);
    }
    digits
}

fn digit_count(exponent_bytes: usize, width: usize) -> usize {
    (8 * exponent_bytes).div_ceil(width)
}

fn bit(big_endian: &[u8], index: usize) -> bool {
    big_endian.iter().nth_back(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
