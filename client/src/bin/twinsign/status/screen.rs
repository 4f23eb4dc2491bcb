//! The status for people: a column for each party. What needs attention is in capitals.

use std::collections::BTreeSet;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanDuration};
use twinsign_client::Name;
use twinsign_client::process::unix_time;
use twinsign_core::printable;
use twinsign_proto::v1::GetStatusResponse as Status;

use super::{Answer, differences, state_of, unlinked};
use crate::progress::describe;

/// The same bounds as the alert rules in `deploy/`.
const RENEW_WITHIN_DAYS: i64 = 30;
const LOW_DISK_BYTES: i64 = 1_000_000_000;
const MAX_SKEW_SECONDS: u64 = 30;

type Row = (&'static str, fn(&Answer, &Status) -> String);

const ROWS: [Row; 12] = [
    ("role", |_, status| if status.takes_requests { "takes requests" } else { "co-signs" }.into()),
    ("version", |_, status| status.version.clone()),
    ("link", |_, status| match unlinked(status).join(", ") {
        down if down.is_empty() => "up".into(),
        down => format!("DOWN to {down}"),
    }),
    ("frozen", |_, status| match &status.frozen_scopes[..] {
        [] => "nothing".into(),
        [scope] => format!("FROZEN: {scope}"),
        [scope, rest @ ..] => format!("FROZEN: {scope} and {} more", rest.len()),
    }),
    ("keys", |_, status| status.key_count.to_string()),
    ("presignatures", |_, status| {
        format!("{}, refilling {:.0}/s", status.presignature_count, status.refill_per_second)
    }),
    ("last signature", |_, status| match status.last_signature_time_seconds {
        ..=0 => "none lately".into(),
        time => {
            let age = (status.time_millis / 1000).saturating_sub(time).max(0).cast_unsigned();
            format!("{} ago", HumanDuration(Duration::from_secs(age)))
        }
    }),
    ("certificate", |_, status| lifetime(status.certificate_expire_time_seconds)),
    ("backups", |_, status| match status.missing_backups.as_ref().map_or(0, |each| each.count) {
        0 => "complete".into(),
        count => format!("MISSING for {count} keys"),
    }),
    ("free disk", |_, status| {
        format!("{}, backups {}", room(status.free_data_bytes), room(status.free_backup_bytes))
    }),
    ("clock", |answer, status| {
        let skew = answer.skew_seconds(status).round() as i64;
        format!(
            "{skew:+} s{}",
            if skew.unsigned_abs() > MAX_SKEW_SECONDS { ", SKEWED" } else { "" }
        )
    }),
    ("config", |_, status| {
        if status.config_in_effect { "in effect" } else { "NOT IN EFFECT" }.into()
    }),
];

pub fn draw(
    deployment: &Name,
    answers: &[Answer],
    ready: bool,
    own_certificate_expires_at: u64,
) -> Vec<String> {
    let row = |label: &str, cell: &dyn Fn(&Answer) -> String| {
        [label.to_owned()].into_iter().chain(answers.iter().map(cell)).collect::<Vec<_>>()
    };
    let if_answered = |label: &str, cell: &dyn Fn(&Answer, &Status) -> String| {
        row(label, &|answer| answer.status.as_ref().map_or("?".into(), |each| cell(answer, each)))
    };
    let statuses = || answers.iter().filter_map(|answer| answer.status.as_ref().ok());

    let mut rows =
        vec![row("", &|answer| format!("{} at {}", answer.party.name, answer.party.address))];
    rows.extend(ROWS.iter().map(|(label, cell)| if_answered(label, cell)));
    let names: BTreeSet<_> = statuses().flat_map(|each| &each.keys).map(|key| &key.name).collect();
    for name in names.into_iter().take(super::KEYS_SHOWN as usize) {
        rows.push(if_answered(&format!("key {name}"), &|_, status| key_cell(status, name)));
    }

    let headline = match (ready, statuses().all(|status| unlinked(status).is_empty())) {
        (true, true) => "Signing works.",
        (true, false) => "Signing works, but A LINK IS DOWN.",
        (false, _) => "SIGNING DOES NOT WORK.",
    };
    let mut lines = vec![headline.into()];
    lines.push(String::new());
    lines.extend(align(&rows));
    lines.push(String::new());
    lines.extend(differences::between(answers).iter().map(ToString::to_string));
    for status in statuses() {
        lines.extend(status.peers.iter().filter(|peer| peer.out_of_step_count > 0).map(|peer| {
            let (count, names) = (peer.out_of_step_count, peer.out_of_step_key_names.join(", "));
            format!("{} IS OUT OF STEP with {} on {count} keys: {names}", peer.party, status.party)
        }));
    }
    lines.extend(statuses().flat_map(|each| &each.setups_in_progress).map(describe));
    lines.extend(answers.iter().filter_map(|each| Some(each.status.as_ref().err()?.to_string())));
    let own = lifetime(own_certificate_expires_at.cast_signed());
    lines.push(format!("Deployment {deployment}. This client's certificate: {own}"));
    lines.iter().map(|line| printable(line.trim_end())).collect()
}

fn key_cell(status: &Status, name: &str) -> String {
    status.keys.iter().find(|key| key.name == name).map_or("-".into(), |key| {
        let (state, depth) = (state_of(key), key.presignature_count);
        format!("{state}, epoch {:.8}, pool {depth}", hex::encode(&key.epoch))
    })
}

fn lifetime(expires_at: i64) -> String {
    match expires_at.saturating_sub(unix_time().cast_signed()).div_euclid(86_400) {
        ..0 => "EXPIRED".into(),
        days @ ..RENEW_WITHIN_DAYS => format!("{days} days left, RENEW IT"),
        days => format!("{days} days left"),
    }
}

fn room(bytes: i64) -> String {
    let low = if bytes < LOW_DISK_BYTES { " LOW" } else { "" };
    format!("{}{low}", DecimalBytes(bytes.max(0).cast_unsigned()))
}

/// The cells hold a daemon's own text, and the formatter panics at a width above 65,535.
fn align(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column: usize| rows.iter().map(|row| printable(&row[column]).len()).max().unwrap_or(0) + 2;
    let pad = |(column, cell)| format!("{cell:0$}", width(column));
    rows.iter().map(|row| row.iter().enumerate().map(pad).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::align;

    #[test]
    fn a_huge_cell_causes_no_panic() {
        let rows =
            [["a", &"x".repeat(70_000)], ["bb", "y"]].map(|row| row.map(Into::into).to_vec());
        assert_eq!(align(&rows)[1].trim_end(), "bb  y");
    }
}
