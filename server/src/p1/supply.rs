//! Where requests that need presignatures meet the lanes that make them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tonic::Status;
use twinsign_core::key::{Epoch, Scheme};
use twinsign_core::protocol::Batch;

use super::demand::{Demand, Order};
use super::preparation::Preparation;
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
    lines: HashMap<Scheme, Line>,
}

#[derive(Default)]
struct State {
    stocks: HashMap<Epoch, Arc<Stock>>,
    prune_at: usize,
}

/// The work for one scheme's lanes.
struct Line {
    /// Keys that want a batch: first those that a request waits for, then the others.
    queues: Mutex<[VecDeque<Arc<Stock>>; 2]>,
    queued: Notify,
    preparation: Preparation,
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
        let line = |scheme| Line {
            queues: Mutex::default(),
            queued: Notify::new(),
            preparation: Preparation::new(scheme),
        };
        let lines = Scheme::all().map(|scheme| (scheme, line(scheme))).collect();
        Self { session, size, state: Mutex::default(), lines }
    }

    pub fn preparation(&self, scheme: Scheme) -> &Preparation {
        &self.lines[&scheme].preparation
    }

    /// Spends `count` presignatures, and waits for the refill if need be. Safe to cancel.
    pub async fn take(&self, key: &Arc<Key>, count: usize) -> Reply<Spent> {
        let stock = self.stock_of(key);
        let mut last_batch = stock.last_batch.subscribe();
        let waiting = Waiting::new(&stock, count);
        let _turn = stock.turn.lock().await;
        let (mut failure, mut has_waited) = (None, false);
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
            if !std::mem::replace(&mut has_waited, true) {
                self.session.node.activity.pool_waits.inc();
            }
            self.schedule(&stock);
            last_batch.changed().await.ok();
            failure = last_batch.borrow_and_update().clone();
        }
    }

    /// Fills the key's pool in the background, if it is low.
    pub fn top_up(&self, key: &Arc<Key>) {
        let low = self.session.node.pools.depth(&self.session.pool_of(key)) < self.size.min;
        if low && key.check_enabled().is_ok() && self.session.shares(&key.info) {
            self.schedule(&self.stock_of(key));
        }
    }

    pub fn forget(&self, epoch: Epoch) {
        self.state.lock().stocks.remove(&epoch);
    }

    /// How many keys of the fast schemes wait for a batch that no request needs yet.
    pub fn fast_backlog(&self) -> usize {
        let fast = self.lines.iter().filter(|(scheme, _)| !scheme.mta.is_slow());
        fast.map(|(_, line)| line.queues.lock()[1].len()).sum()
    }

    /// Safe to cancel.
    pub async fn next_job(&self, scheme: Scheme) -> Job<'_> {
        let line = &self.lines[&scheme];
        loop {
            let queued = line.queued.notified();
            let Some(stock) = line.dequeue() else {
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
        self.lines[&stock.key.info.spec.scheme].enqueue(stock, order.urgent);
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
                demand: Mutex::new(Demand::new(
                    Batch::max_len(key.info.spec.scheme.mta),
                    Instant::now(),
                )),
                in_queue: Mutex::default(),
                turn: tokio::sync::Mutex::default(),
                last_batch: watch::Sender::new(None),
            })
        });
        stock.clone()
    }
}

impl Line {
    fn enqueue(&self, stock: &Arc<Stock>, urgent: bool) {
        let (mut queues, queue) = (self.queues.lock(), usize::from(!urgent));
        if !std::mem::replace(&mut stock.in_queue.lock()[queue], true) {
            queues[queue].push_back(stock.clone());
            self.queued.notify_one();
        }
    }

    fn dequeue(&self) -> Option<Arc<Stock>> {
        let mut queues = self.queues.lock();
        let queue = queues.iter().position(|queue| !queue.is_empty())?;
        let stock = queues[queue].pop_front()?;
        stock.in_queue.lock()[queue] = false;
        Some(stock)
    }
}

impl Job<'_> {
    pub fn key(&self) -> &Arc<Key> {
        &self.stock.key
    }

    /// For an epoch that is over. Its stock holds the old share, so that goes too.
    pub fn obsolete(self) {
        self.supply.forget(self.key().info.epoch);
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
