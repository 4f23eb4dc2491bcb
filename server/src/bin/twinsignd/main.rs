//! The `twinsignd` command.

mod enrol;
mod init;
mod offline;
mod throwaway;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use twinsign_client::{logging, process};
use twinsign_server::config::{Config, Endpoint, Overrides};
use twinsign_server::{AdminClient, Daemon, Scope};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// One party of an ECDSA signer in which any two parties sign.
#[derive(Parser)]
#[command(name = "twinsignd", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start both daemons on loopback, create a key, sign, verify and exit
    Demo,
    /// Run a throwaway pair and gateway on free ports; prints one JSON line when ready
    Dev,
    /// Make one party's keys and config, or with --local those of every party and a client
    Init(init::Args),
    #[command(flatten)]
    Enrol(enrol::Command),
    /// Run one party
    Serve(ConfigArg),
    /// Exit with 0 only if the running daemon can do its part of a signature
    Health(ConfigArg),
    /// Have the running daemon take up its config now, and fail if any of it is not in effect
    Reload(ConfigArg),
    /// Make the running daemon refuse, until you unfreeze it
    Freeze {
        /// all, caps, key.NAME, peer.NAME or client.NAME
        scope: Scope,
        /// A note for whoever finds the freeze
        #[arg(long, default_value = "by the operator")]
        reason: String,
        #[command(flatten)]
        config: ConfigArg,
    },
    /// Lift a freeze
    Unfreeze {
        /// all, caps, key.NAME, peer.NAME or client.NAME
        scope: Scope,
        #[command(flatten)]
        config: ConfigArg,
    },
    /// List the running daemon's freezes, with their reasons
    Freezes(ConfigArg),
    /// Check backups against their public keys, and list them: key, party, epoch, state, public key
    CheckBackups(offline::Check),
    /// Bring back a party, or keys that it has lost, from its backups. The daemon must be stopped
    Restore(offline::Restore),
    /// Rebuild a private key from two parties' backups, with no daemon
    Recover(offline::Recover),
    /// Seal the database under a new master key. The daemon must be stopped
    RotateMasterKey(ConfigArg),
    /// Hand folders to another user. The image has no chown, and Docker makes bind mounts for root
    #[command(hide = true)]
    Chown { user: u32, folders: Vec<PathBuf> },
    /// Move the running daemon's older audit records to a new file
    ArchiveAudit {
        file: PathBuf,
        /// Leave the records of this many days in the database
        #[arg(long, value_name = "DAYS", default_value_t = 30)]
        keep_days: u32,
        #[command(flatten)]
        config: ConfigArg,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct ConfigArg {
    /// The daemon's config
    #[arg(long, value_name = "FILE", env = "TWINSIGND_CONFIG")]
    config: PathBuf,
}

impl ConfigArg {
    fn load(&self) -> Result<Config> {
        Config::load(&self.config, &Overrides::from_environment()?)
    }

    fn load_unpaired(&self) -> Result<Config> {
        Config::load_unpaired(&self.config, &Overrides::from_environment()?)
    }

    fn admin(&self) -> Result<AdminClient> {
        AdminClient::new(&Endpoint::load(&self.config, &Overrides::from_environment()?)?)
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Cli::parse().command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<()> {
    process::harden()?;
    match command {
        Command::Demo => throwaway::demo().await,
        Command::Dev => throwaway::dev().await,
        Command::Init(args) => init::run(args),
        Command::Enrol(command) => enrol::run(command),
        Command::Completions { shell } => Ok(process::print_completions(shell, Cli::command())?),
        Command::Serve(arg) => serve(&arg.load()?).await,
        Command::Reload(arg) => {
            let clients = arg.admin()?.reload().await?;
            print(format_args!("The config is in effect. Clients: [{}]", clients.join(", ")))
        }
        Command::Health(arg) => arg.admin()?.check_ready().await,
        Command::Freeze { scope, reason, config } => {
            let freeze = async { config.admin()?.freeze(&scope, reason).await };
            let peers = freeze
                .await
                .context("the freeze failed; a daemon that is stopped signs nothing either")?;
            print(format_args!("{scope} is frozen{}", reach_of_refusal(peers)))
        }
        Command::Unfreeze { scope, config } => {
            config.admin()?.unfreeze(&scope).await?;
            print(format_args!("{scope} is no longer frozen"))
        }
        Command::ArchiveAudit { file, keep_days, config } => {
            let (admin, config) = (config.admin()?, config.load()?);
            let time = process::unix_time().saturating_sub(86_400 * u64::from(keep_days)) + 1;
            match admin.archive_audit_log(&config, time, &file).await? {
                Some(span) => print(format_args!(
                    "moved records {} to {} to {}",
                    span.start.seq + 1,
                    span.end.seq,
                    file.display()
                )),
                None => print("no record is that old, so no file was written"),
            }
        }
        Command::CheckBackups(args) => offline::check(args),
        Command::Restore(args) => offline::restore(args).await,
        Command::Recover(args) => offline::recover(args),
        Command::RotateMasterKey(arg) => {
            twinsign_server::offline::rotate_master_key(&arg.load()?).await?;
            print(
                "The database is sealed under a new master key. Older copies of it need the old one.",
            )
        }
        Command::Chown { user, folders } => Ok(folders
            .iter()
            .try_for_each(|folder| std::os::unix::fs::lchown(folder, Some(user), Some(user)))?),
        Command::Freezes(arg) => {
            let freezes = arg.admin()?.freezes().await?;
            freezes
                .iter()
                .try_for_each(|freeze| print(format_args!("{}: {}", freeze.scope, freeze.reason)))
        }
    }
}

async fn serve(config: &Config) -> Result<()> {
    logging::start("info")?;
    let shutdown = process::shutdown_signal()?;
    // Operators send it out of habit. The daemon reloads by itself, and must not die of it.
    let _hangups = signal(SignalKind::hangup())?;
    let daemon = Daemon::open(config).await?;
    daemon.serve(process::listen(config.listen).await?, shutdown).await
}

/// What is left to do once this party refuses something.
fn reach_of_refusal(peers: usize) -> &'static str {
    if peers > 1 {
        " here. Any two other parties can still sign, so all but one must do the same"
    } else {
        ""
    }
}

/// Unlike `println!`, it does not panic on a closed pipe.
fn print(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}
