//! Π_mod: N is the product of two primes that are 3 mod 4, and is coprime to φ(N).

use crypto_bigint::{JacobiSymbol, U1536, U3072};

use super::{ROUNDS, check_unit};
use crate::math::{FULL, Factors, HALF, Modulus, uniform_below};
use crate::protocol::Check;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{Exactly, impl_wire};
use crate::{Rng, Secret};

pub(super) struct BlumProof {
    /// Its Jacobi symbol is −1.
    pub w: U3072,
    pub rounds: Exactly<Roots, ROUNDS>,
}
impl_wire!(BlumProof { w, rounds });

/// For one challenge y.
pub(super) struct Roots {
    /// Of y, −y, w·y or −w·y. CGGMP also sends which, but the root shows that.
    pub fourth_root: U3072,
    pub nth_root: U3072,
}
impl_wire!(Roots { fourth_root, nth_root });

impl BlumProof {
    pub fn new(context: &Transcript, primes: &Factors, rng: Rng) -> Self {
        let n = &primes.product;
        let is_negative = |x: &U3072| x.jacobi_symbol_vartime(n.value()) == JacobiSymbol::MinusOne;
        let w = loop {
            let w = *n.random(rng);
            if is_negative(&w) {
                break w;
            }
        };
        let fourth = primes.factors.each_ref().map(fourth_root_exponent);
        let nth = Secret::new(n.value().invert_mod(&primes.phi()).unwrap_or(U3072::ZERO));
        let roots = |y: U3072| {
            let signed_square = if is_negative(&y) { n.mul(&w, &y) } else { y };
            Roots {
                fourth_root: primes
                    .combine(|index, p| p.pow(&p.reduce(&signed_square), &fourth[index])),
                nth_root: primes.pow(&y, &nth),
            }
        };
        Self { w, rounds: Exactly(challenges(context, n, &w).map(roots).collect()) }
    }

    pub fn verify(&self, context: &Transcript, n: &Modulus<FULL>) -> Result<(), Check> {
        // A prime has all these roots too.
        Check::BlumModulus.unless(!n.may_be_prime())?;
        // With a w of 0, every fourth root could be 0 (CVE-2025-66016).
        check_unit(n, "w", &self.w)?;
        for (y, roots) in challenges(context, n, &self.w).zip(&self.rounds.0) {
            check_unit(n, "fourth_root", &roots.fourth_root)?;
            check_unit(n, "nth_root", &roots.nth_root)?;
            let square = n.mul(&roots.fourth_root, &roots.fourth_root);
            let fourth = n.mul(&square, &square);
            let signed = [fourth, n.sub(&U3072::ZERO, &fourth)];
            Check::BlumModulus
                .unless(signed.contains(&y) || signed.contains(&n.mul(&self.w, &y)))?;
            Check::BlumModulus.unless(n.pow(&roots.nth_root, n.value()) == y)?;
        }
        Ok(())
    }
}

/// (p + 1)/4 takes a square root. This is twice its cube: being even, it gives the one fourth root
/// that is itself a square, for a square and for its negative alike. Any other would say something of p.
fn fourth_root_exponent(p: &Modulus<HALF>) -> Secret<U1536> {
    let order = p.order();
    let root = Secret::new(p.value().as_ref().shr_vartime(2).wrapping_add(&U1536::ONE));
    Secret::new(root.square_mod(&order).mul_mod(&root, &order).double_mod(&order))
}

pub(super) fn challenges(
    context: &Transcript,
    n: &Modulus<FULL>,
    w: &U3072,
) -> impl Iterator<Item = U3072> {
    let transcript = context.with("blum modulus", n.value().as_ref()).with("w", w);
    let mut stream = transcript.output("challenges", ROUNDS * 2 * U3072::BYTES);
    (0..ROUNDS).map(move |_| *uniform_below(n.value().as_nz_ref(), &mut |bytes| stream.fill(bytes)))
}
