//! Failover: which co-signer a request goes to next.
//!
//! It moves on from one that is unavailable, or that we have frozen. It never moves on from a
//! refusal, because that would let us shop for a party that agrees.

use futures_util::FutureExt;
use futures_util::future::select_all;
use tonic::{Code, Status};

use super::{Cosigner, is_absence};
use crate::Reply;
use crate::link::{GRACE, PeerConnection};

pub struct Lineup<'a> {
    /// Those that have not had their turn, in order.
    waiting: Vec<&'a Cosigner>,
    /// Whether someone else could take over, so that a silent co-signer is not waited for.
    has_choice: bool,
    /// Whether there is no third party.
    is_pair: bool,
    failures: Vec<Status>,
}

impl<'a> Lineup<'a> {
    pub fn new(mut cosigners: Vec<&'a Cosigner>, parties: usize) -> Self {
        let has_choice = cosigners.len() > 1;
        if has_choice {
            cosigners.sort_by_cached_key(|cosigner| cosigner.has_failed_lately());
        }
        Self { waiting: cosigners, has_choice, is_pair: parties == 2, failures: Vec::new() }
    }

    /// Fails once nobody is left, with everyone's reason.
    pub async fn next(&mut self) -> Reply<(&'a Cosigner, PeerConnection)> {
        if self.has_choice && self.failures.is_empty() {
            self.await_a_link().await;
        }
        while !self.waiting.is_empty() {
            let cosigner = self.waiting.remove(0);
            match self.connect(cosigner).await {
                Ok(connection) => return Ok((cosigner, connection)),
                // A link that TLS or a mismatch keeps down has had no request to refuse.
                Err(down) if down.code() != Code::FailedPrecondition => self.failures.push(down),
                Err(refusal) => self.pass_over(cosigner, refusal).await?,
            }
        }
        Err(self.verdict())
    }

    async fn connect(&self, cosigner: &Cosigner) -> Reply<PeerConnection> {
        cosigner.session.check_peer_not_frozen().await?;
        if !self.has_choice {
            return cosigner.link.connection().await;
        }
        // A refusal may be a second old, and its freeze lifted since.
        if cosigner.link.refusal().is_some() {
            cosigner.link.connection().await?;
        }
        cosigner.link.impatient_connection()
    }

    /// Gives the failure back if it is a refusal.
    pub async fn pass_over(&mut self, cosigner: &Cosigner, failure: Status) -> Reply<()> {
        let failure = cosigner.link.refusal().filter(|_| is_absence(&failure)).unwrap_or(failure);
        if is_absence(&failure) {
            cosigner.note_failure();
        } else if cosigner.session.check_peer_not_frozen().await.is_ok() {
            return Err(failure);
        }
        self.failures.push(failure);
        Ok(())
    }

    /// Only if all are down, as after a start.
    async fn await_a_link(&self) {
        if self.waiting.iter().all(|cosigner| cosigner.link.check_up().is_err()) {
            let any =
                select_all(self.waiting.iter().map(|cosigner| cosigner.link.until_up().boxed()));
            tokio::time::timeout(GRACE, any).await.ok();
        }
    }

    fn verdict(&mut self) -> Status {
        let reasons: Vec<_> = self.failures.iter().map(Status::message).collect();
        let all_frozen = self.failures.iter().all(|each| each.code() == Code::FailedPrecondition);
        match &self.failures[..] {
            [] => Status::not_found("this daemon calls no other party of that key; call the first"),
            [only] if self.is_pair && only.code() != Code::OutOfRange => only.clone(),
            _ if self.is_pair || all_frozen => Status::failed_precondition(reasons.join("; ")),
            // So the client goes on to the next daemon, which may have better luck.
            _ => Status::unavailable(reasons.join("; ")),
        }
    }
}
