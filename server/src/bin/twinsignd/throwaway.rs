//! `demo` and `dev`: both parties and a gateway in this process, on a temporary folder.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use twinsign_client::gateway::Gateway;
use twinsign_client::{
    Client, HashFunction, Item, KeySpec, Path, logging, new_request_id, process,
};
use twinsign_server::Daemon;
use twinsign_server::config::{Config, Overrides};
use twinsign_server::setup::{Layout, Plan};

use crate::print;

struct Pair {
    layout: Layout,
    plan: Plan,
    kms_port: u16,
    client: Client,
    /// In the order in which they stop: each before the one that it calls.
    servers: Vec<(CancellationToken, JoinHandle<Result<()>>)>,
    _dir: TempDir,
}

impl Pair {
    async fn start() -> Result<Self> {
        let bind = || TcpListener::bind("127.0.0.1:0");
        let (p1, p2, gateway_listener) = (bind().await?, bind().await?, bind().await?);
        let ports = vec![p1.local_addr()?.port(), p2.local_addr()?.port()];
        let gateway_port = gateway_listener.local_addr()?.port();
        let plan = Plan {
            hosts: Plan::loopback(ports.len()),
            ports,
            gateway_port,
            backup_recipients: None,
            throwaway: true,
        };
        let dir = tempfile::Builder::new().prefix("twinsign-").tempdir()?;
        let layout = Layout(dir.path().into());
        layout.create_local(&plan)?;

        let config = twinsign_client::config::Config::load(&layout.client_config())?;
        let kms_listener = bind().await?;
        let kms_port = kms_listener.local_addr()?.port();
        let gateway = Gateway::new(&config, Some(kms_listener))?;
        let stop = CancellationToken::new();
        let serve = gateway.serve(gateway_listener, stop.clone().cancelled_owned());
        let mut servers = vec![(stop, tokio::spawn(async { Ok(serve.await?) }))];
        for (party, listener) in plan.names().iter().zip([p1, p2]) {
            let daemon =
                Daemon::open(&Config::load(&layout.daemon_config(party), &Overrides::default())?)
                    .await?;
            let stop = CancellationToken::new();
            servers
                .push((stop.clone(), tokio::spawn(daemon.serve(listener, stop.cancelled_owned()))));
        }

        let client = Client::new(&config)?;
        let start = Instant::now();
        // Each call waits a little for the link, so this does not spin.
        while let status = client.status().await?
            && !status.ready
        {
            ensure!(start.elapsed().as_secs() < 30, "the pair did not come up: {}", status.problem);
        }
        Ok(Self { layout, plan, kms_port, client, servers, _dir: dir })
    }

    async fn stop(self) -> Result<()> {
        for (stop, server) in self.servers {
            stop.cancel();
            server.await??;
        }
        Ok(())
    }
}

pub async fn dev() -> Result<()> {
    logging::start("warn")?;
    let shutdown = process::shutdown_signal()?;
    let pair = Pair::start().await?;
    let (client, caller) = (pair.layout.client_dir(), pair.layout.gateway_caller_dir());
    print(json!({
        "config": pair.layout.client_config(),
        "address": format!("127.0.0.1:{}", pair.plan.ports[0]),
        "client_dir": client,
        "gateway": {
            "address": format!("127.0.0.1:{}", pair.plan.gateway_port),
            "ca": caller.join("gateway-ca.pem"),
            "certificate": caller.join("tls.pem"),
            "key": caller.join("tls.key"),
        },
        "kms": {
            "endpoint": format!("https://127.0.0.1:{}", pair.kms_port),
            "ca": caller.join("gateway-ca.pem"),
            "credentials": caller.join("aws-credentials"),
        },
    }))?;
    shutdown.await;
    pair.stop().await
}

pub async fn demo() -> Result<()> {
    const MESSAGE: &str = "hello, twinsign";
    logging::start("error")?;
    let pair = Pair::start().await?;
    let (p1, p2) = (pair.plan.ports[0], pair.plan.ports[1]);
    print(format_args!(
        "Started P1 on 127.0.0.1:{p1} and P2 on 127.0.0.1:{p2}, linked by mutual TLS.\n"
    ))?;

    let name = "demo".parse()?;
    let key = pair.client.create_key(&name, KeySpec::default(), new_request_id()).await?;
    let key = key.info.derive(&Path::default())?;
    print("Created a key. Each party holds one share, and both vouch for it.")?;
    print(format_args!("  public key  {}", hex::encode(key.public_key().0)))?;
    print(format_args!("  ethereum    {}\n", key.ethereum_address().unwrap_or_default()))?;

    let hash = HashFunction::Sha256.digest(MESSAGE.as_bytes());
    let signature = pair.client.sign(&name, Item::hash(hash), new_request_id()).await?.signature;
    ensure!(key.verifies(&hash, &signature), "the signature does not verify");
    print(format_args!(
        "Signed the SHA-256 hash of {MESSAGE:?}.
  digest      {}
  r           {}
  s           {}
  recovery id {}
Signature verified by libsecp256k1.

That pair was temporary. To run one that keeps its keys:
  cargo install --locked --path server && cargo install --locked --path client
  twinsignd init --local pair
Or in containers:
  docker compose up -d",
        hex::encode(hash),
        hex::encode(signature.r),
        hex::encode(signature.s),
        signature.recovery_id,
    ))?;
    pair.stop().await
}
