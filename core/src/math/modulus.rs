//! Constant-time arithmetic under an odd modulus, which may be secret.

use crypto_bigint::modular::{FixedMontyForm, FixedMontyParams};
use crypto_bigint::{NonZero, Odd, Uint};
use twinsign_modexp::mod_exp;

use super::filled;
use crate::{Rng, Secret};

pub(crate) struct Modulus<const L: usize>(Secret<FixedMontyParams<L>>);

impl<const L: usize> Modulus<L> {
    pub fn new(value: Odd<Uint<L>>) -> Self {
        Self(Secret::new(FixedMontyParams::new(value)))
    }

    /// `None` unless it is odd and fills its width, which bounds it above and below.
    pub fn of_full_width(value: &Uint<L>) -> Option<Self> {
        let odd = value.to_odd().filter_by(value.bit(Uint::<L>::BITS - 1));
        odd.into_option().map(Self::new)
    }

    pub fn value(&self) -> &Odd<Uint<L>> {
        self.0.modulus()
    }

    /// The product of two moduli. `W` is twice `L`.
    pub fn times<const W: usize>(&self, other: &Self) -> Modulus<W> {
        let product = self.value().as_ref().resize::<W>().wrapping_mul(other.value());
        Modulus::new(product.to_odd().expect_copied("odd times odd is odd"))
    }

    pub fn reduce<const M: usize>(&self, x: &Uint<M>) -> Uint<L> {
        x.rem(self.value().as_nz_ref())
    }

    pub fn add(&self, a: &Uint<L>, b: &Uint<L>) -> Uint<L> {
        a.add_mod(b, self.value().as_nz_ref())
    }

    pub fn sub(&self, a: &Uint<L>, b: &Uint<L>) -> Uint<L> {
        a.sub_mod(b, self.value().as_nz_ref())
    }

    pub fn mul(&self, a: &Uint<L>, b: &Uint<L>) -> Uint<L> {
        self.montgomery_mul(&self.to_montgomery(a), b)
    }

    /// The time depends on the exponent's width, and not on its value.
    pub fn pow<const E: usize>(&self, base: &Uint<L>, exponent: &Uint<E>) -> Uint<L> {
        let mut power = Secret::<Box<[u8]>>::zeroed(Uint::<L>::BYTES);
        let (base, modulus) = (little_endian(&self.reduce(base)), little_endian(self.value()));
        mod_exp(&mut power, &base, &little_endian(exponent), &modulus);
        Uint::from_le_slice(&power)
    }

    /// It is a unit but for a negligible chance, once the modulus has no small factor.
    pub fn random(&self, rng: Rng) -> Secret<Uint<L>> {
        random_below(self.value().as_nz_ref(), rng)
    }

    /// Whether `x` is below the modulus and shares no factor with it.
    pub fn is_unit_vartime(&self, x: &Uint<L>) -> bool {
        x < self.value().as_ref() && self.value().gcd_unsigned_vartime(x).as_ref() == &Uint::ONE
    }

    pub(super) fn to_montgomery(&self, x: &Uint<L>) -> Uint<L> {
        FixedMontyForm::new(x, &self.0).to_montgomery()
    }

    /// a·b/R, so the product is in Montgomery form if both are, and is plain if one is.
    pub(super) fn montgomery_mul(&self, a: &Uint<L>, b: &Uint<L>) -> Uint<L> {
        let form = |x: &Uint<L>| FixedMontyForm::from_montgomery(*x, &self.0);
        form(a).mul(&form(b)).to_montgomery()
    }
}

pub(crate) fn random_below<const L: usize>(bound: &NonZero<Uint<L>>, rng: Rng) -> Secret<Uint<L>> {
    uniform_below(bound, &mut |bytes| rng.fill_bytes(bytes))
}

/// Reduces twice the width of uniform bytes, so that nothing is rejected and the bias is negligible.
pub(crate) fn uniform_below<const L: usize>(
    bound: &NonZero<Uint<L>>,
    fill: &mut dyn FnMut(&mut [u8]),
) -> Secret<Uint<L>> {
    Secret::new(Uint::rem_wide((*filled(fill), *filled(fill)), bound))
}

fn little_endian<const L: usize>(x: &Uint<L>) -> Secret<Vec<u8>> {
    Secret::new(x.to_le_bytes().to_vec())
}
