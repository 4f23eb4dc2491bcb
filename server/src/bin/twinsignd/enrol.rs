//! The commands that work on a party's config and certificates.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::value_parser;
use twinsign_client::enrol::{CERTIFICATE_DAYS, Card, Fingerprint, PartyCards};
use twinsign_client::process::date;
use twinsign_client::transport::Credentials;
use twinsign_core::api::Name;
use twinsign_server::setup::{self, NewGrant};

use crate::{ConfigArg, print, reach_of_refusal};

const IN_EFFECT: &str =
    "A running daemon takes it up within a second, and `twinsignd reload` confirms that.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check the config and every file that it names, and change nothing
    Check(ConfigArg),
    /// Print this party's public card, and on stderr its fingerprint
    Card(ConfigArg),
    /// Pin the other parties, from their cards
    Pair {
        #[command(flatten)]
        cards: PartyCards,
        #[command(flatten)]
        config: ConfigArg,
    },
    /// Enrol and revoke clients
    #[command(subcommand)]
    Client(ClientCommand),
    /// Replace this party's TLS key and certificate, with no downtime
    RenewCertificate {
        #[arg(long, default_value_t = CERTIFICATE_DAYS, value_parser = value_parser!(u16).range(1..=3650))]
        days: u16,
        /// After a leak: replace the CA too. Each peer and client must then pin the new card
        #[arg(long)]
        new_ca: bool,
        #[command(flatten)]
        config: ConfigArg,
    },
}

#[derive(clap::Subcommand)]
pub enum ClientCommand {
    /// Enrol a client from its card, or replace its grants
    Add {
        #[command(flatten)]
        card: CardArgs,
        /// Key names, prefixes such as 'hot-*', or '*'
        #[arg(long, value_delimiter = ',', requires = "operations")]
        keys: Vec<String>,
        /// Any of create, import, sign, refresh, retire, read, audit and freeze
        #[arg(long, value_delimiter = ',', requires = "keys")]
        operations: Vec<String>,
    },
    /// Revoke a client, and close its connections
    Remove {
        name: Name,
        #[command(flatten)]
        config: ConfigArg,
    },
    /// List the clients in the config: name, identity key and grants
    List(ConfigArg),
}

#[derive(clap::Args)]
pub struct CardArgs {
    /// The card's file; - for stdin
    card: PathBuf,
    /// As the card's owner told it to you, by another way than the card came
    #[arg(long)]
    fingerprint: Fingerprint,
    #[command(flatten)]
    config: ConfigArg,
}

impl CardArgs {
    fn read(&self) -> Result<Card> {
        Card::read(&self.card, &[self.fingerprint])
    }
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Check(arg) => check(&arg),
        Command::Card(arg) => setup::card_of(&arg.load_unpaired()?)?.print(),
        Command::Pair { cards, config } => {
            let before = config.load_unpaired()?;
            setup::pair(&before, &cards.read()?, &cards.pinning)?;
            let after = config.load()?;
            print(after.describe_roles())?;
            if before.peers.is_empty() || after.parties() == before.parties() {
                return Ok(());
            }
            print("Restart the daemon, which takes up a new party only when it starts.")
        }
        Command::Client(command) => client(command),
        Command::RenewCertificate { days, new_ca, config } => {
            let config = config.load_unpaired()?;
            let certificates = setup::certificates_of(&config);
            if new_ca { certificates.renew_with_new_ca(days) } else { certificates.renew(days) }?;
            let until = date(Credentials::load(&config.tls)?.expires_at()).unwrap_or_default();
            print(format_args!("The new certificate is valid until {until}.\n{IN_EFFECT}"))?;
            if new_ca {
                print("Each peer and client must now run `pair` with this party's new card.")?;
            }
            Ok(())
        }
    }
}

fn check(arg: &ConfigArg) -> Result<()> {
    let config = arg.load()?;
    let until = date(config.check_files()?).unwrap_or_default();
    print(format_args!("{} is valid.\n{}", config.source.display(), config.describe_roles()))?;
    print(format_args!("Its certificate is valid until {until}."))?;
    print(format_args!("Clients: {}.", config.clients.len()))?;
    let mut overridden = config.overrides.names().filter(|name| *name != "TWINSIGND_CONFIG");
    overridden.try_for_each(|name| print(format_args!("{name} overrides the file.")))
}

fn client(command: ClientCommand) -> Result<()> {
    // With a fault in another file, the daemon may take up only a part of the change.
    let confirm = |arg: &ConfigArg, done: String| {
        let broken =
            "the config is changed, but has another fault; mend that, then run `twinsignd reload`";
        arg.load()?.check_certificates().context(broken)?;
        print(format_args!("{done} {IN_EFFECT}"))
    };
    match command {
        ClientCommand::Add { card: args, keys, operations } => {
            let tidy = |texts: Vec<String>| texts.into_iter().map(|text| text.trim().to_owned());
            let operations = tidy(operations).map(|text| text.to_lowercase()).collect();
            let grant = NewGrant { keys: tidy(keys).collect(), operations };
            let (card, grant) = (args.read()?, Some(&grant).filter(|grant| !grant.keys.is_empty()));
            setup::add_client(&args.config.load()?, &card, grant)?;
            confirm(&args.config, format!("Enrolled {}.", card.name))
        }
        ClientCommand::Remove { name, config } => {
            let before = config.load()?;
            setup::remove_client(&before, &name)?;
            confirm(&config, format!("Revoked {name}{}.", reach_of_refusal(before.peers.len())))
        }
        ClientCommand::List(arg) => arg.load()?.clients.iter().try_for_each(|client| {
            let grants: Vec<_> = client.grants.iter().map(ToString::to_string).collect();
            let policies = match client.policies.len() {
                0 => String::new(),
                count => format!(", under {count} policies"),
            };
            print(format_args!(
                "{} {} {}{policies}",
                client.name,
                client.identity_key,
                grants.join("; ")
            ))
        }),
    }
}
