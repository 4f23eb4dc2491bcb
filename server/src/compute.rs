//! Where arithmetic runs.

use std::num::NonZero;
use std::sync::LazyLock;

use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use tokio::runtime::{Builder, Handle, Runtime};
use twinsign_core::api::{Item, Payload};

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

#[derive(Clone, Copy)]
pub enum Priority {
    /// A caller is waiting, and the work is brief.
    Foreground,
    /// Refill, on threads that the kernel sets aside whenever signing needs a core.
    Background,
}

impl Priority {
    pub fn runtime(self) -> Handle {
        static BACKGROUND: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            Builder::new_multi_thread()
                .worker_threads(cores())
                .thread_name("refill")
                .on_thread_start(lower_thread_priority)
                .enable_time()
                .build()
        });
        match (self, &*BACKGROUND) {
            (Self::Background, Ok(runtime)) => runtime.handle().clone(),
            _ => Handle::current(),
        }
    }
}

fn lower_thread_priority() {
    // Only on Linux is niceness a property of the thread. 10 leaves it a tenth of a busy core.
    #[cfg(target_os = "linux")]
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10).ok();
}

/// Whether a request's arithmetic is long enough to hold up the other tasks of its thread.
#[derive(Clone, Copy)]
pub struct Weight {
    heavy: bool,
}

impl Weight {
    pub fn of(items: &[Item]) -> Self {
        // In units of about 25 µs.
        let cost = |item: &Item| match &item.payload {
            Payload::Hash(_) => 4 + item.path.steps().len(),
            Payload::Message(_, message) => 4 + item.path.steps().len() + message.len() / 4096,
        };
        Self { heavy: items.iter().map(cost).sum::<usize>() > 16 }
    }

    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        if self.heavy { tokio::task::block_in_place(work) } else { work() }
    }
}

/// The kernel's generator, for every secret: this process keeps no state that could repeat one.
pub fn rng() -> UnwrapErr<SysRng> {
    UnwrapErr(SysRng)
}
