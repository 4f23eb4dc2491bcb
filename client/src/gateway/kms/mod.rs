//! The part of AWS KMS that signers use: its JSON 1.1 protocol over HTTP/1.1, with Signature Version 4.

mod access_keys;
mod fault;
mod listener;
mod operations;
pub mod sigv4;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use parking_lot::RwLock;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

pub use self::access_keys::AccessKeys;
use self::fault::Fault;
use crate::config::{self, Config};
use crate::files::Snapshot;
use crate::process::unix_time;
use crate::transport::Credentials;
use crate::{Client, Error, RequestId, new_request_id};

/// A message has 4,096 bytes at most.
const MAX_BODY_BYTES: usize = 32 << 10;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Kms {
    client: Client,
    /// As it was at the start.
    section: config::Kms,
    acceptor: RwLock<TlsAcceptor>,
    keys: RwLock<AccessKeys>,
}

impl Kms {
    pub fn new(
        client: Client,
        config: &Config,
        listener: &TcpListener,
        own: &Credentials,
    ) -> Result<Arc<Self>, Error> {
        let missing = || Error::in_file(&config.source, "there is no [gateway.kms] section");
        let section = section_of(config).ok_or_else(missing)?.clone();
        if section.plaintext
            && !listener.local_addr().is_ok_and(|address| address.ip().is_loopback())
        {
            return Err(Error::in_file(
                &config.source,
                "`plaintext` is only for a loopback address",
            ));
        }
        let (acceptor, keys) =
            (own.open_acceptor()?.into(), AccessKeys::load(&section.credentials)?.into());
        Ok(Arc::new(Self { client, section, acceptor, keys }))
    }

    pub fn renew(&self, own: &Credentials) -> Result<(), Error> {
        *self.acceptor.write() = own.open_acceptor()?;
        Ok(())
    }

    /// Apart from the gateway's other files, so that no fault in those holds back a revocation.
    /// A file that is gone or broken lets nobody in, and so does a config that no longer listens.
    pub async fn follow_access_keys(&self, config_file: &Path) {
        let (mut file, mut read) = (Some(self.section.credentials.clone()), None::<Snapshot>);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if read.as_ref().is_some_and(Snapshot::is_current) {
                continue;
            }
            let snapshot = Snapshot::default().with([config_file]);
            if let Ok(config) = Config::load(config_file) {
                file = self.keys_file(&config);
            }
            read = Some(snapshot.with(&file));
            let off = || Error::in_file(config_file, "KMS has been turned off");
            let keys = file.as_deref().ok_or_else(off).and_then(AccessKeys::load);
            let keys =
                keys.inspect_err(|reason| tracing::error!(%reason, "no KMS caller is let in"));
            *self.keys.write() = keys.unwrap_or_default();
        }
    }

    fn keys_file(&self, config: &Config) -> Option<PathBuf> {
        let is_on = |now: &&config::Kms| now.listen.is_some() || self.section.listen.is_none();
        section_of(config).filter(is_on).map(|now| now.credentials.clone())
    }

    /// The id in the answer is the one that the daemons log.
    async fn respond(&self, request: Request<Incoming>, is_known: &AtomicBool) -> Response<String> {
        let id = new_request_id();
        let (status, body) = match self.answer(request, &id, is_known).await {
            Ok(body) => (StatusCode::OK, body),
            Err(fault) => (fault.status(), fault.into_json()),
        };
        let mut response = Response::new(body.to_string());
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.1"));
        HeaderValue::from_str(id.as_str()).map(|id| headers.insert("x-amzn-requestid", id)).ok();
        response
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        id: &RequestId,
        is_known: &AtomicBool,
    ) -> Result<Value, Fault> {
        let (head, body) = request.into_parts();
        let body = timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
        let too_large = || {
            Fault::invalid(format!("the request is cut short, or is over {MAX_BODY_BYTES} bytes"))
        };
        let body = body.ok().and_then(Result::ok).ok_or_else(too_large)?.to_bytes();
        let verified = sigv4::verify(&head, &body, &self.keys.read(), unix_time());
        // Not above debug, or any stranger could fill the log.
        let (access_key, region) =
            verified.inspect_err(|fault| tracing::debug!(?fault, "refused a KMS caller"))?;
        is_known.store(true, Ordering::Relaxed);
        let target = head
            .headers
            .get(sigv4::TARGET)
            .and_then(|target| target.to_str().ok())
            .unwrap_or_default();
        let answer = operations::Call { client: &self.client, region, id }.run(target, &body).await;
        let (request_id, operation) = (id.as_str(), target.get(..40).unwrap_or(target));
        match &answer {
            Ok(_) => tracing::info!(request_id, access_key, operation, "answered a KMS call"),
            Err(fault) if fault.is_internal() => {
                tracing::error!(request_id, access_key, operation, ?fault, "a KMS call failed")
            }
            Err(fault) => {
                tracing::warn!(request_id, access_key, operation, ?fault, "refused a KMS call")
            }
        }
        answer
    }
}

fn section_of(config: &Config) -> Option<&config::Kms> {
    config.gateway.as_ref()?.kms.as_ref()
}
