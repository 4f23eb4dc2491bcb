//! Big-number arithmetic. It is public so that `interop/` can check it against other software.

pub mod class_group;
mod crt;
mod modulus;
pub mod paillier;
mod powers;
mod primes;
#[cfg(test)]
mod tests;

use crypto_bigint::{Uint, nlimbs};

pub(crate) use self::crt::Factors;
pub(crate) use self::modulus::{Modulus, random_below, uniform_below};
pub(crate) use self::powers::Powers;
use self::primes::blum_factors;
#[cfg(not(test))]
pub(crate) use self::primes::safe_factors;
#[cfg(test)]
pub(crate) use self::{primes::find_prime, tests::safe_factors};
use crate::{Rng, Secret};

/// The limbs in a prime factor, in a modulus N, and in N².
pub(crate) const HALF: usize = nlimbs(1536);
pub(crate) const FULL: usize = nlimbs(3072);
pub(crate) const DOUBLE: usize = nlimbs(6144);

/// Uniform among all the numbers of this width.
pub(crate) fn random<const L: usize>(rng: Rng) -> Secret<Uint<L>> {
    filled(&mut |bytes| rng.fill_bytes(bytes))
}

fn filled<const L: usize>(fill: &mut dyn FnMut(&mut [u8])) -> Secret<Uint<L>> {
    let mut bytes = Secret::<Box<[u8]>>::zeroed(Uint::<L>::BYTES);
    fill(&mut bytes);
    Secret::new(Uint::from_be_slice(&bytes))
}

/// mask + e·x, the response of a proof over the integers. The mask is so much wider than the
/// product that the sum fits, but for a negligible chance.
pub(crate) fn masked<const M: usize, const E: usize, const X: usize>(
    mask: &Uint<M>,
    e: &Uint<E>,
    x: &Uint<X>,
) -> Uint<M> {
    x.resize::<M>().wrapping_mul(e).wrapping_add(mask)
}
