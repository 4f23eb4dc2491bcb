//! How many presignatures one key should get next.

use std::time::Instant;

use twinsign_core::api::SignRequest;

use crate::config::PoolSize;
use crate::recent::Recent;

pub struct Demand {
    full_batch: usize,
    /// A pool aims to hold about this many more than its minimum.
    signatures: Recent,
    /// Wanted by requests right now.
    pub waiting: usize,
    /// In batches that have begun.
    pub coming: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Order {
    pub count: usize,
    /// A request cannot go on without it.
    pub urgent: bool,
}

impl Demand {
    pub fn new(full_batch: usize, now: Instant) -> Self {
        Self { full_batch, signatures: Recent::new(now), waiting: 0, coming: 0 }
    }

    pub fn note_use(&mut self, count: usize, now: Instant) {
        self.signatures.add(count, now);
    }

    pub fn is_recent(&self, now: Instant) -> bool {
        self.signatures.count(now) >= 1.0
    }

    pub fn next_order(&self, depth: usize, size: PoolSize, now: Instant) -> Option<Order> {
        let target = size.max.min(size.min + self.signatures.count(now) as usize);
        // Requests are served in turn, so only the first one's share must fit at once.
        let waiting = self.waiting.min(SignRequest::MAX_ITEMS);
        let stock = depth + self.coming;
        let shortfall = (target + waiting).saturating_sub(stock);
        let urgent = waiting > stock;
        // Full batches are cheaper, so a small shortfall is left to grow.
        let worthwhile = shortfall >= target.div_ceil(2).min(self.full_batch);
        (urgent || worthwhile).then_some(Order { count: shortfall.min(self.full_batch), urgent })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const SIZE: PoolSize = PoolSize { min: 16, max: 4096 };

    /// The depth at which refill rests.
    fn filled(demand: &Demand, mut depth: usize, size: PoolSize, now: Instant) -> usize {
        while let Some(order) = demand.next_order(depth, size, now) {
            assert!((1..=demand.full_batch).contains(&order.count));
            depth += order.count;
        }
        depth
    }

    #[test]
    fn an_idle_key_gets_the_minimum() {
        let now = Instant::now();
        assert_eq!(filled(&Demand::new(64, now), 0, SIZE, now), 16);
        assert_eq!(filled(&Demand::new(64, now), 15, SIZE, now), 15);
    }

    #[test]
    fn the_target_follows_use_up_to_the_maximum_and_back() {
        let now = Instant::now();
        let mut demand = Demand::new(64, now);
        demand.note_use(624, now);
        assert_eq!(filled(&demand, 0, SIZE, now), 640);
        demand.note_use(100_000, now);
        assert_eq!(filled(&demand, 0, SIZE, now), 4096);
        assert_eq!(filled(&demand, 0, SIZE, now + Duration::from_secs(120)), 16);
    }

    #[test]
    fn a_request_larger_than_the_pool_is_served_urgently() {
        let (now, size) = (Instant::now(), PoolSize { min: 1, max: 1 });
        let demand = Demand { waiting: 1024, ..Demand::new(64, now) };
        assert_eq!(demand.next_order(0, size, now), Some(Order { count: 64, urgent: true }));
        assert_eq!(filled(&demand, 0, size, now), 1025);
        let demand = Demand { coming: 1025, ..demand };
        assert_eq!(demand.next_order(0, size, now), None);
    }
}
