//! The co-signing role. It trusts nothing that P1 says about a client.

mod cosign;
mod runs;

pub use cosign::cosign;
pub use runs::serve_runs;

use tonic::Status;
use twinsign_core::protocol::{Epoch, VERSION};

use crate::Reply;
use crate::keys::Key;
use crate::node::Session;

/// Comes before any protocol check, so that a restored party is never taken for a cheat.
fn check_epoch(session: &Session, key: &Key, theirs: Epoch) -> Reply<()> {
    if theirs == key.epoch {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "the shares of key {} do not match: {} has epoch {theirs} and {} has epoch {}; \
         restore the backup that holds the other's epoch",
        key.info.name, session.peer.name, session.node.me.name, key.epoch
    )))
}

pub fn check_version(session: &Session, theirs: u32) -> Reply<()> {
    if theirs == VERSION {
        return Ok(());
    }
    let (me, peer) = (&session.node.me.name, &session.peer.name);
    Err(Status::failed_precondition(format!(
        "{me} speaks protocol version {VERSION} and {peer} speaks version {theirs}; upgrade the older daemon"
    )))
}
