//! The co-signing role. It trusts nothing that P1 says about a client.

mod cosign;
mod runs;

pub use cosign::cosign;
pub use runs::serve_runs;

use tonic::Status;
use twinsign_core::protocol::VERSION;
use twinsign_proto::v1;

use crate::Reply;
use crate::session::Session;

pub fn check_version(session: &Session, theirs: u32) -> Reply<()> {
    if theirs == VERSION {
        return Ok(());
    }
    let (me, peer) = (&session.node.me.name, &session.peer.name);
    // Not a refusal: during an upgrade, two other parties may still agree.
    Err(Status::unavailable(format!(
        "{me} speaks protocol version {VERSION} and {peer} speaks version {theirs}; upgrade the older daemon"
    )))
}

/// Must not be cancelled.
pub async fn follow_state(session: &Session, message: &v1::SetKeyStateRequest) -> Reply<()> {
    let node = &session.node;
    let (authorised, claim) = node.admit_change(None, message).await?;
    session.key(&authorised.terms().key).await?;
    let held = node.keys.lock_confirmed(&authorised.terms().key).await?;
    let new = node.plan_state(&held.1, &authorised).await?;
    node.change_state(&held, new, &authorised, Some(&claim)).await.map(drop)
}
