//! Refill, reconciliation, and one use for each presignature.

use std::collections::HashSet;

use tonic::Code;
use twinsign_client::KeyKind;
use twinsign_proto::v1;

use crate::harness::*;

fn batches(questions: &[v1::CosignRequest]) -> HashSet<Vec<u8>> {
    questions
        .iter()
        .flat_map(|question| &question.presignatures)
        .map(|set| set.batch_id.clone())
        .collect()
}

#[tokio::test]
async fn a_busy_key_gets_a_deep_pool_and_an_idle_one_stays_small() {
    let pair = Pair::start().await;
    let (busy, idle) =
        (pair.create("busy", KeyKind::Hashes).await, pair.create("idle", KeyKind::Hashes).await);
    pair.sign(&busy, 1024).await;
    let client = pair.client();
    until("the pool has grown", async || {
        client.get_key(&busy.name).await.unwrap().presignatures > 100
    })
    .await;
    assert_eq!(client.get_key(&idle.name).await.unwrap().presignatures, IDLE_DEPTH);
}

#[tokio::test]
async fn a_crash_keeps_the_pool_and_a_lost_witness_drops_it() {
    for index in 0..2 {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        let answered = tap.record();
        pair.sign(&key, 1).await;
        pair.party(index).crash_and_restart().await;
        pair.sign(&key, 1).await;
        assert_eq!(batches(&answered.lock()).len(), 1);

        pair.party(index).kill();
        pair.party(index).lose_witness();
        pair.party(index).start().await;
        pair.sign(&key, 1).await;
        assert_eq!(batches(&answered.lock()).len(), 2);
        until("the pools are equal", async || matches!(pair.depths().await, [p1, p2] if p1 == p2))
            .await;
        assert!(!pair.party(index).log().contains("rolled back"));
    }
}

#[tokio::test]
async fn p2_never_answers_twice_from_one_presignature_even_after_its_data_is_copied_back() {
    for only_the_db_file in [false, true] {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        pair.p2.stop().await;
        let backup = pair.p2.copy_data();
        pair.p2.start().await;
        let answered = tap.record();
        pair.sign(&key, 1).await;
        let replay = answered.lock()[0].clone();
        assert_refused(tap.cosign(replay.clone()).await, Code::Aborted, "already spent");

        // P1 stays down, so that it cannot tidy P2's pool.
        pair.p1.kill();
        pair.p2.kill();
        match only_the_db_file {
            true => std::fs::write(pair.p2.database(), &backup.0[&pair.p2.database()]).unwrap(),
            false => pair.p2.restore_data(&backup),
        }
        pair.p2.start().await;
        // Another hash, properly approved, on the same presignature would give away the key.
        let attack = v1::CosignRequest {
            request: Some(pair.approved("key", hashes(1), 60)),
            ..replay.clone()
        };
        for question in [replay, attack] {
            until("P2 refuses", async || {
                tap.cosign(question.clone()).await.unwrap_err().code() == Code::Aborted
            })
            .await;
        }
        assert_eq!(pair.p2.log().contains("rolled back"), !only_the_db_file);
        pair.p1.start().await;
        pair.sign(&key, 20).await;
    }
}

#[tokio::test]
async fn copying_both_data_directories_back_repeats_no_nonce() {
    let mut pair = Pair::start().await;
    // Its nonces are made ahead, so a presignature used twice would show as a repeated r.
    let key = pair.create("key", KeyKind::Messages).await;
    pair.p1.stop().await;
    pair.p2.stop().await;
    let backups = [pair.p1.copy_data(), pair.p2.copy_data()];

    let mut nonces = HashSet::new();
    for round in 0..3 {
        for (index, backup) in backups.iter().enumerate() {
            pair.party(index).kill();
            pair.party(index).restore_data(backup);
            if round == 2 {
                pair.party(index).lose_witness();
            }
        }
        pair = pair.started().await;
        let item = twinsign_client::Item::message(twinsign_client::HashFunction::Sha256, [round]);
        let signed =
            pair.client().sign(&key.name, item, twinsign_client::new_request_id()).await.unwrap();
        assert!(nonces.insert(signed.signature.r));
    }
}

#[tokio::test]
async fn pools_of_equal_size_with_different_contents_reconcile() {
    let (mut pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    // P1 spends its first presignature, and P2 its last.
    tap.set(|passing| !matches!(passing, Passing::Question(_) | Passing::Discard));
    pair.refusal(&key).await;
    let mut stub = v1::peer_service_client::PeerServiceClient::new(
        pair.p2.remote(&pair.p1.credentials()).channel(),
    );
    let mut inventory =
        stub.list_presignatures(v1::ListPresignaturesRequest {}).await.unwrap().into_inner();
    let mut presignatures = inventory.message().await.unwrap().unwrap().presignatures;
    presignatures[0].members = 1 << (IDLE_DEPTH - 1);
    stub.discard_presignatures(v1::DiscardPresignaturesRequest { presignatures }).await.unwrap();
    assert_eq!(pair.depths().await, [IDLE_DEPTH - 1; 2]);

    tap.clear();
    pair.p1.crash_and_restart().await;
    pair.ready().await;
    assert_eq!(pair.depths().await, [IDLE_DEPTH - 2; 2]);
    pair.sign(&key, 20).await;
}

#[tokio::test]
async fn a_damaged_batch_is_dropped_without_failing_a_request() {
    for index in 0..2 {
        let mut pair = Pair::start().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        pair.party(index)
            .sql("UPDATE presignature_batches SET presignatures = zeroblob(length(presignatures))")
            .await;
        let signed = pair
            .impatient_client()
            .sign_batch(&key.name, hashes(1), twinsign_client::new_request_id())
            .await;
        assert_verifies(&key.public_key.0, &signed.unwrap()[0]);
    }
}

#[tokio::test]
async fn used_up_batches_leave_the_database() {
    let pair = Pair::init();
    pair.p1.edit_config("max = 4096", "max = 16");
    let pair = pair.started().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.sign(&key, 1024).await;
    pair.sign(&key, 1).await;
    for daemon in [&pair.p1, &pair.p2] {
        assert!(daemon.sql("SELECT count(*) FROM presignature_batches").await[0] <= 4);
    }
}
