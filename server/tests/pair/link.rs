use rustix::process::Signal;
use tonic::Code;
use twinsign_client::KeyKind;

use crate::harness::*;

#[tokio::test]
async fn the_link_comes_up_in_either_order_and_mends_itself() {
    let mut pair = Pair::init();
    pair.p1.start().await;
    assert_failed(&pair.cli(&["status"], b"").await, "cannot reach p2");
    assert_failed(&pair.p1.run(&["health"]).await, "cannot sign");
    pair.p2.start().await;
    let key = pair.create("key", KeyKind::Hashes).await;

    pair.p2.kill();
    assert_refused(Err::<(), _>(pair.refusal(&key).await), Code::Unavailable, "p2");
    pair.p2.start().await;
    pair.sign(&key, 1).await;
    assert_eq!(pair.json(&["status"]).await[0]["ready"], true);
    for daemon in [&pair.p1, &pair.p2] {
        until("it is healthy", async || daemon.run(&["health"]).await.status.success()).await;
    }
}

#[tokio::test]
async fn a_silent_peer_gives_a_timeout_that_names_it_and_other_work_goes_on() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let answered = pair.approved("key", hashes(1), 600);
    pair.stub(&pair.p1).batch_sign(answered.clone()).await.unwrap();

    // Its kernel still accepts connections.
    pair.p2.signal(Signal::STOP);
    let (mut one, mut other) = (pair.stub(&pair.p1), pair.stub(&pair.p1));
    let (stalled, repeated) = tokio::join!(
        one.batch_sign(pair.approved("key", hashes(1), 600)),
        other.batch_sign(answered)
    );
    assert_refused(stalled, Code::Unavailable, "p2");
    repeated.unwrap();
    let problem = pair.client().status().await.unwrap().problem;
    assert!(problem.contains("p2") && problem.contains("timed out"), "{problem}");

    pair.p2.signal(Signal::CONT);
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn a_mismatch_of_version_or_deployment_names_both_sides() {
    let (pair, tap) = Pair::tapped().await;
    let client = pair.client();
    let problem = async || client.status().await.unwrap().problem;
    let hello = |edit: fn(&mut twinsign_proto::v1::HelloRequest)| {
        tap.set(move |passing| {
            if let Passing::Hello(hello) = passing {
                edit(hello);
            }
            true
        });
    };
    hello(|hello| hello.protocol_version = 99);
    until("both versions are named", async || {
        problem().await.contains("version 1 and p1 speaks version 99")
    })
    .await;
    hello(|hello| hello.deployment = "staging".into());
    let both = format!("deployment {} and p1 is in staging", pair.p2.config().deployment);
    until("both deployments are named", async || problem().await.contains(&both)).await;
}
