//! gRPC over mutual TLS 1.3, for clients, daemons and the gateway.
//!
//! No authority is shared: each party and client has a CA of its own, and the other side pins
//! it. So a caller is known by the CA that issued its certificate, never by a name inside it.

mod accept;
mod budget;
mod channel;
mod connect;
mod credentials;
mod standard;

pub use accept::{Gate, MAX_CONNECTIONS_PER_CALLER};
pub use budget::{Limits, OnRecord, Overloads, Principal};
pub use channel::Channel;
pub use connect::{Address, Remote};
pub use credentials::{Authority, Credentials};
pub use standard::{SIGNER_SERVICE, standard_routes};

use std::time::Duration;

const ALPN_H2: &[u8] = b"h2";

/// Wide enough that a batch of presignatures needs no round trip for flow control.
const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const FRAME_SIZE: u32 = 256 << 10;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(20);
