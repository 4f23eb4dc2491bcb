//! Secret primes. The search for one is not constant-time.

use crypto_bigint::Uint;
use crypto_primes::hazmat::{SetBits, SmallFactorsSieveFactory};
use crypto_primes::{Flavor, is_prime, sieve_and_find};

use super::{Factors, Modulus};
use crate::{Rng, Secret};

/// Two primes that are 3 mod 4.
pub(crate) fn blum_factors(rng: Rng) -> Factors {
    find_factors(Flavor::Any, rng)
}

/// Two primes p for which (p − 1)/2 is prime too. It takes seconds.
#[cfg(not(test))]
pub(crate) fn safe_factors(rng: Rng) -> Factors {
    find_factors(Flavor::Safe, rng)
}

#[cfg(test)]
pub(crate) use super::tests::safe_factors;

fn find_factors(flavor: Flavor, rng: Rng) -> Factors {
    loop {
        let (p, q) = (find_prime(flavor, rng), find_prime(flavor, rng));
        if let Some(factors) = Factors::of_primes(&p, &q) {
            return factors;
        }
    }
}

/// It is 3 mod 4, and its two top bits are set, so a product of two has twice the width.
#[expect(clippy::expect_used, reason = "only a width of under three bits can fail")]
pub(crate) fn find_prime<const L: usize>(flavor: Flavor, rng: Rng) -> Secret<Uint<L>> {
    let is_wanted = |candidate: &Uint<L>| {
        candidate.bit_vartime(1)
            // Much faster than the full test, and it leaves next to nothing for that to refuse.
            && Modulus::of_full_width(candidate).is_some_and(|modulus| modulus.may_be_prime())
            && is_prime(flavor, candidate)
    };
    let found = SmallFactorsSieveFactory::new(flavor, Uint::<L>::BITS, SetBits::TwoMsb)
        .and_then(|sieves| sieve_and_find(rng, sieves, |_, candidate| is_wanted(candidate)));
    Secret::new(found.ok().flatten().expect("the sieves never run out"))
}

impl<const L: usize> Modulus<L> {
    /// Fermat's test, which every prime passes.
    pub fn may_be_prime(&self) -> bool {
        let two = Uint::from_u8(2);
        self.pow(&two, self.value()) == two
    }
}
