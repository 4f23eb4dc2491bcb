//! Signing at P1.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tonic::{Code, Status};
use twinsign_core::key::Signature;
use twinsign_core::protocol::{Role, VERSION, ask};
use twinsign_proto::v1;

use super::{Cosigner, Lineup, P1, is_absence};
use crate::admit::Signing;
use crate::compute::{Priority, rng};
use crate::config::Client;
use crate::keys::Key;
use crate::link::PeerConnection;
use crate::pool::{Set, Spent};
use crate::session::Session;
use crate::{Reply, invalid};

/// A caller's own deadline may end the wait sooner.
const MAX_WAIT: Duration = Duration::from_secs(25);
/// P2 sees R before it answers, so endless tries would let it pick among nonces in silence.
const MAX_ATTEMPTS: usize = 3;

impl P1 {
    pub async fn sign(
        &self,
        client: &Client,
        message: &v1::BatchSignRequest,
    ) -> Reply<v1::BatchSignResponse> {
        let admit = || self.node.admit(Some(client), message);
        let signing = Arc::new(match admit().await {
            Err(unknown) if unknown.code() == Code::NotFound => {
                self.key(&message.key_name.parse().map_err(invalid)?).await?;
                admit().await?
            }
            admitted => admitted?,
        });
        let signatures = match &signing.claim.earlier {
            Some(released) if !released.is_empty() => {
                signing.authorised.log("gave the same result again");
                released.clone()
            }
            _ => self.sign_anew(&signing, message).await?,
        };
        let outcomes = match signing.expansion.is_opaque() {
            true => Vec::new(),
            false => signing
                .weight
                .run(|| signing.expansion.finish(&signatures))
                .await
                .map_err(invalid)?,
        };
        let pairs = signing.expansion.targets.iter().zip(&signatures);
        let signatures =
            pairs.map(|(target, signature)| v1::Signature::new(target.digest(), signature));
        let outcomes = outcomes.into_iter().map(Into::into).collect();
        Ok(v1::BatchSignResponse { signatures: signatures.collect(), outcomes })
    }

    async fn sign_anew(
        &self,
        signing: &Arc<Signing>,
        message: &v1::BatchSignRequest,
    ) -> Reply<Vec<Signature>> {
        let (key, deadline) = (&signing.key.info, Instant::now() + MAX_WAIT);
        let mut lineup = Lineup::new(self.cosigners_of(key), key.parties.len());
        loop {
            let (cosigner, peer) = lineup.next().await?;
            match cosigner.sign(&peer, signing, message, deadline).await {
                Err(failure) => lineup.pass_over(cosigner, failure).await?,
                signed => return signed,
            }
        }
    }
}

impl Cosigner {
    async fn sign(
        &self,
        peer: &PeerConnection,
        signing: &Arc<Signing>,
        message: &v1::BatchSignRequest,
        deadline: Instant,
    ) -> Reply<Vec<Signature>> {
        let (session, name, mut attempts) = (&self.session, &signing.key.info.name, 0);
        while attempts < MAX_ATTEMPTS {
            let key = session.key(name).await?;
            key.check_enabled()?;
            let taken = tokio::select! {
                biased;
                taken = timeout_at(deadline, self.supply.take(&key, signing.expansion.targets.len())) => taken,
                lost = peer.lost() => return Err(lost),
            };
            let failure = match taken {
                Err(_) => break,
                Ok(Err(failure)) => failure,
                Ok(Ok(spent)) => {
                    let attempt =
                        attempt(peer.clone(), key.clone(), signing.clone(), message.clone(), spent);
                    match session.node.detach(Priority::Foreground, attempt).await {
                        Err(failure) => failure,
                        signed => return signed,
                    }
                }
            };
            if failure.code() == Code::OutOfRange {
                peer.settle_epochs(std::slice::from_ref(name)).await?;
            }
            // A refresh takes a client's approval, so P2 cannot use one to get more tries.
            if session.is_current(&key).await {
                if !matches!(failure.code(), Code::Aborted | Code::OutOfRange) {
                    return Err(failure);
                }
                let (terms, reason) = (signing.authorised.terms(), failure.message());
                tracing::warn!(request_id = %terms.request_id, key = %terms.key, reason, "trying again");
                attempts += 1;
            } else if !is_absence(&failure) && failure.code() != Code::Aborted {
                return Err(failure);
            }
        }
        Err(self.starved(&signing.key))
    }

    fn starved(&self, key: &Key) -> Status {
        let (name, scheme) = (&key.info.name, key.info.spec.scheme);
        let why = match self.supply.preparation(scheme).progress() {
            Some(setup) => format!("; the pair's setup is still {}", setup.activity),
            None if scheme.mta.is_slow() => {
                format!("; {} is slow, so try again or sign fewer at once", scheme.mta)
            }
            None => String::new(),
        };
        Status::unavailable(format!("key {name} got no usable presignatures in time{why}"))
    }
}

/// One try, with presignatures of its own. They are never used again, however it ends.
async fn attempt(
    peer: PeerConnection,
    key: Arc<Key>,
    signing: Arc<Signing>,
    message: v1::BatchSignRequest,
    spent: Spent,
) -> Reply<Vec<Signature>> {
    let Session { node, peer: p2, .. } = &peer.session;
    let mut sets = spent.sets();
    let signatures = match cosign(&peer, &key, &signing, &message, spent).await {
        Ok(signatures) => signatures,
        Err(failure) => {
            if failure.code() == Code::Aborted {
                // One side cannot use this batch, so the rest of it is in doubt too.
                sets = sets.into_iter().map(Set::whole_batch).collect();
                node.pools.discard(&p2.name, Role::P1, &sets);
            }
            let peer = peer.clone();
            tokio::spawn(async move { peer.discard(&sets).await });
            // Here, so that every try is on record, even if its caller has gone.
            let caller = format!("client {}", signing.authorised.client().name);
            return Err(node.note_refusal(caller, message, failure).await);
        }
    };
    node.commit_signing(&signing, &signatures)?.await?;
    node.note_signed(&signing);
    Ok(signatures)
}

async fn cosign(
    peer: &PeerConnection,
    key: &Key,
    Signing { authorised, expansion, weight, .. }: &Signing,
    message: &v1::BatchSignRequest,
    spent: Spent,
) -> Reply<Vec<Signature>> {
    let (session, targets) = (&peer.session, &expansion.targets);
    let sets = spent.sets().iter().map(Into::into).collect();
    let presignatures = spent.open(key.share()?).await?;
    let asked = weight.run(|| ask(key.info.spec, presignatures, targets, &mut rng())).await;
    let (pending, question) = session.judge("signing", asked).await?;

    session.check_may_sign(authorised).await?;
    let request = v1::CosignRequest {
        request: Some(message.clone()),
        presignatures: sets,
        message: question.into_bytes(),
        protocol_version: VERSION,
    };
    let answer = peer.call(|mut stub| async move { stub.cosign(request).await }).await?;
    let finished = weight.run(|| pending.finish(&answer.message, &mut rng())).await;
    let signatures = session.judge("signing", finished).await?;
    session.check_may_sign(authorised).await.map(|()| signatures)
}
