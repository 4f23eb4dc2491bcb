//! What tests of three or more parties need.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use twinsign_client::{KeyInfo, new_request_id};
use twinsign_proto::v1;

use super::cards::{Card, command_in};
use super::*;

/// A tap in every link. Each has the numbers of its caller and its callee, from 0.
pub struct Mesh(Vec<([usize; 2], Tap)>);

impl Mesh {
    pub async fn insert(deployment: &Deployment) -> Self {
        let (daemons, mut taps): (Vec<_>, _) = (deployment.daemons().collect(), Vec::new());
        for callee in 0..daemons.len() {
            for caller in 0..callee {
                taps.push(([caller, callee], Tap::insert(daemons[caller], daemons[callee]).await));
            }
        }
        Self(taps)
    }

    pub fn set(&self, hook: impl FnMut([usize; 2], Passing) -> bool + Send + 'static) {
        let hook = Arc::new(Mutex::new(hook));
        for &(link, ref tap) in &self.0 {
            let hook = hook.clone();
            tap.set(move |passing| hook.lock()(link, passing));
        }
    }

    pub fn clear(&self) {
        self.set(|_, _| true);
    }
}

impl Deployment {
    pub async fn start_with(parties: usize) -> Self {
        Self::init_with(parties).started().await
    }

    pub async fn three_tapped() -> (Self, Mesh) {
        let trio = Self::init_with(3);
        let mesh = Mesh::insert(&trio).await;
        (trio.started().await, mesh)
    }

    /// Returns once every daemon that runs is linked to every other that it calls.
    pub async fn linked(&self) {
        let running: Vec<_> = self.daemons().filter(|daemon| daemon.is_running()).collect();
        let names: Vec<_> = running.iter().map(|daemon| daemon.config().name.to_string()).collect();
        for (daemon, own) in running.iter().zip(&names).take(running.len() - 1) {
            let matters = |peer: &&v1::PeerStatus| peer.party > *own && names.contains(&peer.party);
            let mut stub = self.stub(daemon);
            until("the links are up", async || {
                let status = stub.get_status(v1::GetStatusRequest::default()).await;
                status.is_ok_and(|status| {
                    status.get_ref().peers.iter().filter(matters).all(|peer| peer.connected)
                })
            })
            .await;
        }
    }

    /// Kills every other party, and starts these.
    pub async fn run_only(&mut self, parties: &[usize]) {
        for index in (0..self.daemons().count()).rev() {
            let daemon = self.party(index);
            match (parties.contains(&index), daemon.is_running()) {
                (true, false) => daemon.start().await,
                (false, _) => daemon.kill(),
                (true, true) => {}
            }
        }
        self.linked().await;
    }

    /// Ends with every party running again.
    pub async fn sign_with_every_pair(&mut self, key: &KeyInfo) {
        let all: Vec<_> = (0..self.daemons().count()).collect();
        for (a, b) in all.iter().flat_map(|&b| (0..b).map(move |a| (a, b))) {
            self.run_only(&[a, b]).await;
            assert_eq!(self.signers(key).await, [a, b]);
        }
        self.run_only(&all).await;
    }

    /// Signs once, and gives the parties whose logs have it.
    pub async fn signers(&self, key: &KeyInfo) -> Vec<usize> {
        self.signers_for(&self.client(), key).await
    }

    pub async fn signers_for(&self, client: &Client, key: &KeyInfo) -> Vec<usize> {
        let id = new_request_id();
        let signed = client.sign_batch(&key.name, hashes(1), id.clone()).await.unwrap();
        assert_verifies(&key.public_key.0, &signed[0]);
        let mut signers = Vec::new();
        for (index, daemon) in self.daemons().enumerate().filter(|(_, daemon)| daemon.is_running())
        {
            let query =
                format!(r#"SELECT count(*) FROM audit WHERE line LIKE '%"event":"signed"%{id}%'"#);
            signers.extend((daemon.sql(&query).await != [0]).then_some(index));
        }
        signers
    }

    /// The key, once every party vouches for the same details.
    pub async fn agreed(&self, key: &Name) -> KeyInfo {
        let client = self.client();
        until("all agree", async || client.get_key(key).await.unwrap().unconfirmed_by.is_empty())
            .await;
        client.get_key(key).await.unwrap().info
    }

    pub async fn assert_nobody_is_frozen(&self) {
        for daemon in self.daemons() {
            assert_eq!(daemon.sql("SELECT count(*) FROM freezes").await, [0]);
        }
    }

    /// Moves the party's folder to `lost-NAME`, and makes a new party in its place, as its operator would.
    pub fn make_successor(&mut self, index: usize) {
        let (dir, lost) = (self.dir.path().to_owned(), self.party(index));
        let (config, witness_dir) = (lost.config(), lost.witness_dir.with_added_extension("new"));
        lost.kill();
        std::fs::rename(lost.backup_identity(), dir.join(format!("lost-{}.txt", config.name)))
            .unwrap();
        std::fs::rename(&lost.dir, dir.join(format!("lost-{}", config.name))).unwrap();
        let mut init = Command::new(TWINSIGND);
        init.args([
            "init",
            "--party",
            config.name.as_str(),
            "--address",
            &config.listen.to_string(),
        ]);
        succeeded(init.current_dir(&dir).output().unwrap());
        *lost = Daemon::new(lost.dir.clone(), witness_dir);
    }

    /// Each of `newcomers` pins the others and the client, and they all pin it. It restarts no daemon.
    pub fn introduce(&self, newcomers: &[usize]) {
        let (client, deployment) =
            (self.dir.path().join("client"), self.client_config().deployment);
        let cards: Vec<_> = self.daemons().map(|daemon| Card::of(&daemon.dir)).collect();
        let pair = |folder: &Path, with: &dyn Fn(usize) -> bool| {
            let mut args = vec!["pair", "--replace", "--deployment", deployment.as_str()];
            for (_, card) in cards.iter().enumerate().filter(|(index, _)| with(*index)) {
                args.extend([&*card.file, "--fingerprint", &card.fingerprint]);
            }
            succeeded(command_in(folder, &args));
        };
        pair(&client, &|other| newcomers.contains(&other));
        for (index, daemon) in self.daemons().enumerate() {
            let is_new = newcomers.contains(&index);
            pair(&daemon.dir, &|other| other != index && (is_new || newcomers.contains(&other)));
            if is_new {
                let grant = ["--keys", "*", "--operations", "create,sign,refresh,retire,audit"];
                succeeded(Card::of(&client).give(&daemon.dir, &["client", "add"], &grant));
            }
        }
    }

    pub async fn restart_all(&mut self) {
        for index in (0..self.daemons().count()).rev() {
            self.party(index).crash_and_restart().await;
        }
        self.linked().await;
    }
}
