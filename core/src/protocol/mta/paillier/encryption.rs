//! P2's request: c_B = Enc(b), with Π_enc, which bounds b. Π_log* would reveal the nonce point.

use crypto_bigint::{U3072, U6144};

use super::multiply::integer;
use super::opening::Opening;
use super::pedersen::{Committer, Parameters, Trapdoor};
use super::range::{Commitments, Committed, Range};
use super::{Challenge, Input, MASKED_INPUT, challenge, check_ciphertext, check_unit};
use crate::curve::Curve;
use crate::math::paillier::{PublicKey, SecretKey};
use crate::protocol::mta::{Scalars, context_of, random_scalars};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Role};
use crate::{Rng, Secret};

pub(crate) struct ProvenInput {
    pub(super) c_b: U6144,
    /// Enc(α; r), where α masks b.
    encrypted_mask: U6144,
    b: Range<MASKED_INPUT>,
    /// r · ρ^e mod N.
    randomness: U3072,
}
impl_wire!(ProvenInput { c_b, encrypted_mask, b, randomness });

/// What P2 keeps of c_B = Enc(b; ρ).
pub(crate) struct Sent {
    pub(super) c_b: U6144,
    pub(super) b: Secret<Input>,
    pub(super) rho: Secret<U3072>,
}

/// A c_B whose proof has passed.
pub(crate) struct Accepted(pub(super) U6144);

pub(super) fn request<C: Curve>(
    key: &SecretKey,
    committer: &Committer,
    transcript: &mut Transcript,
    count: usize,
    rng: Rng,
) -> (Scalars<C>, Vec<Sent>, Vec<ProvenInput>) {
    let inputs = random_scalars::<C>(count, rng);
    let (sent, request) = (inputs.iter().enumerate())
        .map(|(index, b)| {
            let (b, rho) = (integer::<C>(b), key.public().n.random(rng));
            let c_b = key.encrypt(&b.resize(), &rho);
            let range = Committed::new(committer, &b, rng);
            let context = context_of(transcript, index);
            let proven = prove(&context, key, &committer.parameters, (c_b, &rho), range, rng);
            (Sent { c_b, b, rho }, proven)
        })
        .unzip();
    *transcript = transcript.with("request", &request);
    (inputs, sent, request)
}

pub(super) fn prove(
    context: &Transcript,
    key: &SecretKey,
    parameters: &Parameters,
    (c_b, rho): (U6144, &U3072),
    b: Committed<MASKED_INPUT>,
    rng: Rng,
) -> ProvenInput {
    let n = &key.public().n;
    let r = n.random(rng);
    let encrypted_mask = key.encrypt(&b.alpha.resize(), &r);
    let ciphertexts = [&c_b, &encrypted_mask];
    let e = input_challenge(context, key.public(), parameters, ciphertexts, &b.commitments);
    ProvenInput { c_b, encrypted_mask, b: b.respond(&e), randomness: n.mul(&r, &n.pow(rho, &e)) }
}

pub(super) fn accept(
    key: &PublicKey,
    trapdoor: &Trapdoor,
    transcript: &mut Transcript,
    request: Vec<ProvenInput>,
    rng: Rng,
) -> Result<Vec<Accepted>, Check> {
    let mut openings = Vec::with_capacity(request.len());
    for (index, ProvenInput { c_b, encrypted_mask, b, randomness }) in request.iter().enumerate() {
        check_ciphertext(key, "c_b", c_b)?;
        check_ciphertext(key, "encrypted_mask", encrypted_mask)?;
        check_unit(&key.n, "randomness", randomness)?;
        b.check_units(trapdoor)?;
        let (context, ciphertexts) = (context_of(transcript, index), [c_b, encrypted_mask]);
        let e = input_challenge(&context, key, &trapdoor.parameters, ciphertexts, &b.commitments);
        b.verify(trapdoor, &e, Check::Encryption)?;
        openings.push(Opening {
            ciphertext: key.add(encrypted_mask, &key.scale(c_b, &e)),
            plaintext: Secret::new(b.z.resize()),
            randomness: Secret::new(*randomness),
        });
    }
    let sum = Opening::weighted_sum(key, &openings, rng);
    Check::Encryption.unless(key.encrypt(&sum.plaintext, &sum.randomness) == sum.ciphertext)?;
    *transcript = transcript.with("request", &request);
    Ok(request.iter().map(|input| Accepted(input.c_b)).collect())
}

pub(super) fn input_challenge(
    context: &Transcript,
    key: &PublicKey,
    parameters: &Parameters,
    [c_b, encrypted_mask]: [&U6144; 2],
    b: &Commitments,
) -> Challenge {
    let keys = context.by(Role::P2).with("pedersen", parameters).with("paillier", key);
    challenge(&keys.with("c_b", c_b).with("encrypted mask", encrypted_mask).with("b", b))
}
