//! Any two parties can sign, so it takes all but one to stop a key or a client.

use serde_json::json;
use tonic::Code;
use twinsign_client::config::read_identity;
use twinsign_client::process::unix_time;
use twinsign_client::{KeyKind, KeyState, new_request_id};
use twinsign_core::api::Approval;
use twinsign_proto::{KeyChange, v1};

use crate::harness::cards::*;
use crate::harness::*;

async fn state_at(daemon: &Daemon) -> String {
    daemon.query("SELECT state FROM keys").await.remove(0)
}

#[tokio::test]
async fn a_party_that_was_down_catches_up_with_each_change_of_state() {
    let mut trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    for down in 0..3 {
        for commands in [
            &["disable"][..],
            &["enable", "enable", "disable", "enable", "enable"],
            &["delete", "enable"],
        ] {
            trio.party(down).kill();
            for command in commands {
                let output = trio.cli(&["key", command, "key"], b"").await;
                assert!(
                    String::from_utf8_lossy(&output.stderr)
                        .contains(&format!("p{} has not confirmed", down + 1))
                );
                succeeded(output);
            }
            trio.run_only(&[0, 1, 2]).await;
            let version = "SELECT state_version FROM keys";
            let (wanted, late) = (trio.party((down + 1) % 3).sql(version).await, trio.party(down));
            until("it has caught up unasked", async || late.sql(version).await == wanted).await;
            assert_eq!(
                state_at(late).await,
                if commands == ["disable"] { "disabled" } else { "enabled" }
            );
        }
    }
    trio.sign_with_every_pair(&key).await;
}

