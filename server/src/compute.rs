//! Where arithmetic runs.

use std::num::NonZero;
use std::sync::LazyLock;

use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Semaphore;
use twinsign_core::api::Item;
use twinsign_core::key::{CurveId, Scheme};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

#[derive(Clone, Copy)]
pub enum Priority {
    /// A caller is waiting, and the work is brief.
    Foreground,
    /// Refill, on threads that the kernel sets aside whenever signing needs a core.
    Background,
    /// The same for steps that take up to seconds. They have threads of their own, and enough of
    /// them that the kernel takes turns and nothing queues behind a search for primes.
    Slow,
}

impl Priority {
    /// For a scheme's refill.
    pub fn of(scheme: Scheme) -> Self {
        if scheme.mta.is_slow() { Self::Slow } else { Self::Background }
    }

    pub fn runtime(self) -> Handle {
        type Lazy = LazyLock<std::io::Result<Runtime>>;
        static BACKGROUND: Lazy = LazyLock::new(|| low_priority_runtime("refill", cores()));
        static SLOW: Lazy = LazyLock::new(|| {
            low_priority_runtime("slow", 2 * CurveId::ALL.len() * cores().clamp(2, 8))
        });
        let runtime = match self {
            Self::Foreground => None,
            Self::Background => BACKGROUND.as_ref().ok(),
            Self::Slow => SLOW.as_ref().ok(),
        };
        runtime.map_or_else(Handle::current, |runtime| runtime.handle().clone())
    }
}

fn low_priority_runtime(name: &str, threads: usize) -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name(name)
        .on_thread_start(lower_thread_priority)
        .enable_time()
        .build()
}

fn lower_thread_priority() {
    // Only on Linux is niceness a property of the thread. 10 leaves it a tenth of a busy core.
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10).ok();
}

/// Roughly how many microseconds a step of a request takes.
#[derive(Clone, Copy)]
pub struct Weight(usize);

impl Weight {
    pub fn of_hashing(items: &[Item]) -> Self {
        Self(items.iter().map(|item| item.payload.bytes().len().div_ceil(512)).sum())
    }

    pub fn of_deriving(curve: CurveId, items: &[Item]) -> Self {
        let cost = |item: &Item| {
            let decoding =
                if item.payload.kind().is_opaque() { 0 } else { item.payload.bytes().len() / 8 };
            decoding + 25 * slowness(curve) * item.path.steps().len()
        };
        Self(Self::of_hashing(items).0 + items.iter().map(cost).sum::<usize>())
    }

    pub fn of_signing(curve: CurveId, signatures: usize) -> Self {
        Self(100 * slowness(curve) * signatures)
    }

    pub fn of_round(curve: CurveId, peers: usize) -> Self {
        Self(150 * slowness(curve) * peers)
    }

    /// Long work leaves the async threads, and waits in line for a core. Without the line, every
    /// request in progress would hold a thread and its heap.
    pub async fn run<T>(self, work: impl FnOnce() -> T) -> T {
        static CORES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));
        if self.0 <= 400 {
            return work();
        }
        let _core = CORES.acquire().await;
        tokio::task::block_in_place(work)
    }
}

fn slowness(curve: CurveId) -> usize {
    match curve {
        CurveId::Secp256k1 => 1,
        CurveId::P256 => 3,
    }
}

/// The kernel's generator, for every secret: this process keeps no state that could repeat one.
pub fn rng() -> UnwrapErr<SysRng> {
    UnwrapErr(SysRng)
}
