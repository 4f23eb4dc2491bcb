//! Forms in three quarters of Δ's size (Dobson, Galbraith and Smith, 2020).
//!
//! Half of Euclid's algorithm gives r ≡ t·|b| mod a, with r < √a and t about √a. As b² ≡ Δ mod a,
//! r² is t²·Δ mod a, so t can stand for b. With g = gcd(a, t), it fixes |b| only modulo a/g. The
//! quotient of |b| by a/g is sent too, in the bits that dividing t by g saves.

use dashu_base::{BitTest, DivRem, Gcd, RemEuclid, Signed, SquareRoot, UnsignedAbs};
use dashu_int::{IBig, UBig};

use super::euclid::{gcd_with_cofactor, partial_euclid};
use super::{ClassGroup, FUNDAMENTAL_BITS, Form, Q_BITS, to_be_array};

/// A reduced form has a ≤ √(|Δ|/3).
const A_BITS: usize = (FUNDAMENTAL_BITS + 2 * Q_BITS) / 2;
/// |t| is at most a over the remainder before r.
const T_BITS: usize = A_BITS / 2 + 1;
/// For the length of g, which is at most T_BITS.
const LENGTH_BITS: usize = 10;

pub const FORM_BYTES: usize = (LENGTH_BITS + 2 + (A_BITS + 1) + (T_BITS + 1)).div_ceil(8);

/// Why bytes are not a form that a peer may send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadForm {
    OutOfRange,
    WrongDiscriminant,
    NotReduced,
    NotPrimitive,
    NotASquare,
    NotCanonical,
}

impl ClassGroup {
    pub fn encode(&self, form: &Form) -> [u8; FORM_BYTES] {
        Compressed::new(form).pack()
    }

    /// Accepts exactly what `encode` gives for the squares of this group.
    pub fn decode(&self, bytes: &[u8; FORM_BYTES]) -> Result<Form, BadForm> {
        let form = Compressed::unpack(bytes)?.expand(&self.discriminant)?;
        require(form.is_reduced(), BadForm::NotReduced)?;
        require((&form.a).gcd(&form.b).gcd(&form.c).is_one(), BadForm::NotPrimitive)?;
        require(self.is_square(&form), BadForm::NotASquare)?;
        require(self.encode(&form) == *bytes, BadForm::NotCanonical)?;
        Ok(form)
    }
}

pub(super) struct Compressed {
    pub b_is_negative: bool,
    pub t_is_negative: bool,
    pub g: UBig,
    pub a_over_g: UBig,
    pub t_over_g: UBig,
    /// ⌊|b| / (a/g)⌋, which is at most g.
    pub b_quotient: UBig,
}

impl Compressed {
    pub fn new(form: &Form) -> Self {
        let [a, b] = [&form.a, &form.b].map(UnsignedAbs::unsigned_abs);
        let [_, row] = partial_euclid(&form.a, b.as_ibig(), (a.bit_len() - 1) / 2);
        let g = (&a).gcd(&row.cofactor);
        let a_over_g = a / &g;
        Self {
            b_is_negative: form.b.is_negative(),
            t_is_negative: row.cofactor.is_negative(),
            t_over_g: row.cofactor.unsigned_abs() / &g,
            b_quotient: b / &a_over_g,
            a_over_g,
            g,
        }
    }

    /// Bad fields lead to some b too, so only the discriminant is checked.
    pub fn expand(self, discriminant: &IBig) -> Result<Form, BadForm> {
        let a = IBig::from(&self.a_over_g * &self.g);
        require(!a.is_zero(), BadForm::OutOfRange)?;
        let a_over_g = self.a_over_g.as_ibig();
        let t_over_g = IBig::from_parts(self.t_is_negative.into(), self.t_over_g);
        let r = ((&t_over_g * &self.g).sqr() * discriminant).rem_euclid(&a).sqrt();
        let (_, inverse) = gcd_with_cofactor(a_over_g, &t_over_g);
        let b = (r / self.g * inverse).rem_euclid(a_over_g) + self.b_quotient * &self.a_over_g;
        let (c, rest) = (b.sqr().as_ibig() - discriminant).div_rem(&a << 2);
        require(rest.is_zero(), BadForm::WrongDiscriminant)?;
        Ok(Form { a, b: IBig::from_parts(self.b_is_negative.into(), b), c })
    }

    /// One big-endian number. From its lowest bit: the length of g, then the fields in their order.
    pub fn pack(self) -> [u8; FORM_BYTES] {
        let g_bits = self.g.bit_len();
        let [b_sign, t_sign] = [self.b_is_negative, self.t_is_negative].map(UBig::from);
        let fields = [b_sign, t_sign, self.g, self.a_over_g, self.t_over_g, self.b_quotient];
        let from_the_top = fields.into_iter().zip(field_widths(g_bits)).rev();
        let packed = from_the_top.fold(UBig::ZERO, |high, (field, width)| high << width | field);
        to_be_array(&(packed << LENGTH_BITS | UBig::from(g_bits)))
    }

    pub fn unpack(bytes: &[u8; FORM_BYTES]) -> Result<Self, BadForm> {
        let (length, mut rest) = UBig::from_be_bytes(bytes).split_bits(LENGTH_BITS);
        let g_bits = usize::try_from(length).map_err(|_| BadForm::OutOfRange)?;
        require(g_bits <= T_BITS, BadForm::OutOfRange)?;
        let [b_sign, t_sign, g, a_over_g, t_over_g, b_quotient] =
            field_widths(g_bits).map(|width| {
                let field;
                (field, rest) = std::mem::take(&mut rest).split_bits(width);
                field
            });
        let [b_is_negative, t_is_negative] = [b_sign.is_one(), t_sign.is_one()];
        Ok(Self { b_is_negative, t_is_negative, g, a_over_g, t_over_g, b_quotient })
    }
}

fn field_widths(g_bits: usize) -> [usize; 6] {
    [1, 1, g_bits, A_BITS + 1 - g_bits, T_BITS + 1 - g_bits, g_bits]
}

fn require(condition: bool, otherwise: BadForm) -> Result<(), BadForm> {
    if condition { Ok(()) } else { Err(otherwise) }
}
