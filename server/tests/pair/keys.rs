use futures_util::future::join_all;
use rustix::process::{Signal, kill_process};
use tonic::Code;
use twinsign_client::{KeyKind, KeySpec, new_request_id};

use crate::harness::*;

#[tokio::test]
async fn a_name_gets_one_key_however_often_it_is_created() {
    let pair = Pair::start().await;
    let (client, key, spec) = (pair.client(), name("key"), KeySpec::default());
    let ids: Vec<_> = (0..8).map(|_| new_request_id()).collect();
    let results = join_all(ids.iter().map(|id| client.create_key(&key, spec, id.clone()))).await;

    let mut winners = 0;
    for (id, result) in ids.into_iter().zip(results) {
        let again = client.create_key(&key, spec, id).await;
        if let Ok(created) = result {
            winners += 1;
            assert_eq!(again.unwrap().info, created.info);
            pair.sign(&created.info, 1).await;
        } else {
            assert_refused(result, Code::AlreadyExists, "key key already exists");
            assert_refused(again, Code::AlreadyExists, "key key already exists");
        }
    }
    assert_eq!(winners, 1);
}

#[tokio::test]
async fn either_party_may_die_at_any_frame_of_keygen_and_the_retry_works() {
    // P1's request, five rounds, P2's signature, and both signatures.
    const FRAMES: usize = 13;
    let (mut pair, tap) = Pair::tapped().await;
    for (victim, fatal) in (0..2).flat_map(|victim| (0..FRAMES).map(move |fatal| (victim, fatal))) {
        let (key, pid, mut seen) =
            (name(&format!("key-{victim}-{fatal}")), pair.party(victim).pid(), 0);
        tap.set(move |passing| {
            if let Passing::FromP1(Run::Keygen, _) | Passing::FromP2(Run::Keygen, _) = passing {
                if seen == fatal {
                    kill_process(pid, Signal::KILL).unwrap();
                }
                seen += 1;
            }
            true
        });
        pair.impatient_client()
            .create_key(&key, KeySpec::default(), new_request_id())
            .await
            .unwrap_err();
        tap.clear();
        pair.party(victim).crash_and_restart().await;

        let client = pair.client();
        match client.create_key(&key, KeySpec::default(), new_request_id()).await {
            // Only if P2 had signed.
            Err(error) => assert!(error.code() == Code::AlreadyExists && fatal >= FRAMES - 2),
            Ok(created) => assert_eq!(created.info.name, key),
        }
        pair.sign(&client.get_key(&key).await.unwrap().info, 1).await;
    }
}

#[tokio::test]
async fn a_key_is_not_shown_until_p1_knows_that_both_shares_are_stored() {
    let (pair, tap) = Pair::tapped().await;
    // P2's signature follows its five rounds.
    let mut from_p2 = 0..;
    tap.set(move |passing| {
        !matches!(passing.in_meeting(), Some((false, _))) || from_p2.next() != Some(5)
    });
    let (client, key) = (pair.impatient_client(), name("key"));
    client.create_key(&key, KeySpec::default(), new_request_id()).await.unwrap_err();
    tap.clear();
    assert_refused(client.get_key(&key).await, Code::NotFound, "no key");
    assert!(client.list_keys("", 0).await.unwrap().keys.is_empty());

    assert_eq!(pair.p2.sql("SELECT confirmed FROM keys").await, [0]);
    assert!(pair.audit("p2").await.iter().all(|record| record["event"] != "key_created"));

    client.create_key(&key, KeySpec::default(), new_request_id()).await.unwrap();
    pair.sign(&client.get_key(&key).await.unwrap().info, 1).await;
}

#[tokio::test]
async fn a_party_restored_to_before_a_key_neither_replaces_it_nor_harms_other_keys() {
    for (index, cause) in [(0, "restore it from a backup"), (1, "already exists")] {
        let mut pair = Pair::start().await;
        let older = pair.create("older", KeyKind::Hashes).await;
        pair.party(index).stop().await;
        let backup = pair.party(index).copy_data();
        pair.party(index).start().await;
        let newer = pair.create("newer", KeyKind::Hashes).await;
        pair.party(index).kill();
        pair.party(index).restore_data(&backup);
        pair.party(index).start().await;

        let client = pair.client();
        assert_refused(
            client.create_key(&newer.name, newer.spec, new_request_id()).await,
            Code::AlreadyExists,
            cause,
        );
        let signed = pair.stub(&pair.p1).batch_sign(pair.approved("newer", hashes(1), 60)).await;
        assert_refused(signed, Code::NotFound, "no key newer");
        pair.sign(&older, 100).await;
    }
}

#[tokio::test]
async fn shares_from_different_epochs_give_an_error_that_names_both() {
    let mut pair = Pair::start().await;
    let mut backups = Vec::new();
    // Twice from the same empty start, so that one name gets two keys.
    pair.p1.stop().await;
    pair.p2.stop().await;
    let empty = [pair.p1.copy_data(), pair.p2.copy_data()];
    for _ in 0..2 {
        pair.p1.restore_data(&empty[0]);
        pair.p2.restore_data(&empty[1]);
        pair = pair.started().await;
        pair.create("key", KeyKind::Hashes).await;
        pair.p1.stop().await;
        pair.p2.stop().await;
        backups.push(pair.p2.copy_data());
    }
    pair.p2.restore_data(&backups[0]);
    let pair = pair.started().await;

    let refusal =
        pair.stub(&pair.p1).batch_sign(pair.approved("key", hashes(1), 60)).await.unwrap_err();
    let epochs: std::collections::HashSet<_> =
        refusal.message().split([' ', ';']).filter(|word| word.len() == 32).collect();
    assert_eq!((refusal.code(), epochs.len()), (Code::FailedPrecondition, 2), "{refusal:?}");
    assert_refused(
        pair.client().get_key(&name("key")).await,
        Code::FailedPrecondition,
        "do not match",
    );
    assert!(pair.client().status().await.unwrap().ready);
}
