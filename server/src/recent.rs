//! A count that fades.

use std::time::{Duration, Instant};

const HORIZON: Duration = Duration::from_secs(5);

/// At a steady rate, it settles at what happened in the last five seconds.
pub struct Recent {
    count: f64,
    at: Instant,
}

impl Recent {
    pub fn new(now: Instant) -> Self {
        Self { count: 0.0, at: now }
    }

    pub fn add(&mut self, count: usize, now: Instant) {
        *self = Self { count: self.count(now) + count as f64, at: now };
    }

    pub fn count(&self, now: Instant) -> f64 {
        self.count * (-now.saturating_duration_since(self.at).div_duration_f64(HORIZON)).exp()
    }

    pub fn per_second(&self, now: Instant) -> f64 {
        self.count(now) / HORIZON.as_secs_f64()
    }
}
