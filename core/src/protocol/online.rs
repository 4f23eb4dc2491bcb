//! The online phase: P1 asks, and P2 answers with one message.
//!
//! Each caller must have recorded its presignatures as spent before it sends what it gets here.

use super::nonce::{self, Openings};
use super::respond::{self, Responses};
use super::wire::{Wire, pack, unpack, unpack_own};
use super::{Abort, Packed, Presignature};
use crate::Rng;
use crate::api::Target;
use crate::curve::{Curve, with_curve};
use crate::key::{KeyKind, KeySpec, Signature};

type Finish = dyn FnOnce(&[u8], Rng) -> Result<Vec<Signature>, Abort> + Send;

/// P1, waiting for P2's answer.
pub struct PendingSignatures(Box<Finish>);

impl PendingSignatures {
    /// Gives a verified signature for each target.
    pub fn finish(self, answer: &[u8], rng: Rng) -> Result<Vec<Signature>, Abort> {
        (self.0)(answer, rng)
    }
}

/// P1's side. The message is empty for a `messages` key.
pub fn ask(
    spec: KeySpec,
    presignatures: Vec<Presignature>,
    targets: &[Target],
    rng: Rng,
) -> Result<(PendingSignatures, Packed), Abort> {
    with_curve!(spec.scheme.curve, C => p1::<C>(spec.kind, presignatures, targets.to_vec(), rng))
}

/// P2's side. The answer is 32 bytes a signature for a `messages` key.
pub fn answer(
    spec: KeySpec,
    presignatures: Vec<Presignature>,
    targets: &[Target],
    question: &[u8],
    rng: Rng,
) -> Result<Packed, Abort> {
    with_curve!(spec.scheme.curve, C => p2::<C>(spec.kind, presignatures, targets, question, rng))
}

fn p1<C: Curve>(
    kind: KeyKind,
    presignatures: Vec<Presignature>,
    targets: Vec<Target>,
    rng: Rng,
) -> Result<(PendingSignatures, Packed), Abort> {
    let count = targets.len();
    let (finish, question): (Box<Finish>, _) = match kind {
        KeyKind::Hashes => {
            let (state, offer) = nonce::p1_offer::<C>(halves(presignatures, count)?, rng);
            let finish = move |answer: &[u8], rng: Rng| {
                let (openings, responses): (Openings<C>, Responses<C>) = unpack(answer, count)?;
                Ok(respond::p1_finish(state.finish(openings, rng)?, &targets, responses)?)
            };
            (Box::new(finish), pack(&offer))
        }
        KeyKind::Messages => {
            let halves = halves(presignatures, count)?;
            let finish = move |answer: &[u8], _: Rng| {
                Ok(respond::p1_finish::<C>(halves, &targets, unpack(answer, count)?)?)
            };
            (Box::new(finish), pack(&()))
        }
    };
    Ok((PendingSignatures(finish), question))
}

fn p2<C: Curve>(
    kind: KeyKind,
    presignatures: Vec<Presignature>,
    targets: &[Target],
    question: &[u8],
    rng: Rng,
) -> Result<Packed, Abort> {
    let count = targets.len();
    match kind {
        KeyKind::Hashes => {
            let halves = halves(presignatures, count)?;
            let (halves, openings) = nonce::p2_open::<C>(halves, unpack(question, count)?, rng)?;
            Ok(pack(&(openings, respond::p2_respond(halves, targets))))
        }
        KeyKind::Messages => {
            unpack::<()>(question, count)?;
            Ok(pack(&respond::p2_respond::<C>(halves(presignatures, count)?, targets)))
        }
    }
}

fn halves<T: Wire>(presignatures: Vec<Presignature>, count: usize) -> Result<Vec<T>, Abort> {
    const WHAT: &str = "presignatures";
    if presignatures.len() != count {
        return Err(Abort::OwnFault(WHAT));
    }
    presignatures.into_iter().map(|presignature| unpack_own(WHAT, &presignature.0)).collect()
}
