use std::fs;

use serde_json::{Value, json};
use tonic::Code;
use twinsign_client::transport::Gate;
use twinsign_client::{Client, HashFunction, Item, KeyKind, new_request_id};
use twinsign_proto::v1;

use crate::harness::*;

fn events(records: &[Value]) -> Vec<&str> {
    records.iter().map(|record| record["event"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn each_party_records_who_did_what_with_the_approval() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let item = Item::message(HashFunction::Sha256, "secret memo").at("m/4".parse().unwrap());
    let request = pair.approved("key", vec![item], 600);
    let signed = pair
        .stub(&pair.p1)
        .batch_sign(request.clone())
        .await
        .unwrap()
        .into_inner()
        .signatures
        .remove(0);
    pair.stub(&pair.p1).batch_sign(pair.approved("key", hashes(1), -5)).await.unwrap_err();
    succeeded(pair.p2.run(&["freeze", "key.key"]).await);
    pair.refusal(&key).await;
    succeeded(pair.p2.run(&["unfreeze", "key.key"]).await);
    // Whatever was answered is on disk.
    pair.p1.crash_and_restart().await;
    pair.p2.crash_and_restart().await;

    let (p1, p2) = (pair.audit("p1").await, pair.audit("p2").await);
    assert_eq!(events(&p1), ["key_created", "signed", "refused", "refused"]);
    assert_eq!(events(&p2), ["key_created", "signed", "frozen", "refused", "unfrozen"]);
    for log in [&p1, &p2] {
        assert_eq!(log[0]["public_key"], hex::encode(key.public_key.0));
        assert_eq!(
            (&log[1]["client"], &log[1]["request"]["request_id"]),
            (&json!("client"), &json!(request.request_id))
        );
        let item = json!({ "path": "m/4", "kind": "message", "hash_function": "sha256", "digest": hex::encode(&signed.digest) });
        assert_eq!(log[1]["request"]["items"], json!([item]));
        assert_eq!(
            log[1]["request"]["approval"]["signature"],
            hex::encode(&request.approval.as_ref().unwrap().signature)
        );
        assert!(
            log[1]["time"].as_u64().unwrap().abs_diff(twinsign_client::process::unix_time()) < 600
        );
    }
    assert_eq!(p1[1]["signatures"], json!([hex::encode(signed.compact)]));
    assert_eq!(
        (&p1[2]["caller"], &p1[2]["code"], &p1[2]["request"]["key"]),
        (&json!("client client"), &json!("UNAUTHENTICATED"), &json!("key"))
    );
    assert_eq!(p2[3]["caller"], "peer p1");

    assert_eq!(
        pair.json(&["audit", "verify"]).await.iter().map(|log| &log["records"]).collect::<Vec<_>>(),
        [4, 5]
    );
    assert_eq!(pair.json(&["audit", "compare"]).await, [json!({ "matched": 2 })]);
    assert!(succeeded(pair.cli(&["audit", "list"], b"").await).contains("with key for client"));
}

#[tokio::test]
async fn an_act_whose_record_cannot_be_written_does_not_happen() {
    for index in 0..2 {
        let mut pair = Pair::start().await;
        let key = pair.create("key", KeyKind::Hashes).await;
        pair.party(index).sql("CREATE TRIGGER fail BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'no room'); END").await;
        assert_refused(Err::<(), _>(pair.refusal(&key).await), Code::Unavailable, "no room");
        assert_eq!(pair.party(index).sql("SELECT count(*) FROM requests").await, [1]);
        pair.party(index).sql("DROP TRIGGER fail").await;
        pair.sign(&key, 1).await;
        pair.json(&["audit", "verify"]).await;
    }
}

#[tokio::test]
async fn compare_shows_a_signature_that_p1_kept_for_itself() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    tap.set(|passing| !matches!(passing, Passing::Answer(..)));
    let request = pair.approved("key", hashes(1), 600);
    pair.stub(&pair.p1).batch_sign(request.clone()).await.unwrap_err();
    tap.clear();
    pair.sign(&key, 1).await;

    let output = pair.cli(&["--json", "audit", "compare"], b"").await;
    assert_failed(&output, "1 are in one log only, and 2 in two or more");
    let difference = json_lines(&String::from_utf8(output.stdout).unwrap()).remove(0);
    assert_eq!(
        (&difference["only_at"], &difference["request_id"]),
        (&json!("p2"), &json!(request.request_id))
    );
    // A retry that gets through explains it.
    pair.stub(&pair.p1).batch_sign(request).await.unwrap();
    assert_eq!(pair.json(&["audit", "compare"]).await, [json!({ "matched": 3 })]);
}

#[tokio::test]
async fn archives_and_the_rest_of_the_log_verify_as_one_chain_and_the_rows_go() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let file = |name: &str| pair.dir.path().join(name).to_str().unwrap().to_owned();
    let (first, second, rest) = (file("1.jsonl"), file("2.jsonl"), file("rest.jsonl"));
    assert!(
        succeeded(pair.p1.run(&["archive-audit", &first]).await).contains("no record is that old")
    );

    // More than a page.
    let refusals = (0..2100).map(|_| v1::BatchSignRequest::default());
    let stub = pair.stub(&pair.p1);
    futures_util::StreamExt::for_each_concurrent(
        futures_util::stream::iter(refusals),
        200,
        async |request| {
            stub.clone().batch_sign(request).await.unwrap_err();
        },
    )
    .await;
    for archive in [&first, &second] {
        succeeded(pair.p1.run(&["archive-audit", archive, "--keep-days", "0"]).await);
        pair.sign(&key, 1).await;
    }
    assert_failed(&pair.p1.run(&["archive-audit", &first, "--keep-days", "0"]).await, "exists");
    until("the rows are gone", async || pair.p1.sql("SELECT count(*) FROM audit").await == [2])
        .await;
    assert_eq!(pair.json(&["audit", "verify"]).await[0]["first"], 2104);
    // Pruning hides nothing: what P1 has archived is now in one log only.
    assert_failed(
        &pair.cli(&["audit", "compare", "--days", "1"], b"").await,
        "2 are in one log only",
    );

    fs::write(&rest, succeeded(pair.cli(&["audit", "export"], b"").await)).unwrap();
    let whole = pair.json(&["audit", "verify", &first, &second, &rest]).await.remove(0);
    assert_eq!(
        (&whole["party"], &whole["first"], &whole["last"]),
        (&json!("p1"), &json!(1), &json!(2105))
    );
    assert_failed(
        &pair.cli(&["audit", "verify", &first, &rest], b"").await,
        "rest.jsonl: line 1: record 2104",
    );

    let mut admin = v1::admin_service_client::AdminServiceClient::new(
        pair.p1.remote(&pair.p1.credentials()).channel(),
    );
    let unread = v1::PruneAuditLogRequest { through_seq: 2105, hash: vec![0; 32] };
    assert_refused(admin.prune_audit_log(unread).await, Code::FailedPrecondition, "that hash");
}

