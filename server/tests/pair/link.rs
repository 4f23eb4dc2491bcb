use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use http_body_util::BodyExt;
use rustix::process::Signal;
use tonic::Code;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::service::Routes;
use twinsign_client::transport::Gate;
use twinsign_client::{KeyKind, Signed, new_request_id};
use twinsign_proto::v1;
use twinsign_proto::v1::peer_service_client::PeerServiceClient;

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

#[tokio::test]
async fn p1_never_cosigns() {
    let pair = Pair::start().await;
    let mut stub = PeerServiceClient::new(pair.p1.remote(&pair.p2.credentials()).channel());
    let request = v1::CosignRequest {
        request: Some(pair.approved("key", hashes(1), 60)),
        ..Default::default()
    };
    assert_refused(stub.cosign(request).await, Code::FailedPrecondition, "set up as P1");
}

#[tokio::test]
async fn swapping_the_roles_keeps_the_keys_and_makes_retries_stable_again() {
    let mut pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let request = pair.approved("key", hashes(1), 600);
    pair.stub(&pair.p1).batch_sign(request.clone()).await.unwrap();

    let [p1, p2] =
        [&pair.p1, &pair.p2].map(|daemon| format!("address = \"{}\"", daemon.config().listen));
    pair.p1.edit_config(&p2, "");
    pair.p2.edit_config("[[peers]]", &format!("[[peers]]\n{p1}"));
    pair.p1.crash_and_restart().await;
    pair.p2.crash_and_restart().await;
    let mut stub = pair.stub(&pair.p2);
    until("it signs", async || stub.batch_sign(request.clone()).await.is_ok()).await;
    let first = stub.batch_sign(request.clone()).await.unwrap().into_inner();
    assert_eq!(stub.batch_sign(request).await.unwrap().into_inner(), first);
    let signature = first.signatures[0].clone();
    assert_verifies(
        &key.public_key.0,
        &Signed {
            digest: signature.digest.clone().try_into().unwrap(),
            signature: signature.try_into().unwrap(),
        },
    );
}

#[tokio::test]
async fn a_failing_refill_does_not_stop_signing_from_the_pool() {
    let (pair, tap) = Pair::tapped().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    tap.set(|passing| !matches!(passing, Passing::FromP2(Run::Presign, _)));
    let client = pair.impatient_client();
    for _ in 0..IDLE_DEPTH {
        client.sign_batch(&key.name, hashes(1), new_request_id()).await.unwrap();
    }
    assert_refused(Err::<(), _>(pair.refusal(&key).await), Code::Unavailable, "lost by the tap");
    assert_eq!(pair.p1.log().matches("the link is up").count(), 1);
    tap.clear();
    pair.sign(&key, 1).await;
}

/// Answers every call with status details that are not base64, in the headers or the trailers.
#[derive(Clone)]
struct Garbler {
    in_trailers: bool,
}

impl tonic::server::NamedService for Garbler {
    const NAME: &str = v1::peer_service_server::SERVICE_NAME;
}

impl<T> tonic::codegen::Service<T> for Garbler {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: T) -> Self::Future {
        let status =
            [("grpc-status", "2"), ("grpc-message", "garbled"), ("grpc-status-details-bin", "!")];
        let status = status
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let mut response = http::Response::new(Body::empty());
        match self.in_trailers {
            true => {
                *response.body_mut() =
                    Body::new(Body::empty().with_trailers(ready(Some(Ok(status)))))
            }
            false => *response.headers_mut() = status,
        }
        ready(Ok(response))
    }
}

#[tokio::test]
async fn a_malformed_status_from_the_peer_is_only_an_error() {
    for in_trailers in [false, true] {
        let mut pair = Pair::init();
        let listener = tokio::net::TcpListener::bind(pair.p2.config().listen).await.unwrap();
        let gate =
            Gate::new(&pair.p2.credentials(), vec![(pair.p1.authority(), name("p1"))]).unwrap();
        let server = tokio::spawn(gate.serve(
            listener,
            Routes::new(Garbler { in_trailers }),
            std::future::pending(),
        ));
        pair.p1.start().await;
        let client = pair.client();
        until("P1 reports it", async || client.status().await.unwrap().problem == "p2: garbled")
            .await;
        server.abort();
        server.await.unwrap_err();
    }
}
