//! What each client has spent with each key, by the minute.
//!
//! A request first reserves its amounts here, so that of many at once only those that fit pass.
//! They reach the store in the commit that binds its request id, so a retry is never counted twice.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::ops::AddAssign;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use twinsign_chains::{Amount, Asset};
use twinsign_client::files;
use twinsign_core::api::Name;

use super::Breach;
use super::judge::Charge;
use crate::store::{Change, SpendRow};

pub const MAX_WINDOW_MINUTES: u64 = 31 * 24 * 60;
const MARK_FILE: &str = "spends-counted";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub value: Amount,
    pub fee: Amount,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, more: Self) {
        *self = Self {
            value: self.value.saturating_add(more.value),
            fee: self.fee.saturating_add(more.fee),
        };
    }
}

pub struct Ledger(Arc<Mutex<Books>>);

struct Books {
    /// By the name of the counter, and then by the minute.
    counters: HashMap<String, BTreeMap<u64, Totals>>,
    /// How many requests the store has counted, ever.
    counted: u64,
    /// Holds that number too, outside the data directory. So it shows a store that was copied back.
    mark: File,
}

/// Dropping it gives the amounts back, unless it was kept.
pub struct Reservation {
    books: Arc<Mutex<Books>>,
    rows: Mutex<Vec<SpendRow>>,
}

impl Ledger {
    pub fn open(guard_dir: &Path, rows: Vec<SpendRow>, counted: u64) -> std::io::Result<Self> {
        let mut counters = HashMap::<_, BTreeMap<_, _>>::new();
        for SpendRow { counter, minute, totals } in rows {
            counters.entry(counter).or_default().insert(minute, totals);
        }
        let mark = files::private().create(true).open(guard_dir.join(MARK_FILE))?;
        Ok(Self(Arc::new(Books { counters, counted, mark }.into())))
    }

    /// Whether the store has forgotten requests that it had counted.
    pub fn was_rolled_back(&self) -> bool {
        let (books, mut marked) = (self.0.lock(), [0; 8]);
        books.mark.read_exact_at(&mut marked, 0).is_ok()
            && u64::from_be_bytes(marked) > books.counted
    }

    /// Only once a rollback is on record.
    pub fn accept_store(&self) {
        self.0.lock().write_mark();
    }

    /// All of the charges or none. Each cap is divided by `share`.
    pub(super) fn reserve(
        &self,
        (client, key): (&Name, &Name),
        charges: BTreeMap<Asset, Charge>,
        share: usize,
        minute: u64,
    ) -> Result<Reservation, Breach> {
        let (mut books, mut rows) = (self.0.lock(), Vec::new());
        for (asset, Charge { totals, windows }) in charges {
            let counter = format!("{client} {key} {}", asset.id());
            for (rule, caps, minutes) in windows {
                // With the whole minute at its start, and with any that a wrong clock has put ahead.
                let spent = books
                    .counters
                    .get(&counter)
                    .into_iter()
                    .flat_map(|spent| spent.range(minute.saturating_sub(minutes)..));
                let mut sum = totals;
                spent.for_each(|(_, earlier)| sum += *earlier);
                caps.check(sum, share).map_err(|(what, amount, cap)| Breach {
                    rule: format!("{rule}{what}"),
                    cause: format!("it would make {amount} of {asset} in {} hours, and this party allows {cap}", minutes / 60),
                })?;
            }
            rows.push(SpendRow { counter, minute, totals });
        }
        for row in &rows {
            let spent = books.counters.entry(row.counter.clone()).or_default();
            *spent.entry(minute).or_default() += row.totals;
            while spent
                .first_key_value()
                .is_some_and(|(&oldest, _)| oldest + MAX_WINDOW_MINUTES < minute)
            {
                spent.pop_first();
            }
        }
        Ok(Reservation { books: self.0.clone(), rows: rows.into() })
    }
}

impl Books {
    /// It may lag behind the store, which only narrows what it can show. So it is not synced.
    fn write_mark(&self) {
        if let Err(cause) = self.mark.write_all_at(&self.counted.to_be_bytes(), 0) {
            tracing::error!("cannot write to guard_dir: {cause}");
        }
    }
}

impl Reservation {
    pub fn change(&self) -> Change {
        Change::Spend(self.rows.lock().clone())
    }

    /// Once its change is committed.
    pub fn keep(&self) {
        let mut books = self.books.lock();
        self.rows.lock().clear();
        books.counted += 1;
        books.write_mark();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for SpendRow { counter, minute, totals } in self.rows.get_mut().drain(..) {
            if let Some(spent) = self
                .books
                .lock()
                .counters
                .get_mut(&counter)
                .and_then(|spent| spent.get_mut(&minute))
            {
                *spent = Totals {
                    value: spent.value.saturating_sub(totals.value),
                    fee: spent.fee.saturating_sub(totals.fee),
                };
            }
        }
    }
}
