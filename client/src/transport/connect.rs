use std::error::Error as _;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, ClientConfig};
use tokio::io::AsyncBufReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::Status;
use tonic::transport::{Endpoint, Uri};
use twinsign_core::api::Name;
use twinsign_core::{Invalid, printable};

use super::credentials::provider;
use super::{ALPN_H2, Authority, Channel, Credentials};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// `host:port`.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    text: String,
    uri: Uri,
}

impl Address {
    /// Without the brackets of an IPv6 address.
    pub fn host(&self) -> &str {
        self.uri.host().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub fn port(&self) -> u16 {
        self.uri.port_u16().unwrap_or_default()
    }

    pub fn at_host(&self, host: &str) -> Result<Self, Invalid> {
        format!("{host}:{}", self.port()).try_into()
    }
}

impl TryFrom<String> for Address {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        let uri = Uri::builder().scheme("https").authority(&*text).path_and_query("/").build();
        match uri {
            Ok(uri)
                if uri.port_u16().is_some() && uri.host() != Some("") && !text.contains('@') =>
            {
                Ok(Self { text, uri })
            }
            _ => Err(Invalid::new("an address must be host:port, such as 127.0.0.1:7400")),
        }
    }
}

impl FromStr for Address {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Gives a party's authority and our own credentials as they are now, or `None` if it cannot.
type Source = dyn Fn() -> Option<(Authority, Credentials)> + Send + Sync;

/// A party that we call.
#[derive(Clone)]
pub struct Remote {
    name: Name,
    address: Address,
    last_good: Arc<Mutex<(Authority, Credentials)>>,
    source: Arc<Source>,
}

impl Remote {
    pub fn new(name: &Name, address: &Address, authority: Authority, own: Credentials) -> Self {
        let (last_good, source) = (Arc::new(Mutex::new((authority, own))), Arc::new(|| None));
        Self { name: name.clone(), address: address.clone(), last_good, source }
    }

    /// Each new connection asks `source`, so that certificates can change under a running program.
    pub fn following(
        self,
        source: impl Fn() -> Option<(Authority, Credentials)> + Send + Sync + 'static,
    ) -> Self {
        Self { source: Arc::new(source), ..self }
    }

    pub fn name(&self) -> &Name {
        &self.name
    }

    /// A connection of its own, opened on first use and again whenever it breaks.
    pub fn channel(&self) -> Channel {
        let remote = self.clone();
        Channel(
            Endpoint::from(self.address.uri.clone())
                .initial_stream_window_size(super::STREAM_WINDOW)
                .initial_connection_window_size(super::CONNECTION_WINDOW)
                .max_frame_size(super::FRAME_SIZE)
                .http2_keep_alive_interval(super::KEEPALIVE_INTERVAL)
                .keep_alive_timeout(super::KEEPALIVE_TIMEOUT)
                .connect_with_connector_lazy(tower::service_fn(move |_| {
                    let remote = remote.clone();
                    async move {
                        let stream = tokio::time::timeout(CONNECT_TIMEOUT, remote.open()).await;
                        let silent =
                            || io::Error::other(format!("timed out after {CONNECT_TIMEOUT:?}"));
                        stream.map_err(|_| silent())?.map(TokioIo::new)
                    }
                })),
        )
    }

    async fn open(&self) -> io::Result<TlsStream<TcpStream>> {
        let tcp = TcpStream::connect(&self.address.text).await?;
        tcp.set_nodelay(true)?;
        let (authority, connector) = self.connector().map_err(io::Error::other)?;
        let mut tls = connector.connect(ServerName::DnsName(authority.name.clone()), tcp).await?;
        // The handshake takes a wildcard too.
        let leaf = tls.get_ref().1.peer_certificates().and_then(<[_]>::first);
        if !leaf.is_some_and(|leaf| authority.is_named_in(leaf)) {
            return Err(io::Error::other(rustls::Error::from(CertificateError::NotValidForName)));
        }
        // In TLS 1.3 a refusal of our certificate comes after the handshake. Waiting for the
        // server's first bytes gets us its reason in place of a broken pipe.
        if tls.fill_buf().await?.is_empty() {
            return Err(io::Error::other(
                "it closed the connection, perhaps because we hold too many",
            ));
        }
        Ok(tls)
    }

    fn connector(&self) -> Result<(Authority, TlsConnector), rustls::Error> {
        let mut last_good = self.last_good.lock();
        if let Some(current) = (self.source)() {
            *last_good = current;
        }
        let (authority, credentials) = &*last_good;
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(authority.roots.clone())
            .with_client_cert_resolver(credentials.resolver());
        config.alpn_protocols = vec![ALPN_H2.into()];
        Ok((authority.clone(), Arc::new(config).into()))
    }

    /// Awaits a call to this party for up to `limit`. Errors name the party.
    pub async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        match tokio::time::timeout(limit, call).await {
            Ok(result) => result.map_err(|status| self.explain(status)),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "{} at {} timed out after {limit:?}",
                self.name, self.address
            ))),
        }
    }

    /// Keeps the code of the party's own refusal. A broken connection is `UNAVAILABLE`.
    pub fn explain(&self, status: Status) -> Status {
        let Self { name, address, .. } = self;
        let causes = || std::iter::successors(status.source(), |&cause| cause.source());
        let Some(root_cause) = causes().last() else {
            return Status::new(status.code(), format!("{name}: {}", printable(status.message())));
        };
        let tls =
            causes().find_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
        match tls {
            Some(tls) => {
                let cause = explain_tls(tls);
                let mut failure = Status::unauthenticated(format!(
                    "TLS with {name} at {address} failed: {cause}"
                ));
                if let rustls::Error::InvalidCertificate(_) = tls {
                    failure.set_source(Arc::new(Impostor));
                }
                failure
            }
            None => Status::unavailable(format!("cannot reach {name} at {address}: {root_cause}")),
        }
    }
}

/// Marks a failure in which whoever answered did not prove to be the party. So the party has not refused.
#[derive(Debug, thiserror::Error)]
#[error("not the party")]
pub struct Impostor;

impl Impostor {
    pub fn caused(failure: &Status) -> bool {
        failure.source().is_some_and(|source| source.is::<Self>())
    }
}

fn explain_tls(error: &rustls::Error) -> String {
    use rustls::Error::{AlertReceived, InvalidCertificate};
    match error {
        AlertReceived(AlertDescription::CertificateExpired) => {
            "it says that our certificate has expired or is not valid yet; renew it, or check the clocks".into()
        }
        AlertReceived(AlertDescription::UnknownCA | AlertDescription::DecryptError) => {
            "it does not know our CA; its operator must add us to its config".into()
        }
        AlertReceived(AlertDescription::AccessDenied) => {
            "it knows our CA, but not the name in our certificate; its operator must add us to its config".into()
        }
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "its certificate is not from the CA that our config pins for it".into()
        }
        InvalidCertificate(CertificateError::NotValidForName) => {
            "its certificate lacks the exact name that our config pins for it".into()
        }
        other => other.to_string(),
    }
}
