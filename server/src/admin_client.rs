//! How an operator reaches a running daemon: with that daemon's own credentials.

use std::io::{BufWriter, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tonic::{Code, Response, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use twinsign_client::Error;
use twinsign_client::audit::{Chain, Log, Span, read_export};
use twinsign_client::config::read_identity;
use twinsign_client::transport::{Authority, Channel, Credentials, Remote, SIGNER_SERVICE};
use twinsign_proto::v1;
use twinsign_proto::v1::admin_service_client::AdminServiceClient;

use crate::Scope;
use crate::config::{Config, Endpoint};
use twinsign_client::files;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct AdminClient {
    remote: Remote,
    channel: Channel,
}

impl AdminClient {
    pub fn new(config: &Endpoint) -> Result<Self> {
        let mut address = config.listen;
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        let (address, credentials) =
            (address.to_string().parse()?, Credentials::load(&config.tls)?);
        let authority =
            Authority::load(&config.ca, config.tls.name.as_ref().unwrap_or(&config.name))?;
        let remote = Remote::new(&config.name, &address, authority, credentials);
        Ok(Self { channel: remote.channel(), remote })
    }

    /// Passes if the daemon can do its part of a signature.
    pub async fn check_ready(&self) -> Result<()> {
        let request = HealthCheckRequest { service: SIGNER_SERVICE.into() };
        let health = self.call(HealthClient::new(self.channel.clone()).check(request)).await?;
        ensure!(
            health.status() == ServingStatus::Serving,
            "{} runs but cannot sign: its link is down, it is frozen, or a disk is full",
            self.remote.name()
        );
        Ok(())
    }

    /// Gives how many peers the daemon has.
    pub async fn freeze(&self, scope: &Scope, reason: String) -> Result<usize> {
        let request = v1::FreezeRequest { scope: scope.to_string(), reason };
        Ok(self.call(self.stub().freeze(request)).await?.peers.len())
    }

    pub async fn unfreeze(&self, scope: &Scope) -> Result<()> {
        self.call(self.stub().unfreeze(v1::UnfreezeRequest { scope: scope.to_string() }))
            .await
            .map(drop)
    }

    /// Gives the clients in effect.
    pub async fn reload(&self) -> Result<Vec<String>> {
        let start = Instant::now();
        loop {
            let reply = self.call(self.stub().reload(v1::ReloadRequest {})).await;
            // With a new CA on disk, we get in only once the daemon has taken it up by itself.
            let is_early = |error: &anyhow::Error| {
                error
                    .downcast_ref()
                    .is_some_and(|error: &Error| error.code() == Code::Unauthenticated)
            };
            if !reply.as_ref().is_err_and(is_early) || start.elapsed() > CALL_TIMEOUT {
                return Ok(reply?.clients);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn freezes(&self) -> Result<Vec<v1::Freeze>> {
        Ok(self.call(self.stub().list_freezes(v1::ListFreezesRequest {})).await?.freezes)
    }

    /// Moves the audit records from before `time` to a new file. Nothing is pruned until that file
    /// is on disk and has been read back and verified.
    pub async fn archive_audit_log(
        &self,
        config: &Config,
        time: u64,
        path: &Path,
    ) -> Result<Option<Span>> {
        let own = [(config.name.clone(), read_identity(&config.identity)?.public())];
        let cannot_write = || format!("cannot write {}", path.display());
        let mut file = BufWriter::new(
            files::private().create_new(true).open(path).with_context(cannot_write)?,
        );
        let mut log = Log::new(self.remote.clone(), &config.deployment, &own).before(time);
        let written = async {
            log.read(|page| {
                page.iter()
                    .try_for_each(|(line, _)| writeln!(file, "{line}").with_context(cannot_write))
            })
            .await?;
            let Some((_, checkpoint)) = log.finish() else { return Ok(false) };
            writeln!(file, "{checkpoint}")
                .and_then(|()| file.flush())
                .with_context(cannot_write)?;
            files::sync_new(file.get_ref(), path).with_context(cannot_write).map(|()| true)
        };
        let written = written.await;
        if !matches!(written, Ok(true)) {
            std::fs::remove_file(path)?;
            return written.map(|_| None);
        }

        let mut chain = Chain::new(&config.deployment, &own);
        read_export(&mut chain, path)?;
        let span = chain.span()?;
        let request = v1::PruneAuditLogRequest {
            through_seq: span.end.seq.cast_signed(),
            hash: span.end.hash.into(),
        };
        self.call(self.stub().prune_audit_log(request)).await?;
        Ok(Some(span))
    }

    fn stub(&self) -> AdminServiceClient<Channel> {
        AdminServiceClient::new(self.channel.clone())
    }

    async fn call<T>(&self, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
        let response = self.remote.within(CALL_TIMEOUT, call).await;
        Ok(response.map_err(Error::Rpc)?.into_inner())
    }
}
