use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures_util::future::join_all;
use rustix::process::Signal;
use tonic::Code;
use twinsign_client::{Client, KeyKind, new_request_id};

use crate::harness::cards::command_in;
use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_request_fails_under_load_when_any_one_party_dies_or_falls_silent() {
    let mut trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    // With no retries, so that only the failover can save a request.
    let (client, signed, done) =
        (trio.impatient_client(), AtomicUsize::new(0), AtomicBool::new(false));
    let load = (0..8).map(async |_| {
        while !done.load(Relaxed) {
            let batch = client.sign_batch(&key.name, hashes(2), new_request_id()).await.unwrap();
            assert_verifies(&key.public_key.0, &batch[1]);
            signed.fetch_add(1, Relaxed);
        }
    });
    let signing_goes_on = async || {
        let before = signed.load(Relaxed);
        until("signing goes on", async || signed.load(Relaxed) > before + 50).await;
    };
    let faults = async {
        for (victim, dies) in (0..3).flat_map(|victim| [(victim, true), (victim, false)]) {
            signing_goes_on().await;
            trio.party(victim).signal(if dies { Signal::KILL } else { Signal::STOP });
            signing_goes_on().await;
            match dies {
                true => trio.party(victim).crash_and_restart().await,
                false => trio.party(victim).signal(Signal::CONT),
            }
            trio.linked().await;
            until("it is back in use", async || trio.signers_for(&client, &key).await == [0, 1])
                .await;
        }
        done.store(true, Relaxed);
    };
    tokio::join!(join_all(load), faults);
    trio.assert_nobody_is_frozen().await;
}

#[tokio::test]
async fn the_client_moves_on_from_an_entry_that_is_cut_off_from_its_peers() {
    let (trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    mesh.set(|[caller, _], _| caller != 0);
    assert_eq!(trio.signers_for(&trio.impatient_client(), &key).await, [1, 2]);
    assert_eq!(trio.json(&["status"]).await[0]["ready"], true);
}

#[tokio::test]
async fn nobody_moves_on_from_a_refusal() {
    let mut trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    for (index, scope) in [
        (0, "all"),
        (0, "key.key"),
        (1, "all"),
        (1, "key.key"),
        (1, "client.client"),
        (1, "peer.p1"),
    ] {
        succeeded(trio.party(index).run(&["freeze", scope]).await);
        let cause = format!("`{scope}` is frozen at p{}", index + 1);
        assert_refused(Err::<(), _>(trio.refusal(&key).await), Code::FailedPrecondition, &cause);
        if !scope.starts_with("key") {
            assert_failed(&trio.cli(&["status"], b"").await, &cause);
        }
        // Its link may have gone down by now.
        assert_refused(Err::<(), _>(trio.refusal(&key).await), Code::FailedPrecondition, &cause);
        succeeded(trio.party(index).run(&["unfreeze", scope]).await);
        trio.linked().await;
    }
    for index in [1, 0] {
        succeeded(command_in(&trio.party(index).dir, &["client", "remove", "client"]));
        succeeded(trio.party(index).run(&["reload"]).await);
        assert_refused(
            Err::<(), _>(trio.refusal(&key).await),
            Code::Unauthenticated,
            &format!("p{}", index + 1),
        );
    }
    assert!(trio.audit("p3").await.iter().all(|record| record["event"] != "signed"));
}

#[tokio::test]
async fn a_party_that_is_frozen_or_avoided_or_lacks_the_key_is_passed_over() {
    let mut trio = Deployment::start_with(3).await;
    let mut empty = Vec::new();
    for index in 0..2 {
        trio.party(index).stop().await;
        empty.push(trio.party(index).copy_data());
    }
    trio.run_only(&[0, 1, 2]).await;
    let key = trio.create("key", KeyKind::Hashes).await;

    succeeded(trio.p1.run(&["freeze", "peer.p2"]).await);
    assert_eq!(trio.signers(&key).await, [0, 2]);
    succeeded(trio.p1.run(&["unfreeze", "peer.p2"]).await);
    let mut config = trio.client_config();
    config.parties[0].avoid = true;
    assert_eq!(trio.signers_for(&Client::new(&config).unwrap(), &key).await, [1, 2]);

    for (index, signers) in [(0, [1, 2]), (1, [0, 2])] {
        trio.party(index).stop().await;
        let whole = trio.party(index).copy_data();
        trio.party(index).restore_data(&empty[index]);
        trio.run_only(&[0, 1, 2]).await;
        assert_eq!(trio.signers_for(&trio.impatient_client(), &key).await, signers);
        trio.party(index).kill();
        trio.party(index).restore_data(&whole);
    }
}

#[tokio::test]
async fn with_one_down_keys_can_be_read_but_not_made_and_with_two_down_the_error_names_both() {
    let mut trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    for down in 0..3 {
        trio.run_only(&[(down + 1) % 3, (down + 2) % 3]).await;
        let (client, party) = (trio.impatient_client(), format!("p{}", down + 1));
        assert_eq!(client.get_key(&key.name).await.unwrap().unconfirmed_by, [name(&party)]);
        assert_eq!(client.list_keys("", 0).await.unwrap().keys[0].info, key);
        assert!(client.status().await.unwrap().ready);
        assert!(
            succeeded(trio.cli(&["status"], b"").await).contains(&format!("cannot reach {party}"))
        );
        assert_refused(
            client.create_key(&name("new"), key.spec, new_request_id()).await,
            Code::Unavailable,
            &party,
        );
        assert_refused(client.refresh_key(&key, new_request_id()).await, Code::Unavailable, &party);
    }
    trio.p2.kill();
    let refusal = trio.refusal(&key).await;
    assert!(
        refusal.is_retryable()
            && ["p2", "p3"].iter().all(|party| refusal.to_string().contains(party)),
        "{refusal}"
    );
    assert_failed(&trio.cli(&["status"], b"").await, "signing does not work");
}

#[tokio::test]
async fn a_call_that_is_cut_short_by_a_freeze_does_not_move_on_either() {
    let (trio, mesh) = Deployment::three_tapped().await;
    let (key, client) = (trio.create("key", KeyKind::Hashes).await, trio.impatient_client());
    // It waits for a refill that never comes, until the link goes down.
    mesh.set(|link, passing| {
        if let (Passing::FromP2(Run::Presign, frame), [0, 1]) = (passing, link) {
            frame.frame = None;
        }
        true
    });
    let freeze = async {
        until("it waits", async || trio.p1.metric("pool_waits_total", &[]).await > 0.0).await;
        succeeded(trio.p2.run(&["freeze", "all"]).await);
    };
    let (signed, ()) =
        tokio::join!(client.sign_batch(&key.name, hashes(100), new_request_id()), freeze);
    assert_refused(signed, Code::FailedPrecondition, "`all` is frozen at p2");
}

#[tokio::test]
async fn a_client_returns_to_an_entry_that_comes_back_refusing() {
    let mut trio = Deployment::start_with(3).await;
    let (key, client) = (trio.create("key", KeyKind::Hashes).await, trio.impatient_client());
    succeeded(trio.p1.run(&["freeze", "all"]).await);
    trio.p1.kill();
    assert_eq!(trio.signers_for(&client, &key).await, [1, 2]);
    trio.p1.start().await;
    until("it is refused", async || {
        let signed = client.sign_batch(&key.name, hashes(1), new_request_id()).await;
        signed.is_err_and(|refusal| refusal.to_string().contains("frozen at p1"))
    })
    .await;
}
