use tonic::Code;
use twinsign_client::{HashFunction, Item, KeyKind};
use twinsign_proto::v1;

use crate::harness::*;

#[tokio::test]
async fn bad_signing_requests_name_their_cause_and_spend_nothing() {
    let (pair, tap) = Pair::tapped().await;
    pair.create("key", KeyKind::Hashes).await;
    pair.create("texts", KeyKind::Messages).await;
    let (depths, answered) = (pair.depths().await, tap.record());

    let edited = |edit: &dyn Fn(&mut v1::BatchSignRequest)| {
        let mut request = pair.approved("key", hashes(2), 60);
        edit(&mut request);
        request
    };
    let hash_of = |len| {
        edited(&|request| request.items[1].payload = Some(v1::item::Payload::Hash(vec![1; len])))
    };
    let message = |len, hash_function| {
        let payload = v1::item::Payload::Message(v1::Message { data: vec![0; len], hash_function });
        edited(&|request| request.items[0].payload = Some(payload.clone()))
    };
    let text = Item::message(HashFunction::Sha256, "hello");
    let invalid = [
        (hash_of(0), "items[1]: a hash must be 32 bytes, not 0"),
        (hash_of(31), "not 31"),
        (hash_of(33), "not 33"),
        (hash_of(64), "not 64"),
        (message(1, 99), "99 is no HashFunction"),
        (message((1 << 20) + 1, 0), "may total 1048576 bytes"),
        (edited(&|request| request.items[0].payload = None), "needs a hash or a message"),
        (edited(&|request| request.items[0].path = "m/44'/0".into()), "hardened"),
        (edited(&|request| request.items.clear()), "1 to 1024 items, not 0"),
        (edited(&|request| request.items = vec![request.items[0].clone(); 1025]), "not 1025"),
        (edited(&|request| request.key_name = "a\nb".into()), r#""a\nb""#),
        (edited(&|request| request.request_id.clear()), "request id"),
        (
            edited(&|request| request.approval.as_mut().unwrap().signature.push(0)),
            "64 bytes, not 65",
        ),
        (
            edited(&|request| request.approval.as_mut().unwrap().expire_time_seconds = -1),
            "negative",
        ),
        (pair.approved("texts", hashes(1), 60), "no raw hashes"),
        (pair.approved("texts", vec![text.at("m/0".parse().unwrap())], 60), "no derived keys"),
    ];
    let others = [
        (pair.approved("absent", hashes(1), 60), Code::NotFound, "no key absent"),
        (edited(&|request| request.approval = None), Code::Unauthenticated, "twinsign gateway"),
        (edited(&|request| request.items.reverse()), Code::Unauthenticated, "does not match"),
        (pair.approved("key", hashes(1), -180), Code::Unauthenticated, "clocks"),
        (pair.approved("key", hashes(1), 7200), Code::Unauthenticated, "clocks"),
        (message(3 << 20, 0), Code::OutOfRange, "too large"),
    ];
    let invalid = invalid.map(|(request, cause)| (request, Code::InvalidArgument, cause));
    for (request, code, cause) in invalid.into_iter().chain(others) {
        assert_refused(pair.stub(&pair.p1).batch_sign(request).await, code, cause);
    }
    assert_eq!(pair.depths().await, depths);
    assert!(answered.lock().is_empty());
}

#[tokio::test]
async fn bad_key_requests_name_their_cause() {
    let pair = Pair::start().await;
    let mut stub = pair.stub(&pair.p1);
    let nonce = || vec![0; 32];
    let create = |name: &str, curve| v1::CreateKeyRequest {
        parties: Vec::new(),
        name: name.into(),
        spec: Some(v1::KeySpec { curve, ..Default::default() }),
        request_id: "id".into(),
        approval: None,
        import: None,
        nonce: nonce(),
    };
    assert_refused(
        stub.create_key(create("../x", 0)).await,
        Code::InvalidArgument,
        "letters, digits",
    );
    assert_refused(
        stub.create_key(create("key", 77)).await,
        Code::InvalidArgument,
        "77 is no Curve",
    );
    assert_refused(stub.create_key(create("key", 0)).await, Code::Unauthenticated, "approval");

    let no_state = v1::SetKeyStateRequest {
        name: "key".into(),
        request_id: "id".into(),
        nonce: nonce(),
        ..Default::default()
    };
    assert_refused(stub.set_key_state(no_state).await, Code::InvalidArgument, "`state` is missing");

    let get = |path: &str, nonce| v1::GetKeyRequest {
        name: "key".into(),
        path: path.into(),
        nonce,
        ..Default::default()
    };
    assert_refused(
        stub.get_key(get("", vec![])).await,
        Code::InvalidArgument,
        "nonce must be 32 bytes",
    );
    assert_refused(
        stub.get_key(get("m/0", nonce())).await,
        Code::InvalidArgument,
        "only the gateway",
    );
    assert_refused(stub.get_key(get("", nonce())).await, Code::NotFound, "no key key");

    let list = |page_size, token: &str| v1::ListKeysRequest {
        page_size,
        page_token: token.into(),
        nonce: nonce(),
    };
    assert_refused(stub.list_keys(list(-1, "")).await, Code::InvalidArgument, "page_size");
    assert_refused(stub.list_keys(list(0, "' OR 1")).await, Code::InvalidArgument, "page_token");
}

#[tokio::test]
async fn p2_tells_a_client_to_call_p1() {
    let pair = Pair::start().await;
    let result = pair.stub(&pair.p2).batch_sign(pair.approved("key", hashes(1), 60)).await;
    assert_refused(result, Code::FailedPrecondition, "call p1");
}
