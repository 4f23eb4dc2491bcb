//! `key refresh` and `key replace`, for one key or for all.

use std::collections::HashSet;

use anyhow::{Context as _, Result, ensure};
use futures_util::{StreamExt, stream};
use twinsign_client::{Client, Key, KeyState, Name, Path, new_request_id};

use crate::Context;
use crate::key::{describe, for_each_page, report_unvouched};

const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Which {
    #[arg(required_unless_present = "all")]
    name: Option<Name>,
    /// Every key that is not deleted
    #[arg(long, conflicts_with = "name")]
    all: bool,
}

/// With no `newcomers`, it is a plain refresh.
pub async fn run(context: &Context, which: Which, newcomers: &[Name]) -> Result<()> {
    let client = context.client()?;
    let Some(name) = which.name else { return renew_all(context, &client, newcomers).await };
    let key = client.get_key(&name).await?;
    let renewed = client.replace_parties(&key.info, newcomers, new_request_id()).await?;
    context.output.record(describe(&renewed, &Path::default())?)
}

/// One key that cannot be renewed does not hold back the rest.
async fn renew_all(context: &Context, client: &Client, newcomers: &[Name]) -> Result<()> {
    let newcomers_of = |key: &Key| -> Vec<Name> {
        newcomers.iter().filter(|party| key.info.parties.contains(party)).cloned().collect()
    };
    let renew = async |key: &Key| {
        (
            key.info.name.clone(),
            client.replace_parties(&key.info, &newcomers_of(key), new_request_id()).await,
        )
    };
    let (mut seen, mut unvouched, mut failed) = (HashSet::new(), Vec::new(), 0);
    for lister in listers(context, newcomers)? {
        let left_out = for_each_page(&lister, async |mut keys| {
            keys.retain(|key| {
                let is_concerned = newcomers.is_empty() || !newcomers_of(key).is_empty();
                is_concerned
                    && key.info.state != KeyState::Deleted
                    && seen.insert(key.info.name.clone())
            });
            let mut results = std::pin::pin!(stream::iter(&keys).map(renew).buffered(AT_ONCE));
            while let Some((name, result)) = results.next().await {
                match result {
                    Ok(key) => context
                        .output
                        .rows([describe(&key, &Path::default())?], &["name", "epoch"])?,
                    Err(error) if error.is_retryable() => {
                        return Err(error).context(format!("stopped at key {name}"));
                    }
                    Err(error) => {
                        eprintln!("key {name}: {error}");
                        failed += 1;
                    }
                }
            }
            Ok(())
        });
        unvouched.extend(left_out.await?);
    }
    unvouched.retain(|name| seen.insert(name.clone()));
    report_unvouched(&unvouched)?;
    ensure!(failed == 0, "{failed} keys were not refreshed");
    Ok(())
}

/// The first party holds every key. If it is a newcomer, each survivor lists what it holds.
fn listers(context: &Context, newcomers: &[Name]) -> Result<Vec<Client>> {
    let config = context.config()?;
    let mut survivors: Vec<_> = config.parties.iter().map(|party| &party.name).collect();
    if let Some(unknown) = newcomers.iter().find(|name| !survivors.contains(name)) {
        anyhow::bail!("{unknown} is no party in the config");
    }
    survivors.retain(|name| !newcomers.contains(name));
    ensure!(
        survivors.len() >= 2,
        "it takes two survivors to give a share; restore a party from its backups"
    );
    survivors.truncate(if *survivors[0] == config.parties[0].name {
        1
    } else {
        survivors.len() - 1
    });
    let through = |entry: &Name| {
        let mut config = config.clone();
        config.parties.iter_mut().for_each(|party| party.avoid = party.name != *entry);
        Ok(Client::new(&config)?.with_retry_period(context.retry_period))
    };
    survivors.into_iter().map(through).collect()
}
