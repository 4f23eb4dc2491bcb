//! What an earlier version stored must open, whole. Each folder in `tests/stored/` is a pair as one
//! version left it, with keys that were made for this test and guard nothing.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use twinsign_client::{HashFunction, Item, new_request_id};

use crate::harness::cards::*;
use crate::harness::payments::{daily_cap, submit, transfer};
use crate::harness::*;
use crate::p256::assert_signed_by;

const HASH: &str = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824";
const SIGN: [&str; 5] = ["sign", "hashes", HASH, "--request-id", "stored"];
/// In the stored configs, in place of the port that each run finds free.
const BASE_PORT: u16 = 7400;

fn versions() -> Vec<PathBuf> {
    let folders = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")).unwrap();
    let folders: Vec<_> =
        folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    folders
}

fn copy(from: &Path, to: &Path, ports: [u16; 2]) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to, ports);
        } else if from.extension().is_some_and(|extension| extension == "toml") {
            fs::write(to, with_ports(fs::read_to_string(from).unwrap(), ports)).unwrap();
        } else {
            fs::write(to, fs::read(from).unwrap()).unwrap();
        }
    }
}

fn with_ports(text: String, [from, to]: [u16; 2]) -> String {
    let port = |base: u16, offset| format!(":{}\"", base + offset);
    (0..20).fold(text, |text, offset| text.replace(&port(from, offset), &port(to, offset)))
}

/// With new certificates, since the stored ones run out.
fn open(version: &Path) -> Pair {
    Pair::set_up(|dir, port| {
        copy(version, dir, [BASE_PORT, port]);
        for member in ["p1", "p2", "client"] {
            succeeded(command_in(&dir.join(member), &["renew-certificate"]));
        }
    })
}

fn expected(version: &Path) -> Value {
    serde_json::from_slice(&fs::read(version.join("expected.json")).unwrap()).unwrap()
}

async fn keys(pair: &Pair) -> Value {
    let mut keys = pair.json(&["key", "list"]).await;
    keys.iter_mut().for_each(|key| key["presignatures"] = Value::Null);
    keys.into()
}

async fn assert_signs_with_every_key(pair: &Pair, version: &Path) {
    let stored = &expected(version)["keys"];
    assert_eq!(keys(pair).await, *stored);
    for key in stored.as_array().unwrap().iter().filter(|key| key["state"] == "enabled") {
        let (name, item) =
            (name(key["name"].as_str().unwrap()), Item::message(HashFunction::Sha256, "hi"));
        let signed = pair.client().sign(&name, item, new_request_id()).await.unwrap();
        match key["curve"].as_str() {
            Some("p256") => assert_signed_by(key, &signed.digest, &signed.signature.der()),
            _ => {
                assert_verifies(&hex::decode(key["public_key"].as_str().unwrap()).unwrap(), &signed)
            }
        }
    }
}

#[tokio::test]
async fn a_stored_database_keeps_its_keys_results_freezes_setups_and_log() {
    for version in versions() {
        let pair = open(&version).started().await;
        assert_eq!(pair.json(&SIGN).await[0], expected(&version)["signature"]);
        assert_signs_with_every_key(&pair, &version).await;
        assert!(!pair.p1.log().contains("making the pair's setup"));
        assert_eq!(pair.p2.freezes().await, "key.disabled: stored\n");
        assert_eq!(pair.p2.sql("SELECT count(*) FROM spends").await, [1]);
        assert_eq!(pair.audit("p1").await[0]["event"], "key_created");
        pair.json(&["audit", "verify"]).await;
    }
}

#[tokio::test]
async fn stored_backups_rebuild_both_parties_and_give_up_a_key() {
    for version in versions() {
        let mut pair = open(&version);
        for daemon in [&mut pair.p1, &mut pair.p2] {
            daemon.env = vec![("TWINSIGND_WITNESS_DIR", daemon.witness_dir.display().to_string())];
        }
        let [p1, p2] =
            [&pair.p1, &pair.p2].map(|daemon| (daemon.backup_identity(), daemon.backup_dir()));
        for (daemon, (identity, backups)) in [(&pair.p1, &p1), (&pair.p2, &p2)] {
            let config = fs::read(daemon.config_file()).unwrap();
            fs::remove_dir_all(&daemon.dir).unwrap();
            succeeded(daemon.restore(identity, backups, &[]).await);
            // This run's ports, and the CA files under the names that they have in that config.
            fs::write(daemon.config_file(), config).unwrap();
            let peer = &daemon.config().peers[0];
            fs::rename(daemon.dir.join("peer-0-ca.pem"), &peer.ca).unwrap();
            fs::rename(daemon.dir.join("client-0-ca.pem"), daemon.dir.join("client-ca.pem"))
                .unwrap();
            succeeded(daemon.run(&["renew-certificate"]).await);
        }
        let mut recover = std::process::Command::new(TWINSIGND);
        recover.args(["recover", "imported", "--output", "-"]).args([&p1.1, &p2.1]);
        recover.arg("--identity").arg(&p1.0).arg("--identity").arg(&p2.0);
        assert_eq!(succeeded(recover.output().unwrap()).trim(), "1".repeat(64));
        assert_signs_with_every_key(&pair.started().await, &version).await;
    }
}

#[tokio::test]
#[ignore = "writes tests/stored/unreleased; CONTRIBUTING.md says when"]
async fn store_a_pair() {
    let mut pair = Pair::init();
    pair.p1.edit_config("min = 16", "min = 1");
    // Long enough that no later run finds the request forgotten.
    (0..2).for_each(|index| pair.party(index).edit_config("hours = 24", "hours = 876000"));
    let mut pair = pair.started().await;
    for args in [
        &["key", "create", "hashes"][..],
        &["key", "refresh", "hashes"],
        &["key", "create", "messages", "--signs", "messages"],
        &["key", "create", "p256", "--curve", "p256"],
        &["key", "create", "disabled"],
        &["key", "disable", "disabled"],
    ] {
        pair.json(args).await;
    }
    succeeded(pair.cli(&["key", "import", "imported", "-"], &[b'1'; 64]).await);
    for mta in ["paillier", "paillier-ec", "cl"] {
        pair.json(&["key", "create", mta, "--mta", mta]).await;
        pair.json(&["--retry-seconds", "600", "sign", mta, HASH]).await;
    }
    let (key, config) = (
        pair.client().get_key(&name("hashes")).await.unwrap().info,
        fs::read(pair.p2.config_file()).unwrap(),
    );
    pair.p2.set_policy(&daily_cap(100));
    pair.reload().await;
    submit(&pair.client(), &key, transfer(7)).await.unwrap();
    fs::write(pair.p2.config_file(), config).unwrap();
    pair.reload().await;
    succeeded(pair.p2.run(&["freeze", "key.disabled", "--reason", "stored"]).await);
    let expected = json!({ "signature": pair.json(&SIGN).await[0], "keys": keys(&pair).await });
    let port = pair.p1.config().listen.port();
    for index in 0..2 {
        let daemon = pair.party(index);
        assert!(daemon.stop().await.success());
        fs::remove_file(daemon.dir.join("log")).unwrap();
        daemon.edit_config(daemon.witness_dir.to_str().unwrap(), "/dev/shm");
    }
    let version = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/unreleased");
    fs::remove_dir_all(&version).ok();
    copy(pair.dir.path(), &version, [port, BASE_PORT]);
    fs::write(version.join("expected.json"), format!("{expected:#}\n")).unwrap();
}
