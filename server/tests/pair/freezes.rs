//! A peer that fails a check is frozen, and so is whatever an operator freezes.

use tonic::Code;
use twinsign_client::{KeyInfo, KeyKind, KeySpec, new_request_id};
use twinsign_proto::v1::{self, run_request, run_response};

use crate::harness::*;

fn flip_last_bit(message: &mut bytes::Bytes) {
    let mut flipped = message.to_vec();
    *flipped.last_mut().unwrap() ^= 1;
    *message = flipped.into();
}

/// Makes `cheat` spoil its messages in `run`, or in the online step. A greeting or a commitment has 64 bytes.
fn cheat(tap: &Tap, cheat: usize, run: Option<Run>) {
    tap.set(move |passing| {
        match (cheat, passing) {
            (
                0,
                Passing::FromP1(
                    now,
                    v1::RunRequest { frame: Some(run_request::Frame::Message(message)) },
                ),
            )
            | (
                1,
                Passing::FromP2(
                    now,
                    v1::RunResponse { frame: Some(run_response::Frame::Message(message)) },
                ),
            ) if Some(now) == run && message.len() > 64 => flip_last_bit(message),
            (0, Passing::Question(question)) if run.is_none() => {
                *question.message.last_mut().unwrap() ^= 1
            }
            (1, Passing::Answer(_, answer)) if run.is_none() => {
                *answer.message.last_mut().unwrap() ^= 1
            }
            _ => {}
        }
        true
    });
}

async fn assert_frozen(pair: &Pair, key: &KeyInfo, what: &str) {
    let refused = async || {
        let error = pair
            .stub(&pair.p1)
            .batch_sign(pair.approved(key.name.as_str(), hashes(1), 60))
            .await
            .unwrap_err();
        error.code() == Code::FailedPrecondition && error.message().contains(what)
    };
    until("signing is refused for the freeze", refused).await;
}

