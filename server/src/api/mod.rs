//! The gRPC services. Each method checks who is calling, and hands over to `p1` or `p2`.

mod admin;
mod audit;
mod peer;
mod signer;

pub use admin::AdminApi;
pub use audit::AuditApi;
pub use peer::PeerApi;
pub use signer::SignerApi;
