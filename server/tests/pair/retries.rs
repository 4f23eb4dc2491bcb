use futures_util::future::join_all;
use tonic::Code;
use twinsign_client::{Item, KeyKind, RequestId, new_request_id};

use crate::harness::*;

fn id(text: &str) -> RequestId {
    text.parse().unwrap()
}

#[tokio::test]
async fn an_answered_id_gives_the_same_bytes_through_restarts_and_conflicts_with_another_hash() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (client, items) = (pair.client(), hashes(3));
    let first = client.sign_batch(&key.name, items.clone(), id("order-7")).await.unwrap();

    pair.p1.crash_and_restart().await;
    pair.p2.crash_and_restart().await;
    pair.ready().await;
    let depths = pair.depths().await;
    assert_eq!(client.sign_batch(&key.name, items.clone(), id("order-7")).await.unwrap(), first);
    assert_refused(
        client.sign_batch(&key.name, hashes(3), id("order-7")).await,
        Code::AlreadyExists,
        "conflict",
    );
    assert_eq!(pair.depths().await, depths);

    pair.p2.kill();
    assert_eq!(client.sign_batch(&key.name, items, id("order-7")).await.unwrap(), first);
}

#[tokio::test]
async fn racing_copies_of_one_request_are_signed_once() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (client, answered) = (pair.impatient_client(), tap.record());
    let copies = (0..20).map(|_| client.sign(&key.name, Item::hash([1; 32]), id("same")));
    let signed: Vec<_> = join_all(copies).await.into_iter().map(Result::unwrap).collect();
    assert!(signed.iter().all(|each| *each == signed[0]));
    assert_eq!(answered.lock().len(), 1);
}

#[tokio::test]
async fn p2_binds_an_id_before_it_answers_and_a_retry_gets_a_new_presignature() {
    let (mut pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let client = pair.impatient_client();
    // P2 dies the moment that it has answered, and P1 never hears the answer.
    let (p2, (sender, mut lost)) = (pair.p2.pid(), tokio::sync::mpsc::unbounded_channel());
    tap.set(move |passing| match passing {
        Passing::Answer(question, _) => {
            rustix::process::kill_process(p2, rustix::process::Signal::KILL).unwrap();
            sender.send(question.clone()).is_err()
        }
        _ => true,
    });
    assert!(
        client.sign(&key.name, Item::hash([1; 32]), id("id")).await.unwrap_err().is_retryable()
    );
    let (lost, answered) = (lost.recv().await.unwrap(), tap.record());
    pair.p2.crash_and_restart().await;

    let client = pair.client();
    assert_refused(
        client.sign(&key.name, Item::hash([2; 32]), id("id")).await,
        Code::AlreadyExists,
        "p2: conflict",
    );
    assert_verifies(
        &key.public_key.0,
        &client.sign(&key.name, Item::hash([1; 32]), id("id")).await.unwrap(),
    );
    let retry = answered.lock().pop().unwrap();
    assert_ne!(retry.presignatures, lost.presignatures);
    assert_ne!(retry.message, lost.message);
}

#[tokio::test]
async fn neither_party_answers_if_its_commit_fails() {
    for index in 0..2 {
        let (mut pair, tap) = Pair::tapped().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        let answered = tap.record();
        let fail = "CREATE TRIGGER fail BEFORE INSERT ON requests BEGIN SELECT RAISE(FAIL, 'no room'); END";
        pair.party(index).sql(fail).await;
        assert_refused(Err::<(), _>(pair.refusal(&key).await), Code::Unavailable, "no room");
        assert_eq!(answered.lock().len(), 1 - index);

        pair.party(index).sql("DROP TRIGGER fail").await;
        pair.sign(&key, 1).await;
    }
}

#[tokio::test]
async fn an_id_is_forgotten_only_after_the_window() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let (client, old, recent) = (pair.client(), new_request_id(), new_request_id());
    for id in [&old, &recent] {
        client.sign(&key.name, Item::hash([1; 32]), id.clone()).await.unwrap();
    }
    for index in 0..2 {
        let daemon = pair.party(index);
        daemon.stop().await;
        daemon.sql("UPDATE requests SET bound_at = bound_at - iif(rowid < 3, 25, 23) * 3600").await;
        daemon.start().await;
        until("the old ids are gone", async || {
            daemon.sql("SELECT count(*) FROM requests").await == [1]
        })
        .await;
    }
    client.sign(&key.name, Item::hash([2; 32]), old).await.unwrap();
    assert_refused(
        client.sign(&key.name, Item::hash([2; 32]), recent).await,
        Code::AlreadyExists,
        "conflict",
    );
}
