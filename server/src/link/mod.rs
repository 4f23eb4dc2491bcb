//! The connection between two daemons.

mod compare;
mod conversation;
mod dialer;
mod reconcile;

pub use compare::MAX_COMPARED;
pub use conversation::{Conversation, Frame};
pub use dialer::{GRACE, Link, PeerConnection};

/// A full batch of OT multiplications is 2.1 MB, and a forwarded request at most 1.6 MB.
pub const MAX_MESSAGE_BYTES: usize = twinsign_client::transport::Limits::BYTES_PER_CALL;