#[tokio::test]
async fn a_failed_check_freezes_the_peer_and_only_the_operator_learns_which() {
    for (cheater, run, check) in [
        (0, None, "signing: a proof of knowledge does not verify"),
        (1, None, "signing: the signature does not verify"),
        (0, Some(Run::Presign), "presigning: the re-sharing of the key is inconsistent"),
        (1, Some(Run::Presign), "presigning: the OT extension is inconsistent"),
        (0, Some(Run::Keygen), "keygen: a dealt share is not on its dealer's line"),
    ] {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        let (scope, honest) = (format!("peer.p{}", cheater + 1), 1 - cheater);
        cheat(&tap, cheater, run);
        let client = pair.impatient_client();
        let told = match run {
            None => pair.refusal(&key).await,
            Some(Run::Keygen) => client
                .create_key(&name("new"), KeySpec::default(), new_request_id())
                .await
                .unwrap_err(),
            Some(_) => {
                client.sign_batch(&key.name, hashes(100), new_request_id()).await.unwrap_err()
            }
        };
        tap.clear();

        assert_eq!(
            pair.party(honest).freezes().await,
            format!("{scope}: failed a check in {check}\n")
        );
        assert_eq!(pair.party(cheater).freezes().await, "");
        assert_frozen(&pair, &key, &scope).await;
        assert_eq!(pair.depths().await[honest], 0);
        let audit = serde_json::to_string(&pair.audit(["p1", "p2"][honest]).await).unwrap();
        assert!(audit.contains(r#""event":"frozen""#) && audit.contains("failed_check"));
        let detail = check.split_once(": ").unwrap().1;
        assert!(
            ![told.to_string(), audit, pair.party(cheater).log()]
                .iter()
                .any(|text| text.contains(detail))
        );

        assert_failed(&pair.party(cheater).run(&["unfreeze", &scope]).await, "not frozen");
        succeeded(pair.party(honest).run(&["unfreeze", &scope]).await);
        pair.ready().await;
        pair.sign(&key, 20).await;
    }
}

#[tokio::test]
async fn a_freeze_outlasts_a_crash_a_restore_and_the_loss_of_either_copy() {
    for honest in 0..2 {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        pair.party(honest).stop().await;
        let backup = pair.party(honest).copy_data();
        pair.party(honest).start().await;
        pair.sign(&key, 1).await;
        cheat(&tap, 1 - honest, None);
        pair.refusal(&key).await;
        tap.clear();

        // Killed the moment that anyone has been told, and with its guard directory gone.
        pair.party(honest).kill();
        std::fs::remove_dir_all(pair.party(honest).dir.join("guard")).unwrap();
        pair.party(honest).start().await;
        assert_frozen(&pair, &key, "peer.").await;

        pair.party(honest).kill();
        pair.party(honest).restore_data(&backup);
        pair.party(honest).lose_witness();
        pair.party(honest).start().await;
        assert_frozen(&pair, &key, "peer.").await;
        assert!(pair.party(honest).freezes().await.contains("failed a check"));
    }
}

#[tokio::test]
async fn a_freeze_holds_even_if_the_database_cannot_take_it() {
    let (mut pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.p2
        .sql(
            "CREATE TRIGGER fail BEFORE INSERT ON freezes BEGIN SELECT RAISE(FAIL, 'no room'); END",
        )
        .await;
    cheat(&tap, 0, None);
    pair.refusal(&key).await;
    tap.clear();
    pair.p2.sql("DROP TRIGGER fail").await;
    pair.p2.crash_and_restart().await;
    assert_frozen(&pair, &key, "peer.p1").await;
    assert!(pair.audit("p2").await.iter().any(|record| record["by"] == "guard_dir"));
}

#[tokio::test]
async fn each_operator_freezes_a_key_or_everything_alone_with_the_peer_down() {
    for index in 0..2 {
        let mut pair = Pair::start().await;
        let (key, other) = (
            pair.create("key", KeyKind::Hashes).await,
            pair.create("other", KeyKind::Hashes).await,
        );
        pair.party(1 - index).kill();
        assert_failed(&pair.party(index).run(&["freeze", "key.typo"]).await, "no key typo");
        succeeded(pair.party(index).run(&["freeze", "key.key", "--reason", "lost\nlaptop"]).await);
        pair.party(index).crash_and_restart().await;
        assert_eq!(pair.party(index).freezes().await, "key.key: lost laptop\n");
        pair.party(1 - index).start().await;
        assert_frozen(&pair, &key, "key.key").await;
        pair.sign(&other, 1).await;

        succeeded(pair.party(index).run(&["freeze", "all"]).await);
        assert_frozen(&pair, &other, "`all` is frozen").await;
        assert_failed(&pair.cli(&["status"], b"").await, "frozen");
        assert_failed(&pair.cli(&["key", "create", "new"], b"").await, "frozen");

        pair.party(1 - index).kill();
        for scope in ["all", "key.key"] {
            succeeded(pair.party(index).run(&["unfreeze", scope]).await);
        }
        pair.party(index).crash_and_restart().await;
        pair.party(1 - index).start().await;
        pair.ready().await;
        pair.sign(&key, 1).await;
    }
}

#[tokio::test]
async fn a_freeze_at_p1_withholds_a_signature_that_is_already_in_flight() {
    let (pair, tap) = Pair::tapped().await;
    let (key, config) = (pair.create("key", KeyKind::Hashes).await, pair.p1.config_file());
    tap.set(move |passing| {
        if let Passing::Answer(..) = passing {
            succeeded(
                std::process::Command::new(TWINSIGND)
                    .args(["freeze", "key.key", "--config"])
                    .arg(&config)
                    .output()
                    .unwrap(),
            );
        }
        true
    });
    assert_refused(
        Err::<(), _>(pair.refusal(&key).await),
        Code::FailedPrecondition,
        "frozen at p1",
    );
}

#[tokio::test]
async fn a_freeze_at_p2_withholds_an_answer_that_is_already_computed() {
    use sqlx::ConnectOptions;
    let (pair, tap) = Pair::tapped().await;
    let (key, answered) = (pair.create("key", KeyKind::Hashes).await, tap.record());
    // While we hold the database, P2's answer waits for its commit.
    let mut holder = sqlx::sqlite::SqliteConnectOptions::new()
        .filename(pair.p2.database())
        .connect()
        .await
        .unwrap();
    sqlx::query("BEGIN IMMEDIATE").execute(&mut holder).await.unwrap();
    let freeze = async {
        until("P2 has spent", async || pair.depths().await[1] < IDLE_DEPTH).await;
        succeeded(pair.p2.run(&["freeze", "key.key"]).await);
    };
    let release = async {
        until("the freeze has begun", async || pair.p2.dir.join("guard/freeze.key.key").exists())
            .await;
        sqlx::query("ROLLBACK").execute(&mut holder).await.unwrap();
    };
    let (refusal, (), ()) = tokio::join!(pair.refusal(&key), freeze, release);
    assert_refused(Err::<(), _>(refusal), Code::FailedPrecondition, "frozen at p2");
    assert!(answered.lock().is_empty());
}

#[tokio::test]
async fn freezing_everything_stops_a_key_that_is_half_made() {
    let (pair, tap) = Pair::tapped().await;
    let (config, mut frames) = (pair.p2.config_file(), 0..);
    tap.set(move |passing| {
        // P1's last message.
        if let Passing::FromP1(Run::Keygen, _) = passing
            && frames.next() == Some(3)
        {
            succeeded(
                std::process::Command::new(TWINSIGND)
                    .args(["freeze", "all", "--config"])
                    .arg(&config)
                    .output()
                    .unwrap(),
            );
        }
        true
    });
    pair.impatient_client()
        .create_key(&name("key"), KeySpec::default(), new_request_id())
        .await
        .unwrap_err();
    assert_eq!(pair.p2.sql("SELECT count(*) FROM keys").await, [0]);
}
