//! Key generation: appendix A of the paper, with a chain code tossed in the same commit and reveal.
//!
//! Each party deals its own secret on a line, and the key is on the sum of the lines.

use elliptic_curve::CurveGroup;

use super::view::{FromOthers, Outcome, View};
use super::{Group, NewKey, Round};
use crate::api::Name;
use crate::curve::{Affine, Curve, Scalar, compress, with_curve};
use crate::key::{KeyInfo, KeySpec, KeyState, Origin};
use crate::protocol::line::{Line, index_of};
use crate::protocol::opening::ProvenPoint;
use crate::protocol::schnorr::{Claim, Proof, Witness, verify_vartime};
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::impl_wire;
use crate::protocol::{Check, KeyShare};
use crate::{Rng, Secret, random_bytes};

pub fn generate_key(group: &Group, name: &Name, spec: KeySpec, rng: Rng) -> Round<NewKey> {
    let parameters = group
        .transcript("keygen")
        .with_bytes("name", name.as_str().as_bytes())
        .with_bytes("spec", spec.as_strs().join(" ").as_bytes());
    let name = name.clone();
    View::greet(group, parameters, rng, move |view, rng| {
        Ok(with_curve!(spec.scheme.curve, C => {
            let dealer = Dealer::<C>::new(&view.by(view.group.own), rng);
            deal(view, dealer, name, spec)
        }))
    })
}

/// Exactly two coefficients, the first being Xᵢ.
pub(super) struct Dealing<C: Curve> {
    pub constant: ProvenPoint<C>,
    pub slope: Affine<C>,
    chain_code_seed: [u8; 32],
}
impl_wire!(Dealing<C> { constant, slope, chain_code_seed });

struct Dealt<C: Curve> {
    share: Secret<Scalar<C>>,
}
impl_wire!(Dealt<C> { share });

pub(super) struct Dealer<C: Curve> {
    pub dealing: Dealing<C>,
    pub constant: Secret<Scalar<C>>,
    pub slope: Secret<Scalar<C>>,
}

impl<C: Curve> Dealer<C> {
    pub fn new(context: &Transcript, rng: Rng) -> Self {
        let (constant, slope) = (Witness::<C>::random(rng), Witness::<C>::random(rng));
        let dealing = Dealing {
            constant: ProvenPoint::new(context, &constant, Witness::random(rng)),
            slope: slope.point,
            chain_code_seed: random_bytes(rng),
        };
        Self { dealing, constant: constant.scalar, slope: slope.scalar }
    }
}

impl<C: Curve> Dealing<C> {
    fn line(&self) -> Line<C> {
        Line { constant: self.constant.point.into(), slope: self.slope.into() }
    }
}

/// Phases 1 to 3.
pub(super) fn deal<C: Curve>(
    view: View,
    Dealer { dealing, constant, slope }: Dealer<C>,
    name: Name,
    spec: KeySpec,
) -> Round<NewKey> {
    let contexts: Vec<_> = (0..view.group.parties.len()).map(|dealer| view.by(dealer)).collect();
    let dealt_to = move |position| Dealt::<C> {
        share: Secret::new(*constant + *slope * index_of::<C>(position)),
    };
    let mut sum = dealt_to(view.group.own).share;
    view.reveal(dealing, dealt_to, move |view, dealings, shares: FromOthers<Dealt<C>>, rng| {
        let group = &view.group;
        for (from, Dealt { share }) in shares {
            let dealing: &Dealing<C> = &dealings[from];
            let fits = C::mul_base(&share) == dealing.line().at(group.own);
            verify_vartime([dealing.constant.claim(contexts[from])], rng)
                .and(Check::Share.unless(fits))
                .map_err(|check| group.blame(from, check))?;
            *sum += *share;
        }
        let line: Line<C> = dealings.iter().map(Dealing::line).sum();
        let info = KeyInfo {
            id: view.transcript.bytes("key id"),
            name,
            spec,
            parties: group.names(),
            public_key: compress::<C>(&line.constant.to_affine()),
            chain_code: view.transcript.bytes("chain code"),
            epoch: Default::default(),
            origin: Origin::Generated,
            state: KeyState::Enabled,
            state_version: 1,
        };
        let share = KeyShare::new(&*sum, group.own, &line, group.parties.len(), group.holders())?;
        prove_share(view, Witness::<C>::new(*sum), line, NewKey::new(info, share), rng)
    })
}

/// Phase 4. Its messages also confirm that everyone has seen the same dealings.
fn prove_share<C: Curve>(
    view: View,
    share: Witness<C>,
    line: Line<C>,
    key: NewKey,
    rng: Rng,
) -> Outcome<NewKey> {
    let contexts: Vec<_> = (0..view.group.parties.len()).map(|prover| view.by(prover)).collect();
    let proof = Proof::new(&contexts[view.group.own], &[share], Witness::random(rng));
    Ok(view.broadcast("proof", proof, move |view, proofs, rng| {
        for from in view.group.others() {
            let points = &[line.at(from).to_affine()];
            verify_vartime([Claim { context: contexts[from], points, proof: &proofs[from] }], rng)
                .map_err(|check| view.group.blame(from, check))?;
        }
        Ok(Round::Done(key))
    }))
}
