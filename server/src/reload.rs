//! Takes up new clients, grants and certificates while the daemon serves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::RwLock;
use tokio::task::block_in_place;
use twinsign_client::config::read_identity;
use twinsign_client::transport::{Address, Gate, Remote};
use twinsign_core::api::Name;
use twinsign_core::audit::Event;

use crate::access::Caller;
use crate::config::{Client, Config, Own, Trust};
use crate::node::Node;

const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Reloader {
    node: Arc<Node>,
    gate: Gate<Caller>,
    at_start: Config,
    trust: RwLock<Arc<Trust>>,
    /// Also makes reloads take turns.
    clients: tokio::sync::Mutex<Vec<Client>>,
    in_effect: AtomicBool,
}

impl Reloader {
    pub fn new(node: Arc<Node>, gate: Gate<Caller>, config: &Config, trust: Trust) -> Self {
        let (clients, trust) = (config.clients.clone().into(), Arc::new(trust).into());
        Self { node, gate, at_start: config.clone(), trust, clients, in_effect: true.into() }
    }

    pub fn trust(&self) -> Arc<Trust> {
        self.trust.read().clone()
    }

    /// The peer, for connections that use whichever certificates are in effect when they open.
    pub fn remote(self: &Arc<Self>, name: &Name, address: &Address) -> Result<Remote> {
        let (reloader, peer) = (self.clone(), name.clone());
        let current = move || {
            let trust = reloader.trust();
            Some((trust.peers.get(&peer)?.clone(), trust.own.credentials.clone()))
        };
        let (authority, credentials) =
            current().with_context(|| format!("there is no peer {name}"))?;
        Ok(Remote::new(name, address, authority, credentials).following(current))
    }

    /// Whether the daemon runs as its files say.
    pub fn is_in_effect(&self) -> bool {
        self.in_effect.load(Ordering::Relaxed)
    }

    /// Reloads whenever a file has changed, until dropped.
    pub async fn follow(&self) {
        let mut last_problem = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            // If the files could not be used, the snapshot is still the old one, so each turn tries again.
            if self.trust().read.is_current() {
                continue;
            }
            let problem = self.reload().await.err().map(|problem| format!("{problem:#}"));
            if let Some(reason) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::error!(reason, "the config is not in effect");
            }
            last_problem = problem;
        }
    }

    /// Gives the clients now in effect. Must not be cancelled.
    pub async fn reload(&self) -> Result<Vec<Name>> {
        let mut clients = self.clients.lock().await;
        let reloaded = async {
            let config =
                block_in_place(|| Config::load(&self.at_start.source, &self.at_start.overrides))
                    .context("the daemon keeps its old config")?;
            // First, so that no fault in another file lets a revoked client sign.
            self.node.clients.replace(&config.clients);
            let rest = block_in_place(|| self.take_up_certificates(&config));
            let before = std::mem::replace(&mut *clients, config.clients.clone());
            if let Some(change) = change_of_clients(&before, &clients) {
                self.node.store.commit(vec![change.into()]).await.ok();
            }
            rest?;
            ensure!(
                config.parties() == self.at_start.parties(),
                "the clients are in effect, but the deployment, or a party's name or identity, has changed, which takes a restart"
            );
            let waiting = config.restart_needed_for(&self.at_start).join(", ");
            ensure!(
                waiting.is_empty(),
                "clients and certificates are in effect; restart for: {waiting}"
            );
            Ok(clients.iter().map(|client| client.name.clone()).collect())
        };
        let reloaded = reloaded.await;
        self.in_effect.store(reloaded.is_ok(), Ordering::Relaxed);
        reloaded
    }

    fn take_up_certificates(&self, config: &Config) -> Result<()> {
        let (running, mut own_fault) = (self.trust(), None);
        // A bad renewal neither takes the daemon down nor holds back the rest.
        let own = |config: &Config| {
            Ok(Own::load_checked(config).unwrap_or_else(|fault| {
                own_fault = Some(fault);
                running.own.clone()
            }))
        };
        // A successor's CA must not pass for the identity that we still have for its name.
        let peers = match config.parties() == self.at_start.parties() {
            true => config.peer_authorities(),
            false => Ok(running.peers.clone()),
        };
        let trust =
            peers.and_then(|peers| Trust::with_peers(config, own, peers)).and_then(|trust| {
                self.gate.update(&trust.own.credentials, trust.callers.clone())?;
                Ok(trust)
            });
        let trust = trust.context("the grants are in effect, but no new certificate or CA is")?;
        let trust = Arc::new(trust);
        *self.trust.write() = trust.clone();
        for ((name, new), old) in trust.peers.iter().zip(running.peers.values()) {
            if !new.covers(old) {
                self.node.peer(name)?.distrusted.notify_waiters();
            }
        }
        tracing::info!(clients = config.clients.len(), "reloaded the clients and certificates");

        let back_up = || {
            own_fault.map_or(Ok(()), Err)?;
            let identity = read_identity(&config.identity)?.public();
            ensure!(identity == self.node.me.identity, "this party's identity has changed");
            self.node.backups.follow(config)
        };
        back_up().context("the clients are in effect, but not yet backed up")
    }
}

fn change_of_clients(before: &[Client], after: &[Client]) -> Option<Event> {
    let [mut before, after] = [before, after].map(|clients| {
        let entries = clients
            .iter()
            .map(|each| (&each.name, (each.identity_key, &each.grants, &each.policies)));
        entries.collect::<BTreeMap<_, _>>()
    });
    if before == after {
        return None;
    }
    let (mut added, mut changed) = (Vec::new(), Vec::new());
    for (name, rights) in after {
        match before.remove(name) {
            None => added.push(name.clone()),
            Some(old) if old != rights => changed.push(name.clone()),
            Some(_) => {}
        }
    }
    Some(Event::ClientsChanged { added, changed, removed: before.into_keys().cloned().collect() })
}
