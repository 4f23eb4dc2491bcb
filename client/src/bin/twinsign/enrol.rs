//! The commands that work on the client's own folder.

use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;
use serde_json::json;
use twinsign_client::Name;
use twinsign_client::config::Config;
use twinsign_client::enrol::{self, CERTIFICATE_DAYS, PartyCards};
use twinsign_client::process::date;
use twinsign_client::transport::Credentials;

use crate::Context;

const GATEWAY_PORT: u16 = 7419;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a new client's keys and config
    Init {
        /// What the parties will know it as
        name: Name,
        /// A new or empty folder [default: NAME]
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Print this client's public card, and on stderr its fingerprint
    Card,
    /// Pin the parties, from their cards
    Pair(PartyCards),
    /// Replace this client's TLS key and certificate. Nobody else has to do anything
    RenewCertificate {
        #[arg(long, default_value_t = CERTIFICATE_DAYS, value_parser = value_parser!(u16).range(1..=3650))]
        days: u16,
    },
}

pub fn run(context: &Context, command: Command) -> Result<()> {
    let own = || anyhow::Ok(Config::load_unpaired(context.config_file()?)?);
    match command {
        Command::Init { name, dir } => {
            let dir = dir.unwrap_or_else(|| name.as_str().into());
            let config = enrol::create_client(&dir, &name, GATEWAY_PORT)?;
            context.output.record(json!({ "config": config }))?;
            eprintln!(
                "
Next, send your card to each party's operator, and pin theirs:

  export TWINSIGN_CONFIG={}
  twinsign card > {name}.card
  twinsign pair p1.card p2.card --fingerprint … --fingerprint …",
                config.display()
            );
            Ok(())
        }
        Command::Card => enrol::card_of(&own()?)?.print(),
        Command::Pair(cards) => {
            enrol::pin_parties(&own()?, &cards.read()?, &cards.pinning)?;
            let config = context.config()?;
            let parties: Vec<_> = config.parties.iter().map(|party| &party.name).collect();
            context.output.record(json!({ "deployment": config.deployment, "parties": parties }))
        }
        Command::RenewCertificate { days } => {
            let config = own()?;
            enrol::renew_client(&config, days)?;
            let expires_at = date(Credentials::load(&config.tls)?.expires_at());
            context.output.record(json!({ "certificate_expires_at": expires_at }))
        }
    }
}
