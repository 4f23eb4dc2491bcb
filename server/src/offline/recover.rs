use std::collections::HashMap;

use anyhow::{Context, Result};
use twinsign_core::api::Name;
use twinsign_core::key::{KeyFormat, Path, PublicKey};
use zeroize::Zeroizing;

use super::Found;

/// The private key at `path`, and its public key, from any epoch that two parties have backed up.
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
    let other = (shares().find(|share| share.label.party != *party))
        .with_context(|| format!("these are all backups of {party}; add another party's"))?;

    let mut first_of_epoch = HashMap::new();
    let matching = shares().find_map(|b| {
        let a = *first_of_epoch.entry(b.label.key.epoch).or_insert(b);
        (a.label.party != b.label.party).then_some((a, b))
    });
    // If no two match, the newest two give the error that names both epochs.
    let (a, b) = matching.unwrap_or((newest, other));
    let derived = a.label.key.derive(path)?;
    Ok((a.recover(b)?.export(&derived, format)?, derived.public_key()))
}
