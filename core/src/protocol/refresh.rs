//! Refresh: the parties toss a secret δ, and move it from P2's share to P1's.

use elliptic_curve::CurveGroup;

use super::opening::Commitment;
use super::run::agree;
use super::schnorr::Witness;
use super::transcript::Transcript;
use super::wire::{impl_wire, pack};
use super::{Abort, KeyShare, NewKey, Pair, Role, Step};
use crate::curve::{Affine, Curve, Point, Scalar, with_curve};
use crate::key::KeyInfo;
use crate::{Rng, Secret, random_bytes};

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
            let own = Toss { seed: Secret::new(random_bytes(rng)) };
            Ok(if role == Role::P1 { p1(run, old, own) } else { p2(run, old, own) })
        }))
    })
}

struct Toss {
    seed: Secret<[u8; 32]>,
}
impl_wire!(Toss { seed });

fn p1<C: Curve>(run: Transcript, old: Old<C>, own: Toss) -> Step<NewKey> {
    let commitment = pack(&Commitment::to(&run.by(Role::P1), &own));
    let open = move |peer: Toss, _: Rng| {
        Ok(Step::send(pack(&own), Step::done(old.shifted(&delta::<C>(&run, &own, &peer)))))
    };
    Step::send(commitment, Step::awaiting(0, open))
}

fn p2<C: Curve>(run: Transcript, old: Old<C>, own: Toss) -> Step<NewKey> {
    Step::awaiting(0, move |commitment: Commitment, _| {
        Ok(Step::send(
            pack(&own),
            Step::awaiting(0, move |peer: Toss, _| {
                commitment.check(&run.by(Role::P1), &peer)?;
                Ok(Step::done(old.shifted(&Secret::new(-*delta::<C>(&run, &peer, &own)))))
            }),
        ))
    })
}

fn delta<C: Curve>(run: &Transcript, p1: &Toss, p2: &Toss) -> Secret<Scalar<C>> {
    Secret::new(
        run.with_bytes("p1 seed", &*p1.seed).with_bytes("p2 seed", &*p2.seed).scalar::<C>("delta"),
    )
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
