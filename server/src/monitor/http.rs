//! Metrics, liveness and readiness over plain HTTP. It changes nothing, and names no key or client.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

use super::Monitor;

/// Anyone who reaches the port may connect, so this is all that they can tie up.
const MAX_CONNECTIONS: usize = 32;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

impl Monitor {
    /// Runs until dropped.
    pub async fn serve_http(&self, listener: TcpListener) {
        let accepted = stream::repeat(()).then(|()| listener.accept());
        let serve = |accepted: std::io::Result<_>| async move {
            let Ok((tcp, _)) = accepted else {
                return tokio::time::sleep(Duration::from_secs(1)).await;
            };
            let service = service_fn(|request: hyper::Request<_>| async move {
                Ok::<_, Infallible>(self.respond(request.uri().path()).await)
            });
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(tcp), service);
            tokio::time::timeout(CONNECTION_TIMEOUT, connection).await.ok();
        };
        accepted.for_each_concurrent(MAX_CONNECTIONS, serve).await;
    }

    async fn respond(&self, path: &str) -> Response<String> {
        let plain = |status, text: &str| (status, "text/plain; charset=utf-8", format!("{text}\n"));
        let (status, content_type, body) = match path {
            "/livez" => plain(StatusCode::OK, "alive"),
            "/readyz" => match self.check_ready().await {
                Ok(()) => plain(StatusCode::OK, "ready"),
                Err(problem) => plain(StatusCode::SERVICE_UNAVAILABLE, problem.message()),
            },
            "/metrics" => match self.metrics().await {
                Ok(page) => (StatusCode::OK, OPEN_METRICS, page),
                Err(cause) => plain(StatusCode::INTERNAL_SERVER_ERROR, &cause.to_string()),
            },
            _ => plain(StatusCode::NOT_FOUND, "try /metrics, /livez or /readyz"),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }
}
