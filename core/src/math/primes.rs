//! Secret primes. The search for one is not constant-time.

use crypto_bigint::{Limb, NonZero, Uint};
use crypto_primes::{Flavor, is_prime};

use super::{Factors, Modulus, random};
use crate::{Rng, Secret};

/// Two primes that are 3 mod 4.
pub(crate) fn blum_factors(rng: Rng) -> Factors {
    find_factors(Flavor::Any, rng)
}

/// Two primes p for which (p − 1)/2 is prime too. It takes seconds.
pub(crate) fn safe_factors(rng: Rng) -> Factors {
    find_factors(Flavor::Safe, rng)
}

fn find_factors(flavor: Flavor, rng: Rng) -> Factors {
    loop {
        let (p, q) = (find_prime(flavor, rng), find_prime(flavor, rng));
        if let Some(factors) = Factors::of_primes(&p, &q) {
            return factors;
        }
    }
}

/// It is 3 mod 4, and its two top bits are set, so a product of two has twice the width.
pub(crate) fn find_prime<const L: usize>(flavor: Flavor, rng: Rng) -> Secret<Uint<L>> {
    let three = Uint::<L>::from_u8(3);
    // Fermat's test on AWS-LC is the fastest, and leaves next to nothing for the full one to refuse.
    let is_wanted = |candidate: &Secret<Uint<L>>| {
        Modulus::of_full_width(candidate).is_some_and(|modulus| modulus.may_be_prime())
            && is_prime(flavor, &**candidate)
    };
    loop {
        let start = Secret::new(*random(rng) | three | three.shl_vartime(Uint::<L>::BITS - 2));
        let excluded = sieve(&start, flavor);
        let steps = (0..).zip(excluded.iter()).filter(|(_, excluded)| !**excluded);
        let mut candidates =
            steps.map(|(i, _)| Secret::new(start.wrapping_add(&Uint::from_u64(4 * i))));
        if let Some(prime) = candidates.find(is_wanted) {
            return prime;
        }
    }
}

/// For each i, whether a small prime rules out start + 4·i. It goes far deeper than the sieve of
/// `crypto-primes`, which more than halves the search for a safe prime.
fn sieve<const L: usize>(start: &Uint<L>, flavor: Flavor) -> Secret<Box<[bool]>> {
    // A candidate that is 1 modulo a prime has a half that is a multiple of it.
    let (len, limit, bad_residues) = match flavor {
        Flavor::Any => (1 << 11, 1 << 16, 0..1),
        Flavor::Safe => (1 << 20, 1 << 22, 0..2),
    };
    let (mut excluded, mut composite) = (Secret::<Box<[bool]>>::zeroed(len), vec![false; limit]);
    for prime in (3..limit).step_by(2) {
        if composite[prime] {
            continue;
        }
        composite.iter_mut().step_by(prime).for_each(|multiple| *multiple = true);
        let divisor = NonZero::<Limb>::new_unwrap(Limb::from_u32(prime as u32));
        let (rest, half) = (start.rem_limb(divisor).0 as usize, prime.div_ceil(2));
        for residue in bad_residues.clone() {
            let first = (prime + residue - rest) * half % prime * half % prime;
            excluded.iter_mut().skip(first).step_by(prime).for_each(|each| *each = true);
        }
    }
    excluded
}

impl<const L: usize> Modulus<L> {
    /// Fermat's test, which every prime passes.
    pub fn may_be_prime(&self) -> bool {
        let two = Uint::from_u8(2);
        self.pow(&two, self.value()) == two
    }
}

#[cfg(test)]
mod tests {
    use crypto_bigint::U64;

    use super::*;

    #[test]
    fn the_sieve_rules_out_exactly_what_has_a_small_factor() {
        // Below the square of either limit, so whatever is left is prime.
        let start = (1 << 31) + 3;
        for flavor in [Flavor::Any, Flavor::Safe] {
            for (i, excluded) in (0..2048).zip(sieve(&U64::from_u64(start), flavor).iter()) {
                assert_eq!(is_prime(flavor, &U64::from_u64(start + 4 * i)), !excluded);
            }
        }
    }
}
