//! One `twinsignd serve` process.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use twinsign_client::KeyInfo;
use twinsign_client::transport::{Authority, Credentials, Remote};
use twinsign_server::config::Config;

use super::until;

pub const TWINSIGND: &str = env!("CARGO_BIN_EXE_twinsignd");

pub struct Daemon {
    pub dir: PathBuf,
    pub witness_dir: PathBuf,
    pub log_level: &'static str,
    pub env: Vec<(&'static str, String)>,
    child: Option<Child>,
}

impl Daemon {
    pub fn new(dir: PathBuf, witness_dir: PathBuf) -> Self {
        fs::create_dir(&witness_dir).unwrap();
        let daemon = Self { dir, witness_dir, log_level: "info", env: Vec::new(), child: None };
        daemon.edit_config("/dev/shm", daemon.witness_dir.to_str().unwrap());
        daemon
    }

    pub fn config_file(&self) -> PathBuf {
        self.dir.join("twinsignd.toml")
    }

    pub fn config(&self) -> Config {
        Config::load(&self.config_file(), &Default::default()).unwrap()
    }

    pub fn edit_config(&self, from: &str, to: &str) {
        edit(&self.config_file(), from, to);
    }

    pub fn credentials(&self) -> Credentials {
        Credentials::load(&self.config().tls).unwrap()
    }

    pub fn authority(&self) -> Authority {
        self.config().authority().unwrap()
    }

    /// This daemon, as the holder of `credentials` would call it.
    pub fn remote(&self, credentials: &Credentials) -> Remote {
        let config = self.config();
        let address = config.listen.to_string().try_into().unwrap();
        Remote::new(&config.name, &address, self.authority(), credentials.clone())
    }

    /// Runs `twinsignd ARGS --config FILE` to its end.
    pub async fn run(&self, args: &[&str]) -> Output {
        let child =
            self.command(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let pid = Pid::from_child(&child);
        let output = tokio::task::spawn_blocking(|| child.wait_with_output().unwrap());
        let output = tokio::time::timeout(super::PATIENCE, output).await;
        output.inspect_err(|_| kill_process(pid, Signal::KILL).unwrap()).unwrap().unwrap()
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(TWINSIGND);
        command
            .args(args)
            .arg("--config")
            .arg(self.config_file())
            .envs(self.env.clone())
            .env("TWINSIGN_LOG", self.log_level);
        command
    }

    pub fn spawn(&mut self) {
        assert!(self.child.is_none());
        let log = File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        self.child = Some(self.command(&["serve"]).stderr(log).spawn().unwrap());
    }

    /// Returns once it listens.
    pub async fn start(&mut self) {
        self.spawn();
        let address = self.config().listen;
        until("the daemon listens", async || {
            let exited = self.child.as_mut().unwrap().try_wait().unwrap();
            assert!(exited.is_none(), "the daemon exited:\n{}", self.log());
            TcpStream::connect(address).await.is_ok()
        })
        .await;
    }

    pub fn is_running(&self) -> bool {
        self.child.is_some()
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(self.child.as_ref().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    /// SIGTERM.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    pub async fn exited(&mut self) -> ExitStatus {
        let child = self.child.as_mut().unwrap();
        until("the daemon exits", async || child.try_wait().unwrap().is_some()).await;
        self.child.take().unwrap().wait().unwrap()
    }

    pub async fn crash_and_restart(&mut self) {
        self.kill();
        self.start().await;
    }

    pub fn backup_dir(&self) -> PathBuf {
        self.config().backup.dir.canonicalize().unwrap()
    }

    pub fn backup_of(&self, key: &KeyInfo) -> PathBuf {
        file_starting(&self.backup_dir(), &format!("key.{}.{}.", key.name, key.epoch))
    }

    /// The one that `init` made for a trial.
    pub fn backup_identity(&self) -> PathBuf {
        file_starting(&self.dir.with_file_name("backup-identities"), self.config().name.as_str())
    }

    pub async fn restore(&self, identity: &Path, backups: &Path, extra: &[&str]) -> Output {
        self.run(
            &[
                &["restore", "--identity", identity.to_str().unwrap(), backups.to_str().unwrap()],
                extra,
            ]
            .concat(),
        )
        .await
    }

    pub async fn freezes(&self) -> String {
        super::succeeded(self.run(&["freezes"]).await)
    }

    /// A figure in kB from the kernel's status of the process, such as `VmRSS`.
    pub fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.dir.join("log")).unwrap_or_default()
    }

    /// The status line and the body of a page on the metrics port.
    pub async fn get(&self, path: &str) -> (String, String) {
        let mut tcp = TcpStream::connect(self.config().metrics.unwrap().listen).await.unwrap();
        tcp.write_all(format!("GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").as_bytes()).await.unwrap();
        let mut response = String::new();
        tcp.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.lines().next().unwrap().into(), body.into())
    }

    /// The value of the one series of `twinsign_NAME` that has these labels.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let (page, start) = (self.get("/metrics").await.1, format!("twinsign_{name}{{"));
        let fits =
            |line: &&str| line.starts_with(&start) && labels.iter().all(|each| line.contains(each));
        let [line] = page.lines().filter(fits).collect::<Vec<_>>()[..] else {
            panic!("not exactly one {name} {labels:?} in {page}")
        };
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    pub fn database(&self) -> PathBuf {
        self.dir.join("data/twinsign.db")
    }

    /// The data directory as a backup tool would copy it. The daemon must not be writing.
    pub fn copy_data(&self) -> Backup {
        let files = fs::read_dir(self.dir.join("data")).unwrap().map(|entry| entry.unwrap());
        Backup(files.map(|file| (file.path(), fs::read(file.path()).unwrap())).collect())
    }

    pub fn restore_data(&self, backup: &Backup) {
        for entry in fs::read_dir(self.dir.join("data")).unwrap() {
            fs::remove_file(entry.unwrap().path()).unwrap();
        }
        backup.0.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    }

    /// What a reboot does.
    pub fn lose_witness(&self) {
        fs::remove_dir_all(&self.witness_dir).unwrap();
        fs::create_dir(&self.witness_dir).unwrap();
    }

    /// Runs SQL on the daemon's database, and gives the first column of each row.
    pub async fn sql(&self, sql: &str) -> Vec<i64> {
        self.query(sql).await
    }

    pub async fn query<T>(&self, sql: &str) -> Vec<T>
    where
        T: for<'a> sqlx::Decode<'a, sqlx::Sqlite> + sqlx::Type<sqlx::Sqlite> + Send + Unpin,
    {
        use sqlx::{ConnectOptions, Connection};
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename(self.database());
        let mut connection = options.connect().await.unwrap();
        let query = sqlx::query_scalar(sqlx::AssertSqlSafe(sql));
        let rows = query.fetch_all(&mut connection).await.unwrap();
        connection.close().await.unwrap();
        rows
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!(
                "--- {}\n{}",
                self.dir.display(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

#[derive(PartialEq)]
pub struct Backup(pub std::collections::BTreeMap<PathBuf, Vec<u8>>);

fn edit(file: &Path, from: &str, to: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(from), "{} lacks {from}", file.display());
    fs::write(file, text.replace(from, to)).unwrap();
}

fn file_starting(dir: &Path, prefix: &str) -> PathBuf {
    let mut entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap());
    entries.find(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).unwrap().path()
}
