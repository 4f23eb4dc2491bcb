//! Calls through a gateway process, over TLS, by gRPC and as KMS.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use hmac::Mac;
use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use twinsign_client::config::Tls;
use twinsign_client::gateway::kms::sigv4::mac_of;
use twinsign_client::transport::{Authority, Credentials, Remote};
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;

use crate::Deployment;
use crate::load::{CALLERS, Call, bare_hash};

/// The gateway stops with the deployment.
pub async fn start(cli: &Path, deployment: &mut Deployment) -> Result<(Call, Call)> {
    let mut command = Command::new(cli);
    command.env("TWINSIGN_CONFIG", &deployment.config).args([
        "--json",
        "gateway",
        "--kms=127.0.0.1:0",
    ]);
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let line = BufReader::new(process.stdout.take().context("no stdout")?).lines().next();
    deployment.daemons.push(process);
    let started: Value = serde_json::from_str(&line.context("the gateway did not start")??)?;
    let address = |field: &str| started[field].as_str().context("no address");
    let caller = deployment.config.with_file_name("gateway-caller");
    Ok((by_grpc(address("listening")?, &caller)?, as_kms(address("kms")?, &caller).await?))
}

fn by_grpc(address: &str, caller: &Path) -> Result<Call> {
    let tls = Tls { certificate: caller.join("tls.pem"), key: caller.join("tls.key"), name: None };
    let name = "localhost".parse()?;
    let authority = Authority::load(&caller.join("gateway-ca.pem"), &name)?;
    let remote =
        Remote::new(&name, &address.to_owned().try_into()?, authority, Credentials::load(&tls)?);
    let stub = SignerServiceClient::new(remote.channel());
    Ok(Arc::new(move |_| {
        let request = v1::SignRequest {
            key_name: "key".into(),
            item: Some((&bare_hash()).into()),
            ..Default::default()
        };
        let mut stub = stub.clone();
        async move { Ok(stub.sign(request).await.map(drop)?) }.boxed()
    }))
}

async fn as_kms(address: &str, caller: &Path) -> Result<Call> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(caller.join("gateway-ca.pem"))?)?;
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let tls =
        TlsConnector::from(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()));
    let mut connections = Vec::new();
    for _ in 0..CALLERS {
        let tcp = TcpStream::connect(address).await?;
        tcp.set_nodelay(true)?;
        let (sender, connection) =
            handshake(TokioIo::new(tls.connect("localhost".try_into()?, tcp).await?)).await?;
        tokio::spawn(connection);
        connections.push(Mutex::new(sender));
    }
    let file = fs::read_to_string(caller.join("aws-credentials"))?;
    let key: Vec<String> =
        file.lines().filter_map(|line| Some(line.split_once(" = ")?.1.into())).collect();
    let shared = Arc::new((connections, key));
    Ok(Arc::new(move |number| {
        let shared = shared.clone();
        async move { kms_sign(&mut *shared.0[number].lock().await, &shared.1[0], &shared.1[1]).await }.boxed()
    }))
}

async fn kms_sign(connection: &mut SendRequest<String>, id: &str, secret: &str) -> Result<()> {
    let digest = BASE64_STANDARD.encode(rand::random::<[u8; 32]>());
    let body = json!({ "KeyId": "key", "Message": digest, "MessageType": "DIGEST", "SigningAlgorithm": "ECDSA_SHA_256" });
    let now = time::UtcDateTime::now();
    let day = now.date().to_string().replace('-', "");
    let mut request = hyper::Request::post("/")
        .header("host", "localhost")
        .header(
            "x-amz-date",
            format!("{day}T{:02}{:02}{:02}Z", now.hour(), now.minute(), now.second()),
        )
        .header("x-amz-target", "TrentService.Sign")
        .body(body.to_string())?;
    let (scope, signed) = (format!("{day}/here/kms/aws4_request"), "host;x-amz-date;x-amz-target");
    let mac = mac_of(secret, &scope, request.headers(), signed, request.body().as_bytes())
        .context("no MAC")?;
    let signature = hex::encode(mac.finalize().into_bytes());
    let authorization = format!(
        "AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={signed}, Signature={signature}"
    );
    request.headers_mut().insert("authorization", authorization.try_into()?);
    connection.ready().await?;
    let (head, body) = connection.send_request(request).await?.into_parts();
    let body = body.collect().await?.to_bytes();
    ensure!(head.status.is_success(), "{body:?}");
    Ok(())
}
