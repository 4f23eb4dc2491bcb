//! The `twinsign` command.

mod addresses;
mod audit;
mod bench;
mod enrol;
mod freeze;
mod hash_list;
mod key;
mod output;
mod payload;
mod progress;
mod renew;
mod sign;
mod status;
mod transaction;
mod verify;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::{CommandFactory, Parser, Subcommand};
use twinsign_client::config::Config;
use twinsign_client::gateway::Gateway;
use twinsign_client::{Client, logging, process};

use crate::output::Output;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Create keys and sign with twinsign.
#[derive(Parser)]
#[command(name = "twinsign", version)]
struct Cli {
    /// The client's config
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "TWINSIGN_CONFIG",
        default_value = "twinsign.toml"
    )]
    config: PathBuf,
    /// Reach the parties at this host, on the ports in the config
    #[arg(long, global = true, env = "TWINSIGN_HOST")]
    host: Option<String>,
    /// Print each result as one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// How long to keep trying after an error that a retry can help
    #[arg(
        long,
        global = true,
        value_name = "SECONDS",
        env = "TWINSIGN_RETRY_SECONDS",
        default_value_t = 10
    )]
    retry_seconds: u32,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create, import, show, refresh and retire keys
    #[command(subcommand)]
    Key(key::Command),
    /// Sign a hash, a file of hashes, a message, a transaction or a PSBT
    Sign(sign::Args),
    /// Check a signature
    Verify(verify::Args),
    /// Show every party on one screen, and exit with 0 only if signing works
    Status,
    /// Stop a key, a client or everything at each party directly. Only their operators can undo it
    Freeze(freeze::Args),
    /// List, export, verify and compare the parties' audit logs
    #[command(subcommand)]
    Audit(audit::Command),
    /// Measure latency and the sustained signing rate, with a key named bench-CURVE-KIND-MTA
    Bench(bench::Args),
    /// Serve grpcurl, plain generated stubs and AWS KMS clients, making approvals for them
    Gateway {
        /// Listen here, not where the config says
        #[arg(long, value_name = "IP:PORT")]
        listen: Option<SocketAddr>,
        /// Also speak AWS KMS here, whatever the config says
        #[arg(long, value_name = "IP:PORT")]
        kms: Option<SocketAddr>,
    },
    #[command(flatten)]
    Enrol(enrol::Command),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// What every command gets.
struct Context {
    config_file: PathBuf,
    host: Option<String>,
    retry_period: Duration,
    output: Output,
}

impl Context {
    fn config_file(&self) -> Result<&Path> {
        anyhow::ensure!(
            self.config_file.exists(),
            "there is no config at {}; pass --config FILE or set TWINSIGN_CONFIG. \
             `twinsign init` writes one, and so does `twinsignd init --local DIR`",
            self.config_file.display()
        );
        Ok(&self.config_file)
    }

    fn config(&self) -> Result<Config> {
        let mut config = Config::load(self.config_file()?)?;
        if let Some(host) = &self.host {
            for party in &mut config.parties {
                party.address = party.address.at_host(host).context("--host")?;
            }
        }
        Ok(config)
    }

    fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.config()?)?.with_retry_period(self.retry_period))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(cli: Cli) -> Result<()> {
    process::harden()?;
    logging::start(if matches!(cli.command, Command::Gateway { .. }) { "info" } else { "off" })?;
    let (retry_period, output) =
        (Duration::from_secs(cli.retry_seconds.into()), Output::new(cli.json));
    let context = Context { config_file: cli.config, host: cli.host, retry_period, output };
    match cli.command {
        Command::Key(command) => key::run(&context, command).await,
        Command::Sign(args) => sign::run(&context, args).await,
        Command::Verify(args) => verify::run(&context, args).await,
        Command::Status => status::run(&context).await,
        Command::Freeze(args) => freeze::run(&context, args).await,
        Command::Audit(command) => audit::run(&context, command).await,
        Command::Bench(args) => bench::run(&context, args).await,
        Command::Gateway { listen, kms } => gateway(&context, listen, kms).await,
        Command::Enrol(command) => enrol::run(&context, command),
        Command::Completions { shell } => Ok(process::print_completions(shell, Cli::command())?),
    }
}

async fn gateway(
    context: &Context,
    listen: Option<SocketAddr>,
    kms: Option<SocketAddr>,
) -> Result<()> {
    let config = context.config()?;
    let section = config.gateway.as_ref().context("the config has no [gateway] section")?;
    let kms = match kms.or(section.kms.as_ref().and_then(|kms| kms.listen)) {
        Some(address) => Some(process::listen(address).await?),
        None => None,
    };
    let kms_address = kms.as_ref().map(|listener| listener.local_addr()).transpose()?;
    let gateway = Gateway::new(&config, kms)?;
    let (address, shutdown) = (listen.unwrap_or(section.listen), process::shutdown_signal()?);
    let listener = process::listen(address).await?;
    context
        .output
        .record(serde_json::json!({ "listening": listener.local_addr()?, "kms": kms_address }))?;
    Ok(gateway.serve(listener, shutdown).await?)
}
