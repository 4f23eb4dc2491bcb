//! Key generation: section 3 of the paper, with a chain code tossed in the same commit and reveal.

use elliptic_curve::{CurveGroup, Group};

use super::opening::{Commitment, ProvenPoint};
use super::run::agree;
use super::schnorr::{Witness, verify_vartime};
use super::transcript::Transcript;
use super::wire::{impl_wire, pack};
use super::{Check, KeyShare, Pair, Role, Step};
use crate::api::Name;
use crate::curve::{Curve, Point, compress, with_curve};
use crate::key::{KeyInfo, KeySpec, KeyState, Origin};
use crate::{Rng, random_bytes};

pub struct NewKey {
    pub info: KeyInfo,
    pub share: KeyShare,
}

impl NewKey {
    /// Sets the epoch from the share.
    pub(super) fn new(info: KeyInfo, share: KeyShare) -> Self {
        Self { info: KeyInfo { epoch: share.epoch(&info), ..info }, share }
    }
}

/// P1 finishes first, and P2 cannot finish without P1's last message. So if P1 stores its share
/// before it sends that message, then whenever P2 has a share, so has P1.
pub fn generate_key(pair: &Pair, role: Role, name: &Name, spec: KeySpec, rng: Rng) -> Step<NewKey> {
    let parameters = pair
        .transcript("keygen")
        .with_bytes("name", name.as_str().as_bytes())
        .with_bytes("spec", spec.as_strs().join(" ").as_bytes());
    let (name, parties) = (name.clone(), pair.sorted_names());
    agree(parameters, role, rng, move |transcript, rng| {
        let run = Run { transcript, name, spec, parties };
        Ok(with_curve!(spec.scheme.curve, C => match role {
            Role::P1 => p1::<C>(run, rng),
            Role::P2 => p2::<C>(run),
        }))
    })
}

fn p1<C: Curve>(run: Run, rng: Rng) -> Step<NewKey> {
    // Step 1: commit to Q1.
    let (x1, own) = Contribution::<C>::new(&run.transcript.by(Role::P1), rng);
    let f1 = Commitment::to(&run.transcript.by(Role::P1), &own);
    Step::send(
        pack(&f1),
        Step::awaiting(0, move |peer: Contribution<C>, rng| {
            // Step 3: check P2's proof, then open.
            verify_vartime([peer.share.claim(run.transcript.by(Role::P2))], rng)?;
            let share = KeyShare::new(&x1, &peer.share.point);
            Ok(Step::send(pack(&own), Step::done(run.finish(&own, &peer, share)?)))
        }),
    )
}

fn p2<C: Curve>(run: Run) -> Step<NewKey> {
    Step::awaiting(0, move |f1: Commitment, rng| {
        // Step 2: P1 is bound, so Q2 can go in the clear.
        let (x2, own) = Contribution::<C>::new(&run.transcript.by(Role::P2), rng);
        Ok(Step::send(
            pack(&own),
            Step::awaiting(0, move |peer: Contribution<C>, rng| {
                // Step 4: check the opening and P1's proof.
                f1.check(&run.transcript.by(Role::P1), &peer)?;
                verify_vartime([peer.share.claim(run.transcript.by(Role::P1))], rng)?;
                let share = KeyShare::new(&x2, &peer.share.point);
                Ok(Step::done(run.finish(&peer, &own, share)?))
            }),
        ))
    })
}

struct Contribution<C: Curve> {
    share: ProvenPoint<C>,
    chain_code_seed: [u8; 32],
}
impl_wire!(Contribution<C> { share, chain_code_seed });

impl<C: Curve> Contribution<C> {
    fn new(context: &Transcript, rng: Rng) -> (Witness<C>, Self) {
        let x = Witness::random(rng);
        let share = ProvenPoint::new(context, &x, Witness::random(rng));
        (x, Self { share, chain_code_seed: random_bytes(rng) })
    }
}

struct Run {
    transcript: Transcript,
    name: Name,
    spec: KeySpec,
    parties: Vec<Name>,
}

impl Run {
    /// Step 5.
    fn finish<C: Curve>(
        self,
        p1: &Contribution<C>,
        p2: &Contribution<C>,
        share: KeyShare,
    ) -> Result<NewKey, Check> {
        let q = Point::<C>::from(p1.share.point) + p2.share.point;
        if q.is_identity().into() {
            return Err(Check::Degenerate);
        }
        let transcript = self.transcript.with("p1", p1).with("p2", p2);
        let info = KeyInfo {
            id: transcript.bytes("key id"),
            name: self.name,
            spec: self.spec,
            parties: self.parties,
            public_key: compress::<C>(&q.to_affine()),
            chain_code: transcript.bytes("chain code"),
            epoch: Default::default(),
            origin: Origin::Generated,
            state: KeyState::Enabled,
            state_version: 1,
        };
        Ok(NewKey::new(info, share))
    }
}

#[cfg(test)]
mod tests;
