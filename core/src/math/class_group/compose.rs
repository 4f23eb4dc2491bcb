//! Shanks's NUCOMP and NUDUPL, which reduce the product while its numbers are still half-size.
//!
//! Let s = (b₁ + b₂)/2, n = (b₁ − b₂)/2, d = gcd(a₁, a₂, s) = u·a₁ + v·a₂ + w·s and Aᵢ = aᵢ/d.
//! Dirichlet's product is F = (A₁·A₂, b₂ + 2·A₂·k, ·), with k ≡ v·n − w·c₂ mod A₁. Put
//! r = A₁·x + k·y. Then F(x, y) = r·m₁ + y·m₂, with the exact quotients
//!
//! m₁ = (A₂·r − n·y)/A₁ and m₂ = (s·r + d·c₂·y)/A₁.
//!
//! Euclid's algorithm on A₁ and k, stopped halfway, gives two pairs (r, y) at which F is small.
//! They are a basis in which F is nearly reduced.

use dashu_base::{BitTest, ExtendedGcd, Signed};
use dashu_int::IBig;

use super::Form;
use super::euclid::{Row, gcd_with_cofactor, partial_euclid};

pub(super) fn nucomp(first: &Form, second: &Form, discriminant: &IBig) -> Form {
    #[cfg(test)]
    super::tests::record("compose");
    let s = (&first.b + &second.b) >> 1;
    let n = &first.b - &s;
    // g ≡ cofactor·a₂ mod a₁, and d = z·g + w·s. Most often g = z = 1 and w = 0.
    let (g, cofactor) = gcd_with_cofactor(&first.a, &second.a);
    let (d, z, w) = g.gcd_ext(&s);
    let k = cofactor * z * &n - w * &second.c;
    let (a1, a2) = (&first.a / &d, &second.a / &d);
    let product = Product { a1: &a1, a2: &a2, b1: &first.b, d_c2: d * &second.c, s: &s, k };
    product.reduce(|r, y| (&a2 * r - &n * y) / &a1, discriminant)
}

/// NUCOMP with s = b, n = 0 and A₁ = A₂, so that m₁ = r.
pub(super) fn nudupl(form: &Form, discriminant: &IBig) -> Form {
    #[cfg(test)]
    super::tests::record("square");
    let (d, w) = gcd_with_cofactor(&form.a, &form.b);
    let k = -w * &form.c;
    let a = &form.a / &d;
    let product = Product { a1: &a, a2: &a, b1: &form.b, d_c2: d * &form.c, s: &form.b, k };
    product.reduce(|r, _| r.clone(), discriminant)
}

/// F, by the numbers that define it.
struct Product<'a> {
    a1: &'a IBig,
    a2: &'a IBig,
    b1: &'a IBig,
    d_c2: IBig,
    s: &'a IBig,
    k: IBig,
}

impl Product<'_> {
    fn reduce(self, m1: impl Fn(&IBig, &IBig) -> IBig, discriminant: &IBig) -> Form {
        let Self { a1, a2, b1, d_c2, s, k } = self;
        // F is least where A₂·r² ≈ d·c₂·y², and r·y ≈ A₁ all along. Any other stop is only slower.
        let stop_bits = (2 * a1.bit_len() + d_c2.bit_len()).saturating_sub(a2.bit_len()) / 4;
        let [previous, Row { remainder: r, cofactor: y }] = partial_euclid(a1, &k, stop_bits);
        let m1 = m1(&r, &y);
        let m2 = (s * &r + d_c2 * &y) / a1;
        let cross_term = (previous.remainder * &m1 + previous.cofactor * &m2) << 1;
        // The basis must have determinant +1, so for y > 0 its second vector is negated.
        let b = if y.is_negative() { cross_term } else { -cross_term } - b1;
        Form::reduce(r * m1 + y * m2, b, discriminant)
    }
}
