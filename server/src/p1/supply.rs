//! Where requests that need presignatures meet the lanes that make them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tonic::Status;
use twinsign_core::key::Epoch;

use super::demand::{Demand, Order};
use crate::Reply;
use crate::config::PoolSize;
use crate::keys::Key;
use crate::pool::Spent;
use crate::session::Session;

const MIN_STOCKS_BEFORE_PRUNING: usize = 1024;

pub struct Supply {
    session: Session,
    size: PoolSize,
    state: Mutex<State>,
    queued: Notify,
    refreshes: AtomicU64,
}

#[derive(Default)]
struct State {
    stocks: HashMap<Epoch, Arc<Stock>>,
    prune_at: usize,
    /// Keys that want a batch: first those that a request waits for, then the others.
    queues: [VecDeque<Arc<Stock>>; 2],
}

/// One key's side of it.
struct Stock {
    key: Arc<Key>,
    demand: Mutex<Demand>,
    in_queue: Mutex<[bool; 2]>,
    /// Serves requests in order, so that small ones cannot starve a large one.
    turn: tokio::sync::Mutex<()>,
    /// How the last batch ended: `Some` if it could not be made.
    last_batch: watch::Sender<Option<Status>>,
}

/// A batch that a lane has undertaken to make.
pub struct Job<'a> {
    supply: &'a Supply,
    stock: Arc<Stock>,
    pub count: usize,
    failure: Option<Status>,
}

impl Supply {
    pub fn new(session: Session, size: PoolSize) -> Self {
        Self { session, size, state: Mutex::default(), queued: Notify::new(), refreshes: 0.into() }
    }

    /// Has each lane make a new setup before its next batch, since a thief may have had the old.
    pub fn renew_setups(&self) {
        self.refreshes.fetch_add(1, Ordering::Relaxed);
    }

    pub fn setup_generation(&self) -> u64 {
        self.refreshes.load(Ordering::Relaxed)
    }

    /// Spends `count` presignatures, and waits for the refill if need be. Safe to cancel.
    pub async fn take(&self, key: &Arc<Key>, count: usize) -> Reply<Spent> {
        let stock = self.stock_of(key);
        let mut last_batch = stock.last_batch.subscribe();
        let waiting = Waiting::new(&stock, count);
        let _turn = stock.turn.lock().await;
        let mut failure = None;
        loop {
            if let Some(spent) =
                self.session.node.pools.spend_next(&self.session.pool_of(key), count)?
            {
                drop(waiting);
                stock.demand.lock().note_use(count, Instant::now());
                self.schedule(&stock);
                return Ok(spent);
            }
            if let Some(failure) = failure {
                return Err(failure);
            }
            self.schedule(&stock);
            last_batch.changed().await.ok();
            failure = last_batch.borrow_and_update().clone();
        }
    }

    /// Fills the key's pool in the background, if it is low.
    pub fn top_up(&self, key: &Arc<Key>) {
        let low = self.session.node.pools.depth(&self.session.pool_of(key)) < self.size.min;
        if low && key.check_enabled().is_ok() {
            self.schedule(&self.stock_of(key));
        }
    }

    pub fn forget(&self, key: &Key) {
        self.state.lock().stocks.remove(&key.info.epoch);
    }

    /// How many keys wait for a batch that no request needs yet.
    pub fn backlog(&self) -> usize {
        self.state.lock().queues[1].len()
    }

    /// Safe to cancel.
    pub async fn next_job(&self) -> Job<'_> {
        loop {
            let queued = self.queued.notified();
            let Some(stock) = self.dequeue() else {
                queued.await;
                continue;
            };
            let mut demand = stock.demand.lock();
            if let Some(Order { count, .. }) = self.next_order(&stock, &demand) {
                demand.coming += count;
                drop(demand);
                // Another lane may work on the same key meanwhile.
                self.schedule(&stock);
                return Job { supply: self, stock, count, failure: None };
            }
        }
    }

    fn next_order(&self, stock: &Stock, demand: &Demand) -> Option<Order> {
        let depth = self.session.node.pools.depth(&self.session.pool_of(&stock.key));
        demand.next_order(depth, self.size, Instant::now())
    }

    fn schedule(&self, stock: &Arc<Stock>) {
        let Some(order) = self.next_order(stock, &stock.demand.lock()) else { return };
        let queue = usize::from(!order.urgent);
        let mut state = self.state.lock();
        if !std::mem::replace(&mut stock.in_queue.lock()[queue], true) {
            state.queues[queue].push_back(stock.clone());
            self.queued.notify_one();
        }
    }

    fn dequeue(&self) -> Option<Arc<Stock>> {
        let mut state = self.state.lock();
        let queue = state.queues.iter().position(|queue| !queue.is_empty())?;
        let stock = state.queues[queue].pop_front()?;
        stock.in_queue.lock()[queue] = false;
        Some(stock)
    }

    fn stock_of(&self, key: &Arc<Key>) -> Arc<Stock> {
        let mut state = self.state.lock();
        if state.stocks.len() >= state.prune_at {
            let now = Instant::now();
            state.stocks.retain(|_, stock| {
                Arc::strong_count(stock) > 1 || stock.demand.lock().is_recent(now)
            });
            state.prune_at = MIN_STOCKS_BEFORE_PRUNING.max(2 * state.stocks.len());
        }
        let stock = state.stocks.entry(key.info.epoch).or_insert_with(|| {
            Arc::new(Stock {
                key: key.clone(),
                demand: Mutex::new(Demand::new(Instant::now())),
                in_queue: Mutex::default(),
                turn: tokio::sync::Mutex::default(),
                last_batch: watch::Sender::new(None),
            })
        });
        stock.clone()
    }
}

impl Job<'_> {
    pub fn key(&self) -> &Arc<Key> {
        &self.stock.key
    }

    /// For an epoch that is over. Its stock holds the old share, so that goes too.
    pub fn obsolete(self) {
        self.supply.forget(self.key());
        let failure = Status::unavailable(format!("key {} has changed", self.key().info.name));
        self.failed(failure);
    }

    /// Fails the requests that wait for this key. The next request tries again.
    pub fn failed(mut self, failure: Status) {
        self.failure = Some(failure);
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        self.stock.demand.lock().coming -= self.count;
        if self.failure.is_none() {
            self.supply.schedule(&self.stock);
        }
        self.stock.last_batch.send_replace(self.failure.take());
    }
}

/// Counts a request's need for as long as it waits.
struct Waiting<'a>(&'a Stock, usize);

impl<'a> Waiting<'a> {
    fn new(stock: &'a Stock, count: usize) -> Self {
        stock.demand.lock().waiting += count;
        Self(stock, count)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.demand.lock().waiting -= self.1;
    }
}
