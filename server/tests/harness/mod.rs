//! Starts the parties as an operator would, and checks its signatures independently.
// Each test program uses a part of it.
#![allow(dead_code, unused_imports)]

pub mod cards;
mod daemon;
mod mesh;
pub mod payments;
mod tap;
#[path = "../../../chains/tests/formats/wallet.rs"]
pub mod wallet;

use std::fmt::Debug;
use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use serde_json::Value;
use tempfile::TempDir;
use tonic::{Code, Status};
use twinsign_client::config::{Config, read_identity};
use twinsign_client::process::unix_time;
use twinsign_client::transport::{Channel, Credentials};
use twinsign_client::{
    Client, Error, Item, KeyInfo, KeyKind, KeySpec, Name, Signed, new_request_id,
};
use twinsign_core::api::{Approval, SignRequest};
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;

pub use self::daemon::{Backup, Daemon, TWINSIGND};
pub use self::mesh::Mesh;
pub use self::tap::{Passing, Run, Tap};

/// What `init` gives an idle key.
pub const IDLE_DEPTH: u64 = 16;

/// Most tests have only the two.
pub type Pair = Deployment;

pub struct Deployment {
    pub p1: Daemon,
    pub p2: Daemon,
    pub rest: Vec<Daemon>,
    pub dir: TempDir,
    _witnesses: TempDir,
    _port_claim: TcpListener,
}

impl Deployment {
    /// Runs `init --local`, and starts nothing.
    pub fn init() -> Self {
        Self::init_with(2)
    }

    pub fn init_with(parties: usize) -> Self {
        Self::set_up(|dir, base_port| {
            let mut init = Command::new(TWINSIGND);
            init.args(["init", "--base-port", &base_port.to_string(), "--local"]).arg(dir);
            init.args(["--parties", &parties.to_string()]);
            succeeded(init.output().unwrap());
        })
    }

    /// `fill` gets an empty folder and twenty free ports, and makes `p1`, `p2` and `client` there.
    pub fn set_up(fill: impl FnOnce(&Path, u16)) -> Self {
        // Below the ephemeral range. Holding one port of the twenty claims them all.
        let (base_port, _port_claim) = (20_000..30_000)
            .step_by(20)
            .find_map(|base: u16| Some((base, TcpListener::bind(("127.0.0.1", base + 18)).ok()?)))
            .unwrap();
        let dir = TempDir::new().unwrap();
        fill(dir.path(), base_port);
        let _witnesses = TempDir::new_in("/dev/shm").unwrap();
        let names = (1..)
            .map(|number| format!("p{number}"))
            .take_while(|name| dir.path().join(name).exists());
        let mut daemons =
            names.map(|name| Daemon::new(dir.path().join(&name), _witnesses.path().join(&name)));
        let (p1, p2, rest) = (daemons.next().unwrap(), daemons.next().unwrap(), daemons.collect());
        Self { p1, p2, rest, dir, _witnesses, _port_claim }
    }

    pub async fn started(mut self) -> Self {
        for index in (0..self.daemons().count()).rev() {
            self.party(index).start().await;
        }
        self.ready().await;
        self.linked().await;
        self
    }

    pub async fn start() -> Self {
        Self::init().started().await
    }

    pub async fn tapped() -> (Self, Tap) {
        let pair = Self::init();
        let tap = Tap::insert(&pair.p1, &pair.p2).await;
        (pair.started().await, tap)
    }

    /// Enrols one more client at both parties, with a grant for signing. Call it before the start.
    pub fn second_client(&self) -> (Config, Self) {
        let other = Self::init();
        let theirs = other.client_config();
        let (key, ca) = (
            read_identity(&theirs.identity).unwrap().public(),
            other.dir.path().join("client/ca.pem"),
        );
        let grants = r#"grants = [{ keys = ["*"], operations = ["sign"] }]"#;
        let entry = format!(
            "[[clients]]\nname = \"second\"\nidentity_key = \"{key}\"\nca = {ca:?}\ntls_name = \"client\"\n{grants}\n\n[[clients]]"
        );
        self.p1.edit_config("[[clients]]", &entry);
        self.p2.edit_config("[[clients]]", &entry);
        (Config { identity: theirs.identity, tls: theirs.tls, ..self.client_config() }, other)
    }

    /// The records of one party's audit log.
    pub async fn audit(&self, party: &str) -> Vec<Value> {
        self.json(&["audit", "list", "--party", party]).await
    }

    pub async fn ready(&self) {
        let client = self.client();
        until("the pair is ready", async || client.status().await.is_ok_and(|status| status.ready))
            .await;
    }

