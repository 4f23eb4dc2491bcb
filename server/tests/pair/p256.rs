//! Keys on P-256, with every signature checked by AWS-LC.

use aws_lc_rs::digest::{Digest, SHA256};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use serde_json::Value;
use tonic::Code;
use twinsign_client::{CurveId, HashFunction, Item, KeySpec, PrivateKey, new_request_id};

use crate::harness::*;

#[track_caller]
pub fn assert_signed_by(key: &Value, digest: &[u8], der: &[u8]) {
    let public_key = hex::decode(key["public_key"].as_str().unwrap()).unwrap();
    let digest = Digest::import_less_safe(digest, &SHA256).unwrap();
    UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, public_key)
        .verify_digest(&digest, der)
        .unwrap();
}

async fn sign(pair: &Pair, key: &Value, item: Item) {
    let name = name(key["name"].as_str().unwrap());
    let signed = pair.client().sign(&name, item, new_request_id()).await.unwrap();
    assert_signed_by(key, &signed.digest, &signed.signature.der());
}

#[tokio::test]
async fn every_multiplication_signs_beside_keys_on_the_other_curve() {
    let pair = Pair::init();
    pair.p1.edit_config("min = 16", "min = 1");
    let pair = pair.started().await;
    for (curve, mta, signs) in [
        ("secp256k1", "cl", "hashes"),
        ("p256", "ot", "hashes"),
        ("p256", "ot", "messages"),
        ("p256", "paillier", "hashes"),
        ("p256", "paillier-ec", "messages"),
        ("p256", "cl", "hashes"),
    ] {
        let name = format!("{curve}-{mta}-{signs}");
        pair.json(&["key", "create", &name, "--curve", curve, "--mta", mta, "--signs", signs])
            .await;
    }
    let keys = pair.json(&["key", "list"]).await;
    for key in &keys[..5] {
        assert!(
            key["curve"] == "p256" && key["xpub"].is_null() && key["ethereum_address"].is_null()
        );
        sign(&pair, key, Item::message(HashFunction::Sha256, "hi")).await;
    }
    pair.sign(&pair.client().key_info(&name("secp256k1-cl-hashes")).await.unwrap(), 1).await;
}

#[tokio::test]
async fn a_key_is_imported_derived_refreshed_restored_and_recovered() {
    let (mut pair, secret) = (Pair::start().await, "1".repeat(64));
    succeeded(pair.cli(&["key", "import", "key", "-", "--curve", "P256"], secret.as_bytes()).await);
    let child = pair.json(&["key", "show", "key", "--path", "m/0/7"]).await.remove(0);
    let (identity, backups) = (pair.p2.backup_identity(), pair.p2.backup_dir());
    pair.p2.kill();
    std::fs::remove_dir_all(&pair.p2.dir).unwrap();
    succeeded(pair.p2.restore(&identity, &backups, &[]).await);
    pair.p2.start().await;
    // The second is above the order.
    for hash in [[7; 32], [0xff; 32]] {
        sign(&pair, &child, Item::hash(hash).at("m/0/7".parse().unwrap())).await;
    }

    let hash = "ab".repeat(32);
    let signed = pair.json(&["sign", "key", &hash, "--path", "m/0/7"]).await.remove(0);
    let (public_key, der) =
        (child["public_key"].as_str().unwrap(), signed["der"].as_str().unwrap());
    let verify = ["verify", public_key, &hash, "--signature", der];
    pair.json(&[&verify[..], &["--curve", "p256"]].concat()).await;
    assert_failed(&pair.cli(&verify, b"").await, "on secp256k1");

    let recover = |format: &str| {
        let mut command = std::process::Command::new(TWINSIGND);
        command.args(["recover", "key", "--output", "-", "--format", format]);
        for daemon in [&pair.p1, &pair.p2] {
            command.arg(daemon.backup_dir()).arg("--identity").arg(daemon.backup_identity());
        }
        command.output().unwrap()
    };
    assert_eq!(succeeded(recover("hex")).trim(), secret);
    assert_failed(&recover("wif"), "only for secp256k1");

    let key = PrivateKey::parse(&secret, CurveId::P256).unwrap();
    let mixed =
        pair.client().import_key(&name("mixed"), KeySpec::default(), &key, new_request_id()).await;
    assert_refused(mixed, Code::InvalidArgument, "the key is on p256");
}
