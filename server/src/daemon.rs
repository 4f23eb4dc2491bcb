//! Puts a daemon together, runs it, and stops it.

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use twinsign_client::process::listen;
use twinsign_client::transport::{Gate, SIGNER_SERVICE, standard_routes};
use twinsign_proto::v1::admin_service_server::{self, AdminServiceServer};
use twinsign_proto::v1::audit_service_server::{self, AuditServiceServer};
use twinsign_proto::v1::peer_service_server::{self, PeerServiceServer};
use twinsign_proto::v1::signer_service_server::SignerServiceServer;

use crate::access::Caller;
use crate::api::{AdminApi, AuditApi, PeerApi, SignerApi};
use crate::config::{Config, Own, Trust};
use crate::link::MAX_MESSAGE_BYTES;
use crate::monitor::Monitor;
use crate::node::Node;
use crate::p1::{Cosigner, P1};
use crate::reload::Reloader;
use crate::session::Session;
use twinsign_client::files;

/// Room for the largest request: 1 MiB of messages, and 1,024 of the longest paths.
const MAX_REQUEST_BYTES: usize = 2 << 20;
/// Under the 10 seconds that Docker allows before it kills.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Daemon {
    monitor: Arc<Monitor>,
    gate: Gate<Caller>,
    metrics: Option<TcpListener>,
    _data_dir_lock: File,
}

impl Daemon {
    /// Checks the config's files and opens the store. Needs a multi-threaded Tokio runtime.
    pub async fn open(config: &Config) -> Result<Self> {
        let trust = Trust::load(config, Own::load)?;
        // It starts anyway, so that the others can name the cause too, and a renewal needs no restart.
        if let Err(cause) = trust.own.check(config) {
            tracing::error!("{cause:#}");
        }
        let gate = Gate::new(&trust.own.credentials, trust.callers.clone())?;
        let _data_dir_lock = lock_data_dir(config)?;
        let node = Arc::new(Node::open(config, gate.overloads()).await?);
        let reloader = Arc::new(Reloader::new(node.clone(), gate.clone(), config, trust));

        let mut cosigners = Vec::new();
        for (peer, entry) in node.peers.iter().zip(config.peers_by_name()) {
            if let Some(address) = &entry.address {
                let (session, remote) = (
                    Session { node: node.clone(), peer: peer.clone() },
                    reloader.remote(&peer.name, address)?,
                );
                cosigners.push(Arc::new(Cosigner::new(session, remote, config.pool)));
            }
        }
        let p1 = Arc::new(P1 { node: node.clone(), cosigners });
        let metrics = match config.metrics {
            Some(metrics) => Some(listen(metrics.listen).await.context("[metrics]")?),
            None => None,
        };
        let monitor = Arc::new(Monitor { node, p1, reloader });
        Ok(Self { monitor, gate, metrics, _data_dir_lock })
    }

    /// Serves until `shutdown`. Requests in flight then finish, with the refill still running.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        let Self { monitor, gate, metrics, _data_dir_lock } = self;
        let (node, p1, reloader) =
            (monitor.node.clone(), monitor.p1.clone(), monitor.reloader.clone());
        let stopping = CancellationToken::new();
        let signer_api = SignerApi { node: node.clone(), p1: p1.clone(), monitor: monitor.clone() };
        let peer_api = PeerApi::new(p1.clone(), stopping.clone());
        let admin_api = AdminApi { node: node.clone(), reloader: reloader.clone() };
        let services = [
            SIGNER_SERVICE,
            admin_service_server::SERVICE_NAME,
            audit_service_server::SERVICE_NAME,
            peer_service_server::SERVICE_NAME,
        ];
        let (routes, health) = standard_routes(&services)?;
        let routes = routes
            .add_service(
                SignerServiceServer::new(signer_api).max_decoding_message_size(MAX_REQUEST_BYTES),
            )
            .add_service(
                PeerServiceServer::new(peer_api).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(AuditServiceServer::new(AuditApi(node.clone())))
            .add_service(AdminServiceServer::new(admin_api));

        // Each has a task of its own, and the daemon stops if one ends.
        let (mut chores, backups, monitored) = (JoinSet::new(), node.clone(), monitor.clone());
        chores.spawn(async move { backups.keep_backups_current().await });
        chores.spawn(async move { reloader.follow().await });
        if let Some(listener) = metrics {
            chores.spawn(async move { monitored.serve_http(listener).await });
        }
        for cosigner in p1.cosigners.clone() {
            chores.spawn(async move { cosigner.run().await });
        }
        chores.spawn(p1.follow_keys());
        tracing::info!(party = %node.me.name, address = %listener.local_addr()?, "serving");
        let overdue = async {
            shutdown.await;
            tracing::info!(party = %node.me.name, "shutting down");
            stopping.cancel();
            tokio::time::sleep(DRAIN_TIMEOUT).await;
            tracing::warn!("calls are still open after {DRAIN_TIMEOUT:?}; cutting them off");
        };
        let drained = async {
            gate.serve(listener, routes, stopping.cancelled()).await?;
            node.tasks.close();
            node.tasks.wait().await;
            anyhow::Ok(())
        };
        let result = tokio::select! {
            biased;
            () = monitor.report_health(&health) => Ok(()),
            () = node.requests.forget_old_ones() => Ok(()),
            () = node.tend_audit_log() => Ok(()),
            () = node.store.keep_scrubbing() => Ok(()),
            () = node.store.keep_probing() => Ok(()),
            () = overdue => Ok(()),
            Some(_) = chores.join_next() => Err(anyhow!("a background task ended; start the daemon again")),
            result = drained => result,
        };
        drop(chores);
        node.note_overloads().await;
        node.store.close().await;
        result
    }
}

pub(crate) fn lock_data_dir(config: &Config) -> Result<File> {
    files::ensure_private_dir(&config.data_dir)?;
    let directory = File::open(&config.data_dir)?;
    match directory.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("another twinsignd uses the data directory {}", config.data_dir.display())
        }
        locked => locked?,
    }
    Ok(directory)
}
