//! The answer to `GetStatus`.

use std::path::Path;
use std::sync::Arc;

use tonic::Code;
use twinsign_client::files;
use twinsign_client::process::unix_time_millis;
use twinsign_core::api::Name;
use twinsign_proto::v1;

use super::Monitor;
use crate::Reply;
use crate::access::Operation;
use crate::config::Client;
use crate::freeze::Scope;
use crate::keys::Key;
use crate::peer::Peer;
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
        let (choice, problem) = match self.ask_cosigner().await {
            Ok(choice) => (choice, None),
            Err(problem) => (None, Some(problem)),
        };
        let names_out_of_step = |peer: &Peer| {
            let names = peer.out_of_step.lock();
            names
                .iter()
                .filter(|name| readable(name))
                .take(MAX_LISTED)
                .map(Name::to_string)
                .collect()
        };
        let describe = |peer: &Arc<Peer>| v1::PeerStatus {
            party: peer.name.to_string(),
            connected: self.check_link(peer).is_ok(),
            missing_backups: (choice.clone().filter(|(name, _)| *name == peer.name))
                .and_then(|(_, missing)| missing.map(visible)),
            out_of_step_count: peer.keys_out_of_step() as i64,
            out_of_step_key_names: names_out_of_step(peer),
            clock_skew_millis: peer.watch.skew_millis(),
        };
        let oversees =
            [Operation::Audit, Operation::Freeze].iter().any(|&each| client.may_on_all_keys(each));
        let clients =
            node.clients.all().into_iter().filter(|each| oversees || each.name == client.name);
        let frozen = (node.freezes.list().await.into_keys())
            .filter(|scope| !matches!(scope, Scope::Key(name) if !readable(name)));
        let keys = node.keys.page("", key_limit.min(MAX_LISTED), |key| readable(&key.name)).await?;
        Ok(v1::GetStatusResponse {
            party: node.me.name.to_string(),
            deployment: node.deployment.to_string(),
            identity_key: node.me.identity.as_bytes().into(),
            caller_identity_key: client.identity_key.as_bytes().into(),
            version: env!("CARGO_PKG_VERSION").into(),
            takes_requests: !self.p1.cosigners.is_empty(),
            ready: problem.is_none(),
            refuses: problem
                .as_ref()
                .is_some_and(|problem| problem.code() == Code::FailedPrecondition),
            problem: problem.map(|status| status.message().into()).unwrap_or_default(),
            peers: node.peers.iter().map(describe).collect(),
            cosigner: choice.as_ref().map(|(name, _)| name.to_string()).unwrap_or_default(),
            lists_all_clients: oversees,
            clients: clients.map(|client| client_status(&client)).collect(),
            frozen_scopes: frozen.take(MAX_LISTED).map(|scope| scope.to_string()).collect(),
            key_count: node.store.confirmed_key_count().await?.cast_signed(),
            keys: keys.iter().map(|key| self.key_status(key)).collect(),
            presignature_count: node.pools.total_depth(&node.peers) as i64,
            refill_per_second: node.activity.refill_per_second(),
            setups_in_progress: self
                .p1
                .cosigners
                .iter()
                .flat_map(|each| each.setups_in_progress())
                .collect(),
            last_signature_time_seconds: node.activity.last_signature.get(),
            certificate_expire_time_seconds: self.reloader.trust().own.expires_at().cast_signed(),
            missing_backups: Some(visible(node.backups.missing())),
            free_data_bytes: free_bytes(&node.data_dir),
            free_backup_bytes: free_bytes(node.backups.dir()),
            config_in_effect: self.reloader.is_in_effect(),
            time_millis: unix_time_millis(),
        })
    }

    fn key_status(&self, key: &Key) -> v1::KeyStatus {
        let depth_with = |peer: &Arc<Peer>| {
            self.node.pools.depth(&PoolId {
                epoch: key.info.epoch,
                peer: peer.name.clone(),
                role: peer.role,
            })
        };
        v1::KeyStatus::new(&key.info, self.node.peers.iter().map(depth_with).sum())
    }
}

fn client_status(client: &Client) -> v1::ClientStatus {
    v1::ClientStatus {
        name: client.name.to_string(),
        identity_key: client.identity_key.as_bytes().into(),
        policy_hash: client.policy_hash(),
        grants: client.listed_grants().into_iter().collect(),
    }
}

/// A folder that we cannot write to has no room.
pub(super) fn free_bytes(dir: &Path) -> i64 {
    let system = files::check_writable(dir).ok().and_then(|()| rustix::fs::statvfs(dir).ok());
    system.map_or(0, |system| system.f_bavail.saturating_mul(system.f_frsize) as i64)
}
