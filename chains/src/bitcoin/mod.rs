mod address;
mod psbt;
mod spending;

pub use self::address::{Addresses, Network, describe, fingerprint, script_of};
pub use self::psbt::{InputOutcome, Signable};