#[tokio::test]
async fn editing_or_deleting_rows_is_found() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    for _ in 0..3 {
        pair.sign(&key, 1).await;
    }
    for (sql, cause) in [
        ("DELETE FROM audit WHERE seq = 1", "no pruning accounts for that"),
        ("DELETE FROM audit WHERE seq = 3", "records are missing"),
        (
            "UPDATE audit SET line = replace(line, '\"client\"', '\"other\"') WHERE seq = 2",
            "audit record 2 is damaged",
        ),
    ] {
        pair.p2.sql(sql).await;
        assert_failed(&pair.cli(&["audit", "verify"], b"").await, cause);
    }

    // Archiving cannot paper over a gap, and a moved mark neither hides nor deletes records.
    pair.p1.sql("DELETE FROM audit WHERE seq = 1").await;
    let archive = pair.dir.path().join("archive");
    assert_failed(
        &pair.p1.run(&["archive-audit", archive.to_str().unwrap(), "--keep-days", "0"]).await,
        "lacks some",
    );
    pair.p1.sql("UPDATE meta SET audit_pruned_through = 99").await;
    until("the mark is back", async || {
        pair.p1.sql("SELECT audit_pruned_through FROM meta").await == [0]
    })
    .await;
    assert_eq!(pair.p1.sql("SELECT count(*) FROM audit").await, [3]);
}

