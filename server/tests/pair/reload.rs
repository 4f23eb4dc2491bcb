//! Clients and certificates change under running daemons.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::json;
use tonic::Code;
use twinsign_client::process::unix_time;
use twinsign_client::{Client, KeyInfo, KeyKind, new_request_id};

use crate::harness::cards::*;
use crate::harness::*;

async fn second_client(pair: &Pair) -> Client {
    let (dir, parties) = (pair.dir.path(), [&pair.p1, &pair.p2].map(|each| Card::of(&each.dir)));
    let folder = new_client(dir, "second");
    pin_parties(&folder, &parties);
    enrol(dir, &folder, "sign");
    pair.reload().await;
    Client::from_config_file(folder.join("twinsign.toml")).unwrap()
}

async fn sign(client: &Client, key: &KeyInfo) -> Result<(), twinsign_client::Error> {
    client.sign_batch(&key.name, hashes(1), new_request_id()).await.map(drop)
}

/// Fails if any request does meanwhile, or if the link goes down.
async fn without_downtime(pair: &Pair, key: &KeyInfo, work: impl Future<Output = ()>) {
    let (client, done) = (pair.impatient_client(), AtomicBool::new(false));
    let link_losses = || pair.p1.log().matches("the link is down").count();
    let before = link_losses();
    let load = async {
        while !done.load(Ordering::Relaxed) {
            sign(&client, key).await.unwrap();
        }
        sign(&client, key).await.unwrap();
    };
    tokio::join!(load, async { (work.await, done.store(true, Ordering::Relaxed)) });
    assert_eq!(link_losses(), before);
}

async fn days_left(daemon: &Daemon) -> u64 {
    let expiry = daemon.metric("certificate_expiry_timestamp_seconds", &["own"]).await;
    (expiry as u64 - unix_time()).div_ceil(86_400)
}

#[tokio::test]
async fn either_operator_revokes_a_client_on_its_open_connection_and_the_others_go_on() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let changes = async {
        let second = second_client(&pair).await;
        sign(&second, &key).await.unwrap();

        succeeded(pair.p2.run(&["client", "remove", "second"]).await);
        until("P2 notices by itself", async || sign(&second, &key).await.is_err()).await;
        assert_refused(sign(&second, &key).await, Code::Unauthenticated, "p2: no client");
        let status = command_in(&pair.dir.path().join("second"), &["status"]);
        assert_failed(&status, "TLS with p2");

        succeeded(pair.p1.run(&["client", "remove", "second"]).await);
        succeeded(pair.p1.run(&["reload"]).await);
        assert_refused(
            second.get_key(&key.name).await,
            Code::Unauthenticated,
            "does not know our CA",
        );
    };
    without_downtime(&pair, &key, changes).await;

    let mut records = pair.audit("p2").await;
    records.retain(|record| record["event"] == "clients_changed");
    let changes: Vec<_> =
        records.iter().map(|each| json!([each["added"], each["removed"]])).collect();
    assert_eq!(changes, [json!([["second"], []]), json!([[], ["second"]])]);
}

#[tokio::test]
async fn a_narrower_grant_holds_on_an_open_connection_and_in_the_backups() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let second = second_client(&pair).await;
    sign(&second, &key).await.unwrap();
    let (card, narrow) =
        (Card::of(&pair.dir.path().join("second")), ["--keys", "cold-*", "--operations", "Sign"]);
    succeeded(card.give(&pair.p1.dir, &["client", "add"], &narrow));
    pair.reload().await;
    assert_refused(sign(&second, &key).await, Code::PermissionDenied, "no `sign` grant");
    assert_refused(second.get_key(&key.name).await, Code::PermissionDenied, "no `read` grant");

    let (identity, backups) = (pair.p1.backup_identity(), pair.p1.backup_dir());
    pair.p1.kill();
    fs::remove_dir_all(&pair.p1.dir).unwrap();
    succeeded(pair.p1.restore(&identity, &backups, &[]).await);
    assert!(succeeded(pair.p1.run(&["client", "list"]).await).ends_with(" sign on cold-*\n"));
}

