//! 2ECDSA (Xue, Au, Xie, Yuen and Cui, CCS 2021). `docs/protocol.md` says where we differ.
//!
//! The paper's signing steps are `reshare` (1 and 2), `nonce` (3) and `respond` (4). They are
//! generic over the curve and the multiplication. What this module exports is not: it passes
//! packed bytes, so callers do not know which scheme made a presignature. `group` makes and renews
//! the shares, any two of which sign.

mod abort;
mod group;
mod input_proof;
mod line;
mod mta;
mod nonce;
mod online;
mod opening;
mod pair_setup;
mod presign;
mod reshare;
mod respond;
mod run;
mod schnorr;
mod share;
mod step;
#[cfg(test)]
pub(crate) mod tests;
mod toss;
mod transcript;
mod wire;

pub use abort::{Abort, Check};
pub use group::{
    Fault, Gathering, Group, NewKey, Round, generate_key, give_shares, import_key, receive_share,
    refresh_key,
};
pub(crate) use line::index_of;
pub use online::{PendingSignatures, answer, ask};
pub use pair_setup::PairSetup;
pub use presign::{Batch, Presignature, Presigner};
pub use run::{Pair, Party, Role};
pub use share::{KeyShare, Sharing};
pub use step::{Awaiting, Next, Step};
pub use wire::Packed;
pub(crate) use wire::{Malformed, Reader, Wire, Writer, impl_wire_for_curve};

/// Raised with every change to a packed message, a presignature or the peer link.
pub const VERSION: u32 = 1;
