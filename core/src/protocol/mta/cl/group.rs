//! The pair's class group, and CL encryption in it.

use crypto_bigint::{Uint, nlimbs};
use elliptic_curve::{Field, PrimeField};

use crate::curve::{Curve, Scalar, reduce};
use crate::math::class_group::{self, ClassGroup, FORM_BYTES, FixedBase, Form, ORDER_BITS};
use crate::math::masked;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, Malformed, Reader, Wire, Writer};
use crate::{Rng, Secret, random_bytes};

/// S = s̃·2⁸⁰, so that a power of the generator is all but uniform.
const EXPONENT_BYTES: usize = (ORDER_BITS + 80).div_ceil(8);
/// S·2²⁰⁸, which hides an exponent times a challenge.
const MASK_BYTES: usize = EXPONENT_BYTES + 208 / 8;

pub(super) type Exponent = Secret<[u8; EXPONENT_BYTES]>;
pub(super) type Mask = Secret<[u8; MASK_BYTES]>;
/// mask + e·exponent. Its fixed width is the proof's range check.
pub(super) type Masked = [u8; MASK_BYTES];
pub(super) type Challenge = [u8; 16];

pub(super) fn random<const N: usize>(rng: Rng) -> Secret<[u8; N]> {
    Secret::new(random_bytes(rng))
}

pub(super) fn respond(mask: &Mask, e: &Challenge, exponent: &Exponent) -> Masked {
    type Wide = Uint<{ nlimbs(8 * MASK_BYTES as u32) }>;
    let wide = |bytes: &[u8]| Secret::new(Wide::from_be_slice_truncated(bytes, Wide::BITS));
    let mut response = [0; MASK_BYTES];
    response.copy_from_slice(&masked(&wide(&**mask), &wide(e), &wide(&**exponent)).to_be_bytes());
    response
}

/// What the coin toss fixed.
struct Origin {
    seed: [u8; 32],
    p: [u8; class_group::PRIME_BYTES],
    q: [u8; 32],
}
impl_wire!(Origin { seed, p, q });

pub(crate) struct Group {
    origin: Origin,
    pub(super) forms: ClassGroup,
    generator: FixedBase,
}

/// A form that has not been checked.
pub(super) type Encoded = [u8; FORM_BYTES];

/// (g^r, pk^r · f^m).
pub(super) type Ciphertext = [Form; 2];

/// The peer's plaintext, under forms that the peer does not know. Otherwise it could choose forms
/// on which the time of a power shows more of our exponent.
pub(crate) struct Blinded(pub(super) Ciphertext);

pub(crate) struct EncodedCiphertext {
    pub(super) c1: Encoded,
    pub(super) c2: Encoded,
}
impl_wire!(EncodedCiphertext { c1, c2 });

impl Group {
    #[expect(clippy::expect_used, reason = "`new` refuses only what `find_prime` never gives")]
    pub(super) fn derive<C: Curve>(tossed: &Transcript) -> Self {
        // The order is odd, so q − 1 differs from it in the last bit.
        let mut q: [u8; 32] = (-Scalar::<C>::ONE).to_repr().into();
        q[31] |= 1;
        let seed = tossed.bytes("class group");
        Self::new(Origin { seed, p: ClassGroup::find_prime(&seed, &q), q }).expect("p is valid")
    }

    fn new(origin: Origin) -> Option<Self> {
        let forms = ClassGroup::new(&origin.seed, &origin.p, &origin.q)?;
        Some(Self {
            generator: FixedBase::new(&forms, forms.generator(), MASK_BYTES),
            forms,
            origin,
        })
    }

    pub(super) fn generator_to(&self, exponent: &[u8]) -> Form {
        self.generator.pow(&self.forms, exponent)
    }

    pub(super) fn table_of(&self, base: &Form) -> FixedBase {
        FixedBase::new(&self.forms, base, MASK_BYTES)
    }

    pub(super) fn encrypt<C: Curve>(&self, key: &FixedBase, m: &Scalar<C>, r: &[u8]) -> Ciphertext {
        let message = self.forms.power_of_f(&Secret::new(m.to_repr().into()));
        [self.generator_to(r), self.forms.compose(&key.pow(&self.forms, r), &message)]
    }

    pub(super) fn decrypt<C: Curve>(
        &self,
        key: &Exponent,
        Blinded([c1, c2]): &Blinded,
    ) -> Option<Scalar<C>> {
        let m = Secret::new(self.forms.log_f(&self.divide_by_power(c2, c1, &**key))?);
        Some(reduce::<C>(&m))
    }

    pub(super) fn blind(&self, key: &FixedBase, ciphertext: &Ciphertext, rng: Rng) -> Blinded {
        let r = random::<32>(rng);
        Blinded(self.add(ciphertext, &[self.generator_to(&*r), key.pow(&self.forms, &*r)]))
    }

    pub(super) fn add(&self, a: &Ciphertext, b: &Ciphertext) -> Ciphertext {
        [0, 1].map(|part| self.forms.compose(&a[part], &b[part]))
    }

    /// form / base^exponent.
    pub(super) fn divide_by_power(&self, form: &Form, base: &Form, exponent: &[u8]) -> Form {
        self.forms.compose(form, &self.forms.inverse(&self.forms.pow(base, exponent)))
    }

    pub(super) fn encode(&self, [c1, c2]: &Ciphertext) -> EncodedCiphertext {
        EncodedCiphertext { c1: self.forms.encode(c1), c2: self.forms.encode(c2) }
    }

    pub(super) fn decode(&self, encoded: &EncodedCiphertext) -> Result<Ciphertext, Check> {
        Ok([self.decode_form("c1", &encoded.c1)?, self.decode_form("c2", &encoded.c2)?])
    }

    pub(super) fn decode_form(&self, field: &'static str, form: &Encoded) -> Result<Form, Check> {
        self.forms.decode(form).map_err(|_| Check::Malformed(field))
    }
}

impl Wire for Group {
    fn write(&self, out: &mut Writer) {
        self.origin.write(out);
    }

    fn read(input: &mut Reader) -> Result<Self, Malformed> {
        Self::new(Origin::read(input)?).ok_or(input.malformed())
    }
}