#[tokio::test]
async fn it_catches_up_after_the_approval_has_expired_but_only_on_the_word_of_two_and_by_its_own_grants()
 {
    let mut trio = Deployment::start_with(3).await;
    trio.create("key", KeyKind::Hashes).await;
    trio.rest[0].kill();
    let (config, expiry) = (trio.client_config(), unix_time() + 3);
    let request = v1::SetKeyStateRequest {
        name: "key".into(),
        state_version: 2,
        request_id: "id".into(),
        ..Default::default()
    };
    let request = request.with_state(KeyState::Disabled);
    let approval = Approval::new(
        &read_identity(&config.identity).unwrap(),
        &config.deployment,
        &request.terms().unwrap(),
        expiry,
    );
    trio.stub(&trio.p1).set_key_state(request.approved(approval.into(), &[0; 32])).await.unwrap();
    until("it has expired", async || unix_time() > expiry).await;

    trio.run_only(&[0, 2]).await;
    until("it refuses", async || trio.rest[0].log().contains("the approval expired")).await;
    trio.rest[0].edit_config(r#""retire", "#, "");
    succeeded(trio.rest[0].run(&["reload"]).await);
    trio.run_only(&[0, 1, 2]).await;
    until("it refuses", async || trio.rest[0].log().contains("no `retire` grant")).await;
    assert_eq!(state_at(&trio.rest[0]).await, "enabled");
    trio.rest[0].edit_config(r#""refresh", "#, r#""refresh", "retire", "#);
    succeeded(trio.rest[0].run(&["reload"]).await);
    assert_eq!(trio.agreed(&name("key")).await.state, KeyState::Disabled);
}

#[tokio::test]
async fn a_disable_needs_all_but_one_and_a_deletion_all() {
    let mut parties = Deployment::init_with(4);
    (0..4).for_each(|index| parties.party(index).edit_config("604800", "1"));
    let mut parties = parties.started().await;
    let key = parties.create("key", KeyKind::Hashes).await;
    let client = parties.impatient_client();
    let set = async |state| client.set_key_state(&key.name, state, new_request_id()).await;

    parties.run_only(&[0, 1]).await;
    assert_refused(
        set(KeyState::Disabled).await,
        Code::Unavailable,
        "only 2 parties made the change, and it takes 3",
    );
    set(KeyState::Enabled).await.unwrap();
    parties.run_only(&[0, 1, 2]).await;
    assert_eq!(set(KeyState::PendingDeletion).await.unwrap().unconfirmed_by, [name("p4")]);
    until("the wait is over", async || {
        set(KeyState::Deleted).await.unwrap_err().code() == Code::Unavailable
    })
    .await;
    assert_eq!(state_at(&parties.p2).await, "pending_deletion");

    parties.run_only(&[0, 1, 2, 3]).await;
    until("p4 has waited too", async || set(KeyState::Deleted).await.is_ok()).await;
    assert_eq!(state_at(&parties.rest[1]).await, "deleted");
}

#[tokio::test]
async fn the_cli_freezes_at_each_party_and_says_when_two_are_left() {
    let mut trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    for scope in ["key.typo", "client.typo", "peer.typo"] {
        assert_failed(&trio.cli(&["freeze", scope], b"").await, "no party has frozen");
    }
    trio.p1.kill();
    trio.p2.kill();
    assert_failed(&trio.cli(&["freeze", "key.key"], b"").await, "any two of p1, p2 can still sign");
    trio.run_only(&[1, 2]).await;
    let outcomes = trio.json(&["freeze", "key.key", "--reason", "a leak"]).await;
    assert!(
        outcomes[0]["outcome"].as_str().unwrap().starts_with("NOT FROZEN")
            && outcomes[1]["outcome"] == "frozen"
    );
    assert_eq!(trio.p2.freezes().await, "key.key: by client client: a leak\n");
    assert_eq!(trio.audit("p2").await.pop().unwrap()["client"], "client");
    for pair in [[0, 1], [0, 2], [1, 2]] {
        trio.run_only(&pair).await;
        assert_refused(
            Err::<(), _>(trio.refusal(&key).await),
            Code::FailedPrecondition,
            "`key.key` is frozen",
        );
    }

    trio.run_only(&[0, 1, 2]).await;
    let differences = &trio.json(&["status"]).await[0]["differences"];
    assert_eq!(
        *differences,
        json!([{ "about": "freeze key.key", "at": { "p1": "not frozen", "p2": "frozen", "p3": "frozen" } }])
    );
    let mut admin = v1::admin_service_client::AdminServiceClient::new(
        trio.p2.remote(&trio.client_credentials()).channel(),
    );
    assert_refused(
        admin.unfreeze(v1::UnfreezeRequest { scope: "key.key".into() }).await,
        Code::PermissionDenied,
        "operator",
    );

    trio.json(&["freeze", "key.key"]).await;
    trio.json(&["freeze", "peer.p3"]).await;
    assert_eq!(trio.json(&["status"]).await[0]["differences"], json!([]));
}

#[tokio::test]
async fn one_client_revokes_another_only_with_the_grant_and_status_shows_where_grants_differ() {
    let trio = Deployment::start_with(3).await;
    let key = trio.create("key", KeyKind::Hashes).await;
    let (shop, cards) =
        (new_client(trio.dir.path(), "shop"), trio.daemons().map(|daemon| Card::of(&daemon.dir)));
    let cards: Vec<_> = cards.collect();
    let pins =
        cards.iter().rev().flat_map(|card| [&*card.file, "--fingerprint", &card.fingerprint]);
    succeeded(command_in(&shop, &["pair"].into_iter().chain(pins).collect::<Vec<_>>()));
    for (daemon, operations) in trio.daemons().zip(["sign,freeze", "freeze,sign", "sign"]) {
        succeeded(Card::of(&shop).give(
            &daemon.dir,
            &["client", "add"],
            &["--keys", "key", "--operations", operations],
        ));
        succeeded(daemon.run(&["reload"]).await);
    }
    let sign = || command_in(&shop, &["sign", "key", &"ab".repeat(32)]);
    succeeded(sign());
    let screen = succeeded(trio.cli(&["status"], b"").await);
    let line =
        screen.lines().find(|line| line.starts_with("THE PARTIES DIFFER on client shop")).unwrap();
    assert!(
        line.contains("at p1, p2: freeze on key, sign on key, as")
            && line.contains("at p3: sign on key, as"),
        "{line}"
    );
    let mut own_view = trio.stub(&trio.p1);
    assert_eq!(
        own_view.get_status(v1::GetStatusRequest::default()).await.unwrap().get_ref().clients.len(),
        2
    );
    let shop_config = twinsign_client::config::Config::load(&shop.join("twinsign.toml")).unwrap();
    assert_eq!(
        twinsign_client::Client::new(&shop_config).unwrap().status().await.unwrap().clients.len(),
        1
    );
    for scope in ["all", "client.client", "peer.p2", "key.other"] {
        assert_failed(&command_in(&shop, &["freeze", scope]), "no party has frozen");
    }

    trio.json(&["freeze", "client.shop"]).await;
    assert_failed(&sign(), "`client.shop` is frozen at p1");
    succeeded(trio.p1.run(&["unfreeze", "client.shop"]).await);
    assert_failed(&sign(), "`client.shop` is frozen at p2");
    trio.sign(&key, 1).await;
}
