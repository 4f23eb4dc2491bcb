use std::process::Command;

use tonic::Code;
use twinsign_client::{KeyKind, KeyState, new_request_id};

use crate::harness::cards::*;
use crate::harness::*;

#[tokio::test]
async fn any_one_of_three_gets_a_successor_and_its_lost_share_is_useless() {
    for lost in 0..3 {
        let mut trio = Deployment::start_with(3).await;
        let (key, party) = (trio.create("key", KeyKind::Hashes).await, format!("p{}", lost + 1));
        trio.json(&["key", "create", "retired", "--curve", "p256"]).await;
        trio.json(&["key", "delete", "retired"]).await;
        let lost_backup = trio.party(lost).backup_of(&key);
        trio.make_successor(lost);
        trio.introduce(&[lost]);
        trio.restart_all().await;

        assert!(!trio.signers(&key).await.contains(&lost));
        if lost != 0 {
            let line = format!("{party} IS OUT OF STEP with p1 on 2 keys: key, retired");
            until("status shows it", async || {
                succeeded(trio.cli(&["status"], b"").await).contains(&line)
            })
            .await;
        }
        assert_failed(&trio.cli(&["key", "refresh", "key"], b"").await, "there is no key");
        assert_eq!(trio.json(&["key", "replace", "--all", "--party", &party]).await.len(), 2);
        let new = trio.agreed(&key.name).await;
        until("it is in step", async || {
            !succeeded(trio.cli(&["status"], b"").await).contains("OUT OF STEP")
        })
        .await;
        assert!(new.epoch != key.epoch && new.public_key == key.public_key);
        assert_eq!(trio.agreed(&name("retired")).await.state, KeyState::PendingDeletion);
        assert_failed(
            &trio.cli(&["key", "delete", "retired", "--confirm"], b"").await,
            "can be deleted in",
        );
        assert!(
            trio.party(lost).sql("SELECT deletable_at FROM keys WHERE name = 'retired'").await[0]
                > 0
        );
        trio.sign_with_every_pair(&key).await;
        let log = succeeded(trio.cli(&["audit", "list", "--party", &party], b"").await);
        assert!(log.contains(&format!("with {party} as a newcomer")), "{log}");

        let (dir, survivor) = (trio.dir.path().to_owned(), trio.party((lost + 1) % 3));
        let mut recover = Command::new(TWINSIGND);
        recover
            .args(["recover", "key", "--output", "-"])
            .args([lost_backup, survivor.backup_of(&new)]);
        recover.arg("--identity").arg(dir.join(format!("lost-{party}.txt")));
        assert_failed(
            &recover.arg("--identity").arg(survivor.backup_identity()).output().unwrap(),
            "different epochs",
        );
        let old_config = twinsign_server::config::Config::load(
            &dir.join(format!("lost-{party}/twinsignd.toml")),
            &Default::default(),
        );
        let thief =
            twinsign_client::transport::Credentials::load(&old_config.unwrap().tls).unwrap();
        let remote = survivor.remote(&thief);
        let mut stub =
            twinsign_proto::v1::peer_service_client::PeerServiceClient::new(remote.channel());
        let hello = stub.hello(twinsign_proto::v1::HelloRequest::default());
        assert_refused(
            remote.within(PATIENCE, hello).await,
            Code::Unauthenticated,
            "does not know our CA",
        );
    }
}

#[tokio::test]
async fn three_of_five_are_replaced_at_once_and_keys_of_fewer_parties_too() {
    let mut five = Deployment::start_with(5).await;
    let key = five.create("key", KeyKind::Hashes).await;
    five.json(&["key", "create", "some", "--parties", "p1,p3,p5"]).await;
    [0, 1, 3].into_iter().for_each(|lost| five.make_successor(lost));
    five.introduce(&[0, 1, 3]);
    five.restart_all().await;
    assert_failed(
        &five.cli(&["key", "replace", "--all", "--party", "p1,p2,p3,p4"], b"").await,
        "two survivors",
    );
    assert_eq!(five.json(&["key", "replace", "--all", "--party", "p1,p2,p4"]).await.len(), 2);
    five.agreed(&name("some")).await;
    five.run_only(&[1, 3]).await;
    assert_eq!(five.signers(&key).await, [1, 3]);
}

