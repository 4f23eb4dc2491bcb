//! Makes two parties' pools equal, by id. What only one of them has is dropped.

use std::collections::HashMap;
use std::time::Duration;

use twinsign_core::protocol::Role;
use twinsign_proto::{convert_all, v1};

use super::PeerConnection;
use crate::pool::Set;
use crate::{Reply, invalid};

const PAGE_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs before any signing or refill on a new connection. This is housekeeping: the witness
/// alone decides what is spent, so a peer that lies here only wastes presignatures.
pub(super) async fn reconcile(peer: &PeerConnection) -> Reply<()> {
    let (pools, name) = (&peer.session.node.pools, &peer.session.peer.name);
    let ours = pools.inventory(name, Role::P1);
    let mut unmatched: HashMap<_, _> = ours.iter().map(|set| (set.batch, set.members)).collect();

    let request = v1::ListPresignaturesRequest {};
    let mut pages =
        peer.call(|mut stub| async move { stub.list_presignatures(request).await }).await?;
    while let Some(page) = peer.within(PAGE_TIMEOUT, pages.message()).await? {
        let mut theirs: Vec<Set> =
            convert_all("presignatures", page.presignatures).map_err(invalid)?;
        for set in &mut theirs {
            if let Some(ours) = unmatched.get_mut(&set.batch) {
                (*ours, set.members) = (*ours & !set.members, set.members & !*ours);
            }
        }
        theirs.retain(|set| set.members != 0);
        peer.discard(&theirs).await?;
    }

    let only_ours = ours.iter().filter_map(|set| {
        unmatched
            .remove(&set.batch)
            .filter(|&members| members != 0)
            .map(|members| Set { members, ..*set })
    });
    pools.discard(name, Role::P1, &only_ours.collect::<Vec<_>>());
    Ok(())
}

impl PeerConnection {
    /// Asks P2 to drop its halves of these presignatures.
    pub async fn discard(&self, sets: &[Set]) -> Reply<()> {
        if sets.is_empty() {
            return Ok(());
        }
        let request = v1::DiscardPresignaturesRequest {
            presignatures: sets.iter().map(Into::into).collect(),
        };
        self.call(|mut stub| async move { stub.discard_presignatures(request).await })
            .await
            .map(drop)
    }
}
