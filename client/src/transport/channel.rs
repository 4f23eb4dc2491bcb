use std::task::{Context, Poll};

use futures_util::TryFutureExt;
use futures_util::future::MapOk;
use http_body_util::BodyExt;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::transport::channel::ResponseFuture;
use tower::Service;

/// tonic panics if this header is not base64. We never use it, so we never let it through.
const STATUS_DETAILS: &str = "grpc-status-details-bin";

/// A connection for generated stubs, to a server that we do not trust.
#[derive(Clone)]
pub struct Channel(pub(super) tonic::transport::Channel);

impl Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = tonic::transport::Error;
    type Future = MapOk<ResponseFuture, fn(Response<Body>) -> Response<Body>>;

    fn poll_ready(&mut self, cx: &mut Context) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0.call(request).map_ok(without_status_details)
    }
}

fn without_status_details(mut response: Response<Body>) -> Response<Body> {
    response.headers_mut().remove(STATUS_DETAILS);
    response.map(|body| {
        Body::new(body.map_frame(|mut frame| {
            frame.trailers_mut().map(|trailers| trailers.remove(STATUS_DETAILS));
            frame
        }))
    })
}
