//! Step 4 of signing: P2's one scalar, and P1's signature.

use elliptic_curve::PrimeField;
use elliptic_curve::scalar::IsHigh;
use subtle::ConditionallySelectable;

use super::Check;
use super::nonce::Nonce;
use super::wire::impl_wire;
use crate::Secret;
use crate::api::Target;
use crate::curve::{Curve, Scalar, reduce};
use crate::key::Signature;

/// P1's half of a presignature after step 3.
pub(super) struct P1Ready<C: Curve> {
    pub nonce: Nonce<C>,
    pub k1_inverse: Secret<Scalar<C>>,
    pub x1_prime: Secret<Scalar<C>>,
}
impl_wire!(P1Ready<C> { nonce, k1_inverse, x1_prime });

/// P2's half of a presignature after step 3.
pub(super) struct P2Ready<C: Curve> {
    pub r: Scalar<C>,
    pub k_inverse: Secret<Scalar<C>>,
    pub x2_prime: Secret<Scalar<C>>,
}
impl_wire!(P2Ready<C> { r, k_inverse, x2_prime });

pub(super) struct Responses<C: Curve> {
    s2: Vec<Scalar<C>>,
}
impl_wire!(Responses<C> { s2 });

/// s2 = K⁻¹·(h + r·(x2′ + ε))
pub(super) fn p2_respond<C: Curve>(halves: Vec<P2Ready<C>>, targets: &[Target]) -> Responses<C> {
    let s2 = halves.iter().zip(targets).map(|(half, target)| {
        let (h, tweak) = (reduce::<C>(target.digest()), reduce::<C>(&target.key().tweak));
        *half.k_inverse * (h + half.r * (*half.x2_prime + tweak))
    });
    Responses { s2: s2.collect() }
}

/// s = k1⁻¹·(s2 + r·x1′). Gives every signature, or none.
pub(super) fn p1_finish<C: Curve>(
    halves: Vec<P1Ready<C>>,
    targets: &[Target],
    responses: Responses<C>,
) -> Result<Vec<Signature>, Check> {
    let finish = |((half, target), s2): ((&P1Ready<C>, &Target), Scalar<C>)| {
        let Nonce { r, recovery_id: [recovery_id] } = half.nonce;
        // An s that does not verify says something of k1 and x1′, so it stays secret until then.
        let s = *half.k1_inverse * (s2 + r * *half.x1_prime);
        let high = s.is_high();
        let signature = Signature {
            r: r.to_repr().into(),
            s: Scalar::<C>::conditional_select(&s, &-s, high).to_repr().into(),
            recovery_id: recovery_id ^ high.unwrap_u8(),
        };
        let valid = target.key().verifies(target.digest(), &signature);
        valid.then_some(signature).ok_or(Check::Signature)
    };
    halves.iter().zip(targets).zip(responses.s2).map(finish).collect()
}
