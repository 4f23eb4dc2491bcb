use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use twinsign_client::{CurveId, Name, PublicKey, Signature};
use twinsign_core::api::parse_hex;

use crate::Context;
use crate::payload::PayloadArgs;

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("payload").required(true),
    override_usage = "twinsign verify [OPTIONS] <KEY> <HASH|--message <FILE>> --signature <HEX>"
)]
pub struct Args {
    /// A key's name, or a 33-byte public key in hex, which needs no config and no daemon
    key: String,
    #[command(flatten)]
    payload: PayloadArgs,
    /// DER, or the 64-byte compact form, in hex
    #[arg(long, value_name = "HEX")]
    signature: String,
    /// The curve of a public key in hex
    #[arg(long, value_name = "secp256k1|p256", default_value = "secp256k1")]
    curve: CurveId,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let item = args.payload.item()?;
    let digits = args.signature.trim().to_ascii_lowercase();
    let bytes = hex::decode(digits.strip_prefix("0x").unwrap_or(&digits));
    let candidates = Signature::candidates(&bytes.context("the signature is not hex")?)?;

    // No name is as long as a public key.
    let (curve, key) = if args.key.len() > Name::MAX_LEN {
        ensure!(item.path.is_root(), "--path needs a key's name; or give the derived public key");
        (args.curve, PublicKey(parse_hex("a public key", &args.key)?))
    } else {
        let info = context.client()?.get_key(&args.key.parse()?).await?.info;
        (info.spec.scheme.curve, info.derive(&item.path)?.public_key())
    };

    let digest = item.payload.digest();
    let valid = candidates.iter().find(|signature| key.verifies(curve, &digest, signature));
    let valid = valid.with_context(|| {
        format!("the signature is not valid for this key and digest on {curve}, or its s is high")
    })?;
    context.output.record(json!({
        "valid": true,
        "digest": hex::encode(digest),
        "public_key": hex::encode(key.0),
        "recovery_id": valid.recovery_id,
    }))
}
