//! What a person sees while a slow multiplication gets ready.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use twinsign_client::{Client, KeyInfo, KeySpec};
use twinsign_core::printable;
use twinsign_proto::v1;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// With no setup under way, a first batch takes a few seconds at most.
const PATIENCE: Duration = Duration::from_secs(20);

/// On a terminal, shows a spinner until the key can sign at once. The key is made either way, so
/// any trouble only ends the wait.
pub async fn watch_first_refill(client: &Client, key: &KeyInfo) {
    let spinner = ProgressBar::new_spinner();
    if spinner.is_hidden() || !key.spec.scheme.mta.is_slow() {
        return;
    }
    let is_ours = |setup: &&v1::SetupProgress| {
        KeySpec::try_from(setup.spec.unwrap_or_default())
            .is_ok_and(|spec| spec.scheme == key.spec.scheme)
    };
    let mut last_progress = Instant::now();
    while last_progress.elapsed() < PATIENCE
        && client.get_key(&key.name).await.is_ok_and(|key| key.presignatures == 0)
        && let Ok(status) = client.status().await
    {
        let setup = status.setups_in_progress.iter().find(is_ours);
        setup.inspect(|_| last_progress = Instant::now());
        let doing = setup.map_or_else(|| "making the first presignatures".into(), describe);
        spinner.set_message(format!("{doing}. It goes on if you press Ctrl-C"));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    spinner.finish_and_clear();
}

pub fn describe(setup: &v1::SetupProgress) -> String {
    let v1::SetupProgress { spec, activity, stage, stage_count, elapsed_seconds } = setup;
    let spec = KeySpec::try_from(spec.unwrap_or_default());
    let (mta, curve) =
        spec.map_or(("", ""), |spec| (spec.scheme.mta.as_str(), spec.scheme.curve.as_str()));
    format!(
        "{mta} setup on {curve}, stage {stage} of {stage_count}: {} ({elapsed_seconds} s)",
        printable(activity)
    )
}
