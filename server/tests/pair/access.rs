//! Who may connect, and what each daemon lets them do.

use std::fs;

use tonic::Code;
use twinsign_client::config::read_identity;
use twinsign_client::transport::Credentials;
use twinsign_client::{Client, KeyKind, KeySpec, KeyState, PrivateKey, new_request_id};
use twinsign_proto::v1;
use twinsign_proto::v1::admin_service_client::AdminServiceClient;
use twinsign_proto::v1::peer_service_client::PeerServiceClient;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;

use crate::harness::*;

const EVERYTHING: &str = r#"{ keys = ["*"], operations = ["create", "import", "sign", "refresh", "retire", "audit", "freeze"] }"#;

#[tokio::test]
async fn each_daemon_enforces_its_own_grants() {
    for (index, party) in ["p1", "p2"].into_iter().enumerate() {
        let mut pair = Pair::start().await;
        let (hot, cold) = (
            pair.create("hot-1", KeyKind::Hashes).await,
            pair.create("cold", KeyKind::Hashes).await,
        );
        let narrow = r#"{ keys = ["hot-*"], operations = ["sign"] }, { keys = ["cold", "new"], operations = ["read"] }"#;
        pair.party(index).edit_config(EVERYTHING, narrow);
        pair.party(index).crash_and_restart().await;
        pair.ready().await;

        pair.sign(&hot, 1).await;
        let denied = format!("{party}: client client has no");
        assert_refused(Err::<(), _>(pair.refusal(&cold).await), Code::PermissionDenied, &denied);
        let created =
            pair.client().create_key(&name("new"), KeySpec::default(), new_request_id()).await;
        assert_refused(created, Code::PermissionDenied, &denied);
        let (client, private) = (
            pair.client(),
            PrivateKey::parse(&"11".repeat(32), KeySpec::default().scheme.curve).unwrap(),
        );
        for result in [
            client.refresh_key(&hot, new_request_id()).await,
            client.set_key_state(&hot.name, KeyState::Disabled, new_request_id()).await,
            client.import_key(&name("hot-2"), KeySpec::default(), &private, new_request_id()).await,
        ] {
            assert_refused(result, Code::PermissionDenied, &denied);
        }
        pair.sign(&hot, 1).await;
        until("the pools are equal", async || matches!(pair.depths().await, [p1, p2] if p1 == p2))
            .await;
    }
}

#[tokio::test]
async fn a_client_sees_only_the_keys_that_it_may_read() {
    let mut pair = Pair::start().await;
    for key in ["a", "hot-1", "hot-2", "hot-3", "z"] {
        pair.create(key, KeyKind::Hashes).await;
    }
    pair.p1.edit_config(EVERYTHING, r#"{ keys = ["hot-*"], operations = ["read"] }"#);
    pair.p1.crash_and_restart().await;

    let client = pair.client();
    let first = client.list_keys("", 2).await.unwrap();
    let second = client.list_keys(&first.next_page_token, 2).await.unwrap();
    let names: Vec<_> =
        first.keys.iter().chain(&second.keys).map(|key| key.info.name.as_str()).collect();
    assert_eq!((names, &*second.next_page_token), (vec!["hot-1", "hot-2", "hot-3"], ""));
    for key in ["z", "absent"] {
        assert_refused(client.get_key(&name(key)).await, Code::PermissionDenied, "`read` grant");
    }
}

#[tokio::test]
async fn p2_refuses_what_p1_asks_without_a_valid_approval() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    pair.create("other", KeyKind::Hashes).await;
    // P1's real question, with presignatures that P2 has not spent.
    let (sender, mut questions) = tokio::sync::mpsc::unbounded_channel();
    let honest = pair.approved("key", hashes(1), 60);
    tap.set(move |passing| match passing {
        Passing::Question(question) => sender.send(question.clone()).is_err(),
        Passing::Discard => false,
        _ => true,
    });
    pair.stub(&pair.p1).batch_sign(honest.clone()).await.unwrap_err();
    let question = questions.recv().await.unwrap();
    let depths = pair.depths().await;

    let p1_identity = read_identity(&pair.p1.config().identity).unwrap();
    let request = twinsign_core::api::SignRequest::try_from(&honest).unwrap();
    let expiry = twinsign_client::process::unix_time() + 60;
    let p1_approval: v1::Approval = twinsign_core::api::Approval::new(
        &p1_identity,
        &pair.p1.config().deployment,
        &request.terms(),
        expiry,
    )
    .into();
    let client_key = honest.approval.as_ref().unwrap().client_key.clone();
    let edited = |edit: &dyn Fn(&mut v1::BatchSignRequest)| {
        let mut request = honest.clone();
        edit(&mut request);
        request
    };
    for (request, cause) in [
        (edited(&|r| r.approval = None), "`approval` is missing"),
        (edited(&|r| r.approval = Some(p1_approval.clone())), "no client in the config"),
        (
            edited(&|r| {
                r.approval =
                    Some(v1::Approval { client_key: client_key.clone(), ..p1_approval.clone() })
            }),
            "does not match",
        ),
        (edited(&|r| r.items[0] = (&hashes(1)[0]).into()), "does not match"),
        (edited(&|r| r.items[0].path = "m/1".into()), "does not match"),
        (edited(&|r| r.key_name = "other".into()), "does not match"),
        (edited(&|r| r.request_id = "other".into()), "does not match"),
        (edited(&|r| r.approval.as_mut().unwrap().expire_time_seconds += 1), "does not match"),
        (pair.approved("key", hashes(1), -1), "expired"),
    ] {
        let result =
            tap.cosign(v1::CosignRequest { request: Some(request), ..question.clone() }).await;
        assert_refused(result, Code::Unauthenticated, cause);
    }
    assert_eq!(pair.depths().await, depths);
    // So the approval was all that those lacked, and refusing them froze nobody.
    tap.cosign(question).await.unwrap();
    tap.clear();
    pair.sign(&key, 1).await;
}

