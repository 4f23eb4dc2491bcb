//! Refresh: the parties toss a secret δ, and move it from P2's share to P1's.

use elliptic_curve::CurveGroup;

use super::run::agree;
use super::schnorr::Witness;
use super::toss::toss;
use super::{Abort, KeyShare, NewKey, Pair, Role, Step};
use crate::curve::{Affine, Curve, Point, Scalar, with_curve};
use crate::key::KeyInfo;
use crate::{Rng, Secret};

/// Gives the same key in a new epoch. Keep the old share until both parties have signed that.
pub fn refresh_key(
    pair: &Pair,
    role: Role,
    key: &KeyInfo,
    share: &KeyShare,
    rng: Rng,
) -> Result<Step<NewKey>, Abort> {
    let parameters = pair.transcript("refresh").with("epoch", &share.epoch(key).0);
    with_curve!(key.spec.scheme.curve, C => {
        let old = Old::<C> { info: key.clone(), x: share.secret::<C>()?, peer_point: share.peer_point::<C>()? };
        Ok(agree(parameters, role, rng, move |run, rng| {
            Ok(toss(run, role, rng).map(move |tossed| {
                let delta = Secret::new(tossed.scalar::<C>("delta"));
                old.shifted(&Secret::new(if role == Role::P1 { *delta } else { -*delta }))
            }))
        }))
    })
}

struct Old<C: Curve> {
    info: KeyInfo,
    x: Secret<Scalar<C>>,
    peer_point: Affine<C>,
}

impl<C: Curve> Old<C> {
    fn shifted(self, shift: &Scalar<C>) -> NewKey {
        let own = Witness::<C>::new(*self.x + shift);
        let peer_point = (Point::<C>::from(self.peer_point) - C::mul_base(shift)).to_affine();
        NewKey::new(self.info, KeyShare::new(&own, &peer_point))
    }
}
