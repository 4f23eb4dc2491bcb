use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use tonic::Code;
use twinsign_client::files::open;
use twinsign_client::process::date;
use twinsign_client::{
    BitcoinNetwork, Client, CurveId, Key, KeyKind, KeySpec, KeyState, MtaId, Name, Path,
    PrivateKey, RequestId, Scheme, new_request_id,
};
use zeroize::Zeroizing;

use crate::progress::watch_first_refill;
use crate::renew::{self, Which};
use crate::{Context, addresses};

/// What is fixed when a key is created.
#[derive(Clone, Copy, clap::Args)]
pub struct SpecArgs {
    /// `hashes` signs anything, on any path. `messages` signs only messages with the root
    /// key, and has a faster online step
    #[arg(long, value_name = "hashes|messages", default_value = "hashes")]
    signs: KeyKind,
    /// The multiplication that makes the presignatures. The others send a fifth of the bytes
    /// of `ot` or less, and are over a hundred times slower
    #[arg(long, value_name = "ot|paillier|paillier-ec|cl", default_value = "ot")]
    mta: MtaId,
    #[arg(long, value_name = "secp256k1|p256", default_value = "secp256k1")]
    curve: CurveId,
}

impl From<SpecArgs> for KeySpec {
    fn from(SpecArgs { signs, mta, curve }: SpecArgs) -> Self {
        Self { kind: signs, scheme: Scheme { curve, mta } }
    }
}

#[derive(clap::Args)]
pub struct Among {
    /// Give shares only to these, among them the first party [default: all]
    #[arg(long, value_name = "P1,P2,…", value_delimiter = ',')]
    parties: Option<Vec<Name>>,
}

