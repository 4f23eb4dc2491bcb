//! Π_aff: c_A = c_B^a · Enc(y), for an a and y that are bounded. It is CGGMP's Π_aff-g without the
//! clauses that tie a to a point and y to a second ciphertext; the consistency check ties both.

use crypto_bigint::{U3072, U6144};

use super::encryption::Sent;
use super::multiply::affine;
use super::opening::Opening;
use super::pedersen::{Parameters, Trapdoor};
use super::range::{Commitments, Committed, Range};
use super::{Challenge, MASKED_ADDEND, MASKED_INPUT, challenge, check_ciphertext, check_unit};
use crate::math::masked;
use crate::math::paillier::{PublicKey, SecretKey};
use crate::protocol::mta::context_of;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Role};
use crate::{Rng, Secret};

pub(crate) struct ProvenProduct {
    pub(super) c_a: U6144,
    /// c_B^α · Enc(β; r), where α masks a and β masks y.
    encrypted_mask: U6144,
    a: Range<MASKED_INPUT>,
    y: Range<MASKED_ADDEND>,
    /// r · ρ^e mod N.
    randomness: U3072,
}
impl_wire!(ProvenProduct { c_a, encrypted_mask, a, y, randomness });

pub(super) fn prove(
    context: &Transcript,
    key: &PublicKey,
    parameters: &Parameters,
    (c_b, c_a, rho): (&U6144, U6144, &U3072),
    (a, y): (Committed<MASKED_INPUT>, Committed<MASKED_ADDEND>),
    rng: Rng,
) -> ProvenProduct {
    let (encrypted_mask, r) = affine(key, c_b, &a.alpha, &y.alpha, rng);
    let (ciphertexts, ranges) = ([c_b, &c_a, &encrypted_mask], [&a.commitments, &y.commitments]);
    let e = product_challenge(context, key, parameters, ciphertexts, ranges);
    let randomness = key.n.mul(&r, &key.n.pow(rho, &e));
    ProvenProduct { c_a, encrypted_mask, a: a.respond(&e), y: y.respond(&e), randomness }
}

pub(super) fn verify(
    secret: &SecretKey,
    trapdoor: &Trapdoor,
    transcript: &Transcript,
    sent: &[Sent],
    response: &[ProvenProduct],
    rng: Rng,
) -> Result<(), Check> {
    let key = secret.public();
    let mut openings = Vec::with_capacity(sent.len());
    for (index, (Sent { c_b, b, rho }, product)) in sent.iter().zip(response).enumerate() {
        let ProvenProduct { c_a, encrypted_mask, a, y, randomness } = product;
        check_ciphertext(key, "c_a", c_a)?;
        check_ciphertext(key, "encrypted_mask", encrypted_mask)?;
        check_unit(&key.n, "randomness", randomness)?;
        a.check_units(trapdoor)?;
        y.check_units(trapdoor)?;
        let (ciphertexts, ranges) = ([c_b, c_a, encrypted_mask], [&a.commitments, &y.commitments]);
        let context = context_of(transcript, index);
        let e = product_challenge(&context, key, &trapdoor.parameters, ciphertexts, ranges);
        a.verify(trapdoor, &e, Check::Affine)?;
        y.verify(trapdoor, &e, Check::Affine)?;
        // encrypted_mask · c_A^e = c_B^z_a · Enc(z_y; randomness), and we made c_B = Enc(b; ρ).
        openings.push(Opening {
            ciphertext: key.add(encrypted_mask, &key.scale(c_a, &e)),
            plaintext: Secret::new(masked(&y.z.resize(), &a.z, b)),
            randomness: Secret::new(key.n.mul(randomness, &key.n.pow(rho, &a.z))),
        });
    }
    let sum = Opening::weighted_sum(key, &openings, rng);
    Check::Affine.unless(secret.encrypt(&sum.plaintext, &sum.randomness) == sum.ciphertext)
}

pub(super) fn product_challenge(
    context: &Transcript,
    key: &PublicKey,
    parameters: &Parameters,
    [c_b, c_a, encrypted_mask]: [&U6144; 3],
    [a, y]: [&Commitments; 2],
) -> Challenge {
    let keys = context.by(Role::P1).with("pedersen", parameters).with("paillier", key);
    let statement = keys.with("c_b", c_b).with("c_a", c_a);
    challenge(&statement.with("encrypted mask", encrypted_mask).with("a", a).with("y", y))
}
