//! What one party has seen of a run, and the rounds that all group protocols are made of.
//!
//! A cheat can tell two parties different things, after which each would fail the other's checks.
//! So every message starts with a hash of its sender's view, and no check is made unless that
//! equals ours.

use super::{Fault, Gathering, Group, Round};
use crate::protocol::opening::Commitment;
use crate::protocol::transcript::Transcript;
use crate::protocol::wire::{Wire, Writer, impl_wire, pack_with, unpack};
use crate::protocol::{Abort, Check, Packed};
use crate::{Rng, random_bytes};

pub(super) type Outcome<T> = Result<Round<T>, Fault>;

/// One from each other party, with that party's position.
pub(super) type FromOthers<M> = Vec<(usize, M)>;

pub(super) struct View {
    pub group: Group,
    pub transcript: Transcript,
}

struct Greeting {
    nonce: [u8; 32],
}
impl_wire!(Greeting { nonce });

impl View {
    /// The first round: it compares the parameters, and adds fresh randomness from each party.
    pub fn greet<T: 'static>(
        group: &Group,
        parameters: Transcript,
        rng: Rng,
        then: impl FnOnce(Self, Rng) -> Outcome<T> + Send + 'static,
    ) -> Round<T> {
        let view = Self { group: group.clone(), transcript: parameters };
        view.broadcast("greeting", Greeting { nonce: random_bytes(rng) }, |view, _, rng| {
            then(view, rng)
        })
    }

    /// For a proof or commitment that the party at `position` makes, so that no other can copy it.
    pub fn by(&self, position: usize) -> Transcript {
        self.transcript.with_number("prover", position)
    }

    /// Two rounds, in which no party can choose its value after seeing another's. Each opening
    /// comes with what `private` gives for its receiver alone.
    pub fn reveal<O: Wire, P: Wire, T: 'static>(
        self,
        own: O,
        private: impl Fn(usize) -> P + Send + 'static,
        then: impl FnOnce(Self, Vec<O>, FromOthers<P>, Rng) -> Outcome<T> + Send + 'static,
    ) -> Round<T> {
        let context = Self { group: self.group.clone(), transcript: self.transcript };
        let commitment = Commitment::to(&context.by(self.group.own), &own);
        self.broadcast("commitment", commitment, move |view, commitments, _| {
            let messages = view.pack(|to, out| {
                own.write(out);
                private(to).write(out);
            });
            Ok(view.exchange(
                messages,
                |_| 0,
                move |view, received: FromOthers<(O, P)>, rng| {
                    let (mut openings, mut privates) = (Vec::new(), Vec::new());
                    for (from, (opening, private)) in received {
                        let opens = commitments[from].check(&context.by(from), &opening);
                        opens.map_err(|check| view.group.blame(from, check))?;
                        openings.push((from, opening));
                        privates.push((from, private));
                    }
                    let (view, openings) = view.absorb("opening", own, openings);
                    then(view, openings, privates, rng)
                },
            ))
        })
    }

    /// The last round. Once it passes, every party has said that it saw the same run.
    pub fn confirm<T: Send + 'static>(self, result: T) -> Round<T> {
        self.broadcast("confirmation", (), |_, _, _| Ok(Round::Done(result)))
    }

    /// Sends everyone the same. `then` gets every party's value, ours too, by position.
    pub fn broadcast<M: Wire, T: 'static>(
        self,
        label: &'static str,
        own: M,
        then: impl FnOnce(Self, Vec<M>, Rng) -> Outcome<T> + Send + 'static,
    ) -> Round<T> {
        let messages = self.pack(|_, out| own.write(out));
        self.exchange(
            messages,
            |_| 0,
            move |view, received, rng| {
                let (view, all) = view.absorb(label, own, received);
                then(view, all, rng)
            },
        )
    }

    /// Sends each party values of its own, which stay out of the view. `count` says how many each
    /// party owes us.
    pub fn whisper<M: Wire, T: 'static>(
        self,
        messages: Vec<Packed>,
        count: impl Fn(usize) -> usize + Send + 'static,
        then: impl FnOnce(Self, Vec<M>, Rng) -> Outcome<T> + Send + 'static,
    ) -> Round<T> {
        self.exchange(messages, count, |view, lists: FromOthers<Vec<M>>, rng| {
            then(view, lists.into_iter().flat_map(|(_, list)| list).collect(), rng)
        })
    }

    fn hash(&self) -> [u8; 32] {
        self.transcript.bytes("view")
    }

    /// A message for each other party: our view, and then what `body` writes for that party.
    pub fn pack(&self, body: impl Fn(usize, &mut Writer)) -> Vec<Packed> {
        let message = |to| {
            pack_with(|out| {
                out.field("view", &self.hash());
                body(to, out);
            })
        };
        self.group.others().map(message).collect()
    }

    fn exchange<M: Wire, T: 'static>(
        self,
        messages: Vec<Packed>,
        count: impl Fn(usize) -> usize + Send + 'static,
        then: impl FnOnce(Self, FromOthers<M>, Rng) -> Outcome<T> + Send + 'static,
    ) -> Round<T> {
        let receive = move |messages: &[&[u8]], rng: Rng| {
            let read = |(nth, from): (usize, usize)| {
                let message = messages.get(nth).ok_or(Abort::OwnFault("list of messages"));
                let body = message.and_then(|message| self.read(message, count(from)));
                body.map(|body| (from, body)).map_err(|abort| self.group.blame(from, abort))
            };
            let received = self.group.others().enumerate().map(read).collect::<Result<_, _>>()?;
            then(self, received, rng)
        };
        Round::Exchange(messages, Gathering(Box::new(receive)))
    }

    fn read<M: Wire>(&self, message: &[u8], count: usize) -> Result<M, Abort> {
        let (view, body) = message.split_first_chunk().ok_or(Check::Malformed("view"))?;
        if *view != self.hash() {
            return Err(Abort::OutOfStep);
        }
        Ok(unpack(body, count)?)
    }

    fn absorb<M: Wire>(self, label: &'static str, own: M, others: FromOthers<M>) -> (Self, Vec<M>) {
        let mut all: Vec<M> = others.into_iter().map(|(_, value)| value).collect();
        all.insert(self.group.own, own);
        let transcript = all.iter().fold(self.transcript, |so_far, each| so_far.with(label, each));
        (Self { transcript, ..self }, all)
    }
}
