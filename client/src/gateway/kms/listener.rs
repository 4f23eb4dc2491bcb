//! Connections, before any request on them is read.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::{Kms, MAX_BODY_BYTES, READ_TIMEOUT};

const MAX_CONNECTIONS: usize = 1024;
/// Those that have sent no authentic request yet.
const MAX_STRANGERS: usize = 512;
/// Longer than the SDKs keep an idle connection in use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

impl Kms {
    /// Serves until `shutdown`, then lets the calls in flight finish.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let (mut connections, mut shutdown, stopping) =
            (JoinSet::new(), pin!(shutdown), watch::Sender::new(()));
        let mut strangers = VecDeque::<(AbortHandle, Arc<AtomicBool>)>::new();
        loop {
            let accepted = tokio::select! {
                () = &mut shutdown => break,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            };
            let Ok((tcp, _)) = accepted else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            strangers.retain(|(task, is_known)| {
                !task.is_finished() && !is_known.load(Ordering::Relaxed)
            });
            // The oldest makes way, so that strangers cannot hold the door.
            if strangers.len() == MAX_STRANGERS {
                strangers.pop_front().inspect(|(task, _)| task.abort());
            }
            let is_known = Arc::<AtomicBool>::default();
            let task =
                connections.spawn(self.clone().admit(tcp, is_known.clone(), stopping.subscribe()));
            strangers.push_back((task, is_known));
        }
        drop((listener, stopping));
        connections.join_all().await;
    }

    async fn admit(
        self: Arc<Self>,
        tcp: TcpStream,
        is_known: Arc<AtomicBool>,
        stopping: watch::Receiver<()>,
    ) {
        tcp.set_nodelay(true).ok();
        if self.section.plaintext {
            return self.converse(tcp, &is_known, stopping).await;
        }
        let acceptor = self.acceptor.read().clone();
        if let Ok(Ok(tls)) = timeout(READ_TIMEOUT, acceptor.accept(tcp)).await {
            self.converse(tls, &is_known, stopping).await;
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        is_known: &AtomicBool,
        mut stopping: watch::Receiver<()>,
    ) {
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(self.respond(request, is_known).await)
        });
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_BODY_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = stopping.changed() => connection.as_mut().graceful_shutdown(),
        }
        timeout(READ_TIMEOUT, connection).await.ok();
    }
}
