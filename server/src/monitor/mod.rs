//! What the daemon says about itself: to a status call, a health check and Prometheus.

mod activity;
mod gauges;
mod http;
mod readiness;
mod status;

use std::sync::Arc;

pub use self::activity::Activity;
pub use self::readiness::PeerWatch;
use crate::node::Node;
use crate::p1::P1;
use crate::reload::Reloader;

pub struct Monitor {
    pub node: Arc<Node>,
    pub p1: Arc<P1>,
    pub reloader: Arc<Reloader>,
}
