use std::sync::Arc;

use parking_lot::Mutex;
use tonic::Code;
use twinsign_client::{KeyKind, KeyState, new_request_id};
use twinsign_core::api::Approval;
use twinsign_proto::v1::peer_service_client::PeerServiceClient;
use twinsign_proto::{KeyChange, v1};

use crate::harness::*;

#[tokio::test]
async fn a_disabled_key_is_refused_by_each_party_and_no_restore_enables_it() {
    let (mut pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.p1.stop().await;
    pair.p2.stop().await;
    let copies = [pair.p1.copy_data(), pair.p2.copy_data()];
    let mut pair = pair.started().await;
    let answered = tap.record();
    pair.sign(&key, 1).await;
    assert_eq!(pair.json(&["key", "disable", "key"]).await[0]["state"], "disabled");

    for (index, copy) in copies.iter().enumerate() {
        pair.party(index).kill();
        pair.party(index).restore_data(copy);
    }
    let pair = pair.started().await;
    assert_refused(
        Err::<(), _>(pair.refusal(&key).await),
        Code::FailedPrecondition,
        "p1: key key is disabled",
    );
    let question = answered.lock().pop().unwrap();
    assert_refused(tap.cosign(question).await, Code::FailedPrecondition, "p2: key key is disabled");

    pair.json(&["key", "enable", "key"]).await;
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn each_daemon_enforces_its_own_waiting_period_and_a_deletion_can_be_cancelled() {
    for (hasty, patient) in [(0, "p2"), (1, "p1")] {
        let mut pair = Pair::init();
        pair.party(hasty).edit_config("604800", "1");
        let pair = pair.started().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        let confirm = async || pair.cli(&["key", "delete", "key", "--confirm"], b"").await;
        assert_failed(&confirm().await, "must first go through the waiting period");

        assert!(pair.json(&["key", "delete", "key"]).await[0]["deletable_at"].is_string());
        assert_refused(
            Err::<(), _>(pair.refusal(&key).await),
            Code::FailedPrecondition,
            "pending_deletion",
        );
        let waits = format!("{patient}: key key can be deleted in 604");
        until("only the patient one refuses", async || {
            String::from_utf8_lossy(&confirm().await.stderr).contains(&waits)
        })
        .await;

        pair.json(&["key", "enable", "key"]).await;
        assert_failed(&confirm().await, "must first go through the waiting period");
        pair.sign(&key, 1).await;
    }
}

#[tokio::test]
async fn a_deleted_key_loses_its_shares_keeps_its_name_and_only_a_backup_brings_it_back() {
    let mut pair = Pair::init();
    (0..2).for_each(|index| pair.party(index).edit_config("604800", "1"));
    let mut pair = pair.started().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let shares = [pair.p1.backup_of(&key), pair.p2.backup_of(&key)];
    pair.json(&["key", "delete", "key"]).await;
    let sealed = pair.p2.query::<Vec<u8>>("SELECT sealed FROM shares").await.remove(0);

    succeeded(pair.p2.run(&["freeze", "key.key"]).await);
    let confirm = async || pair.cli(&["key", "delete", "key", "--confirm"], b"").await;
    until("the freeze stops it", async || {
        String::from_utf8_lossy(&confirm().await.stderr).contains("frozen at p2")
    })
    .await;
    succeeded(pair.p2.run(&["unfreeze", "key.key"]).await);
    until("it is deleted", async || confirm().await.status.success()).await;

    assert_eq!(pair.depths().await, [0, 0]);
    until("the share has left the files", async || {
        !pair
            .p2
            .copy_data()
            .0
            .values()
            .any(|file| file.windows(64).any(|bytes| *bytes == sealed[..64]))
    })
    .await;
    assert_failed(&pair.cli(&["key", "enable", "key"], b"").await, "final");
    assert_failed(&pair.cli(&["key", "create", "key"], b"").await, "never reused");
    assert_failed(&pair.cli(&["key", "refresh", "key"], b"").await, "is deleted");
    assert!(pair.json(&["key", "refresh", "--all"]).await.is_empty());

    for (index, share) in shares.iter().enumerate() {
        let daemon = pair.party(index);
        daemon.stop().await;
        let (identity, backups) = (daemon.backup_identity(), daemon.backup_dir());
        std::fs::remove_dir_all(&daemon.dir).unwrap();
        assert!(
            succeeded(daemon.restore(&identity, &backups, &[]).await).contains("key key, deleted")
        );
        assert_eq!(succeeded(daemon.restore(&identity, share, &[]).await), "");
        assert_failed(&daemon.restore(&identity, &backups, &["--replace"]).await, "not a folder");
        succeeded(daemon.restore(&identity, share, &["--replace"]).await);
    }
    let pair = pair.started().await;
    pair.json(&["key", "enable", "key"]).await;
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn p1_can_neither_swallow_nor_replay_a_change_of_state() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (client, sent) =
        (pair.client(), Arc::new(Mutex::new(Vec::<v1::FollowStateRequest>::new())));
    let set = async |state| client.set_key_state(&key.name, state, new_request_id()).await;
    let seen = sent.clone();
    // The third change never reaches P2, which gets the second again.
    tap.set(move |passing| {
        if let Passing::State(request) = passing {
            let mut seen = seen.lock();
            seen.push(request.clone());
            if seen.len() == 3 {
                *request = seen[1].clone();
            }
        }
        true
    });
    set(KeyState::Disabled).await.unwrap();
    set(KeyState::Enabled).await.unwrap();
    assert_refused(set(KeyState::Disabled).await, Code::FailedPrecondition, "does not vouch");
    set(KeyState::Disabled).await.unwrap();

    let mut p2 = PeerServiceClient::new(pair.p2.remote(&pair.p1.credentials()).channel());
    let enable = sent.lock()[1].clone();
    assert_refused(p2.follow_state(enable.clone()).await, Code::FailedPrecondition, "stale");
    // Nor does an enable from a client whose clock is fast outrank the disable.
    let ahead = 1000 * (twinsign_client::process::unix_time() + 600);
    let mut early = v1::SetKeyStateRequest {
        state_version: ahead as i64,
        request_id: "early".into(),
        ..enable.request.clone().unwrap()
    };
    let config = pair.client_config();
    let identity = twinsign_client::config::read_identity(&config.identity).unwrap();
    early.approval = Some(
        Approval::new(&identity, &config.deployment, &early.terms().unwrap(), ahead / 1000).into(),
    );
    assert_refused(
        p2.follow_state(v1::FollowStateRequest { request: Some(early) }).await,
        Code::FailedPrecondition,
        "stale",
    );
    let mut renumbered = enable;
    renumbered.request.as_mut().unwrap().state_version += 60_000;
    assert_refused(p2.follow_state(renumbered).await, Code::Unauthenticated, "does not match");
    assert_eq!(client.get_key(&key.name).await.unwrap().info.state, KeyState::Disabled);
}
