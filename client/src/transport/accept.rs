use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use rustls::pki_types::UnixTime;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use super::budget::{Budget, Budgeted, Overloads, Principal};
use super::credentials::provider;
use super::{ALPN_H2, Authority, Credentials};
use crate::Error;

pub const MAX_CONNECTIONS_PER_CALLER: usize = 512;
const MAX_STREAMS_PER_CONNECTION: u32 = 4096;
const MAX_HANDSHAKES: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Lets in the holders of certain CAs, and knows each as a `T`.
pub struct Gate<T> {
    acceptor: TlsAcceptor,
    callers: Vec<KnownCaller<T>>,
    overloads: Overloads,
}

struct KnownCaller<T> {
    verifier: Arc<dyn ClientCertVerifier>,
    connections: Arc<Semaphore>,
    budget: Arc<Budget<T>>,
}

impl<T: Principal> Gate<T> {
    pub fn new(credentials: &Credentials, callers: Vec<(Authority, T)>) -> Result<Self, Error> {
        for (index, (authority, caller)) in callers.iter().enumerate() {
            if let Some((_, other)) = callers[..index].iter().find(|(ca, _)| ca.overlaps(authority))
            {
                let cause = format!("{other} and {caller} share a CA; give each one of its own");
                return Err(Error::Config(cause));
            }
        }
        let roots = callers.iter().flat_map(|(authority, _)| authority.0.roots.clone()).collect();
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(|cause| Error::Config(cause.to_string()))?
            .with_client_cert_verifier(verifier(Arc::new(RootCertStore { roots }))?)
            .with_cert_resolver(credentials.0.clone());
        config.alpn_protocols = vec![ALPN_H2.into()];
        // Every connection shows its certificate anew.
        config.send_tls13_tickets = 0;

        let overloads = Overloads::default();
        let known = |(authority, caller): (Authority, T)| {
            let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS_PER_CALLER));
            let budget = Arc::new(Budget::new(caller, &overloads));
            Ok(KnownCaller { verifier: verifier(authority.0)?, connections, budget })
        };
        let callers = callers.into_iter().map(known).collect::<Result<_, Error>>()?;
        Ok(Self { acceptor: Arc::new(config).into(), callers, overloads })
    }

    pub fn overloads(&self) -> Overloads {
        self.overloads.clone()
    }

    /// Serves until `shutdown`, then lets the calls in flight finish. Each request carries its
    /// caller's `T` as an extension.
    pub async fn serve(
        self,
        listener: TcpListener,
        routes: Routes,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), tonic::transport::Error> {
        let (connections, incoming) = mpsc::channel(1);
        // The listener closes as soon as the signal comes, so new callers are refused at once.
        let stop = async {
            tokio::select! {
                () = Arc::new(self).accept_all(listener, connections.clone()) => {}
                () = shutdown => {}
            }
        };
        Server::builder()
            .initial_stream_window_size(super::STREAM_WINDOW)
            .initial_connection_window_size(super::CONNECTION_WINDOW)
            .max_frame_size(super::FRAME_SIZE)
            .max_concurrent_streams(MAX_STREAMS_PER_CONNECTION)
            .http2_keepalive_interval(Some(super::KEEPALIVE_INTERVAL))
            .http2_keepalive_timeout(Some(super::KEEPALIVE_TIMEOUT))
            .layer(tower::layer::layer_fn(|routes| Budgeted(routes, PhantomData::<T>)))
            .add_routes(routes)
            .serve_with_incoming_shutdown(ReceiverStream::new(incoming), stop)
            .await
    }

    async fn accept_all(
        self: Arc<Self>,
        listener: TcpListener,
        connections: mpsc::Sender<io::Result<Connection<T>>>,
    ) {
        let mut handshakes = JoinSet::new();
        let mut oldest_first = VecDeque::<AbortHandle>::new();
        loop {
            let (tcp, from) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            while handshakes.try_join_next().is_some() {}
            oldest_first.retain(|handshake| !handshake.is_finished());
            // The oldest handshake makes way, so that silent strangers cannot hold the door.
            if oldest_first.len() == MAX_HANDSHAKES {
                oldest_first.pop_front().inspect(AbortHandle::abort);
            }
            let (gate, connections) = (self.clone(), connections.clone());
            oldest_first.push_back(handshakes.spawn(async move {
                match tokio::time::timeout(HANDSHAKE_TIMEOUT, gate.admit(tcp)).await {
                    Ok(Ok(connection)) => drop(connections.send(Ok(connection)).await),
                    Ok(Err(cause)) => tracing::debug!(%from, "refused a connection: {cause}"),
                    Err(_) => tracing::debug!(%from, "a TLS handshake timed out"),
                }
            }));
        }
    }

    async fn admit(&self, tcp: TcpStream) -> io::Result<Connection<T>> {
        tcp.set_nodelay(true)?;
        let mut stream = self.acceptor.accept(tcp).await?;
        let chain = stream.get_ref().1.peer_certificates().and_then(<[_]>::split_first);
        let issued = |known: &&KnownCaller<T>| {
            chain.is_some_and(|(leaf, rest)| {
                known.verifier.verify_client_cert(leaf, rest, UnixTime::now()).is_ok()
            })
        };
        let known = self.callers.iter().find(issued).ok_or(io::ErrorKind::PermissionDenied)?;
        let Ok(_slot) = known.connections.clone().try_acquire_owned() else {
            self.overloads.refuse(&known.budget.caller, MAX_CONNECTIONS_PER_CALLER, "connections");
            stream.shutdown().await?;
            return Err(io::ErrorKind::QuotaExceeded.into());
        };
        Ok(Connection { stream, budget: known.budget.clone(), _slot })
    }
}

fn verifier(roots: Arc<RootCertStore>) -> Result<Arc<dyn ClientCertVerifier>, Error> {
    // Without hints, a stranger does not learn who our clients are.
    WebPkiClientVerifier::builder_with_provider(roots, provider())
        .clear_root_hint_subjects()
        .build()
        .map_err(|cause| Error::Config(cause.to_string()))
}

struct Connection<T> {
    stream: TlsStream<TcpStream>,
    budget: Arc<Budget<T>>,
    _slot: OwnedSemaphorePermit,
}

impl<T: Principal> Connected for Connection<T> {
    type ConnectInfo = Arc<Budget<T>>;

    fn connect_info(&self) -> Self::ConnectInfo {
        self.budget.clone()
    }
}

impl<T> AsyncRead for Connection<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl<T> AsyncWrite for Connection<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bufs: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
