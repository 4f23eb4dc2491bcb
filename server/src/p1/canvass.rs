//! Asks every co-signer at once, and does without those that are not needed.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status};
use twinsign_core::api::Name;

use super::{Cosigner, is_absence};
use crate::Reply;
use crate::link::PeerConnection;

/// How long those that are up get, once enough others have answered.
const STRAGGLERS: Duration = Duration::from_secs(1);

pub struct Answers<T> {
    pub given: Vec<(Name, T)>,
    failures: Vec<Status>,
}

pub async fn canvass<T, F: Future<Output = Reply<T>>>(
    cosigners: Vec<&Cosigner>,
    ask: impl Fn(PeerConnection) -> F,
    is_enough: impl Fn(&[(Name, T)]) -> bool,
) -> Answers<T> {
    let (mut calls, mut expected) = (FuturesUnordered::new(), 0);
    let (has_choice, ask) = (cosigners.len() > 1, &ask);
    for cosigner in cosigners {
        let is_up = cosigner.link.impatient_connection().is_ok();
        let call = async move { ask(cosigner.link.connection_with(has_choice).await?).await };
        expected += usize::from(is_up);
        calls.push(async move { (&cosigner.session.peer.name, is_up, call.await) });
    }
    let (mut answers, mut deadline) = (Answers { given: Vec::new(), failures: Vec::new() }, None);
    loop {
        let next = match deadline {
            Some(_) if expected == 0 => None,
            Some(deadline) => timeout_at(deadline, calls.next()).await.ok().flatten(),
            None => calls.next().await,
        };
        let Some((party, was_up, result)) = next else { return answers };
        expected -= usize::from(was_up);
        match result {
            Ok(answer) => answers.given.push((party.clone(), answer)),
            Err(failure) => answers.failures.push(failure),
        }
        deadline = deadline.or(is_enough(&answers.given).then(|| Instant::now() + STRAGGLERS));
    }
}

impl<T> Answers<T> {
    /// Why there are too few. A refusal outweighs an absence, after which a client would move on.
    pub fn shortfall(&self, is_pair: bool) -> Status {
        let refusal = self
            .failures
            .iter()
            .find(|failure| !is_absence(failure) && failure.code() != Code::Unauthenticated);
        match refusal.or(self.failures.first()) {
            None => Status::unavailable(
                "this daemon calls too few of the key's parties; call the first",
            ),
            Some(only) if is_pair && only.code() == Code::OutOfRange => {
                Status::failed_precondition(only.message())
            }
            Some(only) if is_pair || refusal.is_some() => only.clone(),
            Some(_) => Status::unavailable(
                self.failures.iter().map(Status::message).collect::<Vec<_>>().join("; "),
            ),
        }
    }
}
