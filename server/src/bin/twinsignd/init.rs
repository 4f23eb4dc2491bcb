use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::value_parser;
use twinsign_client::encryption::Recipient;
use twinsign_client::transport::Address;
use twinsign_server::setup::{Layout, PARTIES, Plan};

use crate::print;

const GATEWAY_OFFSET: u16 = 19;

#[derive(clap::Args)]
pub struct Args {
    /// Make both parties and the client here, in DIR/p1, DIR/p2 and DIR/client
    #[arg(long, value_name = "DIR")]
    local: PathBuf,
    /// How many parties share each key; only 2 is supported
    #[arg(long, value_name = "N", default_value_t = 2)]
    parties: usize,
    /// P1 listens here, P2 on the next port, and the gateway 19 above
    #[arg(long, value_name = "PORT", default_value_t = 7400, value_parser = value_parser!(u16).range(1..=65516))]
    base_port: u16,
    /// The parties' host names. They then listen on every interface, not only on loopback
    #[arg(long, value_name = "P1,P2", value_delimiter = ',')]
    hosts: Option<Vec<String>>,
    /// The age public key for each party's backups, or one for both. Without it, init makes
    /// identities for you to move off this machine
    #[arg(long, value_name = "P1,P2", value_delimiter = ',', env = "TWINSIGN_BACKUP_RECIPIENTS")]
    backup_recipients: Vec<String>,
    /// Succeed without a change if DIR already holds a whole setup
    #[arg(long)]
    if_missing: bool,
}

pub fn run(args: Args) -> Result<()> {
    ensure!(args.parties == PARTIES.len(), "keys are shared by exactly 2 parties");
    let layout = Layout(args.local);
    if args.if_missing && layout.is_complete() {
        return print(format_args!("{} is already set up", layout.0.display()));
    }
    let (port, backup_recipients) = (args.base_port, parse_recipients(&args.backup_recipients)?);
    let trial = backup_recipients.is_none();
    let hosts = args.hosts.map(parse_hosts).transpose()?;
    layout.create(&Plan {
        hosts,
        ports: [port, port + 1],
        gateway_port: port + GATEWAY_OFFSET,
        backup_recipients,
        throwaway: false,
    })?;

    if trial {
        eprintln!(
            "Move {} off this machine now, each file to its own safe place.\n\
             They open the backups: with both, anyone has your keys, and without them a lost disk loses them.\n",
            layout.trial_identities().display()
        );
    }
    let [p1, p2] = PARTIES.map(|party| layout.daemon_config(party));
    print(format_args!(
        "Wrote two parties and a client. Start each party, then create a key:

  twinsignd serve --config {}
  twinsignd serve --config {}
  twinsign --config {} key create treasury

Both shares are on this machine until you move one party's folder to another.",
        p1.display(),
        p2.display(),
        layout.client_config().display()
    ))
}

fn parse_hosts(hosts: Vec<String>) -> Result<[String; 2]> {
    for host in &hosts {
        let plain = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        ensure!(
            plain && !host.is_empty() && Address::try_from(format!("{host}:1")).is_ok(),
            "{host:?} is no host name or IPv4 address"
        );
    }
    hosts.try_into().map_err(|_| anyhow!("--hosts takes two names, such as --hosts p1,p2"))
}

fn parse_recipients(texts: &[String]) -> Result<Option<[Recipient; 2]>> {
    let given = texts.iter().filter(|text| !text.is_empty()).map(|text| text.parse());
    match &given.collect::<Result<Vec<Recipient>, _>>().context("--backup-recipients")?[..] {
        [] => Ok(None),
        [both] => Ok(Some([both.clone(), both.clone()])),
        [p1, p2] => Ok(Some([p1.clone(), p2.clone()])),
        _ => Err(anyhow!("--backup-recipients takes one key, or one for each party")),
    }
}
