//! A daemon that finds its store wrong says so, and changes nothing.

use std::fs;

use tonic::Code;
use twinsign_client::KeyKind;

use crate::harness::*;

#[tokio::test]
async fn the_wrong_key_a_damaged_row_or_a_newer_schema_stops_the_daemon_and_changes_nothing() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.p1.stop().await;
    pair.p2.stop().await;
    let (p1, good) = (&pair.p1, pair.p1.copy_data());
    let witness = || {
        fs::read(fs::read_dir(&p1.witness_dir).unwrap().next().unwrap().unwrap().path()).unwrap()
    };
    let assert_stops = async |cause: &str| {
        let before = (fs::read(p1.database()).unwrap(), witness());
        assert_failed(&p1.run(&["serve"]).await, cause);
        assert!((fs::read(p1.database()).unwrap(), witness()) == before, "{cause}");
        assert!(fs::read(p1.database().with_extension("db-wal")).unwrap_or_default().is_empty());
        p1.restore_data(&good);
    };

    let master_key = fs::read(p1.dir.join("master.key")).unwrap();
    fs::write(p1.dir.join("master.key"), "11".repeat(32)).unwrap();
    assert_stops("another master key").await;
    fs::write(p1.dir.join("master.key"), master_key).unwrap();
    fs::copy(pair.p2.database(), p1.database()).unwrap();
    assert_stops(r#"belongs to party "p2""#).await;
    fs::write(p1.database(), [b'x'; 4096]).unwrap();
    assert_stops("not a database").await;

    for (sql, cause) in [
        (
            "INSERT INTO _sqlx_migrations SELECT 9999, description, installed_on, 1, checksum, 0 FROM _sqlx_migrations LIMIT 1",
            "a newer twinsign",
        ),
        ("UPDATE shares SET sealed = zeroblob(length(sealed))", "key key is damaged"),
        ("UPDATE keys SET kind = 'messages'", "key key is damaged"),
        ("UPDATE keys SET chain_code = zeroblob(32)", "key key is damaged"),
        ("DELETE FROM shares", "key key is damaged"),
        ("UPDATE keys SET deletable_at = 1", "key key is damaged"),
        ("UPDATE keys SET confirmed = 0", "key key is damaged"),
        ("UPDATE keys SET name = 'other'", "key other is damaged"),
        ("UPDATE keys SET public_key = x'02'", "public_key must be 33 bytes"),
        ("UPDATE audit SET line = replace(line, 'client', 'nobody')", "audit record 1 is damaged"),
        ("DELETE FROM audit", "end of the audit log is damaged"),
        ("UPDATE meta SET audit_pruned_through = 99", "end of the audit log is damaged"),
        ("DELETE FROM meta", "`meta` row is missing"),
    ] {
        p1.sql(sql).await;
        assert_stops(cause).await;
    }
    pair.started().await.sign(&key, 1).await;
}

#[tokio::test]
async fn a_damaged_result_is_an_error_and_not_a_new_signature() {
    let pair = Pair::start().await;
    pair.create("key", KeyKind::Hashes).await;
    let request = pair.approved("key", hashes(1), 600);
    pair.stub(&pair.p1).batch_sign(request.clone()).await.unwrap();
    pair.p1.sql("UPDATE requests SET outcome = zeroblob(length(outcome))").await;
    assert_refused(pair.stub(&pair.p1).batch_sign(request).await, Code::DataLoss, "is damaged");
}

#[tokio::test]
async fn an_old_db_file_under_a_later_wal_is_a_plain_rollback() {
    for index in 0..2 {
        let mut pair = Pair::start().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        pair.party(index).stop().await;
        let old = fs::read(pair.party(index).database()).unwrap();
        // The stop in the middle folds the WAL, so the next one does not start from `old`.
        pair.party(index).start().await;
        pair.sign(&key, 200).await;
        pair.party(index).stop().await;
        pair.party(index).start().await;
        pair.sign(&key, 1).await;
        pair.party(index).kill();
        fs::write(pair.party(index).database(), old).unwrap();
        pair.party(index).lose_witness();

        pair.party(index).start().await;
        pair.sign(&key, 20).await;
        assert!(
            pair.party(index)
                .copy_data()
                .0
                .keys()
                .any(|file| file.to_string_lossy().contains("set-aside"))
        );
        assert_eq!(
            pair.party(index)
                .sql("SELECT integrity_check = 'ok' FROM pragma_integrity_check")
                .await,
            [1]
        );
        assert_eq!(pair.audit(["p1", "p2"][index]).await[1]["event"], "rolled_back");
    }
}

#[tokio::test]
async fn the_wrong_db_file_after_a_crash_leaves_the_wal_for_the_right_one() {
    let mut pair = Pair::start().await;
    pair.p2.stop().await;
    let theirs = fs::read(pair.p2.database()).unwrap();
    pair.p1.stop().await;
    let mut pair = pair.started().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.p1.kill();

    let ours = fs::read(pair.p1.database()).unwrap();
    for (wrong, cause) in [
        (theirs, "belongs to party"),
        (vec![b'x'; 4096], "not a database"),
        (vec![], "missing or empty"),
    ] {
        fs::write(pair.p1.database(), wrong).unwrap();
        assert_failed(&pair.p1.run(&["serve"]).await, cause);
    }
    fs::write(pair.p1.database(), ours).unwrap();
    pair.p1.start().await;
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn a_rollback_stays_in_view_until_its_record_is_written() {
    let mut pair = Pair::start().await;
    pair.p1.stop().await;
    let backup = pair.p1.copy_data();
    pair.p1.start().await;
    pair.create("key", KeyKind::Hashes).await;
    pair.p1.kill();
    pair.p1.restore_data(&backup);
    pair.p1
        .sql("CREATE TRIGGER fail BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'no room'); END")
        .await;
    assert_failed(&pair.p1.run(&["serve"]).await, "no room");
    pair.p1.sql("DROP TRIGGER fail").await;
    pair.p1.start().await;
    assert_eq!(pair.audit("p1").await[0]["event"], "rolled_back");
}
