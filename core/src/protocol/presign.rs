//! The offline phase: a stream's setup, and batches of presignatures on it.

use super::mta::Mta;
use super::run::agree;
use super::share::Additive;
use super::transcript::Transcript;
use super::wire::{Wire, pack, pack_secret};
use super::{Abort, KeyShare, Pair, PairSetup, Role, Step, nonce, reshare};
use crate::api::Name;
use crate::curve::{Curve, Scalar};
use crate::key::{KeyInfo, KeyKind, MtaId, Scheme};
use crate::{Rng, Secret};

/// One party's half of a presignature. Using it twice gives away the key.
pub struct Presignature(pub Secret<Vec<u8>>);

pub struct Batch {
    /// The same at both parties, and never repeated.
    pub id: [u8; 16],
    /// All of one length.
    pub presignatures: Vec<Presignature>,
}

impl Batch {
    pub const MAX_LEN: usize = 64;

    /// A slow batch is kept under a second, because a request may be waiting for it.
    pub fn max_len(mta: MtaId) -> usize {
        if mta.is_slow() { 8 } else { Self::MAX_LEN }
    }

    fn new(run: &Transcript, halves: &[impl Wire]) -> Self {
        let presignatures = halves.iter().map(|half| Presignature(pack_secret(half))).collect();
        Self { id: run.bytes("batch id"), presignatures }
    }
}

/// One party's end of a stream's setup: base OTs, or a key that must never be stored.
///
/// A batch takes it and gives it back on success. So one batch at a time uses it, and a peer
/// that fails a check never gets a second try against the same secrets.
pub struct Presigner {
    scheme: Scheme,
    role: Role,
    peer: Name,
    setup_run: Transcript,
    end: Box<dyn End>,
}

impl Presigner {
    pub fn set_up(pair: &Pair, setup: &PairSetup, rng: Rng) -> Step<Self> {
        let (scheme, role, half) = (setup.scheme, setup.role, setup.half.clone());
        let peer = pair.peer_of(role).name.clone();
        let parameters =
            pair.transcript("presign").for_scheme(scheme).with("pair setup", &setup.id);
        agree(parameters, role, rng, move |setup_run, rng| {
            let step = half.set_up_stream(setup_run, rng)?;
            Ok(step.map(move |end| Self { scheme, role, peer, setup_run, end }))
        })
    }

    pub fn presign(
        self,
        key: &KeyInfo,
        share: &KeyShare,
        count: usize,
        rng: Rng,
    ) -> Result<Step<(Self, Batch)>, Abort> {
        let Self { scheme, role, peer, setup_run, end } = self;
        if key.spec.scheme != scheme || !(1..=Batch::max_len(scheme.mta)).contains(&count) {
            return Err(Abort::OwnFault("batch parameters"));
        }
        let kind = key.spec.kind;
        let parameters = setup_run
            .with("epoch", &share.epoch(key).0)
            .with_bytes("kind", kind.as_str().as_bytes())
            .with_number("count", count);
        let start = end.prepare(key, share, &peer, count)?;
        let step = agree(parameters, role, rng, |run, rng| Ok(start(run, rng)));
        Ok(step.map(move |(end, batch)| (Self { scheme, role, peer, setup_run, end }, batch)))
    }
}

type Finished = (Box<dyn End>, Batch);
type Start = Box<dyn FnOnce(Transcript, Rng) -> Step<Finished> + Send>;

/// Hides the curve, the multiplication and the role.
pub(super) trait End: Send {
    fn prepare(
        self: Box<Self>,
        key: &KeyInfo,
        share: &KeyShare,
        peer: &Name,
        count: usize,
    ) -> Result<Start, Abort>;
}

pub(super) struct P1<C: Curve, M: Mta<C>>(pub M::Sender);

impl<C: Curve, M: Mta<C>> End for P1<C, M> {
    fn prepare(
        self: Box<Self>,
        key: &KeyInfo,
        share: &KeyShare,
        peer: &Name,
        count: usize,
    ) -> Result<Start, Abort> {
        let (x1, kind) = (share.toward::<C>(key, peer)?.secret, key.spec.kind);
        Ok(Box::new(move |run, _| self.run(run, x1, kind, count)))
    }
}

impl<C: Curve, M: Mta<C>> P1<C, M> {
    fn run(
        self: Box<Self>,
        run: Transcript,
        x1: Secret<Scalar<C>>,
        kind: KeyKind,
        count: usize,
    ) -> Step<Finished> {
        Step::awaiting(count, move |request, rng| {
            let (halves, response) = reshare::p1_respond::<C, M>(&self.0, run, &x1, request, rng)?;
            if kind == KeyKind::Hashes {
                let batch = Batch::new(&run, &halves);
                return Ok(Step::send(pack(&response), Step::done((self as _, batch))));
            }
            let (state, offer) = nonce::p1_offer(halves, rng);
            let last = Step::awaiting(count, move |openings, rng| {
                let batch = Batch::new(&run, &state.finish(openings, rng)?);
                Ok(Step::done((self as _, batch)))
            });
            Ok(Step::send(pack(&(response, offer)), last))
        })
    }
}

pub(super) struct P2<C: Curve, M: Mta<C>>(pub M::Receiver);

impl<C: Curve, M: Mta<C>> End for P2<C, M> {
    fn prepare(
        self: Box<Self>,
        key: &KeyInfo,
        share: &KeyShare,
        peer: &Name,
        count: usize,
    ) -> Result<Start, Abort> {
        let (share, kind) = (share.toward::<C>(key, peer)?, key.spec.kind);
        Ok(Box::new(move |run, rng| self.run(run, share, kind, count, rng)))
    }
}

impl<C: Curve, M: Mta<C>> P2<C, M> {
    fn run(
        self: Box<Self>,
        run: Transcript,
        Additive { secret: x2, peer_point: q1 }: Additive<C>,
        kind: KeyKind,
        count: usize,
        rng: Rng,
    ) -> Step<Finished> {
        let (state, request) = reshare::p2_request::<C, M>(&self.0, run, count, rng);
        let last = match kind {
            KeyKind::Hashes => Step::awaiting(count, move |response, rng| {
                let halves = state.finish(&self.0, &x2, &q1, response, rng)?;
                Ok(Step::done((self as _, Batch::new(&run, &halves))))
            }),
            KeyKind::Messages => Step::awaiting(count, move |(response, offer), rng| {
                let halves = state.finish(&self.0, &x2, &q1, response, rng)?;
                let (halves, openings) = nonce::p2_open(halves, offer, rng)?;
                let batch = Batch::new(&run, &halves);
                Ok(Step::send(pack(&openings), Step::done((self as _, batch))))
            }),
        };
        Step::send(pack(&request), last)
    }
}
