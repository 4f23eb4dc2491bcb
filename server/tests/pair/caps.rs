//! Caps over a rolling window. P1 has none, so P2 alone decides.

use futures_util::future::join_all;
use tonic::Code;
use twinsign_client::{KeyInfo, KeyKind, new_request_id};

use crate::harness::payments::*;
use crate::harness::*;

async fn capped(value: u64) -> (Pair, KeyInfo) {
    let pair = Pair::init();
    pair.p2.set_policy(&daily_cap(value));
    let pair = pair.started().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    (pair, key)
}

async fn assert_left(pair: &Pair, key: &KeyInfo, value: u64) {
    let client = pair.client();
    let rule = "p2 for client client refuses, by rule policies[0].limits[0].window_value";
    assert_refused(submit(&client, key, transfer(value + 1)).await, Code::PermissionDenied, rule);
    submit(&client, key, transfer(value)).await.unwrap();
}

#[tokio::test]
async fn of_a_hundred_transfers_that_race_for_the_last_of_a_cap_only_those_that_fit_pass() {
    let (pair, key) = capped(1000).await;
    let client = pair.client();
    submit(&client, &key, transfer(925)).await.unwrap();
    let results = join_all((0..100).map(|_| submit(&client, &key, transfer(10)))).await;
    let refusals: Vec<_> = results.into_iter().filter(Result::is_err).collect();
    assert_eq!(refusals.len(), 93);
    refusals
        .into_iter()
        .for_each(|each| assert_refused(each, Code::PermissionDenied, "window_value"));
    assert_left(&pair, &key, 5).await;
    pair.assert_nobody_is_frozen().await;
}

#[tokio::test]
async fn a_batch_counts_whole_and_counters_outlive_a_crash_and_a_new_policy() {
    let (mut pair, key) = capped(100).await;
    let batch = |count| (0..count).map(|_| transfer(30)).collect();
    let refused = pair.client().sign_items(&key.name, batch(4), new_request_id()).await;
    assert_refused(refused, Code::PermissionDenied, "window_value");
    pair.client().sign_items(&key.name, batch(3), new_request_id()).await.unwrap();
    pair.restart_all().await;
    pair.p2.set_policy(&daily_cap(101));
    pair.reload().await;
    assert_left(&pair, &key, 11).await;
}

#[tokio::test]
async fn a_retry_counts_once_even_if_p1_has_lost_the_result() {
    let (mut pair, key) = capped(100).await;
    let (item, id) = (transfer(60), new_request_id());
    for _ in 0..3 {
        pair.client().sign_items(&key.name, vec![item.clone()], id.clone()).await.unwrap();
        pair.p1.stop().await;
        pair.p1.sql("DELETE FROM requests").await;
        pair.restart_all().await;
    }
    let another = pair.client().sign_items(&key.name, vec![transfer(60)], id).await;
    assert_refused(another, Code::AlreadyExists, "");
    assert_left(&pair, &key, 40).await;
}

#[tokio::test]
async fn a_database_that_is_copied_back_does_not_refill_the_cap_unnoticed() {
    let (mut pair, key) = capped(100).await;
    pair.p2.stop().await;
    let copy = pair.p2.copy_data();
    pair.p2.start().await;
    assert_left(&pair, &key, 100).await;
    pair.p2.stop().await;
    pair.p2.restore_data(&copy);
    pair.p2.lose_witness();
    for _ in 0..2 {
        pair.restart_all().await;
        assert_refused(
            submit(&pair.client(), &key, transfer(1)).await,
            Code::FailedPrecondition,
            "`caps` is frozen at p2",
        );
    }
    succeeded(pair.p2.run(&["unfreeze", "caps"]).await);
    pair.restart_all().await;
    submit(&pair.client(), &key, transfer(1)).await.unwrap();
}

#[tokio::test]
async fn a_party_that_is_restored_from_backups_waits_for_its_operator() {
    let (mut pair, key) = capped(100).await;
    pair.p2.stop().await;
    for lost in ["data", "guard"] {
        std::fs::remove_dir_all(pair.p2.dir.join(lost)).unwrap();
    }
    succeeded(pair.p2.restore(&pair.p2.backup_identity(), &pair.p2.backup_dir(), &[]).await);
    pair.restart_all().await;
    assert!(pair.p2.freezes().await.contains("restored from backups"));
    assert_refused(
        submit(&pair.client(), &key, transfer(1)).await,
        Code::FailedPrecondition,
        "`caps` is frozen",
    );
}
