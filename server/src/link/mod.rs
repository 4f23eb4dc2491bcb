//! The connection between two daemons.

mod conversation;
mod dialer;
mod reconcile;

pub use conversation::Conversation;
pub use dialer::{Link, PeerConnection};

/// A full batch of OT multiplications is 2.1 MB, and a forwarded request at most 1.6 MB.
pub const MAX_MESSAGE_BYTES: usize = twinsign_client::transport::Limits::BYTES_PER_CALL;
