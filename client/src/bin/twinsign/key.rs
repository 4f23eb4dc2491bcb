use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tonic::Code;
use twinsign_client::{
    Client, CurveId, Key, KeyKind, KeySpec, MtaId, Name, Path, RequestId, Scheme, new_request_id,
};

use crate::Context;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Generate a key between the two parties
    Create {
        name: Name,
        /// `hashes` signs anything, on any path. `messages` signs only messages with the root
        /// key, and has a faster online step
        #[arg(long, value_name = "hashes|messages", default_value = "hashes")]
        signs: KeyKind,
        /// The multiplication that makes the presignatures
        #[arg(long, value_name = "ot", default_value = "ot")]
        mta: MtaId,
        #[arg(long, value_name = "secp256k1", default_value = "secp256k1")]
        curve: CurveId,
        /// With the same id, running this again gives the same key and no error
        #[arg(long, value_name = "ID")]
        request_id: Option<RequestId>,
    },
    /// Show a key that both parties vouch for
    Show {
        name: Name,
        /// Show the derived key at this path, such as m/0/7
        #[arg(long, default_value = "m")]
        path: Path,
    },
    /// List the keys: name, curve, kind, public key and presignatures
    List,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let (client, output, root) = (context.client()?, context.output, Path::default());
    match command {
        Command::Create { name, signs, mta, curve, request_id } => {
            let spec = KeySpec { kind: signs, scheme: Scheme { curve, mta } };
            let id = request_id.unwrap_or_else(new_request_id);
            output.record(describe(&client.create_key(&name, spec, id).await?, &root)?)
        }
        Command::Show { name, path } => {
            output.record(describe(&client.get_key(&name).await?, &path)?)
        }
        Command::List => {
            let mut token = String::new();
            loop {
                let page = client.list_keys(&token, 1000).await?;
                let rows = page.keys.iter().map(|key| describe(key, &root));
                let columns = ["name", "curve", "signs", "public_key", "presignatures"];
                output.rows(rows.collect::<Result<Vec<_>>>()?, &columns)?;
                token = page.next_page_token;
                if token.is_empty() {
                    return Ok(());
                }
            }
        }
    }
}

fn describe(Key { info, presignatures }: &Key, path: &Path) -> Result<Value> {
    let derived = info.derive(path)?;
    let mut record = json!({
        "name": info.name.as_str(),
        "curve": info.spec.scheme.curve.as_str(),
        "signs": info.spec.kind.as_str(),
        "mta": info.spec.scheme.mta.as_str(),
        "parties": info.parties.iter().map(Name::as_str).collect::<Vec<_>>(),
        "path": path.to_string(),
        "public_key": hex::encode(derived.public_key().0),
    });
    if let Some(xpub) = derived.xpub() {
        record["xpub"] = xpub.into();
    }
    if let Some(address) = derived.ethereum_address() {
        record["ethereum_address"] = address.into();
    }
    record["presignatures"] = (*presignatures).into();
    Ok(record)
}

/// Creates the key unless it exists. One that exists must be of the same kind.
pub async fn ensure(client: &Client, name: &Name, kind: KeyKind) -> Result<()> {
    let spec = KeySpec { kind, ..KeySpec::default() };
    match client.create_key(name, spec, new_request_id()).await {
        Err(error) if error.code() == Code::AlreadyExists => {
            ensure!(client.get_key(name).await?.info.spec == spec, "key {name} is of another kind");
        }
        created => eprintln!("created key {name}: {}", hex::encode(created?.info.public_key.0)),
    }
    Ok(())
}
