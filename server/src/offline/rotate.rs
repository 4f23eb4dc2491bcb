use std::fs;

use anyhow::{Context, Result, ensure};
use twinsign_core::audit::Event;

use super::{open, plain};
use crate::config::Config;
use crate::keys::Keys;
use crate::node::Node;
use crate::seal::SealingKey;
use crate::store::{Change, KeyRow};
use twinsign_client::files;

/// Seals every share under a new master key, which then replaces the old file.
///
/// The new key is on disk before the one commit that switches to it, and the old one goes only
/// after. So after a crash one of the two files opens the database, and running this again ends it.
pub async fn rotate_master_key(config: &Config) -> Result<()> {
    // Rotating an empty database, such as an unmounted volume's, would lose the real one's key.
    let database = config.data_dir.join(crate::store::FILE_NAME);
    ensure!(
        database.metadata().is_ok_and(|file| file.len() > 0),
        "there is no database at {}",
        database.display()
    );
    let staged = config.staged_master_key();
    let (node, _lock) = match open(config).await {
        Ok(opened) => {
            if staged.exists() {
                fs::remove_file(&staged)?;
            }
            reseal(&opened.0, &SealingKey::create_master(&staged)?).await?;
            opened
        }
        Err(cause) if staged.exists() => {
            open(&Config { master_key: staged.clone(), ..config.clone() })
                .await
                .map_err(|_| cause)?
        }
        Err(cause) => return Err(cause),
    };
    // Folds the WAL in, so that no page sealed under the old key is left.
    node.store.close().await;
    fs::rename(&staged, &config.master_key)
        .with_context(|| format!("cannot replace {}", config.master_key.display()))?;
    Ok(files::sync_new(&fs::File::open(&config.master_key)?, &config.master_key)?)
}

async fn reseal(node: &Node, new_key: &SealingKey) -> Result<()> {
    node.pools.discard_where(|_| true);
    let new_keys = Keys::new(node.store.clone(), new_key);
    let mut changes = vec![
        node.store.rewrap_records_key(new_key).map_err(plain)?,
        Event::MasterKeyRotated.into(),
        Change::DeletePairSetups,
    ];
    let reseal = |row: KeyRow| {
        let confirmed = row.confirmed;
        changes.push(new_keys.seal(&*node.keys.open(row)?, confirmed)?);
        Ok(())
    };
    node.keys.for_each_row(reseal).await.map_err(plain)?;
    Ok(node.store.commit(changes).await?)
}
