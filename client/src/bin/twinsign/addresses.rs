//! `key show`: one key, or the addresses of a range of paths.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use twinsign_client::{BitcoinAddresses, BitcoinNetwork, Client, DerivedKey, Name, Path};
use twinsign_core::key::{Deriver, Parents};

use crate::key::describe_on;
use crate::output::{Output, write_lines};

const MAX_RANGE: u32 = 1_000_000;
const PAGE: usize = 1024;

#[derive(clap::Args)]
pub struct Args {
    name: Name,
    /// The derived key at this path, such as m/0/7. With a range, such as m/0/0-99, a line for
    /// each: path, public key, Ethereum address, and P2WPKH, P2SH-P2WPKH and P2PKH addresses
    #[arg(long, default_value = "m")]
    path: Paths,
    /// For the Bitcoin addresses
    #[arg(long, value_name = "bitcoin|testnet|signet|regtest", default_value = "bitcoin")]
    network: BitcoinNetwork,
    /// Print only the public key, as PEM
    #[arg(long, conflicts_with = "json")]
    pem: bool,
}

#[derive(Clone)]
enum Paths {
    One(Path),
    /// A parent, and its children's indexes.
    Range(Vec<u32>, RangeInclusive<u32>),
}

impl FromStr for Paths {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((first, last)) =
            text.rsplit_once('-').filter(|(first, _)| !first.is_empty() && !first.ends_with('/'))
        else {
            return Ok(Self::One(text.parse()?));
        };
        let (first, last): (Path, Path) = (first.parse()?, last.parse()?);
        let (Some((&first, parent)), &[last]) = (first.steps().split_last(), last.steps()) else {
            anyhow::bail!("only the last step may be a range, as in m/0/0-99");
        };
        ensure!(
            first <= last && last - first < MAX_RANGE,
            "a range must rise, and may have {MAX_RANGE} paths"
        );
        Ok(Self::Range(parent.into(), first..=last))
    }
}

pub async fn show(client: &Client, output: Output, args: Args) -> Result<()> {
    let key = client.get_key(&args.name).await?;
    let (parent, indexes) = match args.path {
        Paths::One(path) if args.pem => {
            let pem = key.info.derive(&path)?.pem().context("the public key is no point")?;
            return write_lines(pem.lines().map(Into::into));
        }
        Paths::One(path) => return output.record(describe_on(&key, &path, args.network)?),
        Paths::Range(parent, indexes) => (parent, indexes),
    };
    ensure!(!args.pem, "--pem takes one path");
    let parents = Parents::default();
    let mut deriver = Deriver::remembering(&key.info, &parents);
    let mut row = |index| {
        let path =
            Path::from_steps([&parent[..], &[index]].concat()).context("the path is too long")?;
        let derived = deriver.derive(&path)?;
        let mut row = json!({ "path": path, "public_key": derived.public_key() });
        add_addresses(&mut row, &derived, args.network);
        anyhow::Ok(row)
    };
    let columns = [
        "path",
        "public_key",
        "ethereum_address",
        "bitcoin_p2wpkh",
        "bitcoin_p2sh_p2wpkh",
        "bitcoin_p2pkh",
    ];
    for start in indexes.clone().step_by(PAGE) {
        output.rows(
            (start..=*indexes.end()).take(PAGE).map(&mut row).collect::<Result<Vec<_>>>()?,
            &columns,
        )?;
    }
    Ok(())
}

pub fn add_addresses(record: &mut Value, key: &DerivedKey, network: BitcoinNetwork) {
    if let Some((ethereum, bitcoin)) =
        key.ethereum_address().zip(BitcoinAddresses::of(key, network))
    {
        record["ethereum_address"] = ethereum.into();
        record["bitcoin_p2wpkh"] = bitcoin.p2wpkh.into();
        record["bitcoin_p2sh_p2wpkh"] = bitcoin.p2sh_p2wpkh.into();
        record["bitcoin_p2pkh"] = bitcoin.p2pkh.into();
    }
}
