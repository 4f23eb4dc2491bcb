//! Background presigning at P1. Several lanes keep every core busy while messages travel, and each
//! scheme has its own, so that no key waits for a slower kind.

use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::join_all;
use twinsign_core::api::Name;
use twinsign_core::key::Scheme;

use super::lane::Lane;
use super::supply::Supply;
use crate::Reply;
use crate::compute::cores;
use crate::link::PeerConnection;

const SWEEP_PAGE: u32 = 256;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(200);

/// Runs until dropped. A lane that fails leaves the link up, because signing may still work.
pub async fn run(supply: &Supply, peer: PeerConnection) {
    let schemes = Scheme::all().flat_map(|scheme| std::iter::repeat_n(scheme, lane_count(scheme)));
    let lanes = join_all(schemes.map(|scheme| keep_lane_open(supply, &peer, scheme)));
    let sweep = sweep(supply, &peer).inspect_err(|cause| {
        tracing::error!("cannot go through the keys: {}", cause.message());
    });
    drop(tokio::join!(lanes, sweep));
}

/// A slow lane is nearly always computing, and may cost a key of its own, so fewer will do.
fn lane_count(scheme: Scheme) -> usize {
    cores().clamp(2, 8) * if scheme.mta.is_slow() { 1 } else { 2 }
}

/// Tops up every key once, since a pool may have been dropped while the link was down. With a third
/// party, keys may also have changed meanwhile.
async fn sweep(supply: &Supply, peer: &PeerConnection) -> Reply<()> {
    let (session, mut after) = (&peer.session, String::new());
    loop {
        let mut rows = session.node.store.keys(&after, SWEEP_PAGE).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.info.name.to_string();
        rows.retain(|row| session.shares(&row.info));
        let in_doubt = rows.iter().filter(|row| row.info.parties.len() > 2);
        let differences =
            peer.compare(&in_doubt.map(|row| row.info.name.clone()).collect::<Vec<_>>()).await?;
        let is_lacking = |name: &Name| {
            differences
                .iter()
                .any(|theirs| theirs.key_name == name.as_str() && theirs.epoch.is_empty())
        };
        for name in rows.iter().filter(|row| row.confirmed).map(|row| &row.info.name) {
            match session.key(name).await {
                Ok(_) if is_lacking(name) => {}
                Ok(key) => supply.top_up(&key),
                Err(cause) => tracing::error!(key = %name, "cannot refill: {}", cause.message()),
            }
        }
        while supply.fast_backlog() > SWEEP_PAGE as usize {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

async fn keep_lane_open(supply: &Supply, peer: &PeerConnection, scheme: Scheme) {
    let mut refusals = 0;
    loop {
        let Err(cause) = Lane::work(supply, peer, scheme, &mut refusals).await;
        tracing::debug!("a refill stream ended: {}", cause.message());
        peer.doubt();
        tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
    }
}
