//! Logs on stderr: JSON Lines for machines, and text on a terminal.

use std::env;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail};
use tracing_subscriber::EnvFilter;

/// `TWINSIGN_LOG` sets the level in place of `default`, and `TWINSIGN_LOG_FORMAT` the format.
pub fn start(default: &str) -> Result<()> {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let level = set("TWINSIGN_LOG").unwrap_or_else(|| default.into());
    let is_terminal = io::stderr().is_terminal();
    let logger = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_new(level).context("TWINSIGN_LOG")?)
        .with_target(false)
        .with_writer(io::stderr)
        // A full disk under the log must not stop the program.
        .log_internal_errors(false);
    let format = set("TWINSIGN_LOG_FORMAT").map(|format| format.to_ascii_lowercase());
    match format.as_deref().unwrap_or(if is_terminal { "text" } else { "json" }) {
        "text" => logger.with_ansi(is_terminal).init(),
        "json" => logger.json().flatten_event(true).init(),
        _ => bail!("TWINSIGN_LOG_FORMAT must be json or text"),
    }
    Ok(())
}
