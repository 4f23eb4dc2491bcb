//! Puts a daemon together, runs it, and stops it.

use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use twinsign_client::transport::{
    Authority, Credentials, Gate, Remote, SIGNER_SERVICE, standard_routes,
};
use twinsign_core::protocol::{Party, Role};
use twinsign_proto::v1::admin_service_server::{self, AdminServiceServer};
use twinsign_proto::v1::audit_service_server::{self, AuditServiceServer};
use twinsign_proto::v1::peer_service_server::{self, PeerServiceServer};
use twinsign_proto::v1::signer_service_server::SignerServiceServer;

use crate::access::Caller;
use crate::api::{AdminApi, AuditApi, PeerApi, Readiness, SignerApi};
use crate::config::Config;
use crate::files;
use crate::link::MAX_MESSAGE_BYTES;
use crate::node::Node;
use crate::p1::P1;
use crate::session::Session;

/// Room for the largest request: 1 MiB of messages, and 1,024 of the longest paths.
const MAX_REQUEST_BYTES: usize = 2 << 20;
/// Under the 10 seconds that Docker allows before it kills.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Daemon {
    node: Arc<Node>,
    peer: Party,
    p1: Option<Arc<P1>>,
    gate: Gate<Caller>,
    _data_dir_lock: File,
}

impl Daemon {
    /// Checks the config's files and opens the store. Needs a multi-threaded Tokio runtime.
    pub async fn open(config: &Config) -> Result<Self> {
        let credentials = Credentials::load(&config.tls)?;
        let peer_config = config.peers.first().context("the config lists no peer")?;
        let peer_ca = Authority::load(&peer_config.ca)?;
        let peer = Party { name: peer_config.name.clone(), identity: peer_config.identity_key };

        let mut callers = vec![
            (Authority::load(&config.ca)?, Caller::Operator),
            (
                peer_ca.clone(),
                Caller::Peer { party: peer.clone().into(), clients: config.clients.len() },
            ),
        ];
        for client in &config.clients {
            callers.push((Authority::load(&client.ca)?, Caller::Client(Arc::new(client.clone()))));
        }
        let gate = Gate::new(&credentials, callers)?;

        let _data_dir_lock = lock_data_dir(config)?;
        let node = Arc::new(Node::open(config, gate.overloads()).await?);
        ensure!(peer.identity != node.me.identity, "the peer has this daemon's own identity key");
        let p1 = peer_config.address.as_ref().map(|address| {
            let remote = Remote::new(&peer.name, address, &peer_ca, &credentials)?;
            let session = Session { node: node.clone(), peer: peer.clone(), role: Role::P1 };
            anyhow::Ok(Arc::new(P1::new(session, remote, config.pool)))
        });
        Ok(Self { node, peer, p1: p1.transpose()?, gate, _data_dir_lock })
    }

    /// Serves until `shutdown`. Requests in flight then finish, with the refill still running.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<()> {
        let Self { node, peer, p1, gate, _data_dir_lock } = self;
        let stopping = CancellationToken::new();
        let readiness = Arc::new(Readiness::new(node.clone(), peer.name.clone(), p1.clone()));
        let signer_api =
            SignerApi { node: node.clone(), p1: p1.clone(), readiness: readiness.clone() };
        let peer_api =
            PeerApi::new(node.clone(), p1.is_none(), readiness.clone(), stopping.clone());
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
            .add_service(AdminServiceServer::new(AdminApi { node: node.clone(), peer: peer.name }));

        let backups = node.clone();
        let backups =
            AbortOnDropHandle::new(tokio::spawn(
                async move { backups.keep_backups_current().await },
            ));
        let mut link = AbortOnDropHandle::new(tokio::spawn(async move {
            match p1 {
                Some(p1) => p1.run().await,
                None => std::future::pending().await,
            }
        }));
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
            () = readiness.report(&health) => Ok(()),
            () = node.requests.forget_old_ones() => Ok(()),
            () = node.tend_audit_log() => Ok(()),
            () = node.store.keep_scrubbing() => Ok(()),
            () = overdue => Ok(()),
            _ = &mut link => Err(anyhow!("the peer link's task ended; start the daemon again")),
            result = drained => result,
        };
        drop((link, backups));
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
