//! One cheat among three. The taps edit what it sends, and so play its part.

use std::sync::Arc;

use parking_lot::Mutex;
use tonic::Code;
use twinsign_client::{KeyKind, KeySpec, new_request_id};
use twinsign_proto::v1;
use twinsign_proto::v1::peer_service_client::PeerServiceClient;

use crate::harness::*;

/// The number of the message that follows the five rounds: a signature, or all of them.
const SIGNATURES: usize = 5;

/// Calls `edit` with the sender, the receiver and the number of each message of a meeting.
fn in_meetings(
    mesh: &Mesh,
    mut edit: impl FnMut(usize, usize, usize, &mut Vec<u8>) -> bool + Send + 'static,
) {
    let mut sent = [[0; 3]; 3];
    mesh.set(move |[caller, callee], passing| match passing {
        // The cheat does not mend what it has done.
        Passing::Compare(_) => caller != 0,
        passing => {
            let Some((from_caller, Some(message))) = passing.in_meeting() else { return true };
            let ((from, to), mut bytes) =
                (if from_caller { (caller, callee) } else { (callee, caller) }, message.to_vec());
            sent[from][to] += 1;
            let passes = edit(from, to, sent[from][to] - 1, &mut bytes);
            *message = bytes.into();
            passes
        }
    });
}

async fn freezes(trio: &Deployment) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for daemon in trio.daemons() {
        all.push(daemon.query("SELECT scope FROM freezes").await);
    }
    all
}

async fn epochs(trio: &Deployment) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    for daemon in trio.daemons() {
        all.push(daemon.query("SELECT epoch FROM keys").await.remove(0));
    }
    all
}

#[tokio::test]
async fn a_bad_message_freezes_its_sender_alone_and_a_two_faced_one_nobody() {
    let (mut trio, mesh) = Deployment::three_tapped().await;
    let mut key = trio.create("key", KeyKind::Hashes).await;
    // The greeting and the commitment, then the opening, the last round and the signatures.
    let cases = [0, 1, 2, 3, SIGNATURES].into_iter().flat_map(|nth| [(nth, true), (nth, false)]);
    for ((nth, is_keygen), (cheat, victim)) in
        cases.zip([(1, 2), (2, 0), (0, 1), (2, 1), (1, 0), (0, 2), (1, 2), (2, 0), (1, 0), (0, 2)])
    {
        in_meetings(&mesh, move |from, to, number, message| {
            if (from, to, number) == (cheat, victim, nth) {
                *message.last_mut().unwrap() ^= 1;
            }
            true
        });
        let (client, id) = (trio.impatient_client(), new_request_id());
        match is_keygen {
            true => client
                .create_key(&name(&format!("new-{nth}")), KeySpec::default(), id)
                .await
                .unwrap_err(),
            false => client.refresh_key(&key, id).await.unwrap_err(),
        };
        // The last round of a refresh holds nothing but the view.
        let (is_caught, scope) =
            (nth >= 2 && (is_keygen || nth != 3), format!("peer.p{}", cheat + 1));
        let mut expected = vec![Vec::new(); 3];
        expected[victim].extend(is_caught.then(|| scope.clone()));
        until("the cheat is frozen", async || freezes(&trio).await == expected).await;

        trio.run_only(&[(cheat + 1) % 3, (cheat + 2) % 3]).await;
        trio.sign(&key, 1).await;
        assert_eq!(freezes(&trio).await, expected);
        mesh.clear();
        if is_caught {
            succeeded(trio.party(victim).run(&["unfreeze", &scope]).await);
        }
        trio.run_only(&[0, 1, 2]).await;
        key = trio.agreed(&key.name).await;
    }
}

