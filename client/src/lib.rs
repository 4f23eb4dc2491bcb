//! The Rust client of twinsign. It approves each request with the client's identity, checks
//! that two parties vouch for each key, and checks each signature against that key.
//!
//! ```no_run
//! use twinsign_client::{Client, Item, KeySpec, new_request_id};
//!
//! # async fn example() -> Result<(), twinsign_client::Error> {
//! let client = Client::from_config_file("client/twinsign.toml")?;
//! let name = "treasury".parse()?;
//! client.create_key(&name, KeySpec::default(), new_request_id()).await?;
//!
//! let item = Item::hash([7; 32]).at("m/0/7".parse()?);
//! let signed = client.sign(&name, item, new_request_id()).await?;
//! println!("{:?}", signed.signature.der());
//! # Ok(())
//! # }
//! ```

pub mod audit;
mod client;
pub mod config;
pub mod encryption;
pub mod enrol;
mod error;
pub mod files;
pub mod gateway;
pub mod logging;
pub mod process;
pub mod transport;

pub use client::{
    APPROVAL_LIFETIME_SECONDS, Client, Key, KeyPage, Signed, SignedItems, new_request_id,
};
pub use error::{Error, code_name};
pub use twinsign_chains::{
    Addresses as BitcoinAddresses, InputOutcome, Network as BitcoinNetwork, Outcome,
};
pub use twinsign_core::api::{HashFunction, Item, Name, Payload, RequestId, Scope};
pub use twinsign_core::key::{
    CurveId, DerivedKey, KeyInfo, KeyKind, KeySpec, KeyState, MtaId, Origin, Path, PrivateKey,
    PublicKey, Scheme, Signature,
};
pub use twinsign_proto::v1::GetStatusResponse as Status;
