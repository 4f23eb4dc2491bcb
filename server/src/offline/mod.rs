//! What an operator does with the daemon stopped, or with no daemon at all.

mod recover;
mod restore;
mod rotate;

use std::fs::File;

use anyhow::Result;

pub use self::recover::recover;
pub use self::restore::{Restored, restore};
pub use self::rotate::rotate_master_key;
pub use crate::backup::{Found, read_backups};
use crate::config::Config;
use crate::daemon::lock_data_dir;
use crate::node::Node;

/// The daemon's state, with the lock that keeps the daemon from starting meanwhile.
async fn open(config: &Config) -> Result<(Node, File)> {
    let lock = lock_data_dir(config)?;
    Ok((Node::open(config, Default::default()).await?, lock))
}

fn plain(status: tonic::Status) -> anyhow::Error {
    anyhow::anyhow!("{}", status.message())
}
