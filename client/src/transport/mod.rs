//! gRPC over mutual TLS 1.3, for clients, daemons and the gateway.
//!
//! No authority is trusted for everyone. Each party and client is pinned by its CA and a name, so a
//! CA can speak only for those whose entries list it.

mod accept;
mod budget;
mod channel;
mod connect;
mod credentials;
mod roster;
mod standard;
mod verifier;

pub use accept::Gate;
pub use budget::{Limits, OnRecord, Overloads, Principal};
pub use channel::Channel;
pub use connect::{Address, Impostor, Remote};
pub(crate) use credentials::dns_name;
pub use credentials::{Authority, Credentials};
pub use roster::MAX_CONNECTIONS_PER_CALLER;
pub use standard::{SIGNER_SERVICE, standard_routes};

use std::time::Duration;

const ALPN_H2: &[u8] = b"h2";

/// Wide enough that a batch of presignatures needs no round trip for flow control.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const FRAME_SIZE: u32 = 256 << 10;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(20);
