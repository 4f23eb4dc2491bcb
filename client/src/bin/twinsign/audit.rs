use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use twinsign_client::Name;
use twinsign_client::audit::{self, Chain, Event, Log, Record, Span};
use twinsign_client::config::Config;
use twinsign_client::process::{date, unix_time};
use twinsign_core::api::{Action, IdentityKey};

use crate::Context;
use crate::output::write_lines;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List one party's records: number, time, event and a summary
    List(Selection),
    /// Print one party's log as JSON Lines, ending with its signed checkpoint
    Export(Selection),
    /// Check every party's log, or exported files of one party, oldest first
    Verify { files: Vec<PathBuf> },
    /// List what only one party has on record, and exit with 0 only if there is nothing
    Compare {
        /// Look only at the last DAYS days, which you need once a log has been archived
        #[arg(long)]
        days: Option<u32>,
    },
}

#[derive(clap::Args)]
pub struct Selection {
    /// Whose log [default: the first party in the config]
    #[arg(long)]
    party: Option<Name>,
    /// Leave out the records up to this number
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    after: u64,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let (config, output) = (context.config()?, context.output);
    let pinned = config.pinned_identities();
    match command {
        Command::List(selection) => {
            let mut log = select(&config, &pinned, selection)?;
            log.read(|page| match output.is_json() {
                true => write_lines(page.into_iter().map(|(line, _)| line)),
                false => output
                    .rows(page.iter().map(|(_, record)| row(record)), &["seq", "time", "what"]),
            })
            .await
        }
        Command::Export(selection) => {
            let mut log = select(&config, &pinned, selection)?;
            log.read(|page| write_lines(page.into_iter().map(|(line, _)| line))).await?;
            write_lines(log.finish().into_iter().map(|(_, checkpoint)| checkpoint))
        }
        Command::Verify { files } if files.is_empty() => {
            for mut log in logs(&config, &pinned)? {
                log.read(|_| anyhow::Ok(())).await?;
                let party = log.party().clone();
                let Some((span, _)) = log.finish() else {
                    output.record(json!({ "party": party, "records": 0 }))?;
                    continue;
                };
                ensure!(
                    span.accounts_for_its_start,
                    "the log of {party} starts after record {}, and no pruning accounts for that",
                    span.start.seq
                );
                output.record(describe(&span))?;
            }
            Ok(())
        }
        Command::Verify { files } => {
            let mut chain = Chain::new(&config.deployment, &pinned);
            files.iter().try_for_each(|file| audit::read_export(&mut chain, file))?;
            output.record(describe(&chain.span()?))
        }
        Command::Compare { days } => {
            let since = days.map_or(0, |days| unix_time().saturating_sub(86_400 * u64::from(days)));
            let audit::Comparison { matched, differences } =
                audit::compare(&mut logs(&config, &pinned)?, since).await?;
            let rows = differences.iter().map(|act| {
                json!({
                    "only_at": act.only_at, "seq": act.seq, "time": act.time,
                    "operation": act.operation, "key": act.key, "request_id": act.request_id,
                })
            });
            output.rows(rows, &["only_at", "seq", "operation", "key", "request_id"])?;
            ensure!(
                differences.is_empty(),
                "{} are in one log only, and {matched} in two or more; if older records were archived, pass --days",
                differences.len()
            );
            output.record(json!({ "matched": matched }))
        }
    }
}

fn logs<'a>(config: &'a Config, pinned: &'a [(Name, IdentityKey)]) -> Result<Vec<Log<'a>>> {
    let pairs = config.parties.iter().zip(pinned.chunks(1));
    pairs.map(|(party, own)| Ok(Log::new(config.remote(party)?, &config.deployment, own))).collect()
}

fn select<'a>(
    config: &'a Config,
    pinned: &'a [(Name, IdentityKey)],
    selection: Selection,
) -> Result<Log<'a>> {
    let wanted = |log: &Log| selection.party.as_ref().is_none_or(|party| party == log.party());
    let log =
        logs(config, pinned)?.into_iter().find(wanted).context("the config has no such party")?;
    Ok(log.after(selection.after))
}

fn describe(Span { party, start, end, .. }: &Span) -> Value {
    json!({
        "party": party,
        "records": end.seq.wrapping_sub(start.seq),
        "first": start.seq.wrapping_add(1),
        "last": end.seq,
        "hash": hex::encode(end.hash),
    })
}

fn row(Record { seq, time, event, .. }: &Record) -> Value {
    let what = match event {
        Event::Signed { client, request, digests, .. } => {
            let (key, id) = (&request.terms.key, &request.terms.request_id);
            let what = match &request.terms.action {
                Action::Sign { items } if !digests.is_empty() => {
                    let kinds: BTreeSet<_> = items.iter().map(|item| item.kind.as_str()).collect();
                    format!("{} ({} digests)", Vec::from_iter(kinds).join(", "), digests.len())
                }
                Action::Sign { items } if items.len() > 1 => format!("{} digests", items.len()),
                Action::Sign { items } => {
                    items.iter().map(|item| hex::encode(item.digest)).collect()
                }
                _ => String::new(),
            };
            format!("signed {what} with {key} for {client}, request {id}")
        }
        Event::KeyCreated { client, request, public_key } => {
            format!("created key {} for {client}: {public_key}", request.terms.key)
        }
        Event::KeyRefreshed { client, request, epoch } => {
            let mut text =
                format!("refreshed key {} for {client}: epoch {epoch}", request.terms.key);
            if let Action::RefreshKey { newcomers, .. } = &request.terms.action {
                text.extend(
                    newcomers.iter().map(|each| format!(", with {} as a newcomer", each.party)),
                );
            }
            text
        }
        Event::OldShareErased { key, epoch } => {
            format!("erased the share of key {key} from before epoch {epoch}")
        }
        Event::KeyStateChanged { client, request } => match request.terms.action {
            Action::SetKeyState { state, .. } => {
                format!("set key {} to {state} for {client}", request.terms.key)
            }
            _ => String::new(),
        },
        Event::KeyRestored { key, epoch, state } => {
            format!("restored key {key}, {state} in epoch {epoch}")
        }
        Event::ClientsChanged { added, changed, removed } => {
            let list =
                |names: &Vec<Name>| names.iter().map(Name::as_str).collect::<Vec<_>>().join(" ");
            let [added, changed, removed] = [added, changed, removed].map(list);
            format!("added clients [{added}], changed [{changed}] and removed [{removed}]")
        }
        Event::MasterKeyRotated => "rotated its master key".into(),
        Event::Refused { caller, call, code, reason, .. } => {
            format!("refused {call} from {caller}: {reason} ({code})")
        }
        Event::RefusalsCounted { caller, refusals } => {
            format!("refused {refusals} more calls from {caller}")
        }
        Event::Frozen { scope, client: Some(client), .. } => format!("froze {scope} for {client}"),
        Event::Frozen { scope, by, .. } => format!("froze {scope} ({by:?})"),
        Event::Unfrozen { scope } => format!("unfroze {scope}"),
        Event::RolledBack => "found its database rolled back".into(),
        Event::Pruned { through } => format!("pruned the records up to {}", through.seq),
    };
    json!({ "seq": seq, "time": date(*time), "what": what })
}