#[tokio::test]
async fn a_cosigner_that_cheats_is_frozen_and_the_request_goes_to_the_next() {
    let (trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    mesh.set(|link, passing| {
        if let (Passing::Answer(_, answer), [0, 1]) = (passing, link) {
            *answer.message.last_mut().unwrap() ^= 1;
        }
        true
    });
    assert_eq!(trio.signers_for(&trio.impatient_client(), &key).await, [0, 1, 2]);
    assert_eq!(freezes(&trio).await, [&["peer.p2"][..], &[], &[]]);
    assert_eq!(trio.signers(&key).await, [0, 2]);
}

#[tokio::test]
async fn a_leader_that_tells_only_one_follower_that_all_have_signed_splits_nobody() {
    for left_out in [1, 2] {
        let (mut trio, mesh) = Deployment::three_tapped().await;
        let old = trio.create("old", KeyKind::Hashes).await;
        let withhold = move |from, to, number, _: &mut Vec<u8>| {
            (from, to, number) != (0, left_out, SIGNATURES)
        };
        in_meetings(&mesh, withhold);
        trio.impatient_client().refresh_key(&old, new_request_id()).await.unwrap_err();
        in_meetings(&mesh, withhold);
        trio.impatient_client()
            .create_key(&name("new"), old.spec, new_request_id())
            .await
            .unwrap_err();

        trio.p1.kill();
        trio.sign(&old, 1).await;
        assert_ne!(trio.client().get_key(&old.name).await.unwrap().info.epoch, old.epoch);
        trio.sign(&trio.client().get_key(&name("new")).await.unwrap().info, 1).await;
        trio.assert_nobody_is_frozen().await;
    }
}

#[tokio::test]
async fn a_leader_cannot_finish_a_refresh_at_one_follower_after_making_the_other_drop_it() {
    let (mut trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    trio.p1.stop().await;
    let before = trio.p1.copy_data();
    trio.run_only(&[0, 1, 2]).await;

    // It collects every signature on a new epoch, and keeps them to itself.
    let kept = Arc::new(Mutex::new(Vec::new()));
    let keep = kept.clone();
    in_meetings(&mesh, move |from, _, number, message| {
        (from, number) != (0, SIGNATURES) || {
            *keep.lock() = message.clone();
            false
        }
    });
    trio.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
    let (epoch, certificate) = (epochs(&trio).await.remove(0), kept.lock().clone());
    assert!(epoch != key.epoch.0 && certificate.len() == 3 * 96);

    // It calls another meeting, in which p3 replaces that share and p2 does not.
    trio.p1.kill();
    trio.p1.restore_data(&before);
    mesh.clear();
    trio.run_only(&[0, 1, 2]).await;
    let (p2_dir, aside) = (trio.p2.backup_dir(), trio.dir.path().join("aside"));
    std::fs::rename(&p2_dir, aside).unwrap();
    std::fs::write(p2_dir, "so that p2 cannot back up its share").unwrap();
    let refreshes = r#"SELECT count(*) FROM audit WHERE line LIKE '%"event":"key_refreshed"%'"#;
    until("p3 has stored a second share", async || {
        trio.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
        trio.rest[0].sql(refreshes).await[0] > 1
    })
    .await;
    assert_eq!(trio.p2.sql(refreshes).await, [1]);

    trio.p1.kill();
    let mut p2 = PeerServiceClient::new(trio.p2.remote(&trio.p1.credentials()).channel());
    let shown = v1::Standing { key_name: "key".into(), epoch, certificate, ..Default::default() };
    p2.compare(v1::CompareRequest { keys: vec![shown] }).await.unwrap();
    assert_eq!(epochs(&trio).await[1..], [key.epoch.0, key.epoch.0]);
    assert_eq!(trio.signers(&key).await, [1, 2]);
}

#[tokio::test]
async fn a_peer_cannot_move_a_party_to_an_epoch_or_a_state_without_proof() {
    let (mut trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    let sent = Arc::new(Mutex::new(Vec::new()));
    let keep = sent.clone();
    in_meetings(&mesh, move |from, _, number, message| {
        (from, number) != (0, SIGNATURES) || {
            *keep.lock() = message.clone();
            false
        }
    });
    trio.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
    trio.p1.kill();
    let (epoch, mut certificate) = (epochs(&trio).await.remove(0), sent.lock().clone());
    let mut p3 = PeerServiceClient::new(trio.rest[0].remote(&trio.p2.credentials()).channel());
    let mut show = async |standing| {
        p3.compare(v1::CompareRequest {
            keys: vec![v1::Standing { key_name: "key".into(), ..standing }],
        })
        .await
    };

    let signing = trio.approved("key", hashes(1), 60);
    let change = v1::SetKeyStateRequest {
        name: "key".into(),
        state: v1::KeyState::Disabled.into(),
        state_version: 2,
        request_id: signing.request_id,
        approval: signing.approval,
        nonce: Vec::new(),
    };
    let forged = v1::Standing {
        epoch: epoch.clone(),
        state_version: 2,
        changes: vec![change],
        ..Default::default()
    };
    let own = show(forged).await.unwrap().into_inner().keys.remove(0);
    assert_eq!((&own.epoch[..], own.state_version), (&key.epoch.0[..], 1));

    certificate.copy_within(96..192, 0);
    assert_refused(
        show(v1::Standing { epoch, certificate, ..Default::default() }).await,
        Code::FailedPrecondition,
        "`peer.p2` is frozen",
    );
    assert_eq!(epochs(&trio).await[2], key.epoch.0);
}

#[tokio::test]
async fn only_the_first_party_may_call_a_meeting() {
    let (trio, mesh) = Deployment::three_tapped().await;
    let (sender, mut invitations) = tokio::sync::mpsc::unbounded_channel();
    mesh.set(move |_, passing| match passing {
        Passing::FromP1(Run::Keygen, frame) => sender.send(frame.clone()).is_err(),
        _ => true,
    });
    trio.impatient_client()
        .create_key(&name("key"), KeySpec::default(), new_request_id())
        .await
        .unwrap_err();
    let invitation = invitations.recv().await.unwrap();
    let mut p3 = PeerServiceClient::new(trio.rest[0].remote(&trio.p2.credentials()).channel());
    let mut frames = p3.run(tokio_stream::iter([invitation])).await.unwrap().into_inner();
    assert_refused(frames.message().await, Code::FailedPrecondition, "only p1 can lead");
}

#[tokio::test]
async fn a_leader_cannot_run_a_replacement_again_once_the_newcomer_has_switched() {
    let (mut trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    trio.p1.stop().await;
    let before = trio.p1.copy_data();
    trio.run_only(&[0, 1, 2]).await;
    let (client, newcomers) = (trio.impatient_client(), [name("p3")]);
    // All the signatures reach only the newcomer, and the honest two do not compare in time.
    mesh.set(|link, passing| match passing {
        Passing::Compare(_) => false,
        passing => {
            link != [0, 1]
                || !matches!(passing.in_meeting(), Some((true, Some(all))) if all.len() == 3 * 96)
        }
    });
    client.replace_parties(&key, &newcomers, new_request_id()).await.unwrap_err();
    let switched = epochs(&trio).await.remove(2);
    assert_ne!(switched, key.epoch.0);

    trio.p1.kill();
    trio.p1.restore_data(&before);
    trio.run_only(&[0, 1, 2]).await;
    client.replace_parties(&key, &newcomers, new_request_id()).await.unwrap_err();
    trio.p1.kill();
    mesh.clear();
    assert_eq!(trio.signers(&key).await, [1, 2]);
    assert_eq!(epochs(&trio).await[1], switched);
}
