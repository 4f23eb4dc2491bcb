//! Paillier against rust-paillier, in both directions.

use crypto_bigint::{U256, U3072, U6144, Uint};
use curv::arithmetic::Converter;
use kzen_paillier::{
    Add, BigInt, Decrypt, DecryptionKey, Encrypt, EncryptWithChosenRandomness, EncryptionKey,
    KeyGeneration, Keypair, Mul, Paillier, Randomness, RawCiphertext, RawPlaintext,
};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use twinsign_core::math::paillier::{PublicKey, SecretKey};

fn theirs<const L: usize>(number: &Uint<L>) -> BigInt {
    BigInt::from_bytes(&number.to_be_bytes())
}

fn ours<const L: usize>(number: impl Into<BigInt>) -> Uint<L> {
    Uint::from_be_slice_truncated(&number.into().to_bytes(), Uint::<L>::BITS)
}

fn random<const L: usize>(rng: &mut StdRng) -> Uint<L> {
    let mut bytes = vec![0; Uint::<L>::BYTES];
    rng.fill_bytes(&mut bytes);
    Uint::from_be_slice(&bytes)
}

/// Below any modulus.
fn residue(rng: &mut StdRng) -> U3072 {
    random(rng).shr_vartime(1)
}

fn plaintexts(key: &PublicKey, rng: &mut StdRng) -> [U3072; 5] {
    let minus_one = key.modulus().wrapping_sub(&U3072::ONE);
    [U3072::ZERO, U3072::ONE, minus_one, U256::MAX.resize(), residue(rng)]
}

/// One key from their generator, in both forms.
fn their_key() -> (SecretKey, EncryptionKey, DecryptionKey) {
    // Their modulus is sometimes a bit short.
    let convert = |pair: Keypair| {
        let key = SecretKey::from_primes(&ours(pair.p.clone()), &ours(pair.q.clone()))?;
        Some((key, pair.keys().0, pair.keys().1))
    };
    std::iter::repeat_with(|| Paillier::keypair_with_modulus_size(3072)).find_map(convert).unwrap()
}

fn their_encryption(key: &EncryptionKey, plaintext: &U3072) -> RawCiphertext<'static> {
    Paillier::encrypt(key, RawPlaintext::from(theirs(plaintext)))
}

#[test]
fn the_same_randomness_gives_the_same_ciphertext_under_our_key() {
    let rng = &mut StdRng::seed_from_u64(1);
    let key = SecretKey::generate(rng);
    let their_key = EncryptionKey::from(&theirs(key.public().modulus()));
    for m in plaintexts(key.public(), rng) {
        let r = residue(rng);
        let (plaintext, randomness) = (RawPlaintext::from(theirs(&m)), Randomness(theirs(&r)));
        let expected: U6144 =
            ours(Paillier::encrypt_with_chosen_randomness(&their_key, plaintext, &randomness));
        assert_eq!([key.public().encrypt(&m, &r), key.encrypt(&m, &r)], [expected; 2]);
        assert_eq!(*key.decrypt(&ours(their_encryption(&their_key, &m))), m);
    }
}

#[test]
fn each_decrypts_what_the_other_encrypts_adds_and_multiplies_under_their_key() {
    let (rng, (key, their_public, their_secret)) = (&mut StdRng::seed_from_u64(2), their_key());
    let they_decrypt = |c: &U6144| -> U3072 {
        ours(Paillier::decrypt(&their_secret, RawCiphertext::from(theirs(c))))
    };
    let public = key.public();
    for m in plaintexts(public, rng) {
        let (a, y): (U256, U3072) = (random(rng), residue(rng));
        let expected: U3072 = ours((theirs(&m) * theirs(&a) + theirs(&y)) % &their_public.n);
        let (our_m, their_m) =
            (public.encrypt(&m, &residue(rng)), their_encryption(&their_public, &m));
        assert_eq!([they_decrypt(&our_m), *key.decrypt(&ours(their_m.clone()))], [m; 2]);

        // They work on our ciphertext, and we on theirs.
        let factor = RawPlaintext::from(theirs(&a));
        let product = Paillier::mul(&their_public, RawCiphertext::from(theirs(&our_m)), factor);
        let by_them = Paillier::add(&their_public, product, their_encryption(&their_public, &y));
        assert_eq!(*key.decrypt(&ours(by_them)), expected);
        let by_us =
            public.add(&public.scale(&ours(their_m), &a), &public.encrypt(&y, &residue(rng)));
        assert_eq!(they_decrypt(&by_us), expected);
    }
}
