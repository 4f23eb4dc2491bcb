//! Three parties beside two, and how long a failover takes.

use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};

use crate::Deployment;
use crate::load::{Signer, bare_hash, compare, load};

#[tokio::main]
pub async fn measure() -> Result<()> {
    let (two, three) = (Deployment::for_turns(2, "")?, Deployment::for_turns(3, "")?);
    let (pair, trio) = (Signer::new(&two).await?, Signer::new(&three).await?);
    compare(&pair, &[("2-of-3", &trio, trio.signing(bare_hash))]).await?;
    drop((two, three));

    for (victim, role) in ["entry", "co-signer"].into_iter().enumerate() {
        for (signal, fate) in [(Signal::KILL, "dies"), (Signal::STOP, "falls silent")] {
            let mut slowest = Duration::ZERO;
            for phase in 0..5 {
                let deployment = Deployment::start(3)?;
                let Signer { client, key } = Signer::new(&deployment).await?;
                let call = Signer { client: client.with_retry_period(Duration::ZERO), key }
                    .signing(bare_hash);
                let strike = async {
                    // At each point of the heartbeat's cycle.
                    tokio::time::sleep(Duration::from_millis(1000 + 100 * phase)).await;
                    Ok(kill_process(Pid::from_child(&deployment.daemons[victim]), signal)?)
                };
                let (times, ()) =
                    tokio::try_join!(load(&call, 16, Duration::from_secs(2)), strike)?;
                slowest = times.into_iter().fold(slowest, Duration::max);
            }
            println!("the {role} {fate}: the slowest call in five runs took {slowest:.2?}");
        }
    }
    Ok(())
}
