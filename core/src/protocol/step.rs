//! The shape that every protocol of several rounds has from outside.

use super::Abort;
use super::wire::{Packed, Wire, unpack};
use crate::Rng;

/// What a party does now.
pub struct Step<T> {
    /// With [`Next::Done`], store a result that must not be lost before sending this.
    pub send: Option<Packed>,
    pub next: Next<T>,
}

pub enum Next<T> {
    Await(Awaiting<T>),
    Done(T),
}

type Continuation<T> = dyn FnOnce(&[u8], Rng) -> Result<Step<T>, Abort> + Send;

/// A party that waits for its peer's next message. It holds the run's secrets, and is consumed
/// by that message whether it passes or not.
pub struct Awaiting<T>(Box<Continuation<T>>);

impl<T> Awaiting<T> {
    pub fn receive(self, message: &[u8], rng: Rng) -> Result<Step<T>, Abort> {
        (self.0)(message, rng)
    }
}

impl<T: 'static> Step<T> {
    pub(crate) fn done(output: T) -> Self {
        Self { send: None, next: Next::Done(output) }
    }

    /// Waits for a message whose lists have `count` entries.
    pub(crate) fn awaiting<M: Wire>(
        count: usize,
        then: impl FnOnce(M, Rng) -> Result<Self, Abort> + Send + 'static,
    ) -> Self {
        let receive = move |bytes: &[u8], rng: Rng| then(unpack(bytes, count)?, rng);
        Self { send: None, next: Next::Await(Awaiting(Box::new(receive))) }
    }

    /// Sends `message`, and then does `next`.
    pub(crate) fn send(message: Packed, next: Self) -> Self {
        Self { send: Some(message), ..next }
    }

    pub(crate) fn map<U: 'static>(self, convert: impl FnOnce(T) -> U + Send + 'static) -> Step<U> {
        let next = match self.next {
            Next::Done(output) => Next::Done(convert(output)),
            Next::Await(awaiting) => Next::Await(Awaiting(Box::new(|bytes, rng| {
                Ok(awaiting.receive(bytes, rng)?.map(convert))
            }))),
        };
        Step { send: self.send, next }
    }
}
