use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use twinsign_client::encryption::Recipient;
use twinsign_client::transport::Address;
use twinsign_core::api::Name;
use twinsign_core::protocol::Group;
use twinsign_server::setup::{Layout, NewParty, Plan};

use crate::print;

const GATEWAY_OFFSET: u16 = 19;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Args {
    /// Make this one party, such as p1 or p2. The name that sorts first takes the requests
    #[arg(long, value_name = "NAME", group = "what", requires = "address")]
    party: Option<Name>,
    /// Where the other parties and the clients will reach it
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "local")]
    address: Option<Address>,
    /// Put it in DIR/NAME, and its backups in DIR/backups
    #[arg(long, default_value = ".", conflicts_with = "local")]
    dir: PathBuf,
    /// The age public key for its backups; with --local, one for all parties or one for each.
    /// Without it, init makes identities for you to move off this machine
    #[arg(
        long,
        alias = "backup-recipient",
        value_name = "KEYS",
        value_delimiter = ',',
        env = "TWINSIGN_BACKUP_RECIPIENTS"
    )]
    backup_recipients: Vec<String>,
    /// Make every party and the client here, in DIR/p1, DIR/p2 and so on, and DIR/client
    #[arg(long, value_name = "DIR", group = "what")]
    local: Option<PathBuf>,
    #[command(flatten, next_help_heading = "With --local")]
    local_args: LocalArgs,
}

#[derive(clap::Args)]
#[group(conflicts_with = "party")]
struct LocalArgs {
    /// How many parties share each key, from 2 to 16. Any two of them sign
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u8).range(2..=Group::MAX_LEN as i64))]
    parties: u8,
    /// p1 listens here and the others on the next ports, their metrics 10 above (for up to 9), and the gateway 19 above
    #[arg(long, value_name = "PORT", default_value_t = 7400, value_parser = value_parser!(u16).range(1..=65516))]
    base_port: u16,
    /// The parties' host names. They then listen on every interface, not only on loopback
    #[arg(long, value_name = "P1,P2,…", value_delimiter = ',')]
    hosts: Option<Vec<String>>,
    /// Succeed without a change if DIR already holds a whole setup
    #[arg(long)]
    if_missing: bool,
}

pub fn run(args: Args) -> Result<()> {
    match (args.local, args.party.zip(args.address)) {
        (Some(dir), _) => local(&Layout(dir), args.local_args, &args.backup_recipients),
        (None, Some((name, address))) => {
            ensure!(args.backup_recipients.len() < 2, "one party takes one backup recipient");
            let backup_recipient =
                parse_recipients(&args.backup_recipients, 1)?.and_then(|mut all| all.pop());
            party(
                &Layout(args.dir),
                &NewParty { name, address, backup_recipient, throwaway: false, has_metrics: true },
            )
        }
        (None, None) => bail!("give --party and --address, or --local"),
    }
}

fn party(layout: &Layout, party: &NewParty) -> Result<()> {
    let (config, name) = (layout.create_party(party)?, &party.name);
    layout.create_writable_folders(name)?;
    if party.backup_recipient.is_none() {
        warn_of_identities(layout);
    }
    print(format_args!(
        "Wrote party {name}. Swap cards with the other parties' operators, and read each other the fingerprints:

  export TWINSIGND_CONFIG={}
  twinsignd card > {name}.card
  twinsignd pair OTHER.card… --fingerprint …

Then start it: `twinsignd serve`, its container or its unit.",
        config.display()
    ))
}

fn warn_of_identities(layout: &Layout) {
    eprintln!(
        "Move what is in {} off this machine now, each file to its own safe place.\n\
         Each opens one party's backups: with two parties', anyone has your keys, and without them a lost disk loses the keys.\n",
        layout.trial_identities().display()
    );
}

fn local(layout: &Layout, args: LocalArgs, backup_recipients: &[String]) -> Result<()> {
    let count = usize::from(args.parties);
    let plan = Plan {
        hosts: args.hosts.map_or(Ok(Plan::loopback(count)), |hosts| parse_hosts(hosts, count))?,
        ports: (args.base_port..).take(count).collect(),
        gateway_port: args.base_port + GATEWAY_OFFSET,
        backup_recipients: parse_recipients(backup_recipients, count)?,
        throwaway: false,
    };
    if args.if_missing && layout.is_complete(&plan) {
        return print(format_args!("{} is already set up", layout.0.display()));
    }
    layout.create_local(&plan)?;
    if plan.backup_recipients.is_none() {
        warn_of_identities(layout);
    }
    print(format_args!(
        "Wrote {count} parties and a client. Start each party, then create a key:\n"
    ))?;
    for party in plan.names() {
        print(format_args!(
            "  twinsignd serve --config {}",
            layout.daemon_config(&party).display()
        ))?;
    }
    print(format_args!(
        "  twinsign --config {} key create treasury

Every share is on this machine. For separate hosts, run `init --party` on each.",
        layout.client_config().display()
    ))
}

fn parse_hosts(hosts: Vec<String>, parties: usize) -> Result<Vec<String>> {
    for host in &hosts {
        let plain = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        ensure!(
            plain && !host.is_empty() && Address::try_from(format!("{host}:1")).is_ok(),
            "{host:?} is no host name or IPv4 address"
        );
    }
    ensure!(
        hosts.len() == parties,
        "--hosts takes a name for each of the {parties} parties, such as p1,p2"
    );
    Ok(hosts)
}

fn parse_recipients(texts: &[String], parties: usize) -> Result<Option<Vec<Recipient>>> {
    let given = texts.iter().filter(|text| !text.is_empty()).map(|text| text.parse());
    match &given.collect::<Result<Vec<Recipient>, _>>().context("--backup-recipients")?[..] {
        [] => Ok(None),
        [for_all] => Ok(Some(vec![for_all.clone(); parties])),
        each if each.len() == parties => Ok(Some(each.into())),
        _ => bail!("--backup-recipients takes one key, or one for each party"),
    }
}