    pub fn party(&mut self, index: usize) -> &mut Daemon {
        [&mut self.p1, &mut self.p2].into_iter().chain(&mut self.rest).nth(index).unwrap()
    }

    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        [&self.p1, &self.p2].into_iter().chain(&self.rest)
    }

    pub fn client_config_file(&self) -> PathBuf {
        self.dir.path().join("client/twinsign.toml")
    }

    pub fn client_config(&self) -> Config {
        Config::load(&self.client_config_file()).unwrap()
    }

    pub fn client_credentials(&self) -> Credentials {
        Credentials::load(&self.client_config().tls).unwrap()
    }

    pub fn client(&self) -> Client {
        Client::new(&self.client_config()).unwrap().with_retry_period(PATIENCE)
    }

    /// One that does not retry.
    pub fn impatient_client(&self) -> Client {
        self.client().with_retry_period(Duration::ZERO)
    }

    /// The generated stub, with the client's certificate and none of the library's checks.
    pub fn stub(&self, daemon: &Daemon) -> SignerServiceClient<Channel> {
        SignerServiceClient::new(daemon.remote(&self.client_credentials()).channel())
    }

    /// A request with a real approval that expires in `lifetime` seconds.
    pub fn approved(&self, key: &str, items: Vec<Item>, lifetime: i64) -> v1::BatchSignRequest {
        let config = self.client_config();
        let request = SignRequest::new(new_request_id(), name(key), items).unwrap();
        let (identity, expiry) =
            (read_identity(&config.identity).unwrap(), unix_time().strict_add_signed(lifetime));
        v1::BatchSignRequest::new(
            &request,
            Approval::new(&identity, &config.deployment, &request.terms(), expiry),
        )
    }

    /// Returns once its pool is full.
    pub async fn create(&self, key: &str, kind: KeyKind) -> KeyInfo {
        let (client, spec) = (self.client(), KeySpec { kind, ..KeySpec::default() });
        let info = client.create_key(&name(key), spec, new_request_id()).await.unwrap().info;
        let depth = async || client.get_key(&info.name).await.unwrap().presignatures;
        until("the pool is full", async || depth().await >= IDLE_DEPTH).await;
        info
    }

    /// Signs random hashes, and checks the signatures.
    pub async fn sign(&self, key: &KeyInfo, count: usize) -> Vec<Signed> {
        let signed =
            self.client().sign_batch(&key.name, hashes(count), new_request_id()).await.unwrap();
        signed.iter().for_each(|each| assert_verifies(&key.public_key.0, each));
        signed
    }

    /// The error of one try at signing.
    pub async fn refusal(&self, key: &KeyInfo) -> Error {
        self.impatient_client()
            .sign_batch(&key.name, hashes(1), new_request_id())
            .await
            .unwrap_err()
    }

    /// The unspent presignatures at each party.
    pub async fn depths(&self) -> [u64; 2] {
        let depth = async |daemon| {
            let status =
                self.stub(daemon).get_status(v1::GetStatusRequest::default()).await.unwrap();
            status.into_inner().presignature_count as u64
        };
        [depth(&self.p1).await, depth(&self.p2).await]
    }

    pub fn cli_command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(cli_program());
        command.arg("--config").arg(self.client_config_file()).args(args);
        command
    }

    pub async fn cli(&self, args: &[&str], stdin: &[u8]) -> Output {
        run_with_input(self.cli_command(args), stdin).await
    }

    /// The lines of a `--json` command that must succeed.
    pub async fn json(&self, args: &[&str]) -> Vec<Value> {
        json_lines(&succeeded(self.cli(&[&["--json"], args].concat(), b"").await))
    }
}

/// Cargo names only this package's binary, and builds the other one beside it.
pub fn cli_program() -> PathBuf {
    let program = Path::new(TWINSIGND).with_file_name("twinsign");
    assert!(program.exists(), "the CLI is not built; test with --workspace");
    program
}

pub async fn run_with_input(mut command: Command, stdin: &[u8]) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, stdin) = (piped.spawn().unwrap(), stdin.to_vec());
    let mut pipe = child.stdin.take().unwrap();
    std::thread::spawn(move || pipe.write_all(&stdin));
    tokio::task::spawn_blocking(|| child.wait_with_output().unwrap()).await.unwrap()
}

/// Only a hang should ever reach it.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

pub fn hashes(count: usize) -> Vec<Item> {
    (0..count).map(|_| Item::hash(rand::random())).collect()
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn assert_failed(output: &Output, cause: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{:?}: {stderr}", output.status);
    assert!(stderr.contains(cause), "{cause:?} is not in: {stderr}");
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T, impl Into<Status>>, code: Code, cause: &str) {
    let status: Status = result.map_err(Into::into).unwrap_err();
    assert!(
        status.code() == code && status.message().contains(cause),
        "wanted {code:?} {cause:?}, got {status:?}"
    );
}

/// By libsecp256k1, which also insists on a low s, and by k256.
#[track_caller]
pub fn assert_verifies(public_key: &[u8], Signed { digest, signature }: &Signed) {
    use k256::ecdsa::signature::hazmat::PrehashVerifier;
    let (key, message) = (
        secp256k1::PublicKey::from_slice(public_key).unwrap(),
        secp256k1::Message::from_digest(*digest),
    );
    secp256k1::ecdsa::Signature::from_der(&signature.der()).unwrap().verify(message, &key).unwrap();
    let id = RecoveryId::try_from(i32::from(signature.recovery_id)).unwrap();
    assert_eq!(
        RecoverableSignature::from_compact(&signature.compact(), id).unwrap().recover(message),
        Ok(key)
    );
    let key = k256::ecdsa::VerifyingKey::from_sec1_bytes(public_key).unwrap();
    key.verify_prehash(digest, &k256::ecdsa::Signature::from_slice(&signature.compact()).unwrap())
        .unwrap();
}
