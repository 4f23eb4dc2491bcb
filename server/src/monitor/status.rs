//! The answer to `GetStatus`.

use std::path::Path;

use twinsign_client::files;
use twinsign_client::process::unix_time_millis;
use twinsign_core::api::Name;
use twinsign_core::protocol::Role;
use twinsign_proto::v1;

use super::Monitor;
use crate::Reply;
use crate::access::Operation;
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::Key;
use crate::pool::PoolId;

const MAX_LISTED: usize = 100;

impl Monitor {
    /// It names only the keys that `client` may read, and never why something is frozen.
    pub async fn status(&self, client: &Client, key_limit: usize) -> Reply<v1::GetStatusResponse> {
        let node = &self.node;
        let readable = |name: &Name| client.may(Operation::Read, name);
        let visible = |mut missing: v1::MissingBackups| {
            missing.key_names.retain(|name| name.parse().is_ok_and(|name| readable(&name)));
            missing
        };
        let (missing_at_peer, problem) = match self.ask_peer().await {
            Ok(missing) => (missing, self.check_ready().await.err()),
            Err(problem) => (None, Some(problem)),
        };
        let peer = v1::PeerStatus {
            party: self.peer.to_string(),
            connected: self.connected(),
            missing_backups: missing_at_peer.map(visible),
            clock_skew_millis: node.peer_watch.skew_millis(),
        };
        let frozen = (node.freezes.list().await.into_keys())
            .filter(|scope| !matches!(scope, Scope::Key(name) if !readable(name)));
        let keys = node.keys.page("", key_limit.min(MAX_LISTED), readable).await?;
        Ok(v1::GetStatusResponse {
            party: node.me.name.to_string(),
            deployment: node.deployment.to_string(),
            identity_key: node.me.identity.as_bytes().into(),
            caller_identity_key: client.identity_key.as_bytes().into(),
            version: env!("CARGO_PKG_VERSION").into(),
            takes_requests: self.p1.is_some(),
            ready: problem.is_none(),
            problem: problem.map(|status| status.message().into()).unwrap_or_default(),
            peers: vec![peer],
            frozen_scopes: frozen.take(MAX_LISTED).map(|scope| scope.to_string()).collect(),
            key_count: node.store.confirmed_key_count().await?.cast_signed(),
            keys: keys.iter().map(|key| self.key_status(key)).collect(),
            presignature_count: node.pools.total_depth(self.role()) as i64,
            refill_per_second: node.activity.refill_per_second(),
            setups_in_progress: self.p1.iter().flat_map(|p1| p1.setups_in_progress()).collect(),
            last_signature_time_seconds: node.activity.last_signature.get(),
            certificate_expire_time_seconds: self.reloader.trust().own.expires_at().cast_signed(),
            missing_backups: Some(visible(node.backups.missing())),
            free_data_bytes: free_bytes(&node.data_dir),
            free_backup_bytes: free_bytes(node.backups.dir()),
            config_in_effect: self.reloader.is_in_effect(),
            time_millis: unix_time_millis(),
        })
    }

    pub(super) fn role(&self) -> Role {
        if self.p1.is_some() { Role::P1 } else { Role::P2 }
    }

    fn key_status(&self, key: &Key) -> v1::KeyStatus {
        let pool = PoolId { epoch: key.info.epoch, peer: self.peer.clone(), role: self.role() };
        v1::KeyStatus::new(&key.info, self.node.pools.depth(&pool))
    }
}

/// A folder that we cannot write to has no room.
pub(super) fn free_bytes(dir: &Path) -> i64 {
    let system = files::check_writable(dir).ok().and_then(|()| rustix::fs::statvfs(dir).ok());
    system.map_or(0, |system| system.f_bavail.saturating_mul(system.f_frsize) as i64)
}
