//! Setting up, starting and stopping.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Signal, kill_process};
use twinsign_client::{KeyKind, new_request_id};

use crate::harness::*;

fn files_under(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn the_demo_prints_a_signature_that_verifies() {
    let text = succeeded(Command::new(TWINSIGND).arg("demo").output().unwrap());
    let field = |label: &str| {
        let line = text.lines().find_map(|line| line.strip_prefix(&format!("  {label} "))).unwrap();
        hex::decode(line.trim()).unwrap()
    };
    let signature =
        secp256k1::ecdsa::Signature::from_compact(&[field("r"), field("s")].concat()).unwrap();
    let digest = secp256k1::Message::from_digest(field("digest").try_into().unwrap());
    signature
        .verify(digest, &secp256k1::PublicKey::from_slice(&field("public key")).unwrap())
        .unwrap();
    assert!(text.contains("twinsignd init --local"));
}

#[tokio::test]
async fn init_shares_no_secret_and_every_file_is_private() {
    let pair = Pair::start().await;
    pair.create("key", KeyKind::Hashes).await;
    let mut files = files_under(pair.dir.path());
    files.extend(files_under(&pair.p1.witness_dir));
    files.retain(|file| !file.ends_with("log"));
    let contents: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
    for (file, bytes) in files.iter().zip(&contents) {
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
        if file.extension().is_some_and(|extension| extension == "key")
            || file.ends_with("identity.pem")
        {
            assert_eq!(contents.iter().filter(|other| *other == bytes).count(), 1, "{file:?}");
        }
    }
}

#[test]
fn init_never_replaces_a_setup() {
    let pair = Pair::init();
    let snapshot = || {
        files_under(pair.dir.path())
            .into_iter()
            .map(|file| fs::read(file).unwrap())
            .collect::<Vec<_>>()
    };
    let init = |extra: &[&str]| {
        Command::new(TWINSIGND)
            .args(["init", "--local"])
            .arg(pair.dir.path())
            .args(extra)
            .output()
            .unwrap()
    };
    let before = snapshot();
    assert_failed(&init(&[]), "never replaces");
    assert_failed(&init(&["--parties", "17"]), "2..=16");
    assert_failed(&init(&["--parties", "3", "--if-missing"]), "never replaces");
    succeeded(init(&["--if-missing"]));
    assert_eq!(snapshot(), before);

    fs::remove_dir_all(pair.dir.path().join("client")).unwrap();
    assert_failed(&init(&["--if-missing"]), "never replaces");
}

#[tokio::test]
async fn a_bad_config_fails_the_check_and_stops_the_daemon_with_its_cause() {
    let pair = Pair::init();
    let (good, config) = (fs::read_to_string(pair.p1.config_file()).unwrap(), pair.p1.config());
    let (peer_key, client_key) =
        (config.peers[0].identity_key.to_string(), config.clients[0].identity_key.to_string());
    for (from, to, cause) in [
        ("listen =", "lissen =", "line 4: unknown field `lissen`"),
        (r#"["create","#, r#"["mint","#, "unknown variant `mint`"),
        ("retry_window_hours = 24", "retry_window_hours = 1", "at least 2"),
        ("min = 16", "min = 0", "1 <= min"),
        ("p2-ca.pem", "ca.pem", "p1 and p2 share a CA"),
        ("\"client-ca.pem\"", "\"ca.pem\"\ntls_name = \"p1\"", "share a CA and a TLS name"),
        (&client_key, &peer_key, "the peer's identity key"),
        (r#""guard""#, r#""data/guard""#, "outside data_dir"),
        (pair.p1.witness_dir.to_str().unwrap(), "/proc", "memory-backed"),
        ("../backups", "data/backups", "outside data_dir"),
        ("master.key", "tls.key", "64 hex digits"),
        ("tls.pem", "absent.pem", "absent.pem: No such file"),
    ] {
        pair.p1.edit_config(from, to);
        for command in ["check", "serve"] {
            let output = pair.p1.run(&[command]).await;
            assert_failed(&output, cause);
            assert!(!String::from_utf8_lossy(&output.stderr).contains("PRIVATE KEY"));
        }
        fs::write(pair.p1.config_file(), &good).unwrap();
    }
}

#[tokio::test]
async fn files_saved_on_windows_work() {
    let pair = Pair::init();
    for file in files_under(pair.dir.path()) {
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    }
    let pair = pair.started().await;
    pair.sign(&pair.create("key", KeyKind::Hashes).await, 1).await;
}

#[tokio::test]
async fn a_second_daemon_cannot_use_the_same_data() {
    let pair = Pair::start().await;
    assert_failed(&pair.p1.run(&["serve"]).await, "another twinsignd");
}

#[tokio::test]
async fn a_request_in_flight_finishes_before_a_graceful_stop() {
    let (mut pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    // The signal comes while the request waits for a refill.
    let mut p1 = Some(pair.p1.pid());
    tap.set(move |passing| {
        if let Passing::FromP1(Run::Presign, _) = passing
            && let Some(p1) = p1.take()
        {
            kill_process(p1, Signal::TERM).unwrap();
        }
        true
    });
    let signed = pair.impatient_client().sign_batch(&key.name, hashes(500), new_request_id()).await;
    assert_eq!(signed.unwrap().len(), 500);
    assert!(pair.p1.exited().await.success());
    assert!(pair.p2.stop().await.success());
    for daemon in [&pair.p1, &pair.p2] {
        assert!(!daemon.log().contains("cutting them off"));
        assert_eq!(daemon.copy_data().0.into_keys().collect::<Vec<_>>(), [daemon.database()]);
    }
}

#[tokio::test]
async fn the_check_passes_a_good_config_and_creates_nothing() {
    let pair = Pair::init();
    let before = files_under(pair.dir.path());
    assert!(succeeded(pair.p1.run(&["check"]).await).contains("p1 takes clients' requests"));
    assert!(succeeded(pair.p2.run(&["check"]).await).contains("p2 co-signs for p1"));
    assert_eq!(files_under(pair.dir.path()), before);
    assert!(!pair.p1.dir.join("data").exists());
}

#[tokio::test]
async fn the_environment_overrides_the_file_and_takes_secrets_only_as_paths() {
    let mut pair = Pair::init();
    let (secret, master_key) = (pair.dir.path().join("secret"), pair.p1.dir.join("master.key"));
    let key_text = fs::read_to_string(&master_key).unwrap();
    fs::rename(master_key, &secret).unwrap();
    for (name, value, cause) in [
        ("TWINSIGND_POOL_MINN", "3", "TWINSIGND_POOL_MINN: there is no such setting"),
        ("TWINSIGND_POOL_MIN", "many", "TWINSIGND_POOL_MIN: invalid digit"),
        ("TWINSIGND_POOL_MIN", "0", "1 <= min"),
        ("TWINSIGND_MASTER_KEY", &key_text, "not the secret itself"),
    ] {
        pair.p1.env = vec![(name, value.into())];
        let output = pair.p1.run(&["check"]).await;
        assert_failed(&output, cause);
        assert!(!String::from_utf8_lossy(&output.stderr).contains(&key_text));
    }

    pair.p1.env = vec![
        ("TWINSIGND_MASTER_KEY", secret.display().to_string()),
        ("TWINSIGND_POOL_MIN", "40".into()),
        ("TWINSIGND_LISTEN", String::new()),
    ];
    assert!(succeeded(pair.p1.run(&["check"]).await).contains("TWINSIGND_POOL_MIN overrides"));
    let pair = pair.started().await;
    pair.create("key", KeyKind::Hashes).await;
    until("the pool is deeper", async || pair.depths().await == [40, 40]).await;
    succeeded(pair.p1.run(&["reload"]).await);
}
