use anyhow::{Result, ensure};
use serde_json::json;
use twinsign_core::printable;

use crate::Context;
use crate::progress::describe;

pub async fn run(context: &Context) -> Result<()> {
    let status = match context.client()?.status().await {
        Ok(status) => status,
        Err(error) => {
            context.output.record(json!({ "ready": false }))?;
            return Err(error.into());
        }
    };
    let peers = status.peers.iter().map(|p| json!({ "party": p.party, "connected": p.connected }));
    let own = [(&status.party, &status.missing_backups)].into_iter();
    let missing = own
        .chain(status.peers.iter().map(|peer| (&peer.party, &peer.missing_backups)))
        .filter_map(|(party, missing)| {
            let missing = missing.as_ref().filter(|missing| missing.count > 0)?;
            Some(json!({ "party": party, "count": missing.count, "keys": missing.key_names }))
        });
    context.output.record(json!({
        "ready": status.ready,
        "party": status.party,
        "version": status.version,
        "peers": peers.collect::<Vec<_>>(),
        "keys": status.key_count,
        "presignatures": status.presignature_count,
        "setups_in_progress": status.setups_in_progress.iter().map(describe).collect::<Vec<_>>(),
        "without_backup": missing.collect::<Vec<_>>(),
    }))?;
    ensure!(status.ready, "signing does not work: {}", printable(&status.problem));
    Ok(())
}
