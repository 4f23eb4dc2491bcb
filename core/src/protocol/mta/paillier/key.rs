//! P2's Paillier key, as it travels and as it is stored.

use crypto_bigint::U3072;

use super::blum::BlumProof;
use super::factor::FactorProof;
use super::pedersen::{Committer, Trapdoor};
use crate::Rng;
use crate::math::Factors;
use crate::math::paillier::{PublicKey, SecretKey};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Malformed, Reader, Role, Wire, Writer};

/// Under a modulus with small factors, P1's answers would give away its share (CVE-2023-33241).
pub(super) struct ProvenKey {
    pub modulus: U3072,
    pub blum: BlumProof,
    pub factors: FactorProof,
}
impl_wire!(ProvenKey { modulus, blum, factors });

impl ProvenKey {
    pub fn new(run: &Transcript, committer: &Committer, key: &SecretKey, rng: Rng) -> Self {
        let (context, modulus) = (run.by(Role::P2), *key.public().modulus());
        let primes = key.primes.factors.each_ref().map(|prime| prime.value().as_ref());
        Self {
            modulus,
            blum: BlumProof::new(&context, &key.primes, rng),
            factors: FactorProof::new(&context, committer, &modulus, primes, rng),
        }
    }

    pub fn verify(self, run: &Transcript, trapdoor: &Trapdoor) -> Result<PublicKey, Check> {
        let context = run.by(Role::P2);
        let key = PublicKey::new(&self.modulus).ok_or(Check::Malformed("modulus"))?;
        self.factors.verify(&context, trapdoor, &self.modulus)?;
        self.blum.verify(&context, &key.n)?;
        Ok(key)
    }
}

/// For our own store only, since it holds no proof.
impl Wire for PublicKey {
    fn write(&self, out: &mut Writer) {
        self.modulus().write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Self::new(&Wire::read(input)?).ok_or(input.malformed())
    }
}

impl Wire for SecretKey {
    fn write(&self, out: &mut Writer) {
        self.primes.write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Self::new(Wire::read(input)?).ok_or(input.malformed())
    }
}

impl Wire for Factors {
    fn write(&self, out: &mut Writer) {
        self.factors.iter().for_each(|prime| prime.value().as_ref().write(out));
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Self::of_primes(&Wire::read(input)?, &Wire::read(input)?).ok_or(input.malformed())
    }
}
