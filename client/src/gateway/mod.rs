//! Serves the signing API to callers with plain generated stubs. It adds the approvals and checks
//! the receipts and signatures for them, so it belongs beside their service, not beside a daemon.

mod access;
mod forward;
pub mod kms;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use twinsign_proto::v1::signer_service_server::SignerServiceServer;

use self::access::{Access, follow_config};
use self::forward::Forwarder;
use self::kms::Kms;
use crate::config::Config;
use crate::files::Snapshot;
use crate::transport::{Credentials, Gate, SIGNER_SERVICE, standard_routes};
use crate::{Client, Error, Name};

pub struct Gateway {
    client: Client,
    gate: Gate<Name>,
    config_file: PathBuf,
    credentials: Credentials,
    read: Snapshot,
    routes: Routes,
    health: HealthReporter,
    kms: Option<(Arc<Kms>, TcpListener)>,
}

impl Gateway {
    /// With `kms_listener`, it speaks AWS KMS there.
    pub fn new(config: &Config, kms_listener: Option<TcpListener>) -> Result<Self, Error> {
        let (client, config_file) = (Client::new(config)?, config.source.clone());
        let Access { credentials, callers, read } = Access::load(&config_file)?;
        let credentials = credentials?;
        let speak_kms = |listener| {
            Ok::<_, Error>((Kms::new(client.clone(), config, &listener, &credentials)?, listener))
        };
        let kms = kms_listener.map(speak_kms).transpose()?;
        let gate = Gate::new(&credentials, callers)?;
        let (routes, health) = standard_routes(&[SIGNER_SERVICE])?;
        let routes = routes.add_service(SignerServiceServer::new(Forwarder(client.clone())));
        Ok(Self { client, gate, config_file, credentials, read, routes, health, kms })
    }

    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), tonic::transport::Error> {
        self.health.set_service_status(SIGNER_SERVICE, ServingStatus::NotServing).await;
        let (kms, kms_listener) = self.kms.unzip();
        let (shutdown, kms_ref) = (shutdown.shared(), kms.as_deref());
        let serve_kms = async {
            if let Some((kms, listener)) = kms.clone().zip(kms_listener) {
                tokio::select! {
                    () = kms.clone().serve(listener, shutdown.clone()) => {}
                    () = kms.follow_access_keys(&self.config_file) => {}
                }
            }
        };
        let serve_grpc = self.gate.clone().serve(listener, self.routes, shutdown.clone());
        tokio::select! {
            () = follow_config(&self.gate, kms_ref, &self.config_file, self.credentials, self.read) => Ok(()),
            (result, ()) = async { tokio::join!(serve_grpc, serve_kms) } => result,
            () = mirror_health(&self.client, &self.health) => Ok(()),
        }
    }
}

async fn mirror_health(client: &Client, health: &HealthReporter) {
    loop {
        let ready = client.status().await.is_ok_and(|status| status.ready);
        let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        health.set_service_status(SIGNER_SERVICE, status).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
