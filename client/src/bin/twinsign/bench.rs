//! Measures a running pair through the client library, with every check on.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::value_parser;
use serde_json::json;
use tokio::task::JoinSet;
use twinsign_client::{Client, HashFunction, Item, KeyKind, KeySpec, Name, new_request_id};

use crate::Context;
use crate::key::SpecArgs;

const LATENCY_CALLS: u64 = 500;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    spec: SpecArgs,
    /// How long to keep up the load
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=86_400))]
    seconds: u64,
    /// Calls in flight [default: 128, or fewer for large batches and slow keys]
    #[arg(long, value_parser = value_parser!(u64).range(1..=1024))]
    concurrency: Option<u64>,
    /// Signatures in each call
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u64).range(1..=1024))]
    batch: u64,
}

#[derive(Clone)]
struct Caller {
    client: Client,
    key: Name,
    spec: KeySpec,
}

impl Caller {
    async fn timed_call(&self, batch: u64) -> Result<Duration> {
        let item = |_| match self.spec.kind {
            KeyKind::Hashes => Item::hash(rand::random()),
            KeyKind::Messages => Item::message(HashFunction::Sha256, rand::random::<[u8; 32]>()),
        };
        let (items, start) = ((0..batch).map(item).collect(), Instant::now());
        self.client.sign_batch(&self.key, items, new_request_id()).await?;
        Ok(start.elapsed())
    }

    async fn pool_depth(&self) -> Result<u64> {
        Ok(self.client.get_key(&self.key).await?.presignatures)
    }

    /// Waits for the refill to rest, and gives the depth that it reached.
    async fn settled_depth(&self) -> Result<u64> {
        let mut depth = self.pool_depth().await?;
        let pause = if self.spec.scheme.mta.is_slow() { 3000 } else { 300 };
        loop {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let before = std::mem::replace(&mut depth, self.pool_depth().await?);
            if depth <= before {
                return Ok(depth);
            }
        }
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let (client, spec) = (context.client()?, KeySpec::from(args.spec));
    let key = format!("bench-{}-{}-{}", spec.scheme.curve, spec.kind, spec.scheme.mta).parse()?;
    crate::key::ensure(&client, &key, spec).await?;
    let (caller, is_slow) = (Caller { client, key, spec }, spec.scheme.mta.is_slow());
    let items_in_flight = if is_slow { 32 } else { 2048 };
    let concurrency = args.concurrency.unwrap_or((items_in_flight / args.batch).clamp(1, 128));
    // Waits for any setup.
    caller.timed_call(1).await?;

    eprintln!("signing for {} s with {concurrency} calls in flight", args.seconds);
    let depth_before = caller.settled_depth().await?;
    let start = Instant::now();
    let mut callers = JoinSet::new();
    for _ in 0..concurrency {
        let caller = caller.clone();
        callers.spawn(async move {
            let mut latencies = Vec::new();
            while start.elapsed().as_secs() < args.seconds {
                latencies.push(caller.timed_call(args.batch).await?);
            }
            anyhow::Ok(latencies)
        });
    }
    let mut loaded = callers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let seconds = start.elapsed().as_secs_f64();
    let signatures = loaded.len() as u64 * args.batch;
    // Presignatures that were in stock before the clock started do not count.
    let from_stock = depth_before.saturating_sub(caller.pool_depth().await?);

    let depth = caller.settled_depth().await?;
    let calls = if is_slow { depth.min(LATENCY_CALLS) } else { LATENCY_CALLS };
    eprintln!("timing {calls} single calls, one at a time, from a full pool");
    let mut alone = Vec::new();
    for _ in 0..calls {
        alone.push(caller.timed_call(1).await?);
    }

    context.output.record(json!({
        "signatures_per_second": (signatures.saturating_sub(from_stock) as f64 / seconds).round() as u64,
        "p50_ms": percentile_ms(&mut alone, 50),
        "p99_ms": percentile_ms(&mut alone, 99),
        "loaded_p50_ms": percentile_ms(&mut loaded, 50),
        "loaded_p99_ms": percentile_ms(&mut loaded, 99),
        "signatures": signatures,
        "pool_at_start": depth_before,
        "concurrency": concurrency,
        "batch": args.batch,
    }))
}

fn percentile_ms(latencies: &mut [Duration], percent: usize) -> Option<f64> {
    latencies.sort_unstable();
    let rank = (latencies.len() * percent).div_ceil(100).checked_sub(1)?;
    Some(latencies[rank].as_micros() as f64 / 1000.0)
}
