//! Status, metrics, probes and logs.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection};
use tokio::net::TcpStream;
use twinsign_client::process::unix_time;
use twinsign_client::{KeyKind, new_request_id};

use crate::harness::*;

async fn status(pair: &Pair) -> Value {
    json_lines(&String::from_utf8(pair.cli(&["--json", "status"], b"").await.stdout).unwrap())
        .remove(0)
}

async fn readiness(daemon: &Daemon) -> String {
    let (status, body) = daemon.get("/readyz").await;
    format!("{status} {body}")
}

#[tokio::test]
async fn status_shows_both_parties_on_one_screen_and_survives_the_loss_of_either() {
    let mut pair = Pair::start().await;
    let key = pair.create("a", KeyKind::Hashes).await;
    for index in 0..12 {
        pair.json(&["key", "create", &format!("key-{index}")]).await;
    }
    assert_eq!(status(&pair).await["parties"][0]["last_signature_at"], Value::Null);
    pair.sign(&key, 200).await;
    succeeded(pair.p2.run(&["freeze", "key.a", "--reason", "for the operator alone"]).await);

    let shown = status(&pair).await;
    assert_eq!(
        (&shown["ready"], &shown["parties"][1]["frozen"]),
        (&json!(true), &json!(["key.a"]))
    );
    for party in shown["parties"].as_array().unwrap() {
        let number = |field: &str| party[field].as_f64().unwrap();
        assert_eq!(party["keys"][0]["epoch"], key.epoch.to_string());
        assert!(
            party["link_up"] == true
                && party["key_count"] == 13
                && party["last_signature_at"].is_string()
        );
        assert!(number("free_data_bytes") > 0.0 && number("free_backup_bytes") > 0.0, "{party}");
        assert!(number("presignatures") > 0.0 && number("clock_skew_seconds") <= 0.0, "{party}");
    }
    let screen = succeeded(pair.cli(&["status"], b"").await);
    assert!(
        screen.lines().count() <= 26 && screen.lines().all(|line| line.len() <= 100),
        "{screen}"
    );
    assert!(screen.contains("FROZEN: key.a") && !screen.contains("operator alone"), "{screen}");
    assert!(
        screen.contains(" days left") && screen.contains(&key.epoch.to_string()[..8]),
        "{screen}"
    );

    pair.p2.crash_and_restart().await;
    pair.p1.kill();
    let later = status(&pair).await;
    assert_failed(&pair.cli(&["status"], b"").await, "cannot reach p1");
    assert!(later["ready"] == false && later["parties"][0]["error"].is_string());
    assert!(later["parties"][1]["last_signature_at"].is_string());
}

