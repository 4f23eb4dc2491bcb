//! Powers of a fixed base, from a table that is read in constant time.

use crypto_bigint::{Choice, CtAssign, U3072, Uint};

use super::{FULL, Modulus};

const WINDOW: u32 = 5;
const ENTRIES: usize = 1 << WINDOW;

/// Row i holds base^(digit · 2^(5i)) for every digit, in Montgomery form.
pub(crate) struct Powers(Vec<[U3072; ENTRIES]>);

impl Powers {
    pub fn new(modulus: &Modulus<FULL>, base: &U3072, max_exponent_bits: u32) -> Self {
        let (one, mut step) = (modulus.to_montgomery(&U3072::ONE), modulus.to_montgomery(base));
        let row = |_| {
            let mut row = [one; ENTRIES];
            for digit in 1..ENTRIES {
                row[digit] = modulus.montgomery_mul(&row[digit - 1], &step);
            }
            step = modulus.montgomery_mul(&row[ENTRIES - 1], &step);
            row
        };
        Self((0..max_exponent_bits.div_ceil(WINDOW)).map(row).collect())
    }

    /// factor · base^exponent.
    pub fn mul_pow<const E: usize>(
        &self,
        modulus: &Modulus<FULL>,
        factor: &U3072,
        exponent: &Uint<E>,
    ) -> U3072 {
        let rows = &self.0[..Uint::<E>::BITS.div_ceil(WINDOW) as usize];
        let (mut product, mut rest) = (*factor, *exponent);
        for row in rows {
            let digit = rest.as_words()[0] as u32 % ENTRIES as u32;
            let mut power = U3072::ZERO;
            for (entry, index) in row.iter().zip(0..) {
                power.ct_assign(entry, Choice::from_u32_eq(index, digit));
            }
            (product, rest) = (modulus.montgomery_mul(&product, &power), rest.shr_vartime(WINDOW));
        }
        product
    }
}
