//! Each limit on what one client may have in progress.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rustix::process::Signal;
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use twinsign_client::transport::MAX_CONNECTIONS_PER_CALLER;
use twinsign_client::{Client, HashFunction, Item, KeyKind};
use twinsign_proto::v1;

use crate::harness::*;

#[tokio::test]
async fn work_past_a_limit_is_refused_while_the_accepted_work_still_waits() {
    let large = || vec![Item::message(HashFunction::Sha256, vec![0; 1 << 20])];
    for (items, count, cause) in
        [(hashes(1024), 5, "4096 signatures"), (large(), 33, "33554432 bytes")]
    {
        let pair = Pair::start().await;
        pair.create("key", KeyKind::Hashes).await;
        let (stub, request) = (pair.stub(&pair.p1), pair.approved("key", items, 600));
        // Copies of one request wait for each other, and with P2 stopped the first cannot end.
        pair.p2.signal(Signal::STOP);
        let mut calls: FuturesUnordered<_> =
            (0..count).map(|_| async { stub.clone().batch_sign(request.clone()).await }).collect();
        let refusal = loop {
            let status = calls.next().await.unwrap().unwrap_err();
            if status.code() != Code::Unavailable {
                break status;
            }
        };
        assert_refused(Err::<(), _>(refusal), Code::ResourceExhausted, cause);
        pair.p2.signal(Signal::CONT);
        drop(calls);
        until("it is counted", async || {
            pair.audit("p1").await.iter().any(|record| record["event"] == "refusals_counted")
        })
        .await;
    }
}

#[tokio::test]
async fn open_calls_are_limited_for_each_client() {
    let pair = Pair::init();
    let (second, _files) = pair.second_client();
    let pair = pair.started().await;
    let mut health = HealthClient::new(pair.p1.remote(&pair.client_credentials()).channel());
    let mut streams = Vec::new();
    for _ in 0..1024 {
        streams.push(health.watch(HealthCheckRequest::default()).await.unwrap());
    }
    assert_refused(pair.client().status().await, Code::ResourceExhausted, "1024 calls");
    Client::new(&second).unwrap().status().await.unwrap();
    streams.pop();
    pair.ready().await;
}

#[tokio::test]
async fn connections_are_limited_for_each_client_and_silent_strangers_block_nobody() {
    twinsign_client::process::harden().unwrap();
    let pair = Pair::init();
    let (second, _files) = pair.second_client();
    let pair = pair.started().await;
    let mut strangers = Vec::new();
    for _ in 0..1100 {
        strangers.push(tokio::net::TcpStream::connect(pair.p1.config().listen).await.unwrap());
    }

    let (remote, mut connections) = (second.remote(&second.parties[0]).unwrap(), Vec::new());
    let connect = async || {
        let mut health = HealthClient::new(remote.channel());
        let reply = health.check(HealthCheckRequest::default()).await;
        reply.map(|_| health).map_err(|status| remote.explain(status))
    };
    for _ in 0..MAX_CONNECTIONS_PER_CALLER {
        connections.push(connect().await.unwrap());
    }
    assert_refused(connect().await.map(drop), Code::Unavailable, "too many");
    pair.stub(&pair.p1).get_status(v1::GetStatusRequest::default()).await.unwrap();
}
