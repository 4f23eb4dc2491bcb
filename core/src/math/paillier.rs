//! Paillier encryption under a 3072-bit modulus N, in constant time.
//!
//! Enc(m; r) = (1 + N)^m · r^N mod N², for a plaintext m below N and a unit r.

use crypto_bigint::{U1536, U3072, U6144, Uint};

use super::crt::Crt;
use super::{DOUBLE, FULL, Factors, Modulus, blum_factors};
use crate::{Rng, Secret};

pub struct PublicKey {
    pub(crate) n: Modulus<FULL>,
    n_squared: Modulus<DOUBLE>,
}

impl PublicKey {
    /// `None` unless N is odd and has exactly 3072 bits. That is not enough to trust it.
    pub fn new(n: &U3072) -> Option<Self> {
        Modulus::of_full_width(n).map(|n| Self { n_squared: n.times(&n), n })
    }

    pub fn modulus(&self) -> &U3072 {
        self.n.value()
    }

    pub fn encrypt(&self, plaintext: &U3072, randomness: &U3072) -> U6144 {
        self.add_plaintext(&self.n_squared.pow(&randomness.resize(), self.modulus()), plaintext)
    }

    /// Encrypts the sum of the plaintexts.
    pub fn add(&self, a: &U6144, b: &U6144) -> U6144 {
        self.n_squared.mul(a, b)
    }

    /// Encrypts the plaintext times `factor`.
    pub fn scale<const L: usize>(&self, ciphertext: &U6144, factor: &Uint<L>) -> U6144 {
        self.n_squared.pow(ciphertext, factor)
    }

    /// Whether it is a unit modulo N².
    pub fn is_ciphertext_vartime(&self, value: &U6144) -> bool {
        value < self.n_squared.value().as_ref() && self.n.is_unit_vartime(&self.n.reduce(value))
    }

    /// (1 + N)^m is 1 + m·N.
    fn add_plaintext(&self, ciphertext: &U6144, plaintext: &U3072) -> U6144 {
        let shift = plaintext.concatenating_mul(self.modulus()).wrapping_add(&U6144::ONE);
        self.add(ciphertext, &shift)
    }
}

pub struct SecretKey {
    public: PublicKey,
    pub(crate) primes: Factors,
    squares: Crt<FULL, DOUBLE>,
    /// For each prime, the inverse of the other.
    inverses: Secret<[U1536; 2]>,
}

impl SecretKey {
    /// Both primes are 3 mod 4.
    pub fn generate(rng: Rng) -> Self {
        loop {
            if let Some(key) = Self::new(blum_factors(rng)) {
                return key;
            }
        }
    }

    /// It does not test that they are prime.
    pub fn from_primes(p: &U1536, q: &U1536) -> Option<Self> {
        Self::new(Factors::of_primes(p, q)?)
    }

    pub(crate) fn new(primes: Factors) -> Option<Self> {
        let [p, q] = &primes.factors;
        let (p_value, q_value) = (p.value(), q.value());
        let inverses = Secret::new([
            q_value.invert_odd_mod(p_value).into_option()?,
            p_value.invert_odd_mod(q_value).into_option()?,
        ]);
        let squares = Crt::new([p.times(p), q.times(q)])?;
        Some(Self { public: PublicKey::new(primes.product.value())?, primes, squares, inverses })
    }

    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    /// The public key's result, in under a third of its time.
    pub fn encrypt(&self, plaintext: &U3072, randomness: &U3072) -> U6144 {
        // x^p mod p² depends only on x mod p.
        let mask = self.squares.combine(|index, p_squared| {
            let (p, q) = (&self.primes.factors[index], &self.primes.factors[1 - index]);
            let to_q = Secret::new(p.pow(&p.reduce(randomness), q.value()));
            p_squared.pow(&to_q.resize(), p.value())
        });
        self.public.add_plaintext(&mask, plaintext)
    }

    /// The plaintext, below N, of a unit modulo N².
    pub fn decrypt(&self, ciphertext: &U6144) -> Secret<U3072> {
        // c^(p−1) mod p² is 1 − m·q·p.
        Secret::new(self.primes.combine(|index, p| {
            let p_squared = &self.squares.factors[index];
            let power = Secret::new(p_squared.pow(&p_squared.reduce(ciphertext), &p.order()));
            let m_q = p_squared.sub(&U3072::ONE, &power).div_rem(p.value().as_nz_ref()).0;
            p.mul(&m_q.resize(), &self.inverses[index])
        }))
    }
}
