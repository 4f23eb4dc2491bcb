//! How far one scheme's pair setup has come.

use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use twinsign_core::key::{KeySpec, Scheme};
use twinsign_core::protocol::PairSetup;
use twinsign_proto::v1;

pub struct Preparation {
    scheme: Scheme,
    turn: tokio::sync::Mutex<()>,
    /// While it runs: since when, and how many stages have begun.
    begun: Mutex<Option<(Instant, usize)>>,
}

/// The sole right to make the setup.
pub struct Turn<'a> {
    preparation: &'a Preparation,
    _guard: MutexGuard<'a, ()>,
}

impl Preparation {
    pub fn new(scheme: Scheme) -> Self {
        Self { scheme, turn: tokio::sync::Mutex::default(), begun: Mutex::default() }
    }

    pub async fn turn(&self) -> Turn<'_> {
        Turn { preparation: self, _guard: self.turn.lock().await }
    }

    pub fn progress(&self) -> Option<v1::SetupProgress> {
        let ((since, begun), stages) = ((*self.begun.lock())?, PairSetup::stages(self.scheme.mta));
        Some(v1::SetupProgress {
            spec: Some(KeySpec { scheme: self.scheme, ..KeySpec::default() }.into()),
            activity: (*stages.get(begun - 1)?).into(),
            stage: begun as i32,
            stage_count: stages.len() as i32,
            elapsed_seconds: since.elapsed().as_secs().cast_signed(),
        })
    }
}

impl Turn<'_> {
    pub fn next_stage(&self) {
        let Preparation { scheme, begun, .. } = self.preparation;
        begun.lock().get_or_insert((Instant::now(), 0)).1 += 1;
        if let Some(progress) = self.preparation.progress() {
            tracing::info!(mta = %scheme.mta, curve = %scheme.curve, "making the pair's setup: {}", progress.activity);
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.preparation.begun.lock() = None;
    }
}
