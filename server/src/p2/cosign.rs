//! The online step at P2.

use tonic::Status;
use twinsign_core::protocol::answer;
use twinsign_proto::{convert_all, v1};

use super::check_version;
use crate::admit::Signing;
use crate::compute::rng;
use crate::keys::other_epoch;
use crate::pool::Set;
use crate::session::Session;
use crate::{Reply, invalid};

/// Must not be cancelled, because it may have to freeze the peer.
pub async fn cosign(session: Session, mut request: v1::CosignRequest) -> Reply<v1::CosignResponse> {
    let message = request.request.take().unwrap_or_default();
    let result = answer_or_refuse(&session, &message, request).await;
    session.note_if_refused(message, result).await
}

async fn answer_or_refuse(
    session: &Session,
    message: &v1::BatchSignRequest,
    request: v1::CosignRequest,
) -> Reply<v1::CosignResponse> {
    let node = &session.node;
    check_version(session, request.protocol_version)?;
    let signing = node.admit(None, message).await?;
    let Signing { authorised, key, expansion, weight, .. } = &signing;
    let targets = &expansion.targets;
    session.check_shares(&key.info)?;

    let sets: Vec<Set> = convert_all("presignatures", request.presignatures).map_err(invalid)?;
    if sets.len() > targets.len() || sets.iter().map(Set::len).sum::<usize>() != targets.len() {
        return Err(Status::invalid_argument("name exactly one presignature for each signature"));
    }
    if let Some(set) = sets.iter().find(|set| set.epoch != key.info.epoch) {
        return Err(other_epoch(session, &key.info, &set.epoch.0));
    }
    let presignatures = node.pools.spend(&session.pool_of(key), &sets)?.open(key.share()?).await?;

    // The commit overlaps with the arithmetic, and the answer waits for both.
    let committed = node.commit_signing(&signing, &[])?;
    let question = &request.message;
    let answered =
        weight.run(|| answer(key.info.spec, presignatures, targets, question, &mut rng())).await;
    let answered = session.judge("signing", answered).await;
    committed.await?;
    let message = answered?.into_bytes();
    session.check_may_sign(authorised).await?;
    node.note_signed(&signing);
    Ok(v1::CosignResponse { message })
}
