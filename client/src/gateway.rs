//! Serves the signing API to callers with plain generated stubs. It adds the approvals and checks
//! the receipts and signatures for them, so it belongs beside their service, not beside a daemon.

use std::path::PathBuf;
use std::time::Duration;

use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use twinsign_core::api::SignRequest;
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_server::{SignerService, SignerServiceServer};

use crate::config::Config;
use crate::files::Snapshot;
use crate::transport::{Authority, Credentials, Gate, SIGNER_SERVICE, standard_routes};
use crate::{Client, Error, Key, Name, Path, new_request_id};

pub struct Gateway {
    client: Client,
    gate: Gate<Name>,
    config_file: PathBuf,
    credentials: Credentials,
    read: Snapshot,
    routes: Routes,
    health: HealthReporter,
}

/// The gateway's certificate, which is the client's own, and its callers.
struct Access {
    credentials: Result<Credentials, Error>,
    callers: Vec<(Authority, Name)>,
    read: Snapshot,
}

impl Access {
    fn load(config_file: &std::path::Path) -> Result<Self, Error> {
        let read = Snapshot::default().with([config_file]);
        let config = Config::load(config_file)?;
        let Config { tls, gateway, .. } = config.clone();
        let gateway =
            gateway.ok_or_else(|| Error::in_file(config_file, "there is no [gateway] section"))?;
        let read = read.with([&tls.certificate, &tls.key, &gateway.callers_ca]);
        let caller = |name: Name| Ok((Authority::load(&gateway.callers_ca, &name)?, name));
        let callers = gateway.callers.into_iter().map(caller).collect::<Result<_, Error>>()?;
        let credentials = config.authority().and_then(|_| Credentials::load(&tls));
        Ok(Self { credentials, callers, read })
    }
}

impl Gateway {
    pub fn new(config: &Config) -> Result<Self, Error> {
        let (client, config_file) = (Client::new(config)?, config.source.clone());
        let Access { credentials, callers, read } = Access::load(&config_file)?;
        let credentials = credentials?;
        let gate = Gate::new(&credentials, callers)?;
        let (routes, health) = standard_routes(&[SIGNER_SERVICE])?;
        let routes = routes.add_service(SignerServiceServer::new(Forwarder(client.clone())));
        Ok(Self { client, gate, config_file, credentials, read, routes, health })
    }

    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), tonic::transport::Error> {
        self.health.set_service_status(SIGNER_SERVICE, ServingStatus::NotServing).await;
        tokio::select! {
            () = follow_config(&self.gate, &self.config_file, self.credentials, self.read) => Ok(()),
            result = self.gate.clone().serve(listener, self.routes, shutdown) => result,
            () = mirror_health(&self.client, &self.health) => Ok(()),
        }
    }
}

async fn follow_config(
    gate: &Gate<Name>,
    config_file: &std::path::Path,
    mut credentials: Credentials,
    mut read: Snapshot,
) {
    let mut last_problem = None;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if read.is_current() {
            continue;
        }
        let applied = Access::load(config_file).and_then(|access| {
            // A bad renewal neither takes the gateway down nor holds back a revocation.
            let renewed = access.credentials.map(|new| credentials = new);
            gate.update(&credentials, access.callers)?;
            read = access.read;
            renewed
        });
        let problem = applied.err().map(|problem| problem.to_string());
        match &problem {
            None => tracing::info!("reloaded the certificate and the callers"),
            Some(reason) if problem != last_problem => tracing::error!(reason, "cannot reload"),
            Some(_) => {}
        }
        last_problem = problem;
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

struct Forwarder(Client);

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl SignerService for Forwarder {
    async fn create_key(
        &self,
        request: Request<v1::CreateKeyRequest>,
    ) -> Reply<v1::CreateKeyResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        let key = describe(&self.0.send_create(request).await?, &Path::default())?;
        Ok(Response::new(v1::CreateKeyResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn refresh_key(
        &self,
        request: Request<v1::RefreshKeyRequest>,
    ) -> Reply<v1::RefreshKeyResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        if request.from_epoch.is_empty() {
            request.from_epoch = self
                .0
                .get_key(&request.name.parse().map_err(Error::Invalid)?)
                .await?
                .info
                .epoch
                .0
                .into();
        }
        let key = describe(&self.0.send_refresh(request).await?, &Path::default())?;
        Ok(Response::new(v1::RefreshKeyResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn set_key_state(
        &self,
        request: Request<v1::SetKeyStateRequest>,
    ) -> Reply<v1::SetKeyStateResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        let key = describe(&self.0.send_state(request).await?, &Path::default())?;
        Ok(Response::new(v1::SetKeyStateResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn get_key(&self, request: Request<v1::GetKeyRequest>) -> Reply<v1::GetKeyResponse> {
        let request = request.into_inner();
        let name = request.name.parse().map_err(Error::Invalid)?;
        let path = request.path.parse().map_err(Error::Invalid)?;
        let key = describe(&self.0.get_key(&name).await?, &path)?;
        Ok(Response::new(v1::GetKeyResponse { key: Some(key), receipts: Vec::new() }))
    }

    async fn list_keys(
        &self,
        request: Request<v1::ListKeysRequest>,
    ) -> Reply<v1::ListKeysResponse> {
        let request = request.into_inner();
        let page = self.0.list_keys(&request.page_token, request.page_size).await?;
        let keys = page.keys.iter().map(|key| describe(key, &Path::default()));
        Ok(Response::new(v1::ListKeysResponse {
            keys: keys.collect::<Result<_, _>>()?,
            next_page_token: page.next_page_token,
            receipts: Vec::new(),
        }))
    }

    async fn sign(&self, request: Request<v1::SignRequest>) -> Reply<v1::SignResponse> {
        Ok(self.batch_sign(request.map(Into::into)).await?.map(Into::into))
    }

    async fn batch_sign(
        &self,
        request: Request<v1::BatchSignRequest>,
    ) -> Reply<v1::BatchSignResponse> {
        let mut request = request.into_inner();
        fill_in(&mut request.request_id);
        let request = SignRequest::try_from(&request).map_err(Error::Invalid)?;
        let (items, id) = (request.items().to_vec(), request.id().clone());
        let signed = self.0.sign_batch(request.key(), items, id).await?;
        let signatures =
            signed.iter().map(|each| v1::Signature::new(&each.digest, &each.signature));
        Ok(Response::new(v1::BatchSignResponse { signatures: signatures.collect() }))
    }

    async fn get_status(
        &self,
        request: Request<v1::GetStatusRequest>,
    ) -> Reply<v1::GetStatusResponse> {
        Ok(Response::new(self.0.send_status(request.into_inner()).await?))
    }
}

fn fill_in(request_id: &mut String) {
    if request_id.is_empty() {
        *request_id = new_request_id().to_string();
    }
}

fn describe(key: &Key, path: &Path) -> Result<v1::Key, Error> {
    let derived = key.info.derive(path)?;
    Ok(v1::Key {
        presignature_count: key.presignatures.cast_signed(),
        deletable_time_seconds: key.deletable_at.unwrap_or(0).cast_signed(),
        derived: Some(v1::DerivedKey {
            path: path.to_string(),
            public_key: derived.public_key().0.into(),
            xpub: derived.xpub().unwrap_or_default(),
            ethereum_address: derived.ethereum_address().unwrap_or_default(),
        }),
        ..(&key.info).into()
    })
}
