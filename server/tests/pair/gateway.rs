use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1 as reflection;
use twinsign_client::Signed;
use twinsign_client::config::Tls;
use twinsign_client::transport::{Authority, Credentials, Remote, SIGNER_SERVICE};
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;

use crate::harness::*;

struct Gateway {
    process: Child,
    address: String,
}

impl Gateway {
    fn start(pair: &Pair) -> Self {
        let mut process =
            pair.cli_command(&["--json", "gateway"]).stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, address: json_lines(&line)[0]["listening"].as_str().unwrap().into() }
    }

    /// With the certificate in `folder` of the setup.
    fn remote(&self, pair: &Pair, folder: &str) -> Remote {
        let dir = pair.dir.path().join(folder);
        let credentials = Credentials::load(&Tls {
            certificate: dir.join("tls.pem"),
            key: dir.join("tls.key"),
            name: None,
        });
        let authority = Authority::load(
            &pair.dir.path().join("client/gateway-caller/gateway-ca.pem"),
            &name("localhost"),
        );
        let address = self.address.clone().try_into().unwrap();
        Remote::new(&name("localhost"), &address, authority.unwrap(), credentials.unwrap())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

#[tokio::test]
async fn a_plain_stub_signs_through_the_gateway_and_nobody_else_does() {
    let pair = Pair::start().await;
    let gateway = Gateway::start(&pair);
    let mut stub =
        SignerServiceClient::new(gateway.remote(&pair, "client/gateway-caller").channel());
    stub.create_key(v1::CreateKeyRequest { name: "key".into(), ..Default::default() })
        .await
        .unwrap();
    let get = v1::GetKeyRequest { name: "key".into(), path: "m/0/7".into(), ..Default::default() };
    let derived = stub.get_key(get).await.unwrap().into_inner().key.unwrap().derived.unwrap();
    assert_eq!(
        stub.list_keys(v1::ListKeysRequest::default()).await.unwrap().into_inner().keys.len(),
        1
    );

    let sign = |hash: &[u8], request_id: &str| v1::SignRequest {
        key_name: "key".into(),
        item: Some(v1::Item {
            path: "m/0/7".into(),
            payload: Some(v1::item::Payload::Hash(hash.into())),
        }),
        request_id: request_id.into(),
        approval: None,
    };
    for id in ["", "order-1"] {
        let signature =
            stub.sign(sign(&[5; 32], id)).await.unwrap().into_inner().signature.unwrap();
        assert_verifies(
            &derived.public_key,
            &Signed { digest: [5; 32], signature: signature.try_into().unwrap() },
        );
    }
    assert_refused(stub.sign(sign(&[6; 32], "order-1")).await, Code::AlreadyExists, "conflict");
    assert_refused(stub.sign(sign(&[6; 31], "")).await, Code::InvalidArgument, "not 31");

    stub.refresh_key(v1::RefreshKeyRequest { name: "key".into(), ..Default::default() })
        .await
        .unwrap();
    let disable = v1::SetKeyStateRequest {
        name: "key".into(),
        state: v1::KeyState::Disabled.into(),
        ..Default::default()
    };
    stub.set_key_state(disable).await.unwrap();
    assert_refused(stub.sign(sign(&[5; 32], "")).await, Code::FailedPrecondition, "disabled");

    // P1 must not get approvals for the asking.
    let p1 = gateway.remote(&pair, "p1");
    let refusal = SignerServiceClient::new(p1.channel()).sign(sign(&[5; 32], "")).await;
    assert_refused(
        refusal.map_err(|status| p1.explain(status)),
        Code::Unauthenticated,
        "does not know our CA",
    );
}

#[tokio::test]
async fn the_daemon_and_the_gateway_serve_health_and_reflection() {
    let pair = Pair::start().await;
    let gateway = Gateway::start(&pair);
    for remote in
        [pair.p1.remote(&pair.client_credentials()), gateway.remote(&pair, "client/gateway-caller")]
    {
        let channel = remote.channel();
        for service in ["", SIGNER_SERVICE] {
            let mut health = HealthClient::new(channel.clone());
            until("it is serving", async || {
                let reply = health.check(HealthCheckRequest { service: service.into() }).await;
                reply.is_ok_and(|reply| reply.get_ref().status() == ServingStatus::Serving)
            })
            .await;
        }
        let symbol = reflection::server_reflection_request::MessageRequest::FileContainingSymbol(
            SIGNER_SERVICE.into(),
        );
        let request =
            reflection::ServerReflectionRequest { host: "".into(), message_request: Some(symbol) };
        let mut client = reflection::server_reflection_client::ServerReflectionClient::new(channel);
        let mut replies =
            client.server_reflection_info(tokio_stream::once(request)).await.unwrap().into_inner();
        let reply = replies.message().await.unwrap().unwrap().message_response.unwrap();
        assert!(matches!(
            reply,
            reflection::server_reflection_response::MessageResponse::FileDescriptorResponse(_)
        ));
    }
}

#[tokio::test]
async fn a_running_gateway_takes_up_a_new_certificate_and_a_new_list_of_callers() {
    let pair = Pair::start().await;
    let gateway = Gateway::start(&pair);
    let call = async |remote: &Remote, channel| {
        let reply =
            SignerServiceClient::new(channel).get_status(v1::GetStatusRequest::default()).await;
        reply.map_err(|status| remote.explain(status))
    };
    let old = gateway.remote(&pair, "client/gateway-caller");
    let open = old.channel();
    call(&old, open.clone()).await.unwrap();

    pair.json(&["renew-certificate", "--days", "5"]).await;
    let renewed = gateway.remote(&pair, "client/gateway-caller");
    call(&renewed, renewed.channel()).await.unwrap();

    let config = std::fs::read_to_string(pair.client_config_file()).unwrap();
    let config = config.replace(r#"callers = ["gateway-caller"]"#, "callers = []");
    std::fs::write(pair.client_config_file(), config).unwrap();
    until("the open connection is cut", async || call(&old, open.clone()).await.is_err()).await;
    let refused = call(&renewed, renewed.channel()).await;
    assert_refused(refused, Code::Unauthenticated, "does not know our CA");
}
