//! Replacement: two survivors give each newcomer the share of the party that it succeeds. A refresh
//! follows in the same run, so the newcomer never stores a share that the lost party had.

use super::refresh::Held;
use super::view::{Outcome, View};
use super::{Group, NewKey, Round};
use crate::api::Name;
use crate::curve::{Curve, Scalar, with_curve};
use crate::key::KeyInfo;
use crate::protocol::line::{index_of, weight};
use crate::protocol::toss::Toss;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{Wire, impl_wire};
use crate::protocol::{Abort, Check, KeyShare, Sharing};
use crate::{Invalid, Rng, Secret};

/// A survivor's side.
pub fn give_shares(
    group: &Group,
    key: &KeyInfo,
    share: &KeyShare,
    newcomers: &[Name],
    rng: Rng,
) -> Result<Round<NewKey>, Invalid> {
    let cast = Cast::of(group, newcomers)?;
    with_curve!(key.spec.scheme.curve, C => {
        let held = Held::<C>::of(group, key, share).map_err(|abort: Abort| Invalid::new(abort.to_string()))?;
        Ok(start(group, cast, held, rng))
    })
}

/// A newcomer's side. It has `key` and `sharing` from a survivor, and trusts them only because
/// they are of the epoch that `key` names, and every party greets it with the same details.
pub fn receive_share(
    group: &Group,
    key: &KeyInfo,
    sharing: &Sharing,
    newcomers: &[Name],
    rng: Rng,
) -> Result<Round<NewKey>, Invalid> {
    let cast = Cast::of(group, newcomers)?;
    with_curve!(key.spec.scheme.curve, C => {
        let line = sharing.line::<C>(key).filter(|_| sharing.epoch(key) == key.epoch && group.names() == key.parties);
        let line = line.ok_or_else(|| Invalid::new("the key's details do not fit its epoch"))?;
        Ok(start(group, cast, Held { info: key.clone(), line, secret: Secret::new(Default::default()) }, rng))
    })
}

/// Who does what, by position.
#[derive(Clone)]
struct Cast {
    /// The first two survivors.
    helpers: [usize; 2],
    newcomers: Vec<usize>,
}

impl Cast {
    fn of(group: &Group, newcomers: &[Name]) -> Result<Self, Invalid> {
        let is_new = |&position: &usize| newcomers.contains(&group.parties[position].name);
        let (positions, survivors): (Vec<_>, Vec<_>) = (0..group.parties.len()).partition(is_new);
        if positions.len() != newcomers.len() {
            return Err(Invalid::new("each newcomer must succeed a different party of the key"));
        }
        let &helpers = survivors.first_chunk().ok_or_else(|| {
            Invalid::new("it takes two survivors to give a share; restore a party from its backups")
        })?;
        Ok(Self { helpers, newcomers: positions })
    }

    /// The other helper, for a party that is one.
    fn partner_of(&self, position: usize) -> Option<usize> {
        self.helpers.iter().position(|&helper| helper == position).map(|nth| self.helpers[1 - nth])
    }
}

/// λ(j)·v ± z. Without z, the newcomer would learn both helpers' shares, and so the key.
struct Part<C: Curve> {
    part: Secret<Scalar<C>>,
}
impl_wire!(Part<C> { part });

fn start<C: Curve>(group: &Group, cast: Cast, held: Held<C>, rng: Rng) -> Round<NewKey> {
    let key = group.transcript("replacement").with_bytes("key", &held.info.canonical_bytes());
    let parameters =
        cast.newcomers.iter().fold(key, |so_far, &each| so_far.with_number("newcomer", each));
    View::greet(group, parameters, rng, |view, rng| agree_on_masks(view, cast, held, rng))
}

fn agree_on_masks<C: Curve>(view: View, cast: Cast, held: Held<C>, rng: Rng) -> Outcome<NewKey> {
    let (own, partner) = (Toss::new(rng), cast.partner_of(view.group.own));
    let messages = view.pack(|to, out| {
        if partner == Some(to) {
            own.write(out);
        }
    });
    let count = move |from| usize::from(partner == Some(from));
    Ok(view.whisper(messages, count, move |view, received: Vec<Toss>, _| {
        let masks = received.first().map(|theirs| match cast.helpers[0] == view.group.own {
            true => Toss::joint(&view.transcript, &own, theirs),
            false => Toss::joint(&view.transcript, theirs, &own),
        });
        Ok(hand_over(view, cast, held, masks))
    }))
}

/// Only the two helpers have `masks`.
fn hand_over<C: Curve>(
    view: View,
    cast: Cast,
    mut held: Held<C>,
    masks: Option<Transcript>,
) -> Round<NewKey> {
    let (own, helpers) = (view.group.own, cast.helpers);
    let is_newcomer = cast.newcomers.contains(&own);
    let part_for = |to| {
        let (masks, partner) =
            masks.zip(cast.partner_of(own)).filter(|_| cast.newcomers.contains(&to))?;
        let z = Secret::new(masks.with_number("newcomer", to).scalar::<C>("mask"));
        let weighted = Secret::new(weight::<C>(own, partner, index_of::<C>(to)) * *held.secret);
        let part = Secret::new(if own == helpers[0] { *weighted + *z } else { *weighted - *z });
        Some(Part::<C> { part })
    };
    let messages = view.pack(|to, out| part_for(to).iter().for_each(|part| part.write(out)));
    let count = move |from| usize::from(is_newcomer && helpers.contains(&from));
    view.whisper(messages, count, move |view, parts: Vec<Part<C>>, rng| {
        if is_newcomer {
            held.secret = Secret::new(parts.iter().map(|each| *each.part).sum());
            // Either helper may be at fault, and each can blame the other.
            Check::Parts.unless(C::mul_base(&held.secret) == held.line.at(own))?;
        }
        Ok(held.refresh(view, rng))
    })
}
