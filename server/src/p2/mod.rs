//! The co-signing role. It trusts nothing that P1 says about a client.

mod changes;
mod cosign;
mod epoch;
mod runs;

pub use changes::follow_state;
pub use cosign::cosign;
pub use epoch::key_in_epoch;
pub use runs::serve_runs;

use tonic::Status;
use twinsign_core::protocol::VERSION;

use crate::Reply;
use crate::session::Session;

pub fn check_version(session: &Session, theirs: u32) -> Reply<()> {
    if theirs == VERSION {
        return Ok(());
    }
    let (me, peer) = (&session.node.me.name, &session.peer.name);
    Err(Status::failed_precondition(format!(
        "{me} speaks protocol version {VERSION} and {peer} speaks version {theirs}; upgrade the older daemon"
    )))
}
