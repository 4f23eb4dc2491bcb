use anyhow::{Result, ensure};
use serde_json::json;
use twinsign_core::printable;

use crate::Context;

pub async fn run(context: &Context) -> Result<()> {
    let status = match context.client()?.status().await {
        Ok(status) => status,
        Err(error) => {
            context.output.record(json!({ "ready": false }))?;
            return Err(error.into());
        }
    };
    let peers = status.peers.iter().map(|p| json!({ "party": p.party, "connected": p.connected }));
    context.output.record(json!({
        "ready": status.ready,
        "party": status.party,
        "version": status.version,
        "peers": peers.collect::<Vec<_>>(),
        "keys": status.key_count,
        "presignatures": status.presignature_count,
    }))?;
    ensure!(status.ready, "signing does not work: {}", printable(&status.problem));
    Ok(())
}
