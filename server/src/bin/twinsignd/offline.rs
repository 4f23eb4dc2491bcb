//! The commands that take the operator's age identity.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use twinsign_client::encryption::Identities;
use twinsign_client::files;
use twinsign_core::api::{Name, parse_hex};
use twinsign_core::key::{KeyFormat, KeyInfo, Path};
use twinsign_server::config::Overrides;
use twinsign_server::offline::{self, Found, read_backups};

use crate::{ConfigArg, print};

#[derive(clap::Args)]
pub struct Backups {
    /// Backup files, or folders of them
    #[arg(required = true, value_name = "BACKUPS")]
    paths: Vec<PathBuf>,
    /// The age identity that they are encrypted to; repeat it for each party
    #[arg(long, required = true, value_name = "FILE")]
    identity: Vec<PathBuf>,
}

impl Backups {
    fn read(&self, only: Option<&Name>) -> Result<Found> {
        read_backups(&self.paths, &Identities::load(&self.identity)?, only)
    }
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    backups: Backups,
    /// Fail unless one of them is a share of this public key
    #[arg(long, value_name = "HEX")]
    public_key: Option<String>,
}

pub fn check(args: Check) -> Result<()> {
    let wanted = args.public_key.map(|text| parse_hex::<33>("a public key", &text)).transpose()?;
    let found = args.backups.read(None)?;
    for (_, backup) in &found.shares {
        let (party, key) = (&backup.label.party, &backup.label.key);
        print(format_args!(
            "{} {party} {} {} {}",
            key.name,
            key.epoch,
            key.state,
            hex::encode(key.public_key.0)
        ))?;
    }
    let has =
        |wanted| found.shares.iter().any(|(_, backup)| backup.label.key.public_key.0 == wanted);
    ensure!(wanted.is_none_or(has), "none of these is a share of that public key");
    eprintln!(
        "{} backups of shares and {} of a party's own files are sound",
        found.shares.len(),
        found.parties.len()
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct Restore {
    #[command(flatten)]
    backups: Backups,
    /// Also where the database holds the key in another epoch, or as deleted
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    config: ConfigArg,
}

pub async fn restore(args: Restore) -> Result<()> {
    let named = !args.backups.paths.iter().any(|path| path.is_dir());
    ensure!(
        named || !args.replace,
        "--replace takes the files of the keys to replace, not a folder"
    );
    let (overrides, found) = (Overrides::from_environment()?, args.backups.read(None)?);
    let restored = offline::restore(&args.config.config, &overrides, found, args.replace).await?;
    for offline::Restored { key, waiting, confirmed } in &restored {
        let KeyInfo { name, state, epoch, .. } = key;
        let or = match waiting {
            Some(next) => format!(", or in epoch {next} if another party is"),
            None if *confirmed => String::new(),
            None => ", if another party holds it too".into(),
        };
        print(format_args!("restored key {name}, {state} in epoch {epoch}{or}"))?;
    }
    eprintln!(
        "Restored {} keys. Take the identity off this host, then start the daemon.\nBackups hold no freezes: if guard_dir was lost, set them again.",
        restored.len()
    );
    Ok(())
}

#[derive(clap::Args)]
pub struct Recover {
    /// The key's name
    name: Name,
    #[command(flatten)]
    backups: Backups,
    /// A new file for the private key; - for stdout
    #[arg(long, value_name = "FILE")]
    output: PathBuf,
    #[arg(long, value_name = "hex|wif|xprv|pkcs8", default_value = "hex")]
    format: KeyFormat,
    /// Give the derived key at this path
    #[arg(long, default_value = "m")]
    path: Path,
}

pub fn recover(args: Recover) -> Result<()> {
    let (mut key, public_key) = offline::recover(
        &args.backups.read(Some(&args.name))?,
        &args.name,
        &args.path,
        args.format,
    )?;
    if args.output == std::path::Path::new("-") {
        print(&*key)?;
    } else {
        key.push('\n');
        files::write_new(&args.output, &key)?;
    }
    eprintln!(
        "Recovered the private key of {}. Whoever reads it can sign alone.",
        hex::encode(public_key.0)
    );
    Ok(())
}
