use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use futures_util::{Stream, StreamExt};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use twinsign_client::files::{is_stdin, open};
use twinsign_client::{Client, Item, KeySpec, Name, RequestId, Signed, new_request_id};

use crate::hash_list::{HashList, Line, Listed};
use crate::payload::PayloadArgs;
use crate::{Context, transaction};

/// Part of the documented meaning of `--request-id`.
const BATCH_LEN: usize = 256;
/// For a key whose refill would take too long over a full batch.
const SLOW_BATCH_LEN: usize = 8;
const BATCHES_IN_FLIGHT: usize = 4;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("payload").required(true),
    override_usage = "twinsign sign [OPTIONS] <NAME> <HASH|--hashes <FILE>|--message <FILE>|--ethereum-… <FILE>|--psbt <FILE>>"
)]
pub struct Args {
    /// The key
    name: Name,
    #[command(flatten)]
    payload: PayloadArgs,
    #[command(flatten)]
    transaction: transaction::Args,
    /// A file with one hash on each line, and after it any path; - for stdin. Prints a line for each, in order:
    /// digest, compact signature, recovery id and DER
    #[arg(long, value_name = "FILE", group = "payload", conflicts_with = "hash")]
    hashes: Option<PathBuf>,
    /// With the same id and input, running this again gives the same signatures
    #[arg(long, value_name = "ID")]
    request_id: Option<RequestId>,
    /// First create a `hashes` key with this name, if there is none
    #[arg(long)]
    create_key: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    if let Some(file) = &args.hashes {
        return sign_list(context, &args, file).await;
    }
    let item = match args.transaction.payload()? {
        Some(payload) => Item { path: args.payload.path.clone(), payload },
        None => args.payload.item()?,
    };
    let (client, id) =
        (connect(context, &args).await?, args.request_id.unwrap_or_else(new_request_id));
    let signed = client.sign_items(&args.name, vec![item], id.clone()).await;
    context
        .output
        .record(args.transaction.describe(&signed.with_context(|| format!("request {id}"))?)?)
}

async fn connect(context: &Context, args: &Args) -> Result<Client> {
    let client = context.client()?;
    if args.create_key {
        crate::key::ensure(&client, &args.name, KeySpec::default()).await?;
    }
    Ok(client)
}

async fn sign_list(context: &Context, args: &Args, file: &Path) -> Result<()> {
    let source = if is_stdin(file) { "stdin".into() } else { file.display().to_string() };
    // A file can be read twice, so a bad line stops it before anything is signed.
    let rereadable = !is_stdin(file) && file.is_file();
    let total = rereadable.then(|| count_hashes(file)).transpose().context(source.clone())?;
    let (client, progress) = (connect(context, args).await?, progress_bar(total)?);

    let is_slow = client.key_info(&args.name).await?.spec.scheme.mta.is_slow();
    let batch_len = if is_slow { SLOW_BATCH_LEN } else { BATCH_LEN };

    let hashes = read_hashes(file, progress.clone())?;
    // Ids must meet the same hashes in every run. Without them, a slow pipe need not wait.
    let batches = match args.request_id {
        Some(_) => hashes.chunks(batch_len).left_stream(),
        None => hashes.ready_chunks(batch_len).right_stream(),
    };
    let sign = |(index, lines): (usize, Vec<Result<Listed>>)| {
        let (mut items, mut bad_line) = (Vec::new(), None);
        for line in lines {
            match line {
                Ok((hash, path)) => items
                    .push(Item::hash(hash).at(path.unwrap_or_else(|| args.payload.path.clone()))),
                Err(error) => bad_line = Some(error.context(source.clone())),
            }
        }
        let id = match &args.request_id {
            Some(id) => format!("{id}/{index}").parse(),
            None => Ok(new_request_id()),
        };
        let (client, name) = (client.clone(), args.name.clone());
        tokio::spawn(async move {
            let signed = match items.is_empty() {
                true => Vec::new(),
                false => client.sign_batch(&name, items, id?).await?,
            };
            anyhow::Ok((signed, bad_line))
        })
    };

    let mut results = std::pin::pin!(batches.enumerate().map(sign).buffered(BATCHES_IN_FLIGHT));
    while let Some(result) = results.next().await {
        let stopped = || format!("stopped after {} signatures", progress.position());
        let (signed, bad_line) = result?.with_context(stopped)?;
        let columns = ["digest", "compact", "recovery_id", "der"];
        progress.suspend(|| context.output.rows(signed.iter().map(describe), &columns))?;
        progress.inc(signed.len() as u64);
        if let Some(error) = bad_line {
            return Err(error.context(stopped()));
        }
    }
    progress.finish();
    if progress.position() == 0 {
        eprintln!("note: {source} holds no hashes, so nothing was signed");
    }
    Ok(())
}

fn count_hashes(file: &Path) -> Result<u64> {
    HashList::new(open(file)?).map(|line| Ok(u64::from(matches!(line?, Line::Hash(_))))).sum()
}

/// Reads on a thread of its own, a bounded way ahead. The first error is the last element.
fn read_hashes(
    file: &Path,
    progress: ProgressBar,
) -> Result<impl Stream<Item = Result<Listed>> + use<>> {
    let (sender, receiver) = mpsc::channel(BATCH_LEN * BATCHES_IN_FLIGHT);
    let list = HashList::new(open(file)?);
    std::thread::spawn(move || {
        for line in list {
            let hash = match line {
                Ok(Line::Header(number)) => {
                    progress.suspend(|| eprintln!("note: skipped line {number} as a header"));
                    continue;
                }
                Ok(Line::Hash(hash)) => Ok(hash),
                Err(error) => Err(error),
            };
            let failed = hash.is_err();
            if sender.blocking_send(hash).is_err() || failed {
                return;
            }
        }
    });
    Ok(ReceiverStream::new(receiver))
}

/// Shows only if stderr is a terminal.
fn progress_bar(total: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match total {
        Some(total) => (
            ProgressBar::new(total),
            "{wide_bar} {human_pos}/{human_len} signed, {per_sec:0}, {eta} left",
        ),
        None => (ProgressBar::no_length(), "{spinner} {human_pos} signed, {per_sec:0}"),
    };
    Ok(bar.with_style(ProgressStyle::with_template(template)?))
}

pub fn describe(Signed { digest, signature }: &Signed) -> Value {
    json!({
        "digest": hex::encode(digest),
        "r": hex::encode(signature.r),
        "s": hex::encode(signature.s),
        "recovery_id": signature.recovery_id,
        "compact": hex::encode(signature.compact()),
        "der": hex::encode(signature.der()),
    })
}
