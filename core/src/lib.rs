//! The protocols of twinsign, free of I/O: time and randomness are inputs.
//!
//! - [`protocol`] is 2ECDSA between any two parties of a key, behind an interface of packed bytes.
//! - [`key`] is what anyone may know of a key: its details, derived keys and signatures.
//! - [`api`] is what a client and the parties sign for each other: approvals and receipts.
//! - [`math`] is the big-number arithmetic under the Paillier and CL multiplications.
//! - [`audit`] is the format of each party's log, and [`backup`] that of a share's backup.

pub mod api;
pub mod audit;
pub mod backup;
mod curve;
mod invalid;
pub mod key;
pub mod math;
pub mod protocol;
mod secret;
mod text_enum;

pub use invalid::{Invalid, printable};
pub use secret::Secret;

/// The source of every random value in this crate.
pub type Rng<'a> = &'a mut dyn rand::CryptoRng;

pub(crate) fn random_bytes<const N: usize>(rng: Rng) -> [u8; N] {
    let mut bytes = [0; N];
    rng.fill_bytes(&mut bytes);
    bytes
}
