use std::collections::VecDeque;
use std::io;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use super::budget::{Budgeted, Overloads, Principal};
use super::roster::{Roster, Seat};
use super::{Authority, Credentials};
use crate::Error;

const MAX_STREAMS_PER_CONNECTION: u32 = 4096;
const MAX_HANDSHAKES: usize = 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Lets in the holders of certain certificates, and knows each as a `T`. Clones are one gate.
#[derive(Clone)]
pub struct Gate<T> {
    roster: watch::Sender<Arc<Roster<T>>>,
    overloads: Overloads,
}

impl<T: Principal> Gate<T> {
    pub fn new(credentials: &Credentials, callers: Vec<(Authority, T)>) -> Result<Self, Error> {
        let overloads = Overloads::default();
        let roster = Roster::new(credentials, callers, &overloads)?;
        Ok(Self { roster: watch::Sender::new(roster.into()), overloads })
    }

    /// Open connections stay open, and each must pass again before another of its bytes is read.
    pub fn update(
        &self,
        credentials: &Credentials,
        callers: Vec<(Authority, T)>,
    ) -> Result<(), Error> {
        self.roster.send_replace(Roster::new(credentials, callers, &self.overloads)?.into());
        Ok(())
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
                () = self.accept_all(listener, connections.clone()) => {}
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
        &self,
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
        let mut roster = self.roster.subscribe();
        let current = roster.borrow_and_update().clone();
        let mut stream = current.acceptor.accept(tcp).await?;
        match current.seat(chain_of(&stream)) {
            Ok(seat) => Ok(Connection { stream, seat: Arc::new(seat.into()), roster }),
            Err(refusal) => stream.shutdown().await.and(Err(refusal)),
        }
    }
}

fn chain_of(stream: &TlsStream<TcpStream>) -> &[CertificateDer<'static>] {
    stream.get_ref().1.peer_certificates().unwrap_or_default()
}

struct Connection<T> {
    stream: TlsStream<TcpStream>,
    seat: Arc<Mutex<Seat<T>>>,
    roster: watch::Receiver<Arc<Roster<T>>>,
}

impl<T: Principal> Connected for Connection<T> {
    type ConnectInfo = Arc<Mutex<Seat<T>>>;

    fn connect_info(&self) -> Self::ConnectInfo {
        self.seat.clone()
    }
}

impl<T: Principal> AsyncRead for Connection<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buf: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.roster.has_changed().map_err(io::Error::other)? {
            // Marked as seen only on success, so that a second read fails too.
            let mut roster = self.roster.clone();
            *self.seat.lock() = roster.borrow_and_update().seat(chain_of(&self.stream))?;
            self.roster = roster;
        }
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
