//! Three parties beside two, and how long a failover takes.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process};
use twinsign_client::{Client, Item, KeySpec, Name, new_request_id};

use crate::Deployment;

/// The machine's speed drifts, so the two take many short turns.
const TURNS: usize = 15;
const TURN: Duration = Duration::from_secs(2);

async fn with_key(deployment: &Deployment) -> Result<(Client, Name)> {
    let (client, key) = (Client::from_config_file(&deployment.config)?, "key".parse()?);
    client.create_key(&key, KeySpec::default(), new_request_id()).await?;
    Ok((client, key))
}

/// Gives each call's duration.
async fn load(
    (client, key): &(Client, Name),
    callers: usize,
    period: Duration,
) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let call = |_| {
        let (client, key) = (client.clone(), key.clone());
        tokio::spawn(async move {
            let mut times = Vec::new();
            while start.elapsed() < period {
                let sent = Instant::now();
                client.sign(&key, Item::hash(rand::random()), new_request_id()).await?;
                times.push(sent.elapsed());
            }
            anyhow::Ok(times)
        })
    };
    Ok(try_join_all((0..callers).map(call))
        .await?
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Signatures a second, less those from stock. It returns once the refill rests.
async fn turn(signer: &(Client, Name)) -> Result<f64> {
    let depth = async || anyhow::Ok(signer.0.get_key(&signer.1).await?.presignatures as f64);
    let (before, start) = (depth().await?, Instant::now());
    let signatures = load(signer, 128, TURN).await?.len() as f64;
    let (seconds, mut now) = (start.elapsed().as_secs_f64(), depth().await?);
    let rate = (signatures - (before - now).max(0.0)) / seconds;
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        if std::mem::replace(&mut now, depth().await?) >= now {
            return Ok(rate);
        }
    }
}

#[tokio::main]
pub async fn measure() -> Result<()> {
    let (two, three) = (Deployment::start(2)?, Deployment::start(3)?);
    let (pair, trio, mut ratios) = (with_key(&two).await?, with_key(&three).await?, Vec::new());
    for _ in 0..TURNS {
        let of_two = turn(&pair).await?;
        ratios.push(turn(&trio).await? / of_two);
    }
    ratios.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| ratios[quarter * TURNS / 4]);
    println!(
        "2-of-3 signs at {median:.3} times the rate of 2-of-2; quartiles {low:.3} and {high:.3}"
    );
    drop((two, three));

    for (victim, role) in ["entry", "co-signer"].into_iter().enumerate() {
        for (signal, fate) in [(Signal::KILL, "dies"), (Signal::STOP, "falls silent")] {
            let mut slowest = Duration::ZERO;
            for phase in 0..5 {
                let deployment = Deployment::start(3)?;
                let (client, key) = with_key(&deployment).await?;
                let signer = (client.with_retry_period(Duration::ZERO), key);
                let strike = async {
                    // At each point of the heartbeat's cycle.
                    tokio::time::sleep(Duration::from_millis(1000 + 100 * phase)).await;
                    Ok(kill_process(Pid::from_child(&deployment.daemons[victim]), signal)?)
                };
                let (times, ()) =
                    tokio::try_join!(load(&signer, 16, Duration::from_secs(2)), strike)?;
                slowest = times.into_iter().fold(slowest, Duration::max);
            }
            println!("the {role} {fate}: the slowest call in five runs took {slowest:.2?}");
        }
    }
    Ok(())
}
