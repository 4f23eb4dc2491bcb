//! What both programs need from the operating system.

use std::io::{self, IsTerminal};
use std::time::SystemTime;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Seconds since the Unix epoch.
pub fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Keeps secrets out of core dumps, and makes room for many connections.
pub fn harden() -> io::Result<()> {
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // The limit does not stop dumps that are piped to a handler. This does, and ptrace too.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let files = getrlimit(Resource::Nofile);
    // Some systems refuse their own hard limit, and then the soft one stays.
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    Ok(())
}

/// Logs to stderr, as `TWINSIGN_LOG` says or else as `default` does.
pub fn start_logging(default: &str) {
    let filter = EnvFilter::try_from_env("TWINSIGN_LOG").unwrap_or_else(|_| default.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(io::stderr().is_terminal())
        .with_writer(io::stderr)
        // A full disk under the log must not stop the program.
        .log_internal_errors(false)
        .init();
}

/// Listens from this call on. The future ends at SIGINT or SIGTERM.
pub fn shutdown_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
