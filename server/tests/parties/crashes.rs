//! Kills each of three parties at each step of each meeting.

use rustix::process::{Signal, kill_process};
use tonic::Code;
use twinsign_client::{KeyInfo, KeyKind, KeySpec, new_request_id};

use crate::harness::*;

/// On a link of the leader's: its request, five rounds, a signature, all signatures, and the reply.
const STEPS: usize = 14;
/// It has two more rounds. One link also carries the public shares.
const STEPS_OF_REPLACEMENT: usize = STEPS + 4;

fn cases(steps: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..3).flat_map(move |victim| (0..steps).map(move |step| (victim, step)))
}

/// The frame at `step` is lost with the victim. A leader's other link may be ahead or behind.
fn kill_at(trio: &mut Deployment, mesh: &Mesh, (victim, step): (usize, usize)) {
    let (pid, watched, mut seen) =
        (trio.party(victim).pid(), [0, if victim == 0 { 1 + step % 2 } else { victim }], 0);
    mesh.set(move |link, passing| {
        if link == watched && passing.in_meeting().is_some() {
            if seen == step {
                kill_process(pid, Signal::KILL).unwrap();
            }
            seen += 1;
        }
        seen <= step || !link.contains(&victim)
    });
}

async fn revive(trio: &mut Deployment, mesh: &Mesh, victim: usize) {
    mesh.clear();
    trio.party(victim).crash_and_restart().await;
}

#[tokio::test]
async fn keygen() {
    let (mut trio, mesh) = Deployment::three_tapped().await;
    let (client, spec) = (trio.client(), KeySpec::default());
    for case @ (victim, step) in cases(STEPS) {
        let (key, id) = (name(&format!("key-{victim}-{step}")), new_request_id());
        trio.linked().await;
        kill_at(&mut trio, &mesh, case);
        trio.impatient_client().create_key(&key, spec, id.clone()).await.unwrap_err();
        // If the other two show the key, they can sign with it.
        let shown = trio.impatient_client().get_key(&key).await;
        match &shown {
            Ok(shown) => drop(trio.sign(&shown.info, 1).await),
            Err(error) => {
                assert!(matches!(error.code(), Code::NotFound | Code::Unavailable), "{error}")
            }
        }
        revive(&mut trio, &mesh, victim).await;

        let created = client.create_key(&key, spec, id).await.unwrap().info;
        assert!(shown.is_err() || shown.is_ok_and(|shown| shown.info == created));
        trio.sign(&created, 1).await;
    }
    trio.assert_nobody_is_frozen().await;
    assert_eq!(trio.json(&["audit", "compare"]).await.len(), 1);
}

#[tokio::test]
async fn refresh() {
    let (mut trio, mesh) = Deployment::three_tapped().await;
    let mut key = trio.create("key", KeyKind::Hashes).await;
    for case @ (victim, _) in cases(STEPS) {
        trio.linked().await;
        kill_at(&mut trio, &mesh, case);
        trio.impatient_client().refresh_key(&key, new_request_id()).await.unwrap_err();
        trio.sign(&key, 1).await;
        revive(&mut trio, &mesh, victim).await;
        let now = trio.agreed(&key.name).await;
        assert_eq!(KeyInfo { epoch: key.epoch, ..now.clone() }, key);
        key = now;
    }
    trio.client().refresh_key(&key, new_request_id()).await.unwrap();
    trio.assert_nobody_is_frozen().await;
}

async fn replacement(lost: usize) {
    let mut trio = Deployment::init_with(3);
    (0..3).for_each(|index| trio.party(index).edit_config("min = 16", "min = 1"));
    let (mut trio, mut keys) = (trio.started().await, Vec::new());
    let client = trio.client();
    for case @ (victim, step) in cases(STEPS_OF_REPLACEMENT) {
        let key = name(&format!("key-{victim}-{step}"));
        keys.push((
            case,
            client.create_key(&key, KeySpec::default(), new_request_id()).await.unwrap().info,
        ));
    }
    trio.make_successor(lost);
    trio.introduce(&[lost]);
    let mesh = Mesh::insert(&trio).await;
    trio.restart_all().await;

    let (client, newcomers) = (trio.client(), [name(&format!("p{}", lost + 1))]);
    for (case @ (victim, _), key) in keys {
        trio.linked().await;
        kill_at(&mut trio, &mesh, case);
        trio.impatient_client()
            .replace_parties(&key, &newcomers, new_request_id())
            .await
            .unwrap_err();
        if victim == lost {
            trio.sign(&key, 1).await;
        }
        revive(&mut trio, &mesh, victim).await;

        let now = client.get_key(&key.name).await.unwrap().info;
        if now.epoch == key.epoch {
            // The leader may yet show that it had finished.
            let again = client.replace_parties(&now, &newcomers, new_request_id()).await;
            assert!(
                again.is_ok() || again.is_err_and(|error| error.code() == Code::FailedPrecondition)
            );
        }
        assert_eq!(trio.agreed(&key.name).await.public_key, key.public_key);
        trio.sign(&key, 1).await;
    }
    trio.assert_nobody_is_frozen().await;
}

#[tokio::test]
async fn replacement_of_the_leader() {
    replacement(0).await;
}

#[tokio::test]
async fn replacement_of_a_follower() {
    replacement(2).await;
}
