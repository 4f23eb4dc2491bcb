//! Paths, transactions, policies and the gateway, beside bare hashes through the library.

#[path = "../../../chains/tests/formats/wallet.rs"]
mod wallet;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;
use twinsign_client::{Item, Payload, new_request_id};

use self::wallet::{Form, Wallet};
use crate::load::{Signer, bare_hash, compare};
use crate::{Deployment, gateway};

const POLICY: &str = r#"
[[clients.policies]]
keys = ["*"]
recipients = ["0x1111111111111111111111111111111111111111"]
limits = [{ chain = 1, max_value = "1 ether", window_hours = 24, window_value = "1e30" }]
"#;

fn at_a_new_address() -> Item {
    let path = twinsign_client::Path::from_steps(vec![44, 60, 0, 0, rand::random::<u32>() >> 1]);
    bare_hash().at(path.unwrap_or_default())
}

fn transaction() -> Item {
    let fields = json!({
        "chainId": 1, "nonce": rand::random::<u32>(), "gas": 21000, "maxFeePerGas": "0x6fc23ac00",
        "maxPriorityFeePerGas": "0x3b9aca00", "to": format!("0x{:1>40}", 1), "value": rand::random::<u32>(),
    });
    Payload::EthereumTransaction(fields.to_string()).into()
}

#[tokio::main]
pub async fn measure(cli: &Path) -> Result<()> {
    let (mut open, guarded) = (Deployment::for_turns(2, "")?, Deployment::for_turns(2, POLICY)?);
    let (signer, capped) = (Signer::new(&open).await?, Signer::new(&guarded).await?);
    let (grpc, kms) = gateway::start(cli, &mut open).await?;
    let ways = [
        ("a five-level path", &signer, signer.signing(at_a_new_address)),
        ("an Ethereum transaction", &signer, signer.signing(transaction)),
        ("the same under caps", &capped, capped.signing(transaction)),
        ("the gateway, by gRPC", &signer, grpc),
        ("the gateway, as KMS", &signer, kms),
    ];
    compare(&signer, &ways).await?;

    let Signer { client, key } = &signer;
    let wallet = Wallet::new(
        &client.key_info(key).await?.derive(&Default::default())?.xpub().context("no xpub")?,
    );
    for (form, name) in [(Form::P2wpkh, "P2WPKH"), (Form::P2pkh, "P2PKH")] {
        for inputs in [10, 100, 1000] {
            let mut psbt = wallet::empty();
            (0..inputs).for_each(|index| wallet.add_input(&mut psbt, form, &[0, index], 1000));
            wallet::pay(&mut psbt, wallet::STRANGER, 1000);
            let (item, start) = (Payload::Psbt(psbt.serialize()).into(), Instant::now());
            client.sign_items(key, vec![item], new_request_id()).await?;
            println!("a PSBT of {inputs} {name} inputs: {:.1?}", start.elapsed());
        }
    }
    Ok(())
}
