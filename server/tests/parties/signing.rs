use tonic::Code;
use twinsign_client::{HashFunction, Item, KeyKind, new_request_id};

use crate::harness::*;

#[tokio::test]
async fn every_pair_of_three_and_of_five_signs() {
    for count in [3, 5] {
        let mut parties = Deployment::start_with(count).await;
        let key = parties.create("key", KeyKind::Hashes).await;
        assert_eq!(key.parties.len(), count);
        parties.sign_with_every_pair(&key).await;
        assert_eq!(
            parties.json(&["audit", "compare"]).await[0]["matched"],
            1 + count * (count - 1) / 2
        );
        assert_eq!(parties.json(&["audit", "verify"]).await.len(), count);
    }
}

#[tokio::test]
async fn sixteen_parties_make_a_key_and_the_last_two_sign_with_it() {
    let mut parties = Deployment::init_with(16);
    let base = parties.p1.config().listen.port();
    for daemon in parties.daemons() {
        assert!(daemon.config().listen.port() < base + 18 && daemon.config().metrics.is_none());
    }
    // By name, p8 and p9 are the last.
    for index in (0..16).rev() {
        parties.party(index).env = vec![("TWINSIGND_POOL_MIN", "1".into())];
        parties.party(index).start().await;
    }
    let key = parties
        .client()
        .create_key(&name("key"), Default::default(), new_request_id())
        .await
        .unwrap()
        .info;
    assert_eq!(key.parties.len(), 16);
    parties.run_only(&[7, 8]).await;
    assert_eq!(parties.signers(&key).await, [7, 8]);
}

#[tokio::test]
async fn each_pair_has_presignatures_of_its_own() {
    let (trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    let query = "SELECT count(DISTINCT peer) FROM presignature_batches";
    for daemon in trio.daemons() {
        until("it has a pool with each peer", async || daemon.sql(query).await == [2]).await;
    }
    // P1 keeps from p2 what it asks, and asks p3 the same.
    let (sender, mut asked) = tokio::sync::mpsc::unbounded_channel();
    mesh.set(move |link, passing| match passing {
        Passing::Question(question) if link == [0, 1] => sender.send(question.clone()).is_err(),
        _ => true,
    });
    assert_eq!(trio.signers(&key).await, [0, 2]);
    let channel = trio.rest[0].remote(&trio.p1.credentials()).channel();
    let mut p3 = twinsign_proto::v1::peer_service_client::PeerServiceClient::new(channel);
    assert_refused(
        p3.cosign(asked.recv().await.unwrap()).await,
        Code::Aborted,
        "unknown or already spent",
    );
}

#[tokio::test]
async fn a_messages_key_on_p256_with_a_slow_multiplication_fails_over_too() {
    let mut trio = Deployment::init_with(3);
    (0..3).for_each(|index| trio.party(index).edit_config("min = 16", "min = 1"));
    let mut trio = trio.started().await;
    let create = ["key", "create", "key", "--curve", "p256", "--mta", "cl", "--signs", "messages"];
    let key = trio.json(&create).await.remove(0);
    trio.p1.kill();
    let item = Item::message(HashFunction::Sha256, "hi");
    let signed = trio.client().sign(&name("key"), item, new_request_id()).await.unwrap();
    use p256::ecdsa::signature::Verifier;
    let public = p256::ecdsa::VerifyingKey::from_sec1_bytes(
        &hex::decode(key["public_key"].as_str().unwrap()).unwrap(),
    );
    public
        .unwrap()
        .verify(b"hi", &p256::ecdsa::Signature::from_der(&signed.signature.der()).unwrap())
        .unwrap();
}

#[tokio::test]
async fn a_key_may_span_only_some_parties_but_always_the_first() {
    let trio = Deployment::start_with(3).await;
    trio.create("all", KeyKind::Hashes).await;
    let created = trio.json(&["key", "create", "some", "--parties", "p3,p1"]).await.remove(0);
    assert_eq!(created["parties"], serde_json::json!(["p1", "p3"]));
    assert_eq!(trio.signers(&trio.agreed(&name("some")).await).await, [0, 2]);
    assert_eq!(trio.json(&["key", "refresh", "--all"]).await.len(), 2);
    assert_eq!(trio.p2.sql("SELECT count(*) FROM keys").await, [1]);
    for (parties, cause) in [
        ("p2,p3", "p1 must be among"),
        ("p1", "2 to 16 different parties"),
        ("p1,p1", "2 to 16 different parties"),
        ("p1,p4", "p4 is no party"),
    ] {
        assert_failed(&trio.cli(&["key", "create", "bad", "--parties", parties], b"").await, cause);
    }
}
