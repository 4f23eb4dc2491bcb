//! From a coin toss to p and the generator, which neither party chooses. All of it is public.

use blake3::{Hasher, OutputReader};
use dashu_base::{BitTest, Gcd};
use dashu_int::monty::MontgomeryRepr;
use dashu_int::{IBig, UBig};

use super::{ClassGroup, FUNDAMENTAL_BITS, Form, OddPrime, Q_BITS, to_be_array};

const MAX_PRIME_BITS: usize = FUNDAMENTAL_BITS - Q_BITS + 1;
pub const PRIME_BYTES: usize = MAX_PRIME_BITS.div_ceil(8);

const SPLIT_PRIME_BITS: usize = 128;
const SIEVE_LIMIT: u32 = 1 << 13;
/// Any composite passes a round with probability at most 1/4, so grinding the seed does not help.
const MILLER_RABIN_ROUNDS: usize = 64;

impl ClassGroup {
    /// The first suitable prime p that the seed gives. q must be a 256-bit prime. Both are
    /// big-endian.
    pub fn find_prime(seed: &[u8; 32], q: &[u8; 32]) -> [u8; PRIME_BYTES] {
        let mut draws = Draws::new("twinsign class group prime v1", seed, q);
        let q = OddPrime::new(UBig::from_be_bytes(q));
        let small_primes: UBig = (2..SIEVE_LIMIT)
            .filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0))
            .map(UBig::from)
            .product();
        loop {
            let p = draws.next(MAX_PRIME_BITS);
            if is_suitable(&p, &q) && (&p).gcd(&small_primes).is_one() && is_prime(&p) {
                return to_be_array(&p);
            }
        }
    }

    /// The group of a p from [`Self::find_prime`]. It checks p's size and congruences, but not that
    /// p is prime, so p must never come from a peer.
    pub fn new(seed: &[u8; 32], p: &[u8; PRIME_BYTES], q: &[u8; 32]) -> Option<Self> {
        let draws = Draws::new("twinsign class group generator v1", seed, q);
        let (p, q_value) = (UBig::from_be_bytes(p), UBig::from_be_bytes(q));
        let order = (q_value.bit_len() == Q_BITS && q_value.bit(0))
            .then(|| OddPrime::new(q_value))
            .filter(|order| is_suitable(&p, order))?;
        let discriminant = -(p * order.value.cubic());
        let mut group = Self { q: order, generator: Form::identity(&discriminant), discriminant };
        // Castagnos and Laguillaumie square a prime form of Δ_K, lift it to Δ and raise it to q.
        // The prime form of Δ is such a lift, up to a power of f that raising to q removes.
        group.generator = group.pow(&group.square(&prime_form(draws, &group.discriminant)), q);
        Some(group)
    }
}

/// One of p and q is 1 mod 4, so (q/p) = (p/q) by reciprocity.
fn is_suitable(p: &UBig, q: &OddPrime) -> bool {
    let product = p * &q.value;
    product.bit_len() == FUNDAMENTAL_BITS
        && product % 4u8 == 3
        && q.pow(p.as_ibig(), &(&q.value >> 1)) == &q.value - 1u8
}

/// (r, b, ·) for the first drawn prime r ≡ 3 mod 4 that splits.
fn prime_form(mut draws: Draws, discriminant: &IBig) -> Form {
    loop {
        let r = draws.next(SPLIT_PRIME_BITS) | UBig::ONE << (SPLIT_PRIME_BITS - 1) | 3u8;
        let Some(r) = is_prime(&r).then(|| OddPrime::new(r)) else { continue };
        if r.is_residue(discriminant) {
            let root = r.pow(discriminant, &((&r.value + 1u8) >> 2));
            // The odd root is also one modulo 4.
            let b = if root.bit(0) { root } else { &r.value - root };
            return Form::reduce(r.value.into(), b.into(), discriminant);
        }
    }
}

/// Miller–Rabin for an odd n > 3, with bases hashed from n.
pub(super) fn is_prime(n: &UBig) -> bool {
    let mut draws = Draws::new("twinsign class group bases v1", &[0; 32], &n.to_be_bytes());
    let ring = MontgomeryRepr::new(n.clone());
    let (one, minus_one) = (ring.reduce(1u8), -ring.reduce(1u8));
    let twos = (n - 1u8).trailing_zeros().unwrap_or(0);
    (0..MILLER_RABIN_ROUNDS).all(|_| {
        let base = draws.next(n.bit_len() + 128) % (n - 3u8) + 2u8;
        let power = ring.reduce(base).pow(&(n >> twos));
        power == one
            || std::iter::successors(Some(power), |x| Some(x.sqr()))
                .take(twos)
                .any(|x| x == minus_one)
    })
}

/// Uniform numbers, hashed from a label, a seed and one number of any length.
struct Draws(OutputReader);

impl Draws {
    fn new(label: &'static str, seed: &[u8; 32], number: &[u8]) -> Self {
        let mut hasher = Hasher::new_derive_key(label);
        hasher.update(seed).update(&(number.len() as u64).to_be_bytes()).update(number);
        Self(hasher.finalize_xof())
    }

    fn next(&mut self, bits: usize) -> UBig {
        let mut bytes = vec![0; bits.div_ceil(8)];
        self.0.fill(&mut bytes);
        UBig::from_be_bytes(&bytes).split_bits(bits).0
    }
}
