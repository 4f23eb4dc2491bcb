//! What a client may sign with a key, by this daemon's own config.
//!
//! Every policy that names the key applies. A rule that cannot be evaluated refuses.

mod amount;
mod config;
mod judge;
mod ledger;
#[cfg(test)]
mod tests;

use tonic::Status;
use twinsign_chains::Expansion;
use twinsign_client::process::unix_time;
use twinsign_core::key::KeyInfo;

pub use self::config::Policy;
pub use self::ledger::{Ledger, MAX_WINDOW_MINUTES, Reservation, Totals};
use crate::Reply;
use crate::config::Client;
use crate::freeze::Scope;
use crate::node::Node;

/// The rule's place in the config, and what breaks it.
#[derive(Debug)]
struct Breach {
    rule: String,
    cause: String,
}

impl Node {
    /// Reserves what the request spends under any window, unless it `is_counted` already.
    pub async fn apply_policies(
        &self,
        client: &Client,
        key: &KeyInfo,
        expansion: &Expansion,
        is_counted: bool,
    ) -> Reply<Option<Reservation>> {
        let refusal = |Breach { rule, cause }| {
            let (party, client) = (&self.me.name, &client.name);
            Status::permission_denied(format!(
                "the policy of {party} for client {client} refuses, by rule {rule}: {cause}"
            ))
        };
        let charges = judge::judge(&client.policies, &key.name, expansion).map_err(refusal)?;
        if charges.is_empty() || is_counted {
            return Ok(None);
        }
        self.freezes.check(&[Scope::Caps]).await?;
        // Two parties count each signature, and either may be the one that cheats.
        let share = key.parties.len() - 1;
        let reserved =
            self.ledger.reserve((&client.name, &key.name), charges, share, unix_time() / 60);
        reserved.map(Some).map_err(refusal)
    }
}
