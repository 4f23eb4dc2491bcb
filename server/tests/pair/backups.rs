//! A key outlives the loss of either party, and of twinsign itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use secp256k1::{Message, SecretKey};
use serde_json::json;
use tonic::Code;
use twinsign_client::encryption::Recipient;
use twinsign_client::{KeyKind, KeySpec, KeyState, new_request_id};

use crate::harness::*;

fn offline(args: &[&str], identities: &[PathBuf], backups: &[PathBuf]) -> Output {
    let identities = identities.iter().flat_map(|file| [Path::new("--identity"), file]);
    Command::new(TWINSIGND).args(args).args(identities).args(backups).output().unwrap()
}

#[tokio::test]
async fn a_destroyed_party_comes_back_from_its_backups_alone() {
    let mut pair = Pair::start().await;
    let (key, off) =
        (pair.create("key", KeyKind::Hashes).await, pair.create("off", KeyKind::Messages).await);
    let key = pair.client().refresh_key(&key, new_request_id()).await.unwrap().info;
    pair.client().set_key_state(&off.name, KeyState::Disabled, new_request_id()).await.unwrap();

    for index in [0, 1, 0] {
        let daemon = pair.party(index);
        let (identity, backups) = (daemon.backup_identity(), daemon.backup_dir());
        daemon.kill();
        daemon.lose_witness();
        fs::remove_dir_all(&daemon.dir).unwrap();

        let restored = succeeded(daemon.restore(&identity, &backups, &[]).await);
        // P2's backups may or may not show yet that the refresh has ended.
        let line = restored.lines().find(|line| line.starts_with("restored key key, enabled"));
        assert!(line.unwrap().contains(&format!("in epoch {}", key.epoch)), "{restored}");
        daemon.start().await;
        pair.sign(&key, 20).await;
        assert_eq!(pair.client().get_key(&off.name).await.unwrap().info.state, KeyState::Disabled);
    }
    assert_eq!(pair.audit("p2").await[0]["event"], "key_restored");
}

#[tokio::test]
async fn restore_adds_the_keys_that_an_older_data_directory_lacks() {
    let mut pair = Pair::start().await;
    pair.create("older", KeyKind::Hashes).await;
    pair.p2.stop().await;
    let copy = pair.p2.copy_data();
    pair.p2.start().await;
    let newer = pair.create("newer", KeyKind::Hashes).await;

    let (identity, backups) = (pair.p2.backup_identity(), pair.p2.backup_dir());
    assert_failed(&pair.p2.restore(&identity, &backups, &[]).await, "another twinsignd");
    pair.p2.kill();
    pair.p2.restore_data(&copy);
    assert_eq!(succeeded(pair.p2.restore(&identity, &backups, &[]).await).lines().count(), 1);
    pair.p2.start().await;
    pair.sign(&newer, 1).await;
}

#[tokio::test]
async fn a_bad_backup_or_identity_is_named_and_changes_nothing() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.client().refresh_key(&key, new_request_id()).await.unwrap();
    pair.p1.stop().await;
    let (p1, p2, scratch) = (&pair.p1, &pair.p2, |file| pair.dir.path().join(file));
    let (identity, good) = (p1.backup_identity(), fs::read(p1.backup_of(&key)).unwrap());
    fs::write(scratch("short.age"), &good[..good.len() - 1]).unwrap();
    fs::write(scratch("empty.age"), "").unwrap();
    // Anyone can encrypt to the recipient.
    let identities = twinsign_client::encryption::Identities::load(&[&identity]).unwrap();
    let forged = String::from_utf8(identities.decrypt(&good).unwrap().to_vec())
        .unwrap()
        .replace("hashes", "messages");
    fs::write(
        scratch("forged.age"),
        p1.config().backup.recipient.encrypt(forged.as_bytes()).unwrap(),
    )
    .unwrap();

    let before = fs::read(p1.database()).unwrap();
    for (identity, backup, cause) in [
        (p2.backup_identity(), p1.backup_dir(), "encrypted to another identity"),
        (p1.dir.join("identity.pem"), p1.backup_dir(), "not an unencrypted age identity"),
        (identity.clone(), scratch("short.age"), "short.age: it is cut short"),
        (identity.clone(), scratch("empty.age"), "cut short"),
        (identity.clone(), scratch("forged.age"), "signature on it is wrong"),
        (identity.clone(), scratch("client"), "holds no file"),
        (p2.backup_identity(), p2.backup_dir(), "is a backup of p2"),
        (
            identity.clone(),
            p1.backup_of(&key),
            &format!("is of epoch {}, and the database holds key key in epoch", key.epoch),
        ),
    ] {
        assert_failed(&p1.restore(&identity, &backup, &[]).await, cause);
        assert!(fs::read(p1.database()).unwrap() == before, "{cause}");
    }
    let new_home = scratch("new/twinsignd.toml");
    let both = offline(
        &["restore", "--config", new_home.to_str().unwrap()],
        &[identity, p2.backup_identity()],
        &[p1.backup_dir(), p2.backup_of(&key)],
    );
    assert_failed(&both, "is a backup of p2");
    assert!(!scratch("new").exists());
}

