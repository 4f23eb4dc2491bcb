//! Ways to ask for one signature, and their rates beside each other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{BoxFuture, FutureExt, try_join_all};
use twinsign_client::{Client, Item, KeySpec, Name, new_request_id};

use crate::Deployment;

/// The machine's speed drifts, so the ways take many short turns.
const TURNS: usize = 15;
const TURN: Duration = Duration::from_secs(2);
pub const CALLERS: usize = 128;

/// It gets the caller's number.
pub type Call = Arc<dyn Fn(usize) -> BoxFuture<'static, Result<()>> + Send + Sync>;

#[derive(Clone)]
pub struct Signer {
    pub client: Client,
    pub key: Name,
}

impl Signer {
    pub async fn new(deployment: &Deployment) -> Result<Self> {
        let (client, key) = (Client::from_config_file(&deployment.config)?, "key".parse()?);
        client.create_key(&key, KeySpec::default(), new_request_id()).await?;
        Ok(Self { client, key })
    }

    pub fn signing(&self, item: fn() -> Item) -> Call {
        let signer = Arc::new(self.clone());
        Arc::new(move |_| {
            let signer = signer.clone();
            async move {
                Ok(signer
                    .client
                    .sign_items(&signer.key, vec![item()], new_request_id())
                    .await
                    .map(drop)?)
            }
            .boxed()
        })
    }

    /// Signatures a second, less those from stock. It returns once the refill rests.
    async fn turn(&self, call: &Call) -> Result<f64> {
        let depth = async || anyhow::Ok(self.client.get_key(&self.key).await?.presignatures as f64);
        let (before, start) = (depth().await?, Instant::now());
        let signatures = load(call, CALLERS, TURN).await?.len() as f64;
        let (seconds, mut now) = (start.elapsed().as_secs_f64(), depth().await?);
        let rate = (signatures - (before - now).max(0.0)) / seconds;
        loop {
            tokio::time::sleep(Duration::from_millis(200)).await;
            if std::mem::replace(&mut now, depth().await?) >= now {
                return Ok(rate);
            }
        }
    }
}

pub fn bare_hash() -> Item {
    Item::hash(rand::random())
}

/// Gives each call's duration.
pub async fn load(call: &Call, callers: usize, period: Duration) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let caller = |number| {
        let call = call.clone();
        tokio::spawn(async move {
            let mut times = Vec::new();
            while start.elapsed() < period {
                let sent = Instant::now();
                call(number).await?;
                times.push(sent.elapsed());
            }
            anyhow::Ok(times)
        })
    };
    Ok(try_join_all((0..callers).map(caller))
        .await?
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Prints each way's rate as a share of that of bare hashes through the library of `base`.
pub async fn compare(base: &Signer, ways: &[(&str, &Signer, Call)]) -> Result<()> {
    let mut ratios = vec![Vec::new(); ways.len()];
    for _ in 0..TURNS {
        let direct = base.turn(&base.signing(bare_hash)).await?;
        for ((_, signer, call), ratios) in ways.iter().zip(&mut ratios) {
            ratios.push(signer.turn(call).await? / direct);
        }
    }
    for ((way, ..), mut ratios) in ways.iter().zip(ratios) {
        ratios.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| ratios[quarter * TURNS / 4]);
        println!("{way}: {median:.3} times the rate; quartiles {low:.3} and {high:.3}");
    }
    Ok(())
}
