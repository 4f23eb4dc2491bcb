//! Bounds what each caller can have in progress, before its requests are even decoded.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt, TryStreamExt};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::Body as _;
use tonic::codegen::http::{Request, Response};
use tower::Service;
use twinsign_core::api::Name;

use super::roster::Seat;

pub struct Limits {
    pub calls: usize,
    /// Of requests in progress.
    pub bytes: usize,
}

impl Limits {
    pub const CLIENT: Self = Self { calls: 1024, bytes: 32 << 20 };
    /// No message is larger, so a long stream counts as this much.
    pub const BYTES_PER_CALL: usize = 4 << 20;
}

/// Whoever holds a certificate from one CA, for one name.
pub trait Principal: Clone + fmt::Display + Unpin + Send + Sync + 'static {
    fn limits(&self) -> Limits {
        Limits::CLIENT
    }
}

impl Principal for Name {}

/// Marks a refusal that is counted or logged already. It does not travel, so no peer can fake it.
#[derive(Debug, thiserror::Error)]
#[error("on record")]
pub struct OnRecord;

impl OnRecord {
    pub fn mark(mut refusal: Status) -> Status {
        refusal.set_source(Arc::new(Self));
        refusal
    }

    pub fn marks(refusal: &Status) -> bool {
        std::error::Error::source(refusal).is_some_and(|source| source.is::<Self>())
    }
}

/// How often each caller was refused for lack of room.
#[derive(Clone, Default)]
pub struct Overloads(Arc<Mutex<HashMap<String, u64>>>);

impl Overloads {
    pub fn refuse(&self, caller: impl fmt::Display, limit: usize, what: &str) -> Status {
        self.count(&caller);
        let message = format!("{caller} may have {limit} {what} in progress; wait, and try again");
        OnRecord::mark(Status::resource_exhausted(message))
    }

    pub fn count(&self, caller: impl fmt::Display) {
        *self.0.lock().entry(caller.to_string()).or_default() += 1;
    }

    /// The counts since the last call.
    pub fn take(&self) -> HashMap<String, u64> {
        std::mem::take(&mut self.0.lock())
    }
}

/// Shared by all of one caller's connections.
pub(super) struct Budget<T> {
    pub caller: T,
    calls: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    overloads: Overloads,
}

impl<T: Principal> Budget<T> {
    pub fn new(caller: T, overloads: &Overloads) -> Self {
        let (Limits { calls, bytes }, semaphore) =
            (caller.limits(), |size| Arc::new(Semaphore::new(size)));
        Self {
            caller,
            calls: semaphore(calls),
            bytes: semaphore(bytes),
            overloads: overloads.clone(),
        }
    }

    fn charge(&self, len: usize, held: &mut Option<OwnedSemaphorePermit>) -> Result<(), Status> {
        let len =
            len.min(Limits::BYTES_PER_CALL - held.as_ref().map_or(0, |held| held.num_permits()));
        let full = |_| self.overloads.refuse(&self.caller, self.caller.limits().bytes, "bytes");
        let permit = self.bytes.clone().try_acquire_many_owned(len as u32).map_err(full)?;
        match held {
            Some(held) => held.merge(permit),
            None => *held = Some(permit),
        }
        Ok(())
    }
}

/// Charges each call to its caller's budget, and tells the service who the caller is.
#[derive(Clone)]
pub(super) struct Budgeted<S, T>(pub S, pub std::marker::PhantomData<T>);

impl<S, T> Service<Request<Body>> for Budgeted<S, T>
where
    S: Service<
            Request<Body>,
            Response = Response<Body>,
            Future: Send + 'static,
            Error: Send + 'static,
        >,
    T: Principal,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let seat = request.extensions_mut().remove::<Arc<Mutex<Seat<T>>>>();
        let Some(budget) = seat.map(|seat| seat.lock().budget.clone()) else {
            return refuse(request, Status::unauthenticated("no certificate")).map(Ok).boxed();
        };
        let Ok(call) = budget.calls.clone().try_acquire_owned() else {
            let refusal =
                budget.overloads.refuse(&budget.caller, budget.caller.limits().calls, "calls");
            return refuse(request, refusal).map(Ok).boxed();
        };
        request.extensions_mut().insert(budget.caller.clone());

        let bytes = Arc::new(Mutex::new(None));
        let charged = bytes.clone();
        let request = request.map(|body| {
            Body::new(StreamBody::new(BodyStream::new(body).and_then(move |frame| {
                let len = frame.data_ref().map_or(0, |data| data.len());
                std::future::ready(budget.charge(len, &mut charged.lock()).map(|()| frame))
            })))
        });
        // The response's body holds the permits, so a stream counts for as long as it is open.
        let hold = move |frame| {
            let _held = (&call, &bytes);
            frame
        };
        let hold = |response: Response<Body>| match response.body().is_end_stream() {
            true => response,
            false => response.map(|body| Body::new(body.map_frame(hold))),
        };
        self.0.call(request).map_ok(hold).boxed()
    }
}

async fn refuse(request: Request<Body>, refusal: Status) -> Response<Body> {
    // Answering with data still on its way counts as an HTTP/2 fault, and too many of those close
    // the connection under the calls that were accepted.
    let drain = BodyStream::new(request.into_body()).try_for_each(|_| std::future::ready(Ok(())));
    tokio::time::timeout(Duration::from_secs(1), drain).await.ok();
    refusal.into_http()
}