#[tokio::test]
async fn every_certificate_is_renewed_with_no_failed_request() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    fs::set_permissions(pair.p1.dir.join("tls.key"), fs::Permissions::from_mode(0o640)).unwrap();
    let renewals = async {
        for daemon in [&pair.p1, &pair.p2] {
            let old = fs::read(daemon.dir.join("tls.key")).unwrap();
            succeeded(daemon.run(&["renew-certificate", "--days", "7"]).await);
            daemon.signal(Signal::HUP);
            until("it has the new one", async || days_left(daemon).await == 7).await;
            assert_ne!(fs::read(daemon.dir.join("tls.key")).unwrap(), old);
        }
        pair.json(&["renew-certificate"]).await;
    };
    without_downtime(&pair, &key, renewals).await;
    assert_eq!(
        fs::metadata(pair.p1.dir.join("tls.key")).unwrap().permissions().mode() & 0o777,
        0o640
    );
    pair.p2.crash_and_restart().await;
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn after_a_new_ca_the_old_certificates_open_nothing_and_nobody_restarts() {
    let pair = Pair::start().await;
    let (key, client) = (pair.create("key", KeyKind::Hashes).await, pair.client());
    sign(&client, &key).await.unwrap();
    let stolen = pair.p1.credentials();
    for daemon in [&pair.p1, &pair.p2] {
        succeeded(daemon.run(&["renew-certificate", "--new-ca"]).await);
    }
    pin_parties(&pair.dir.path().join("client"), &pair_parties(pair.dir.path()));
    pair.reload().await;
    // The link's old connections are cut, and both of its ends must use their new files.
    until("the link is up", async || sign(&pair.client(), &key).await.is_ok()).await;
    pair.sign(&key, 100).await;
    sign(&client, &key).await.unwrap();
    for daemon in [&pair.p1, &pair.p2] {
        let remote = daemon.remote(&stolen);
        let mut stub = tonic_health::pb::health_client::HealthClient::new(remote.channel());
        let reply = stub.check(tonic_health::pb::HealthCheckRequest::default()).await;
        assert_refused(
            reply.map_err(|status| remote.explain(status)),
            Code::Unauthenticated,
            "our CA",
        );
    }
}

#[tokio::test]
async fn a_broken_change_leaves_the_daemon_as_it_was_and_shows_until_it_is_mended() {
    let (pair, other) = (Pair::start().await, Pair::init());
    let key = pair.create("key", KeyKind::Hashes).await;
    let (p2, config) = (&pair.p2, fs::read_to_string(pair.p2.config_file()).unwrap());
    let metrics = p2.config().metrics.unwrap().listen;
    let shows = async |expected: bool| {
        let shown =
            async || pair.json(&["status"]).await[0]["parties"][1]["config_in_effect"] == expected;
        until("status shows it", shown).await;
    };
    let copy = |from: &Path, to: &Path| {
        ["tls.pem", "tls.key"].map(|file| fs::copy(from.join(file), to.join(file)).unwrap())
    };
    let changes = async {
        for (from, to, cause) in [
            ("min = 16", "mni = 16", "unknown field `mni`"),
            ("client-ca.pem", "absent.pem", "absent.pem: No such file"),
            ("min = 16", "min = 17", "restart for: [pool]"),
            ("name = \"p1\"", "name = \"p3\"", "takes a restart"),
        ] {
            p2.edit_config(from, to);
            shows(false).await;
            until("the log says why", async || p2.log().contains(cause)).await;
            fs::write(p2.config_file(), &config).unwrap();
            shows(true).await;
        }
        copy(&p2.dir, pair.dir.path());
        copy(&other.p2.dir, &p2.dir);
        shows(false).await;
        assert_failed(&p2.run(&["check"]).await, "is no valid certificate from");
        copy(pair.dir.path(), &p2.dir);
        shows(true).await;
    };
    without_downtime(&pair, &key, changes).await;

    p2.edit_config(&metrics.to_string(), "127.0.0.1:1");
    assert_failed(&p2.run(&["reload"]).await, "restart for: [metrics]");
}

#[tokio::test]
async fn a_fault_in_another_file_holds_back_no_revocation_and_no_freeze() {
    let (pair, other) = (Pair::start().await, Pair::init());
    let key = pair.create("key", KeyKind::Hashes).await;
    let second = second_client(&pair).await;
    sign(&second, &key).await.unwrap();

    pair.p2.edit_config("min = 16", "mni = 16");
    succeeded(pair.p2.run(&["freeze", "key.key"]).await);
    succeeded(pair.p2.run(&["unfreeze", "key.key"]).await);
    pair.p2.edit_config("mni = 16", "min = 16");

    fs::copy(other.p2.dir.join("tls.pem"), pair.p2.dir.join("tls.pem")).unwrap();
    fs::remove_file(pair.p2.dir.join("client-ca.pem")).unwrap();
    assert_failed(&pair.p2.run(&["client", "remove", "second"]).await, "has another fault");
    until("it is revoked", async || sign(&second, &key).await.is_err()).await;
    pair.sign(&key, 1).await;
    assert_failed(&pair.p2.run(&["freeze", "all"]).await, "a daemon that is stopped");
}

#[tokio::test]
async fn p1_leaves_a_peer_whose_ca_it_no_longer_pins() {
    let (pair, other) = (Pair::start().await, Pair::init());
    let key = pair.create("key", KeyKind::Hashes).await;
    let pinned = pair.p1.dir.join("p2-ca.pem");
    let [old, new] =
        [&pair.p2, &other.p2].map(|each| fs::read_to_string(each.dir.join("ca.pem")).unwrap());
    let add_one = async {
        fs::write(&pinned, old + &new).unwrap();
        pair.reload().await;
    };
    without_downtime(&pair, &key, add_one).await;

    fs::write(&pinned, new).unwrap();
    pair.reload().await;
    until("the link is down", async || pair.p1.log().contains("not from the CA")).await;
    assert_refused(
        sign(&pair.impatient_client(), &key).await,
        Code::Unauthenticated,
        "not from the CA",
    );
}
