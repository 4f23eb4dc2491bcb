use anyhow::{Context, Result};
use twinsign_core::api::Name;
use twinsign_core::backup::ShareBackup;
use twinsign_core::key::{KeyFormat, Path, PublicKey};
use zeroize::Zeroizing;

use super::Found;

/// The private key at `path`, and its public key, from any epoch that both parties have backed up.
pub fn recover(
    found: &Found,
    name: &Name,
    path: &Path,
    format: KeyFormat,
) -> Result<(Zeroizing<String>, PublicKey)> {
    let shares = || {
        found
            .shares
            .iter()
            .map(|(_, share)| share)
            .filter(|backup| backup.label.key.name == *name && backup.share.is_some())
    };
    let newest =
        shares().next().with_context(|| format!("none of these is a backup of key {name}"))?;
    let party = &newest.label.party;
    let (ours, theirs): (Vec<&ShareBackup>, Vec<_>) =
        shares().partition(|share| share.label.party == *party);
    let other = theirs
        .first()
        .with_context(|| format!("these are all backups of {party}; add the other party's"))?;

    let mut pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| (*a, *b)));
    // If no two match, the newest two give the error that names both epochs.
    let (a, b) =
        pairs.find(|(a, b)| a.label.key.epoch == b.label.key.epoch).unwrap_or((newest, other));
    let derived = a.label.key.derive(path)?;
    Ok((a.recover(b)?.export(&derived, format)?, derived.public_key()))
}