impl Among {
    fn apply(self, client: &Client) -> Result<Client> {
        Ok(self.parties.into_iter().try_fold(client.clone(), Client::creating_among)?)
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Generate a key between the parties
    Create {
        name: Name,
        #[command(flatten)]
        spec: SpecArgs,
        #[command(flatten)]
        among: Among,
        /// With the same id, running this again gives the same key and no error
        #[arg(long, value_name = "ID")]
        request_id: Option<RequestId>,
    },
    /// Show a key that two parties vouch for, with its addresses
    Show(addresses::Args),
    /// List the keys: name, curve, kind, state, public key and presignatures
    List,
    /// Give every party a new share. The public key and the addresses stay
    Refresh(Which),
    /// Give a lost party's successor a share, and make the lost one useless
    Replace {
        #[command(flatten)]
        which: Which,
        /// The party that holds no share; repeat it if several were lost
        #[arg(long, required = true, value_name = "NAME", value_delimiter = ',')]
        party: Vec<Name>,
    },
    /// Split an existing private key between the parties, and refresh it
    Import {
        name: Name,
        /// The key as hex, WIF, xprv or PEM; - for stdin
        file: PathBuf,
        #[command(flatten)]
        spec: SpecArgs,
        #[command(flatten)]
        among: Among,
    },
    /// Stop a key from signing. This also cancels a deletion
    Disable { name: Name },
    /// Let a key sign again. This also cancels a deletion
    Enable { name: Name },
    /// Disable a key and start the waiting period for its deletion
    Delete {
        name: Name,
        /// The waiting period is over: erase every share
        #[arg(long)]
        confirm: bool,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let (client, output, root) = (context.client()?, context.output, Path::default());
    let set_state = async |name: Name, state| {
        let key = client.set_key_state(&name, state, new_request_id()).await?;
        for party in &key.unconfirmed_by {
            eprintln!(
                "note: {party} has not confirmed this. If it is down, it catches up when it is back; `status` shows whether it has"
            );
        }
        output.record(describe(&key, &root)?)
    };
    let show_new = async |key: Key| {
        output.record(describe(&key, &root)?)?;
        watch_first_refill(&client, &key.info).await;
        Ok(())
    };
    match command {
        Command::Create { name, spec, among, request_id } => {
            let id = request_id.unwrap_or_else(new_request_id);
            show_new(among.apply(&client)?.create_key(&name, spec.into(), id).await?).await
        }
        Command::Show(args) => addresses::show(&client, output, args).await,
        Command::List => {
            let columns = ["name", "curve", "signs", "state", "public_key", "presignatures"];
            let unvouched = for_each_page(&client, async |keys| {
                output.rows(
                    keys.iter().map(|key| describe(key, &root)).collect::<Result<Vec<_>>>()?,
                    &columns,
                )
            });
            report_unvouched(&unvouched.await?)
        }
        Command::Refresh(which) => renew::run(context, which, &[]).await,
        Command::Replace { which, party } => renew::run(context, which, &party).await,
        Command::Import { name, file, spec, among } => {
            let key = among
                .apply(&client)?
                .import_key(
                    &name,
                    spec.into(),
                    &read_private_key(&file, spec.curve)?,
                    new_request_id(),
                )
                .await?;
            let refreshed = client.refresh_key(&key.info, new_request_id()).await;
            let hint = || {
                format!("the key is imported, but not refreshed; run `twinsign key refresh {name}`")
            };
            show_new(refreshed.with_context(hint)?).await
        }
        Command::Disable { name } => set_state(name, KeyState::Disabled).await,
        Command::Enable { name } => set_state(name, KeyState::Enabled).await,
        Command::Delete { name, confirm: true } => set_state(name, KeyState::Deleted).await,
        Command::Delete { name, confirm: false } => {
            set_state(name.clone(), KeyState::PendingDeletion).await?;
            eprintln!(
                "After the waiting period, `key delete {name} --confirm` erases it. `key enable {name}` cancels."
            );
            Ok(())
        }
    }
}

/// Gives the keys that were left out, because no second party vouches for them.
pub async fn for_each_page(
    client: &Client,
    mut visit: impl AsyncFnMut(Vec<Key>) -> Result<()>,
) -> Result<Vec<Name>> {
    let (mut token, mut unvouched) = (String::new(), Vec::new());
    loop {
        let page = client.list_keys(&token, 1000).await?;
        visit(page.keys).await?;
        unvouched.extend(page.unvouched);
        token = page.next_page_token;
        if token.is_empty() {
            return Ok(unvouched);
        }
    }
}

pub fn report_unvouched(names: &[Name]) -> Result<()> {
    for name in names {
        eprintln!("key {name}: no second party vouches for it; `key show {name}` says why");
    }
    ensure!(names.is_empty(), "{} keys were left out", names.len());
    Ok(())
}

fn read_private_key(file: &std::path::Path, curve: CurveId) -> Result<PrivateKey> {
    const LIMIT: usize = 16 << 10;
    // The name is not repeated, because it may be the key itself, typed by mistake.
    let source = open(file)
        .ok()
        .context("cannot open the key's file; give a file's name, or - for stdin")?;
    let mut text = Zeroizing::new(String::with_capacity(2 * LIMIT));
    source.take(LIMIT as u64).read_to_string(&mut text).context("cannot read the key as text")?;
    PrivateKey::parse(&text, curve).context("cannot import the key")
}

pub fn describe(key: &Key, path: &Path) -> Result<Value> {
    describe_on(key, path, BitcoinNetwork::default())
}

pub fn describe_on(key: &Key, path: &Path, network: BitcoinNetwork) -> Result<Value> {
    let Key { info, presignatures, deletable_at, .. } = key;
    let derived = info.derive(path)?;
    let mut record = json!({
        "name": info.name.as_str(),
        "curve": info.spec.scheme.curve.as_str(),
        "signs": info.spec.kind.as_str(),
        "mta": info.spec.scheme.mta.as_str(),
        "parties": info.parties.iter().map(Name::as_str).collect::<Vec<_>>(),
        "origin": info.origin,
        "state": info.state,
        "epoch": info.epoch,
        "path": path.to_string(),
        "public_key": hex::encode(derived.public_key().0),
    });
    if let Some(xpub) = derived.xpub() {
        record["xpub"] = xpub.into();
        record["root_fingerprint"] = twinsign_chains::fingerprint(&info.public_key).into();
    } else if let Some(chain_code) = derived.chain_code() {
        record["chain_code"] = hex::encode(chain_code).into();
    }
    addresses::add_addresses(&mut record, &derived, network);
    if let Some(time) = deletable_at {
        record["deletable_at"] = date(*time).into();
    }
    record["presignatures"] = (*presignatures).into();
    Ok(record)
}

/// Creates the key unless it exists. One that exists must be of the same kind.
pub async fn ensure(client: &Client, name: &Name, spec: KeySpec) -> Result<()> {
    // Unlike creating one, looking works with a party down.
    if client.get_key(name).await.is_err_and(|error| error.code() == Code::NotFound) {
        match client.create_key(name, spec, new_request_id()).await {
            Err(error) if error.code() == Code::AlreadyExists => {}
            created => eprintln!("created key {name}: {}", hex::encode(created?.info.public_key.0)),
        }
    }
    ensure!(client.key_info(name).await?.spec == spec, "key {name} is of another kind");
    Ok(())
}