#[tokio::test]
async fn no_key_is_confirmed_without_its_backup_and_status_shows_one_that_is_missing() {
    for index in 0..2 {
        let mut pair = Pair::start().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        let dir = pair.party(index).backup_dir();
        // A file in the folder's place stops even root from writing.
        until("the folder is gone", async || {
            fs::remove_dir_all(&dir).and_then(|()| fs::write(&dir, "")).is_ok()
        })
        .await;

        let client = pair.impatient_client();
        assert_refused(
            client.create_key(&name("new"), KeySpec::default(), new_request_id()).await,
            Code::Unavailable,
            "cannot write the backup",
        );
        assert_refused(
            client.refresh_key(&key, new_request_id()).await,
            Code::Unavailable,
            "cannot write the backup",
        );
        assert_refused(client.get_key(&name("new")).await, Code::NotFound, "no key");
        let shown =
            async || pair.json(&["status"]).await[0]["parties"][index]["without_backup"].clone();
        let wanted = json!({ "count": 1, "keys": ["key"] });
        until("status shows it", async || shown().await == wanted).await;
        pair.sign(&key, 1).await;

        fs::remove_file(&dir).unwrap();
        until("it is written again", async || shown().await["count"] == 0).await;
        assert!(pair.party(index).backup_of(&key).exists());
        pair.create("new", KeyKind::Hashes).await;
    }
}

#[tokio::test]
async fn a_new_recipient_gets_new_backups_and_the_old_ones_stay() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (old_file, (identity, recipient)) = (pair.p1.backup_of(&key), Recipient::generate());
    let (old_bytes, identity_file) =
        (fs::read(&old_file).unwrap(), [pair.dir.path().join("new.txt")]);
    fs::write(&identity_file[0], format!("\u{feff}# made on Windows\r\n{}\r\n", identity.trim()))
        .unwrap();
    pair.p1.edit_config(&pair.p1.config().backup.recipient.to_string(), &recipient.to_string());
    pair.p1.crash_and_restart().await;

    let check = |public_key: [u8; 33]| {
        offline(
            &["check-backups", "--public-key", &hex::encode(public_key)],
            &identity_file,
            &[pair.p1.backup_dir()],
        )
    };
    until("the new identity opens them", async || check(key.public_key.0).status.success()).await;
    assert_failed(&check([2; 33]), "none of these");
    assert_eq!(fs::read(old_file).unwrap(), old_bytes);
    // The old identity would restore a stale party.
    assert_failed(
        &offline(&["check-backups"], &[pair.p1.backup_identity()], &[pair.p1.backup_dir()]),
        "another identity",
    );
}

#[tokio::test]
async fn a_key_recovered_offline_signs_in_an_outside_library() {
    let mut pair = Pair::start().await;
    let first = pair.create("key", KeyKind::Hashes).await;
    let key = pair.client().refresh_key(&first, new_request_id()).await.unwrap().info;
    pair.p1.kill();
    pair.p2.kill();
    let (p1, p2) = (&pair.p1, &pair.p2);
    let (identities, folders) =
        ([p1.backup_identity(), p2.backup_identity()], [p1.backup_dir(), p2.backup_dir()]);
    let recover = |extra: &[&str], backups: &[PathBuf]| {
        offline(&[&["recover", "key", "--output", "-"], extra].concat(), &identities, backups)
    };
    let recovered = |format, path| {
        succeeded(recover(&["--format", format, "--path", path], &folders)).trim().to_owned()
    };

    let secret: SecretKey = recovered("hex", "m").parse().unwrap();
    let signature = secret.sign_ecdsa(Message::from_digest([1; 32]));
    signature
        .verify(
            Message::from_digest([1; 32]),
            &secp256k1::PublicKey::from_slice(&key.public_key.0).unwrap(),
        )
        .unwrap();

    let root: bip32::XPrv = recovered("xprv", "m").parse().unwrap();
    let child = root.derive_child(5.into()).unwrap();
    assert_eq!(root.to_bytes(), secret.to_secret_bytes());
    assert_eq!(recovered("xprv", "m/5"), *child.to_string(bip32::Prefix::XPRV));
    assert_eq!(
        child.public_key().to_string(bip32::Prefix::XPUB),
        key.derive(&"m/5".parse().unwrap()).unwrap().xpub().unwrap()
    );
    // The old epoch gives the same key.
    assert_eq!(
        succeeded(recover(&[], &[p1.backup_of(&first), p2.backup_dir()])).trim(),
        recovered("hex", "m")
    );

    assert_failed(&recover(&[], &folders[..1]), "add another party's");
    let mixed = recover(&[], &[p1.backup_of(&first), p2.backup_of(&key)]);
    [first.epoch, key.epoch].iter().for_each(|epoch| assert_failed(&mixed, &epoch.to_string()));
    assert_failed(
        &offline(&["recover", "key", "--output", "-"], &identities[..1], &folders),
        "another identity",
    );
    assert_failed(
        &offline(
            &["recover", "key", "--output", p1.config_file().to_str().unwrap()],
            &identities,
            &folders,
        ),
        "exists",
    );
}

#[tokio::test]
async fn a_damaged_backup_is_written_again_and_a_revoked_grant_stays_revoked() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (identity, dir) = (pair.p2.backup_identity(), pair.p2.backup_dir());
    fs::write(pair.p2.backup_of(&key), "").unwrap();
    for (count, from, to) in [(4, "[\"*\"]", "[\"*\", \"extra\"]"), (5, ", \"extra\"", "")] {
        pair.p2.edit_config(from, to);
        pair.p2.crash_and_restart().await;
        let is_backup = |entry: &std::io::Result<fs::DirEntry>| {
            entry.as_ref().unwrap().path().extension().is_some()
        };
        until("it is backed up", async || {
            fs::read_dir(&dir).unwrap().filter(is_backup).count() >= count
        })
        .await;
    }
    pair.p2.stop().await;
    fs::remove_dir_all(&pair.p2.dir).unwrap();
    succeeded(pair.p2.restore(&identity, &dir, &[]).await);
    assert!(!fs::read_to_string(pair.p2.config_file()).unwrap().contains("extra"));
    pair.p2.start().await;
    pair.sign(&key, 1).await;
}
