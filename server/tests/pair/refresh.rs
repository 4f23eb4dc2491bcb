use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::join_all;
use rustix::process::{Signal, kill_process};
use tonic::Code;
use twinsign_client::{KeyInfo, KeyKind, KeySpec, new_request_id};
use twinsign_proto::v1::{self, run_request};

use crate::harness::*;

#[tokio::test]
async fn a_refresh_keeps_the_key_and_renews_the_shares_the_pool_and_the_setup() {
    let (pair, tap) = Pair::tapped().await;
    let (old, other) =
        (pair.create("key", KeyKind::Hashes).await, pair.create("other", KeyKind::Messages).await);
    let runs = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let seen = runs.clone();
    tap.set(move |passing| {
        if let Passing::FromP1(run, frame) = passing
            && !matches!(frame.frame, Some(run_request::Frame::Message(_)))
        {
            seen.lock().push(run);
        }
        true
    });
    let before = pair.json(&["key", "show", "key"]).await.remove(0);
    let after = pair.json(&["key", "refresh", "key"]).await.remove(0);
    assert!(
        ["public_key", "xpub", "ethereum_address"]
            .iter()
            .all(|field| before[field] == after[field])
    );
    assert_ne!(before["epoch"], after["epoch"]);
    pair.sign(&old, 1).await;
    let runs: Vec<_> =
        runs.lock().iter().copied().skip_while(|run| *run != Run::Refresh).take(2).collect();
    assert_eq!(runs, [Run::Refresh, Run::Setup]);

    assert_refused(
        pair.client().refresh_key(&old, new_request_id()).await,
        Code::FailedPrecondition,
        "stale",
    );
    assert_eq!(pair.json(&["key", "refresh", "--all"]).await.len(), 2);
    assert_ne!(pair.client().get_key(&other.name).await.unwrap().info.epoch, other.epoch);
    assert_eq!(pair.json(&["audit", "compare"]).await[0]["matched"], 6);
}