#[tokio::test]
async fn p2_makes_no_key_that_the_client_did_not_ask_for() {
    let (pair, tap) = Pair::tapped().await;
    tap.set(|passing| {
        if let Passing::FromP1(
            _,
            v1::RunRequest { frame: Some(v1::run_request::Frame::Keygen(keygen)) },
        ) = passing
        {
            keygen.request.as_mut().unwrap().name = "mine".into();
        }
        true
    });
    let created =
        pair.client().create_key(&name("key"), KeySpec::default(), new_request_id()).await;
    assert_refused(created, Code::Unauthenticated, "p2: the approval's signature does not match");
    assert_eq!(pair.p2.sql("SELECT count(*) FROM keys").await, [0]);
}

#[tokio::test]
async fn a_certificate_opens_only_its_own_service() {
    let pair = Pair::start().await;
    let (client, peer, operator) =
        (pair.client_credentials(), pair.p1.credentials(), pair.p2.credentials());
    let allowed = async |credentials: &Credentials| {
        let channel = pair.p2.remote(credentials).channel();
        let results = [
            SignerServiceClient::new(channel.clone())
                .get_status(v1::GetStatusRequest::default())
                .await
                .map(drop),
            PeerServiceClient::new(channel.clone())
                .vouch(v1::VouchRequest { key_names: vec![], nonce: vec![0; 32] })
                .await
                .map(drop),
            AdminServiceClient::new(channel.clone())
                .list_freezes(v1::ListFreezesRequest {})
                .await
                .map(drop),
            AdminServiceClient::new(channel.clone())
                .freeze(v1::FreezeRequest { scope: "key.absent".into(), reason: "".into() })
                .await
                .map(drop),
            AdminServiceClient::new(channel)
                .unfreeze(v1::UnfreezeRequest { scope: "all".into() })
                .await
                .map(drop),
        ];
        results.map(|result| !result.is_err_and(|status| status.code() == Code::PermissionDenied))
    };
    assert_eq!(allowed(&client).await, [true, false, false, true, false]);
    pair.p2.edit_config(r#", "freeze""#, "");
    pair.reload().await;
    assert_eq!(allowed(&client).await, [true, false, false, false, false]);
    assert_eq!(allowed(&peer).await, [false, true, false, false, false]);
    assert_eq!(allowed(&operator).await, [false, false, true, true, true]);
}

#[tokio::test]
async fn one_client_cannot_use_the_approval_of_another() {
    let pair = Pair::init();
    let (_, other) = pair.second_client();
    let pair = pair.started().await;
    pair.create("key", KeyKind::Hashes).await;

    let mut stub = SignerServiceClient::new(pair.p1.remote(&other.client_credentials()).channel());
    assert_refused(
        stub.batch_sign(pair.approved("key", hashes(1), 60)).await,
        Code::PermissionDenied,
        "another client's",
    );
}

#[tokio::test]
async fn strangers_impostors_and_plaintext_are_turned_away() {
    let (pair, strangers) = (Pair::start().await, Pair::init());
    let status = async |config| Client::new(&config).unwrap().status().await;

    let mut stranger = pair.client_config();
    stranger.tls = strangers.client_config().tls;
    assert_refused(status(stranger).await, Code::Unauthenticated, "does not know our CA");

    let mut pins_another = pair.client_config();
    pins_another.parties[0].ca = strangers.client_config().parties[0].ca.clone();
    assert_refused(status(pins_another).await, Code::Unauthenticated, "not from the CA");

    let plaintext =
        tonic::transport::Endpoint::try_from(format!("http://{}", pair.p1.config().listen));
    let mut stub = SignerServiceClient::new(plaintext.unwrap().connect_lazy());
    assert!(stub.get_status(v1::GetStatusRequest::default()).await.is_err());
}

/// Gives `member` a new CA that the others trust, and a certificate from it that expired in 2020.
fn expire_certificate(pair: &Pair, member: &str) {
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
    let mut leaf = rcgen::CertificateParams::new([member.to_owned()]).unwrap();
    leaf.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    let write = |file: String, text: String| fs::write(pair.dir.path().join(file), text).unwrap();
    write(format!("{member}/tls.pem"), leaf.signed_by(&key, &ca).unwrap().pem());
    write(format!("{member}/tls.key"), key.serialize_pem());
    write(format!("p1/{member}-ca.pem"), ca.pem());
}

#[tokio::test]
async fn an_expired_certificate_is_named_as_the_cause() {
    let mut pair = Pair::start().await;
    expire_certificate(&pair, "p2");
    pair.p2.crash_and_restart().await;
    pair.p1.crash_and_restart().await;
    let client = pair.client();
    until("status names it", async || {
        client.status().await.unwrap().problem.contains("certificate expired")
    })
    .await;

    expire_certificate(&pair, "client");
    pair.p1.crash_and_restart().await;
    assert_refused(
        pair.client().status().await,
        Code::Unauthenticated,
        "our certificate has expired",
    );
}