#[tokio::test]
async fn strangers_cannot_grow_the_log_and_clients_need_a_grant_to_read_it() {
    let (pair, strangers) = (Pair::init(), Pair::init());
    let (second, _files) = pair.second_client();
    let pair = pair.started().await;
    let mut config = pair.client_config();
    config.tls = strangers.client_config().tls;
    for _ in 0..20 {
        let signed = Client::new(&config)
            .unwrap()
            .sign_batch(&name("key"), hashes(1), new_request_id())
            .await;
        assert_refused(signed, Code::Unauthenticated, "our CA");
    }
    assert!(pair.audit("p1").await.is_empty());

    let mut stub = v1::audit_service_client::AuditServiceClient::new(
        second.remote(&second.parties[0]).unwrap().channel(),
    );
    assert_refused(
        stub.list_audit_records(v1::ListAuditRecordsRequest::default()).await,
        Code::PermissionDenied,
        "`audit`",
    );
    assert_eq!(pair.audit("p1").await[0]["caller"], "client second");
}

#[tokio::test]
async fn a_flood_of_bad_requests_is_counted_and_cannot_fill_the_disk() {
    let pair = Pair::start().await;
    let deep = Item::hash([0; 32]).at(format!("m{}", "/2000000000".repeat(32)).parse().unwrap());
    let mut request = pair.approved("key", vec![deep; 1024], 600);
    request.request_id = "another".into();
    for _ in 0..12 {
        assert_refused(
            pair.stub(&pair.p1).batch_sign(request.clone()).await,
            Code::Unauthenticated,
            "does not match",
        );
    }
    let total = |records: Vec<Value>| {
        records.iter().map(|record| record["refusals"].as_u64().unwrap_or(1)).sum::<u64>()
    };
    until("all are on record", async || total(pair.audit("p1").await) == 12).await;
    assert!(pair.p1.sql("SELECT sum(length(line)) FROM audit").await[0] < 2 << 20);
}

#[tokio::test]
async fn p2_cannot_pass_its_refusal_off_as_overload_to_keep_it_out_of_the_log() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    tap.lose_with(Code::ResourceExhausted);
    tap.set(|passing| !matches!(passing, Passing::Answer(..)));
    pair.refusal(&key).await;
    tap.lose_with(Code::Aborted);
    pair.refusal(&key).await;
    let records = pair.audit("p1").await;
    let codes: Vec<_> = records[1..].iter().map(|record| &record["code"]).collect();
    assert_eq!(codes, ["RESOURCE_EXHAUSTED", "ABORTED", "ABORTED", "ABORTED", "UNAVAILABLE"]);
}

struct FixedPage(v1::ListAuditRecordsResponse);

#[tonic::async_trait]
impl v1::audit_service_server::AuditService for FixedPage {
    async fn list_audit_records(
        &self,
        _: tonic::Request<v1::ListAuditRecordsRequest>,
    ) -> Result<tonic::Response<v1::ListAuditRecordsResponse>, tonic::Status> {
        Ok(tonic::Response::new(self.0.clone()))
    }
}

#[tokio::test]
async fn a_hostile_daemon_cannot_make_the_reader_loop_or_accept_unsigned_records() {
    let mut pair = Pair::start().await;
    pair.create("key", KeyKind::Hashes).await;
    let export = succeeded(pair.cli(&["audit", "export"], b"").await);
    let (record, checkpoint) = export.trim().split_once('\n').unwrap();
    pair.p1.kill();
    for (records, checkpoint, cause) in [
        (vec![""], "", "other than a record"),
        (vec![], "", "withholds"),
        (vec![record], "", "cut short"),
        (vec![record], checkpoint, "repeated"),
    ] {
        let records = records.into_iter().map(Into::into).collect();
        let page = FixedPage(v1::ListAuditRecordsResponse {
            records,
            checkpoint: checkpoint.into(),
            newest_seq: 9,
        });
        let client_ca = pair.p1.config().clients[0].authority().unwrap();
        let gate = Gate::new(&pair.p1.credentials(), vec![(client_ca, name("client"))]).unwrap();
        let listener = tokio::net::TcpListener::bind(pair.p1.config().listen).await.unwrap();
        let routes =
            tonic::service::Routes::new(v1::audit_service_server::AuditServiceServer::new(page));
        let server = tokio::spawn(gate.serve(listener, routes, std::future::pending()));
        assert_failed(&pair.cli(&["audit", "verify"], b"").await, cause);
        server.abort();
        server.await.unwrap_err();
    }
}