#[tokio::test]
async fn status_names_no_key_that_the_client_may_not_read() {
    let pair = Pair::start().await;
    for key in ["hot", "secret"] {
        pair.create(key, KeyKind::Hashes).await;
        succeeded(pair.p1.run(&["freeze", &format!("key.{key}")]).await);
    }
    for daemon in [&pair.p1, &pair.p2] {
        daemon.edit_config(r#"keys = ["*"]"#, r#"keys = ["hot"]"#);
    }
    pair.reload().await;
    let shown = status(&pair).await.to_string();
    assert!(shown.contains("key.hot") && !shown.contains("secret"), "{shown}");
}

#[tokio::test]
async fn each_party_measures_the_clock_of_the_other() {
    let (pair, tap) = Pair::tapped().await;
    tap.set(|passing| {
        if let Passing::Hello(hello) = passing {
            hello.time_millis += 3_600_000;
        }
        true
    });
    let skew = async |daemon: &Daemon| daemon.metric("peer_clock_skew_seconds", &[]).await;
    until("P2 sees it", async || skew(&pair.p2).await > 3000.0).await;
    assert!(skew(&pair.p2).await <= 3600.0 && skew(&pair.p1).await <= 0.0);
}

#[tokio::test]
async fn metrics_count_the_work_and_no_caller_can_add_a_series() {
    let pair = Pair::start().await;
    let (key, start) = (pair.create("treasury", KeyKind::Hashes).await, unix_time());
    let series = async || {
        let page = pair.p1.get("/metrics").await.1;
        assert!(
            !page.contains("treasury")
                && page
                    .matches("\"client\"")
                    .eq(page.matches("scope=\"client\"").map(|each| &each[6..]))
        );
        page.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    let ask_for_absent = async |index: usize| {
        let request = pair.approved(&format!("absent-{index}"), hashes(1), 60);
        pair.stub(&pair.p1).batch_sign(request).await.unwrap_err();
    };
    pair.sign(&key, 100).await;
    ask_for_absent(0).await;
    let before = series().await;
    for index in 1..5 {
        pair.create(&format!("key-{index}"), KeyKind::Messages).await;
        ask_for_absent(index).await;
    }
    assert_eq!(series().await, before);

    for (daemon, call) in [(&pair.p1, "\"sign\""), (&pair.p2, "\"cosign\"")] {
        assert!(daemon.config().metrics.unwrap().listen.ip().is_loopback());
        assert_eq!(daemon.metric("signatures_total", &[]).await, 100.0);
        assert_eq!(daemon.metric("calls_total", &[call, "OK"]).await, 1.0);
        assert_eq!(daemon.metric("keys", &[]).await, 5.0);
        assert!(daemon.metric("presignatures_made_total", &["ot"]).await >= 100.0);
        assert!(daemon.metric("last_signature_timestamp_seconds", &[]).await >= start as f64);
    }
    assert_eq!(pair.p1.metric("calls_total", &["NOT_FOUND"]).await, 5.0);
    assert_eq!(pair.p1.metric("call_duration_seconds_count", &["\"sign\""]).await, 6.0);
    assert_eq!(pair.p1.metric("pool_waits_total", &[]).await, 1.0);
}

#[tokio::test]
async fn a_daemon_is_alive_but_not_ready_while_it_cannot_sign() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    // A silent caller holds up nobody.
    let _silent = TcpStream::connect(pair.p1.config().metrics.unwrap().listen).await.unwrap();
    assert_eq!(readiness(&pair.p1).await, "HTTP/1.1 200 OK ready\n");
    assert!(pair.p1.get("/").await.0.contains("404"));

    succeeded(pair.p1.run(&["freeze", "all"]).await);
    assert!(readiness(&pair.p1).await.contains("503 Service Unavailable `all` is frozen"));
    assert_eq!(pair.p1.metric("freezes", &["all"]).await, 1.0);
    succeeded(pair.p1.run(&["unfreeze", "all"]).await);

    // Another writer holds P2's database, so that every commit fails.
    let options = SqliteConnectOptions::new().filename(pair.p2.database());
    let mut intruder = options.connect().await.unwrap();
    sqlx::query("BEGIN IMMEDIATE").execute(&mut intruder).await.unwrap();
    pair.refusal(&key).await;
    until("P1 knows", async || readiness(&pair.p1).await.contains("p2 cannot write")).await;
    assert_failed(&pair.cli(&["status"], b"").await, "p2 cannot write to its database");
    assert!(pair.p2.metric("commit_failures_total", &[]).await > 0.0);
    intruder.close().await.unwrap();
    until("it recovers with no request", async || readiness(&pair.p1).await.contains("200")).await;

    pair.p2.kill();
    until("P1 is not ready", async || readiness(&pair.p1).await.contains("cannot reach p2")).await;
    assert_eq!(
        (pair.p1.metric("ready", &[]).await, pair.p1.metric("link_up", &[]).await),
        (0.0, 0.0)
    );
    assert_eq!(pair.p1.get("/livez").await.0, "HTTP/1.1 200 OK");
}

#[tokio::test]
async fn one_request_id_runs_through_three_json_logs_and_stays_text() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (id, hash) = (r#"order","level":"ERROR\"#, "ab".repeat(32));
    let mut sign = pair.cli_command(&["sign", "key", &hash, "--request-id", id]);
    sign.env("TWINSIGN_LOG", "info");
    let client_log = String::from_utf8(run_with_input(sign, b"").await.stderr).unwrap();
    let about = |log: &str, id: &str| {
        let mut lines = json_lines(log);
        lines.retain(|line| line["request_id"] == id);
        lines
            .iter()
            .map(|line| json!([line["level"], line["message"], line["key"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(about(&client_log, id), [json!(["INFO", "answered", "key"])]);
    for daemon in [&pair.p1, &pair.p2] {
        assert_eq!(about(&daemon.log(), id), [json!(["INFO", "signed", "key"])]);
    }

    succeeded(pair.p2.run(&["freeze", "key.key"]).await);
    let id = new_request_id();
    pair.impatient_client().sign_batch(&key.name, hashes(1), id.clone()).await.unwrap_err();
    for daemon in [&pair.p1, &pair.p2] {
        assert_eq!(about(&daemon.log(), id.as_str()), [json!(["WARN", "refused", "key"])]);
    }
    assert_failed(
        &pair.cli(&["sign", "key", &hash, "--request-id", "mine"], b"").await,
        "request mine:",
    );
}

#[tokio::test]
async fn status_fails_for_a_client_whose_config_could_not_sign() {
    let (pair, other) = (Pair::start().await, Pair::init());
    let (file, [own, theirs]) =
        (pair.client_config_file(), [&pair, &other].map(Pair::client_config));
    let text = std::fs::read_to_string(&file).unwrap();
    let p2_key =
        |config: &twinsign_client::config::Config| config.parties[1].identity_key.to_string();
    for (from, to, cause) in [
        (own.deployment.to_string(), theirs.deployment.to_string(), "p1 is in another deployment"),
        (p2_key(&own), p2_key(&theirs), "p2 has another identity"),
        ("identity.pem".into(), theirs.identity.display().to_string(), "by another identity key"),
    ] {
        std::fs::write(&file, text.replace(&from, &to)).unwrap();
        assert_failed(&pair.cli(&["status"], b"").await, cause);
    }
}
