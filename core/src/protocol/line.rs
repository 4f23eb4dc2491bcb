//! Shamir's sharing of degree one. The key is the value of a secret line at 0, and the party at
//! position p of the sorted names holds its value at the index p + 1.

use std::iter::Sum;

use elliptic_curve::{Field, Group};

use crate::curve::{Curve, Point, Scalar};

/// The line times G. It gives every party's public share.
pub(crate) struct Line<C: Curve> {
    pub constant: Point<C>,
    pub slope: Point<C>,
}

impl<C: Curve> Line<C> {
    pub fn at(&self, position: usize) -> Point<C> {
        (0..=position).fold(self.constant, |point, _| point + self.slope)
    }

    /// Whether the key or a share is zero, or one share is the key.
    pub fn is_degenerate(&self, parties: usize) -> bool {
        let shares = (0..parties).map(|position| self.at(position));
        let zero = self.constant.is_identity() | self.slope.is_identity();
        shares.fold(zero, |zero, share| zero | share.is_identity()).into()
    }
}

impl<C: Curve> Sum for Line<C> {
    fn sum<I: Iterator<Item = Self>>(lines: I) -> Self {
        let zero = Self { constant: Group::identity(), slope: Group::identity() };
        lines
            .fold(zero, |a, b| Self { constant: a.constant + b.constant, slope: a.slope + b.slope })
    }
}

pub(crate) fn index_of<C: Curve>(position: usize) -> Scalar<C> {
    (position as u64 + 1).into()
}

/// Lagrange's weight for the share at `own`, which with that at `other` gives the value at `target`.
pub(crate) fn weight<C: Curve>(own: usize, other: usize, target: Scalar<C>) -> Scalar<C> {
    let (own, other) = (index_of::<C>(own), index_of::<C>(other));
    (target - other) * (own - other).invert().unwrap_or(Scalar::<C>::ZERO)
}
