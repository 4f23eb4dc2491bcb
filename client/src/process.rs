//! What both programs need from the operating system.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::SystemTime;

use anyhow::Context;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// Seconds since the Unix epoch.
pub fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

pub fn unix_time_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// Seconds since the Unix epoch, as RFC 3339.
pub fn date(seconds: u64) -> Option<String> {
    let time = time::OffsetDateTime::from_unix_timestamp(seconds.cast_signed()).ok()?;
    time.format(&time::format_description::well_known::Rfc3339).ok()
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

pub async fn listen(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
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

pub fn print_completions(
    shell: clap_complete::Shell,
    mut command: clap::Command,
) -> io::Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    io::stdout().write_all(&script)
}
