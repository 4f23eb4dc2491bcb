//! Arithmetic for whoever knows the factors of the modulus.

use crypto_bigint::{NonZero, U1536, U3072, Uint};

use super::{FULL, HALF, Modulus};
use crate::Secret;

/// Two coprime moduli of `L` limbs, and their product of `W`.
pub(crate) struct Crt<const L: usize, const W: usize> {
    pub factors: [Modulus<L>; 2],
    pub product: Modulus<W>,
    /// The inverse of the second factor, modulo the first.
    inverse: Secret<Uint<L>>,
}

/// The two primes of a 3072-bit modulus.
pub(crate) type Factors = Crt<HALF, FULL>;

impl<const L: usize, const W: usize> Crt<L, W> {
    pub fn new([p, q]: [Modulus<L>; 2]) -> Option<Self> {
        let inverse = Secret::new(q.value().invert_odd_mod(p.value()).into_option()?);
        Some(Self { product: p.times(&q), factors: [p, q], inverse })
    }

    /// The number whose residue under each factor `residue` gives, from the factor's index.
    pub fn combine(&self, residue: impl Fn(usize, &Modulus<L>) -> Uint<L>) -> Uint<W> {
        let [p, q] = &self.factors;
        let (at_p, at_q) = (Secret::new(residue(0, p)), Secret::new(residue(1, q)));
        let multiple = p.mul(&self.inverse, &p.sub(&at_p, &p.reduce(&at_q)));
        multiple.resize::<W>().wrapping_mul(q.value()).wrapping_add(&at_q.resize())
    }
}

impl Factors {
    /// `None` unless the two differ, and their product has exactly 3072 bits.
    pub fn of_primes(p: &U1536, q: &U1536) -> Option<Self> {
        let factors = Self::new([Modulus::of_full_width(p)?, Modulus::of_full_width(q)?])?;
        factors.product.value().bit(U3072::BITS - 1).to_bool().then_some(factors)
    }

    /// For a base that is a unit.
    pub fn pow<const E: usize>(&self, base: &U3072, exponent: &Uint<E>) -> U3072 {
        self.combine(|_, p| p.pow(&p.reduce(base), &exponent.rem(&p.order())))
    }

    pub fn phi(&self) -> Secret<NonZero<U3072>> {
        let [p, q] = &self.factors;
        let phi = p.order().as_ref().resize::<FULL>().wrapping_mul(&**q.order());
        Secret::new(phi.to_nz().expect_copied("neither factor is 1"))
    }
}

impl Modulus<HALF> {
    /// p − 1, the number of units under a prime p.
    pub fn order(&self) -> Secret<NonZero<U1536>> {
        let order = self.value().wrapping_sub(&U1536::ONE);
        Secret::new(order.to_nz().expect_copied("a factor fills its width"))
    }
}
