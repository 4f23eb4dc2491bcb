//! P2's two proofs. Each sends its challenge in place of its commitments, which the verifier
//! computes again.

use elliptic_curve::PrimeField;

use super::group::{
    Challenge, Ciphertext, Encoded, EncodedCiphertext, Exponent, Group, Mask, Masked, random,
    respond,
};
use crate::curve::{Curve, Scalar, random_scalar};
use crate::math::class_group::{FixedBase, Form};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Role};
use crate::{Rng, Secret};

/// P2's public key, with the table for encrypting to it.
pub(crate) struct PublicKey {
    pub(super) encoded: Encoded,
    pub(super) table: FixedBase,
}

/// pk = g^sk, for an sk that P2 knows.
pub(super) struct ProvenKey {
    pub public_key: Encoded,
    e: Challenge,
    pub z: Masked,
}
impl_wire!(ProvenKey { public_key, e, z });

impl ProvenKey {
    pub fn new(run: &Transcript, group: &Group, secret: &Exponent, rng: Rng) -> (PublicKey, Self) {
        let (form, mask): (Form, Mask) = (group.generator_to(&**secret), random(rng));
        let public_key = group.forms.encode(&form);
        let e = key_challenge(run, group, &public_key, &group.generator_to(&*mask));
        let key = PublicKey { encoded: public_key, table: group.table_of(&form) };
        (key, Self { public_key, e, z: respond(&mask, &e, secret) })
    }

    pub fn verify(self, run: &Transcript, group: &Group) -> Result<PublicKey, Check> {
        let form = group.decode_form("public_key", &self.public_key)?;
        // Under this key, blinding would leave a ciphertext's second form as P2 chose it.
        Check::Degenerate.unless(form != group.forms.identity())?;
        let t = group.divide_by_power(&group.generator_to(&self.z), &form, &self.e);
        Check::Proof.unless(key_challenge(run, group, &self.public_key, &t) == self.e)?;
        Ok(PublicKey { encoded: self.public_key, table: group.table_of(&form) })
    }
}

/// c_B = Enc(b; r), for a b and r that P2 knows. Appendix D.1, with a mask of its own for each.
pub(crate) struct ProvenInput<C: Curve> {
    pub(super) c_b: EncodedCiphertext,
    pub(super) e: Challenge,
    pub(super) z1: Masked,
    pub(super) z2: Scalar<C>,
}
impl_wire!(ProvenInput<C> { c_b, e, z1, z2 });

impl<C: Curve> ProvenInput<C> {
    pub(super) fn new(
        context: &Transcript,
        group: &Group,
        key: &PublicKey,
        b: &Scalar<C>,
        rng: Rng,
    ) -> Self {
        let (r, r_mask): (Exponent, Mask) = (random(rng), random(rng));
        let b_mask = Secret::new(random_scalar::<C>(rng));
        let c_b = group.encode(&group.encrypt::<C>(&key.table, b, &*r));
        let t = group.encrypt::<C>(&key.table, &b_mask, &*r_mask);
        let e = input_challenge(context, group, key, &c_b, &t);
        let z2 = *b_mask + Scalar::<C>::from_u128(u128::from_be_bytes(e)) * b;
        Self { c_b, e, z1: respond(&r_mask, &e, &r), z2 }
    }

    pub(super) fn verify(
        &self,
        context: &Transcript,
        group: &Group,
        key: &PublicKey,
    ) -> Result<Ciphertext, Check> {
        let c_b = group.decode(&self.c_b)?;
        // (g^z1, pk^z1 · f^z2) = t · c_B^e.
        let opened = group.encrypt::<C>(&key.table, &self.z2, &self.z1);
        let t = [0, 1].map(|part| group.divide_by_power(&opened[part], &c_b[part], &self.e));
        Check::Encryption.unless(input_challenge(context, group, key, &self.c_b, &t) == self.e)?;
        Ok(c_b)
    }
}

fn about_key(context: &Transcript, group: &Group, key: &Encoded) -> Transcript {
    context.by(Role::P2).with("class group", group).with("public key", key)
}

pub(super) fn key_challenge(run: &Transcript, group: &Group, key: &Encoded, t: &Form) -> Challenge {
    about_key(run, group, key).with("commitment", &group.forms.encode(t)).bytes("key challenge")
}

pub(super) fn input_challenge(
    context: &Transcript,
    group: &Group,
    key: &PublicKey,
    c_b: &EncodedCiphertext,
    t: &Ciphertext,
) -> Challenge {
    let statement = about_key(context, group, &key.encoded).with("c_b", c_b);
    statement.with("commitment", &group.encode(t)).bytes("input challenge")
}
