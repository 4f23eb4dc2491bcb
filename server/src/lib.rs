//! The twinsign daemon. One program plays either role: it is P1 toward each peer whose address is
//! in its config, and P2 toward the others.
//!
//! `api` turns gRPC into calls of `p1`, `p2` and `meeting`, which drive the protocols of `twinsign-core`
//! over `link`. They share a `node`: keys, pools, setups, request ids and freezes, all kept in `store`.

mod access;
mod admin_client;
mod admit;
mod api;
mod audit;
mod authorise;
mod backup;
mod compute;
pub mod config;
mod daemon;
mod freeze;
mod keyed_lock;
mod keys;
mod link;
mod meeting;
mod monitor;
mod node;
pub mod offline;
mod p1;
mod p2;
mod pair_setups;
mod peer;
mod policy;
mod pool;
mod recent;
mod reload;
mod requests;
mod seal;
mod session;
pub mod setup;
mod store;

pub use admin_client::AdminClient;
pub use daemon::Daemon;
pub use freeze::Scope;

/// The result of serving a request. The error is what the caller is told.
type Reply<T> = Result<T, tonic::Status>;

fn invalid(cause: twinsign_core::Invalid) -> tonic::Status {
    tonic::Status::invalid_argument(cause.to_string())
}
