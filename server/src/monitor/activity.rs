//! Counts of what has happened since the start. No label holds anything that a caller chose.

use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tonic::{Code, Status};
use twinsign_client::code_name;
use twinsign_client::process::unix_time;
use twinsign_core::key::MtaId;

use crate::Reply;
use crate::recent::Recent;

type Label = [(&'static str, &'static str); 1];

pub struct Activity {
    calls: Family<[(&'static str, String); 2], Counter>,
    durations: Family<Label, Histogram>,
    signatures: Counter,
    pub last_signature: Gauge,
    presignatures: Family<Label, Counter>,
    recent_presignatures: Mutex<Recent>,
    pub pool_waits: Counter,
    pub refill_failures: Counter,
    pub shed_calls: Counter,
}

impl Activity {
    pub fn new(last_signature: u64) -> Self {
        // From half a millisecond to 33 seconds.
        let histogram = || Histogram::new(exponential_buckets(0.0005, 2.0, 17));
        let activity = Self {
            calls: Family::default(),
            durations: Family::new_with_constructor(histogram),
            signatures: Counter::default(),
            last_signature: Gauge::default(),
            presignatures: Family::default(),
            recent_presignatures: Recent::new(Instant::now()).into(),
            pool_waits: Counter::default(),
            refill_failures: Counter::default(),
            shed_calls: Counter::default(),
        };
        activity.last_signature.set(last_signature.cast_signed());
        // A series that starts at 1 shows no increase, so those that alerts watch start at 0.
        for code in [Code::Ok, Code::Unavailable, Code::Internal, Code::DataLoss, Code::Cancelled] {
            activity.calls_with("sign", code);
        }
        activity
    }

    pub(super) fn register(&self, registry: &mut Registry) {
        let Self { calls, durations, signatures, last_signature, presignatures, .. } = self;
        registry.register("calls", "Calls, by how they ended", calls.clone());
        registry.register("call_duration_seconds", "How long calls took", durations.clone());
        registry.register("signatures", "Signatures made or co-signed", signatures.clone());
        registry.register(
            "last_signature_timestamp_seconds",
            "When the last one was, or 0",
            last_signature.clone(),
        );
        registry.register("presignatures_made", "Presignatures made", presignatures.clone());
        let Self { pool_waits, refill_failures, shed_calls, .. } = self;
        registry.register("pool_waits", "Requests that waited for the refill", pool_waits.clone());
        registry.register("refill_failures", "Batches that failed", refill_failures.clone());
        registry.register("shed_calls", "Refusals for overload or in a flood", shed_calls.clone());
    }

    /// A call that is dropped counts as `CANCELLED`.
    pub async fn timed<T>(
        &self,
        call: &'static str,
        reply: impl Future<Output = Reply<T>>,
    ) -> Reply<T> {
        let mut timer =
            Timer { activity: self, call, start: Instant::now(), code: Code::Cancelled };
        let reply = reply.await;
        timer.code = reply.as_ref().map_or_else(Status::code, |_| Code::Ok);
        reply
    }

    pub fn note_signatures(&self, count: usize) {
        self.signatures.inc_by(count as u64);
        self.last_signature.set(unix_time().cast_signed());
    }

    pub fn note_presignatures(&self, mta: MtaId, count: usize) {
        self.presignatures.get_or_create(&[("mta", mta.as_str())]).inc_by(count as u64);
        self.recent_presignatures.lock().add(count, Instant::now());
    }

    pub(super) fn refill_per_second(&self) -> f64 {
        self.recent_presignatures.lock().per_second(Instant::now())
    }

    fn calls_with(&self, call: &str, code: Code) -> Counter {
        self.calls.get_or_create_owned(&[("call", call.into()), ("code", code_name(code))])
    }
}

struct Timer<'a> {
    activity: &'a Activity,
    call: &'static str,
    start: Instant,
    code: Code,
}

impl Drop for Timer<'_> {
    fn drop(&mut self) {
        let Self { activity, call, start, code } = *self;
        activity.calls_with(call, code).inc();
        activity.durations.get_or_create(&[("call", call)]).observe(start.elapsed().as_secs_f64());
    }
}