#[tokio::test]
async fn old_shares_and_presignatures_leave_the_database_files() {
    let pair = Pair::start().await;
    let client = pair.client();
    // Enough for the tables to split into several pages.
    let mut keys = Vec::new();
    for index in 0..60 {
        keys.push(
            client
                .create_key(
                    &name(&format!("{}", index * 37 % 60)),
                    KeySpec::default(),
                    new_request_id(),
                )
                .await
                .unwrap()
                .info,
        );
    }
    until("the pools are full", async || pair.depths().await == [60 * IDLE_DEPTH; 2]).await;
    let mut old = Vec::new();
    for daemon in [&pair.p1, &pair.p2] {
        let query = "SELECT substr(sealed, 25, 32) FROM shares UNION ALL SELECT substr(presignatures, -32) FROM presignature_batches";
        old.push(daemon.query::<Vec<u8>>(query).await);
    }

    pair.json(&["key", "refresh", "--all"]).await;
    for (daemon, old) in [&pair.p1, &pair.p2].into_iter().zip(old) {
        let old: std::collections::HashSet<&[u8]> = old.iter().map(Vec::as_slice).collect();
        assert_eq!(old.len(), 120);
        until("no trace is left", async || {
            !daemon
                .copy_data()
                .0
                .values()
                .flat_map(|file| file.windows(32))
                .any(|bytes| old.contains(bytes))
        })
        .await;
    }
    pair.sign(&keys[0], 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_request_fails_while_its_key_is_refreshed() {
    let pair = Pair::start().await;
    let mut key = pair.create("key", KeyKind::Hashes).await;
    let (client, refreshes, signing) = (pair.impatient_client(), AtomicUsize::new(0), key.clone());
    let signers = (0..8).map(async |_| {
        while refreshes.load(Relaxed) < 10 {
            let signed =
                client.sign_batch(&signing.name, hashes(2), new_request_id()).await.unwrap();
            assert_verifies(&signing.public_key.0, &signed[0]);
        }
    });
    let refresher = async {
        while refreshes.load(Relaxed) < 10 {
            key = client.refresh_key(&key, new_request_id()).await.unwrap().info;
            client.sign_batch(&key.name, hashes(1), new_request_id()).await.unwrap();
            refreshes.fetch_add(1, Relaxed);
        }
    };
    // A client that has not cached the key asks for it first.
    let readers = (0..4).map(async |_| {
        while refreshes.load(Relaxed) < 10 {
            client.get_key(&signing.name).await.unwrap();
        }
    });
    tokio::join!(join_all(signers), join_all(readers), refresher);
}

#[tokio::test]
async fn either_party_may_die_at_any_step_of_a_refresh() {
    // P1's request, five rounds, P2's signature, and both signatures.
    const STEPS: usize = 13;
    let (mut pair, tap) = Pair::tapped().await;
    let mut key = pair.create("key", KeyKind::Hashes).await;
    for (victim, fatal) in (0..2).flat_map(|victim| (0..STEPS).map(move |fatal| (victim, fatal))) {
        let (pid, mut seen) = (pair.party(victim).pid(), 0);
        tap.set(move |passing| match passing {
            Passing::FromP1(Run::Refresh, _) | Passing::FromP2(Run::Refresh, _) => {
                if seen == fatal {
                    kill_process(pid, Signal::KILL).unwrap();
                }
                seen += 1;
                // A dead P1's last word is lost too, which leaves P2 with both shares.
                seen <= fatal || fatal < STEPS - 1
            }
            _ => true,
        });
        pair.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
        tap.clear();
        pair.party(victim).crash_and_restart().await;

        pair.sign(&key, 1).await;
        let now = pair.client().get_key(&key.name).await.unwrap().info;
        assert_eq!(KeyInfo { epoch: key.epoch, ..now.clone() }, key);
        key = pair.client().refresh_key(&now, new_request_id()).await.unwrap().info;
    }
    assert_eq!([pair.p1.freezes().await, pair.p2.freezes().await], ["", ""]);
}

#[tokio::test]
async fn a_peer_that_lies_about_having_finished_cannot_lose_the_key() {
    let mut pair = Pair::start().await;
    let old = pair.create("key", KeyKind::Hashes).await;
    pair.p2.stop().await;
    let before = pair.p2.copy_data();
    pair.p2.start().await;
    let new = pair.client().refresh_key(&old, new_request_id()).await.unwrap().info;
    // P2 signed the new epoch, but kept neither the share nor its backup.
    pair.p2.kill();
    pair.p2.restore_data(&before);
    fs::remove_dir_all(pair.p2.backup_dir()).unwrap();
    pair.p2.start().await;
    let refusal = pair.client().get_key(&old.name).await.unwrap_err().to_string();
    assert!(
        [old.epoch, new.epoch].iter().all(|epoch| refusal.contains(&epoch.to_string())),
        "{refusal}"
    );

    pair.p1.stop().await;
    succeeded(
        pair.p1.restore(&pair.p1.backup_identity(), &pair.p1.backup_of(&old), &["--replace"]).await,
    );
    pair.p1.start().await;
    pair.sign(&old, 1).await;
}

#[tokio::test]
async fn a_false_signature_on_the_epoch_freezes_the_peer_and_the_old_share_stays() {
    for cheater in 0..2 {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        // Signatures follow the five rounds.
        let mut sent = 0..;
        tap.set(move |passing| {
            if let Some((from_p1, Some(message))) = passing.in_meeting()
                && from_p1 == (cheater == 0)
                && sent.next() == Some(5)
            {
                *message = message.iter().map(|byte| byte ^ 1).collect();
            }
            true
        });
        pair.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
        let honest = pair.party(1 - cheater);
        until("the peer is frozen", async || {
            honest.freezes().await.contains("the signature on an epoch does not verify")
        })
        .await;
        assert_eq!(honest.query::<Vec<u8>>("SELECT epoch FROM keys").await, [key.epoch.0]);
    }
}

#[tokio::test]
async fn p1_cannot_replay_a_refresh() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let mut first = None;
    tap.set(move |passing| {
        if let Passing::FromP1(
            _,
            v1::RunRequest { frame: Some(run_request::Frame::Refresh(refresh)) },
        ) = passing
        {
            refresh.request = first.get_or_insert(refresh.request.clone()).clone();
        }
        true
    });
    let (client, id) = (pair.client(), new_request_id());
    let refreshed = client.refresh_key(&key, id.clone()).await.unwrap().info;
    assert_eq!(client.refresh_key(&key, id).await.unwrap().info, refreshed);
    assert_refused(
        client.refresh_key(&refreshed, new_request_id()).await,
        Code::FailedPrecondition,
        "p2: key key is in epoch",
    );
}

#[tokio::test]
async fn p2_destroyed_in_the_middle_of_a_refresh_comes_back_in_whichever_epoch_p1_is_in() {
    for p1_switched in [false, true] {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        let mut sent = [0, 0];
        tap.set(move |passing| match passing {
            Passing::Compare(_) => false,
            // Either P2's signature is lost, or P1's.
            passing => passing.in_meeting().is_none_or(|(from_p1, message)| {
                sent[usize::from(from_p1)] += usize::from(message.is_some());
                sent[usize::from(p1_switched)] <= 5
            }),
        });
        pair.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
        let (identity, backups) = (pair.p2.backup_identity(), pair.p2.backup_dir());
        pair.p2.kill();
        tap.clear();
        fs::remove_dir_all(&pair.p2.dir).unwrap();
        succeeded(pair.p2.restore(&identity, &backups, &[]).await);
        pair.p2.start().await;
        pair.sign(&key, 1).await;
        assert_eq!(
            pair.client().get_key(&key.name).await.unwrap().info.epoch != key.epoch,
            p1_switched
        );
    }
}
