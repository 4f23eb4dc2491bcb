//! Runs `twinsign bench` against two real daemons, and adds the CPU that all three processes
//! spent on each signature. V is one k256 ECDSA verification in the same run. Linux only.

mod custody;
mod deployment;
mod gateway;
mod load;
mod parties;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use k256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use k256::ecdsa::{Signature, SigningKey};
use serde_json::Value;
use twinsign_client::{Client, Item, KeySpec, MtaId, Scheme, new_request_id};

use self::deployment::Deployment;

const TWINSIGND: &str = env!("CARGO_BIN_EXE_twinsignd");
/// Linux reports CPU time in hundredths of a second.
const MICROS_PER_TICK: f64 = 10_000.0;

/// User and system time: the process's own, or that of its finished children.
fn cpu_micros(pid: u32, of_children: bool) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    let ticks = fields.skip(if of_children { 13 } else { 11 }).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? * MICROS_PER_TICK)
}

fn one_verification_micros() -> Result<f64> {
    const COUNT: u32 = 4000;
    let (key, hash) =
        (SigningKey::from_slice(&rand::random::<[u8; 32]>())?, rand::random::<[u8; 32]>());
    let (signature, start): (Signature, _) = (key.sign_prehash(&hash)?, Instant::now());
    for _ in 0..COUNT {
        key.verifying_key().verify_prehash(std::hint::black_box(&hash), &signature)?;
    }
    Ok((start.elapsed() / COUNT).as_secs_f64() * 1e6)
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}

/// Through the library, one at a time, each after the background work of the one before.
#[tokio::main]
async fn measure_changes(parties: usize) -> Result<()> {
    let pair = Deployment::start(parties)?;
    let client = Client::from_config_file(&pair.config)?;
    let settle = async |name| {
        while client.get_key(&name).await?.presignatures == 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
        anyhow::Ok(Instant::now())
    };
    let mut name =
        client.create_key(&"first".parse()?, KeySpec::default(), new_request_id()).await?.info.name;
    let (mut keygens, mut refreshes) = (Vec::new(), Vec::new());
    for index in 0..31 {
        let start = settle(name).await?;
        name = format!("key-{index}").parse()?;
        let key = client.create_key(&name, KeySpec::default(), new_request_id()).await?;
        keygens.push(start.elapsed());
        let start = settle(name.clone()).await?;
        client.refresh_key(&key.info, new_request_id()).await?;
        refreshes.push(start.elapsed());
    }
    for (what, mut times) in [("keygen", keygens), ("refresh", refreshes)] {
        times.sort();
        println!(
            "{what} among {parties}: median {:.1?}, slowest of 31 {:.1?}",
            times[15], times[30]
        );
    }
    Ok(())
}

/// How long a key's first signature takes on a new pair, and after a refresh. The search for
/// primes varies, so it takes five of each.
#[tokio::main]
async fn measure_first_signatures(mta: MtaId) -> Result<()> {
    let (name, scheme) = ("key".parse()?, Scheme { mta, ..Scheme::default() });
    let (mut created, mut refreshed) = (Vec::new(), Vec::new());
    for _ in 0..5 {
        let pair = Deployment::start(2)?;
        let client = Client::from_config_file(&pair.config)?.with_retry_period(Duration::MAX);
        let first_signature = async || {
            let start = Instant::now();
            client.sign(&name, Item::hash(rand::random()), new_request_id()).await?;
            anyhow::Ok(start.elapsed())
        };
        let spec = KeySpec { scheme, ..KeySpec::default() };
        let key = client.create_key(&name, spec, new_request_id()).await?;
        created.push(first_signature().await?);
        client.refresh_key(&key.info, new_request_id()).await?;
        refreshed.push(first_signature().await?);
    }
    for (after, mut times) in [("keygen", created), ("a refresh", refreshed)] {
        times.sort();
        let (median, slowest) = (times[2], times[4]);
        println!(
            "{mta}: first signature after {after}: median {median:.1?}, slowest {slowest:.1?}"
        );
    }
    Ok(())
}

fn measure(cli: &Path, mta: MtaId, signs: &str, batch: &str, v: f64) -> Result<()> {
    let Deployment { daemons, config, .. } = &Deployment::start(2)?;
    let client_before = cpu_micros(std::process::id(), true)?;
    let mut bench = Command::new(cli);
    bench.env("TWINSIGN_CONFIG", config);
    let report = run(bench.args([
        "--json",
        "bench",
        "--seconds",
        "20",
        "--signs",
        signs,
        "--batch",
        batch,
        "--mta",
        mta.as_str(),
    ]))?;
    let report: Value = serde_json::from_slice(&report)?;
    let figure = |name: &str| report[name].as_f64().with_context(|| format!("no {name}"));

    // Start-up, the latency calls and the pool left over are all charged to the signatures.
    let client = cpu_micros(std::process::id(), true)? - client_before;
    let totals = [client, cpu_micros(daemons[0].id(), false)?, cpu_micros(daemons[1].id(), false)?];
    let signatures = figure("signatures")?;
    let [client, p1, p2] = totals.map(|micros| micros / signatures);
    println!(
        "{:<13}{signs:<10}{batch:>6}{:>10}{:>9.2}{:>9.2}{client:>11.0}{p1:>8.0}{p2:>8.0}{:>9.1}",
        mta.as_str(),
        figure("signatures_per_second")?,
        figure("p50_ms")?,
        figure("p99_ms")?,
        (client + p1 + p2) / v
    );
    Ok(())
}

/// Cargo builds only this package's binary for a benchmark.
fn build_cli() -> Result<PathBuf> {
    run(Command::new(env!("CARGO")).args([
        "build",
        "--release",
        "--workspace",
        "--bin",
        "twinsign",
    ]))?;
    Ok(Path::new(TWINSIGND).with_file_name("twinsign"))
}

/// Takes the multiplications to measure, and by default the first. Or `parties` or `custody`, alone.
fn main() -> Result<()> {
    if env::args().any(|argument| argument == "parties") {
        parties::measure()?;
        return [3, 16].into_iter().try_for_each(measure_changes);
    }
    if env::args().any(|argument| argument == "custody") {
        return custody::measure(&build_cli()?);
    }
    let named = env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let mut mtas: Vec<MtaId> = named.map(|name| name.parse()).collect::<Result<_, _>>()?;
    if mtas.is_empty() {
        mtas.push(MtaId::Ot);
    }
    let (cli, v) = (build_cli()?, one_verification_micros()?);
    println!("V = {v:.1} µs. Latency is that of single calls, one at a time.\n");
    println!(
        "mta          signs      batch  a second   p50 ms   p99 ms  client µs   P1 µs   P2 µs   all, V"
    );
    for mta in mtas {
        let loads = [("hashes", "1"), ("hashes", "256"), ("messages", "1"), ("messages", "256")];
        for (signs, batch) in &loads[..if mta.is_slow() { 1 } else { loads.len() }] {
            measure(&cli, mta, signs, batch, v)?;
        }
        measure_first_signatures(mta)?;
    }
    measure_changes(2)
}
