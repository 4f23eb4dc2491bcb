//! Positive definite binary quadratic forms, and their reduction.

use std::mem::swap;

use dashu_base::{AbsOrd, DivEuclid, Signed};
use dashu_int::IBig;
use zeroize::Zeroize;

/// a·x² + b·x·y + c·y². It is primitive and reduced, so equal classes are equal forms.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Form {
    pub(super) a: IBig,
    pub(super) b: IBig,
    pub(super) c: IBig,
}

impl Form {
    pub fn a(&self) -> &IBig {
        &self.a
    }

    pub fn b(&self) -> &IBig {
        &self.b
    }

    pub fn c(&self) -> &IBig {
        &self.c
    }

    pub(super) fn identity(discriminant: &IBig) -> Self {
        Self::reduce(IBig::ONE, discriminant & IBig::ONE, discriminant)
    }

    /// Gauss's reduction of (a, b, ·), for a > 0 and b² ≡ Δ mod 4a.
    pub(super) fn reduce(a: IBig, b: IBig, discriminant: &IBig) -> Self {
        let c = ((b.sqr().as_ibig() - discriminant) >> 2) / &a;
        let mut form = Self { a, b, c };
        form.normalize();
        while !form.is_reduced() {
            // (x, y) → (−y, x)
            swap(&mut form.a, &mut form.c);
            form.b = -&form.b;
            form.normalize();
        }
        form
    }

    pub(super) fn inverse(&self) -> Self {
        // In these cases (a, −b, c) reduces to the form itself.
        let is_own_inverse = self.a == self.b || self.a == self.c;
        let b = if is_own_inverse { self.b.clone() } else { -&self.b };
        Self { a: self.a.clone(), b, c: self.c.clone() }
    }

    pub(super) fn is_reduced(&self) -> bool {
        self.is_normal() && (self.a < self.c || (self.a == self.c && !self.b.is_negative()))
    }

    /// −a < b ≤ a
    fn is_normal(&self) -> bool {
        self.b.abs_cmp(&self.a).is_lt() || self.b == self.a
    }

    /// x → x + shift·y
    fn normalize(&mut self) {
        if !self.is_normal() {
            let shift = (&self.a - &self.b).div_euclid(&self.a << 1);
            let half_step = &self.a * &shift;
            self.b += &half_step;
            self.c += &self.b * shift;
            self.b += half_step;
        }
    }
}

/// A mask, a power of f or a partial power gives away a secret.
impl Drop for Form {
    fn drop(&mut self) {
        self.a.zeroize();
        self.b.zeroize();
        self.c.zeroize();
    }
}
