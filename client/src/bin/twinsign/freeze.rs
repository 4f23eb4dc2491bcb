//! Freezes at each party directly, so that no party can keep it from another.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use serde_json::json;
use tonic::Code;
use twinsign_client::config::{Config, Party};
use twinsign_client::{Error, Scope};
use twinsign_core::printable;
use twinsign_core::protocol::Group;
use twinsign_proto::v1;
use twinsign_proto::v1::admin_service_client::AdminServiceClient;

use crate::Context;

const TIMEOUT: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Args {
    /// all, caps, key.NAME, client.NAME or peer.NAME
    scope: Scope,
    /// A note for the operators
    #[arg(long, default_value = "no reason was given")]
    reason: String,
}

/// Any two parties can sign, so it succeeds only if at most one is left that would.
pub async fn run(context: &Context, args: Args) -> Result<()> {
    let config = context.config()?;
    let results =
        join_all(config.parties.iter().map(|party| freeze_at(&config, party, &args))).await;
    let mut left: BTreeSet<_> = config.parties.iter().map(|party| party.name.to_string()).collect();
    // The deployment may have grown since this client was paired.
    left.extend(
        results
            .iter()
            .flatten()
            .flat_map(|peers| peers.iter().take(Group::MAX_LEN))
            .map(|peer| printable(peer)),
    );
    let (frozen, mut rows) = (results.iter().flatten().count(), Vec::new());
    for (Party { name, .. }, result) in config.parties.iter().zip(results) {
        let (is_stopped, outcome) = match result {
            _ if args.scope == Scope::Peer(name.clone()) => {
                (false, "is the one to be shut out".into())
            }
            Ok(_) => (true, "frozen".into()),
            // It cannot sign with a key, or for a client, that it does not have.
            Err(unknown) if unknown.code() == Code::NotFound => {
                (true, format!("not needed: {unknown}"))
            }
            Err(error) => (false, format!("NOT FROZEN: {error}")),
        };
        left.retain(|party| !is_stopped || party != name.as_str());
        rows.push(json!({ "party": name, "outcome": outcome }));
    }
    let left = Vec::from_iter(left);
    context.output.rows(rows, &["party", "outcome"])?;
    let (scope, names) = (&args.scope, left.join(", "));
    ensure!(frozen > 0, "no party has frozen {scope}");
    ensure!(
        left.len() < 2,
        "{scope} is not stopped: any two of {names} can still sign; their operators can run `twinsignd freeze {scope}`"
    );
    Ok(())
}

/// Gives its peers.
async fn freeze_at(config: &Config, party: &Party, args: &Args) -> Result<Vec<String>, Error> {
    let remote = config.remote(party)?;
    let request = v1::FreezeRequest { scope: args.scope.to_string(), reason: args.reason.clone() };
    let mut stub = AdminServiceClient::new(remote.channel());
    remote
        .within(TIMEOUT, stub.freeze(request))
        .await
        .map(|reply| reply.into_inner().peers)
        .map_err(Error::Rpc)
}