#[tokio::test]
async fn it_takes_each_operator_and_the_client() {
    let mut trio = Deployment::start_with(3).await;
    let (key, newcomers) = (trio.create("key", KeyKind::Hashes).await, [name("p3")]);
    let unaware = trio.impatient_client();
    trio.make_successor(2);
    let card = Card::of(&trio.rest[0].dir);
    assert_failed(&card.give(&trio.p1.dir, &["pair"], &[]), "pass --replace");
    let survivor = Card::of(&trio.p1.dir);
    assert_failed(
        &survivor.give(&trio.rest[0].dir, &["pair"], &["--replace"]),
        "needs --deployment",
    );
    trio.introduce(&[2]);

    // The wait for a restart does not hold back a revocation.
    trio.p2.edit_config(r#""sign", "#, "");
    assert_failed(&trio.p2.run(&["reload"]).await, "takes a restart");
    assert_refused(
        Err::<(), _>(trio.refusal(&key).await),
        Code::PermissionDenied,
        "p2: client client has no `sign`",
    );
    trio.p2.edit_config(r#""refresh", "#, r#""sign", "refresh", "#);

    trio.party(2).start().await;
    trio.p1.crash_and_restart().await;
    let refused = trio.client().replace_parties(&key, &newcomers, new_request_id()).await;
    assert_refused(refused, Code::FailedPrecondition, "p2: the identity key of p3 is not");
    trio.restart_all().await;
    let refused = unaware.replace_parties(&key, &newcomers, new_request_id()).await;
    assert_refused(refused, Code::FailedPrecondition, "the identity key of p3 is not");
    assert_eq!(trio.rest[0].sql("SELECT count(*) FROM keys").await, [0]);

    trio.json(&["key", "replace", "key", "--party", "p3"]).await;
    // A client that has not pinned the successor goes on signing.
    unaware.sign_batch(&key.name, hashes(1), new_request_id()).await.unwrap();
}

#[tokio::test]
async fn a_party_that_is_stuck_in_an_old_epoch_is_passed_over_until_it_gets_a_new_share() {
    for stuck in [0, 1] {
        let mut trio = Deployment::start_with(3).await;
        let key = trio.create("key", KeyKind::Hashes).await;
        trio.party(stuck).stop().await;
        let old = trio.party(stuck).copy_data();
        trio.run_only(&[0, 1, 2]).await;
        trio.json(&["key", "refresh", "key"]).await;
        trio.party(stuck).kill();
        trio.party(stuck).restore_data(&old);
        trio.run_only(&[0, 1, 2]).await;

        assert_eq!(trio.signers(&key).await, [1 - stuck, 2]);
        assert_eq!(trio.json(&["status"]).await[0]["differences"][0]["about"], "key key");
        trio.json(&["key", "replace", "key", "--party", &format!("p{}", stuck + 1)]).await;
        trio.sign_with_every_pair(&key).await;
        trio.assert_nobody_is_frozen().await;
    }
}

#[tokio::test]
async fn a_survivor_that_hands_over_a_false_part_changes_nothing_and_gets_nobody_frozen() {
    let (trio, mesh) = Deployment::three_tapped().await;
    let key = trio.create("key", KeyKind::Hashes).await;
    let mut sent = 0..;
    mesh.set(move |link, passing| {
        if let (Some((true, Some(message))), [1, 2]) = (passing.in_meeting(), link)
            && sent.next() == Some(2)
        {
            *message = [&message[..63], &[message[63] ^ 1]].concat().into();
        }
        true
    });
    let failed =
        trio.impatient_client().replace_parties(&key, &[name("p3")], new_request_id()).await;
    failed.unwrap_err();
    until("the newcomer says why", async || trio.rest[0].log().contains("one of them is at fault"))
        .await;
    assert_eq!(trio.agreed(&key.name).await, key);
    trio.assert_nobody_is_frozen().await;
}

#[tokio::test]
async fn a_pair_has_nobody_to_give_a_share() {
    let mut pair = Pair::start().await;
    pair.create("key", KeyKind::Hashes).await;
    assert_failed(
        &pair.cli(&["key", "replace", "key", "--party", "p2"], b"").await,
        "two survivors",
    );
    pair.make_successor(1);
    assert_failed(
        &Card::of(&pair.p2.dir).give(&pair.p1.dir, &["pair"], &["--replace"]),
        "a pair cannot replace",
    );
}

#[tokio::test]
async fn a_key_that_was_lost_with_its_second_party_holds_back_no_other() {
    let mut trio = Deployment::start_with(3).await;
    trio.json(&["key", "create", "lost", "--parties", "p1,p2"]).await;
    let key = trio.create("whole", KeyKind::Hashes).await;
    trio.make_successor(1);
    trio.introduce(&[1]);
    trio.restart_all().await;
    for command in [&["key", "list"][..], &["key", "replace", "--all", "--party", "p2"]] {
        let output = trio.cli(command, b"").await;
        assert_failed(&output, "key lost: no second party vouches");
        assert!(output.stdout.starts_with(b"whole "));
    }
    trio.sign_with_every_pair(&key).await;
}
