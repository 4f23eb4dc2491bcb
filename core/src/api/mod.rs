//! What clients ask for, and the signed statements that pass between them and the parties.

mod approval;
mod epoch;
mod fields;
mod identity;
mod item;
mod name;
mod receipt;
mod request;
mod scope;
mod terms;

pub use approval::{Approval, ApprovalError, Fingerprint};
pub use epoch::Certificate;
pub use fields::Fields;
pub use identity::{Identity, IdentityKey};
pub use item::{HashFunction, Item, Payload, PayloadKind, Target, parse_hex};
pub use name::{Name, RequestId};
pub use receipt::{Receipt, ReceiptError, Statement};
pub use request::SignRequest;
pub use scope::Scope;
pub use terms::{Action, ImportTerms, ItemTerms, Newcomer, PublicShare, Terms};
