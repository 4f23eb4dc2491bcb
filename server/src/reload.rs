//! Takes up new clients, grants and certificates while the daemon serves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use parking_lot::RwLock;
use tokio::task::block_in_place;
use twinsign_client::config::read_identity;
use twinsign_client::transport::{Address, Gate, Remote};
use twinsign_core::api::Name;
use twinsign_core::audit::Event;

use crate::access::Caller;
use crate::config::{Client, Config, Trust};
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
    pub fn remote(self: &Arc<Self>, name: &Name, address: &Address) -> Remote {
        let reloader = self.clone();
        let current = move || {
            let trust = reloader.trust();
            (trust.peer.clone(), trust.credentials.clone())
        };
        let (authority, credentials) = current();
        Remote::new(name, address, authority, credentials).following(move || Some(current()))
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
            // After a failure the snapshot is still the old one, so each turn tries again.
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

    /// Gives the clients now in effect. A broken config changes nothing. Must not be cancelled.
    pub async fn reload(&self) -> Result<Vec<Name>> {
        let mut clients = self.clients.lock().await;
        let applied = block_in_place(|| self.apply());
        let outcome = applied.as_ref().map(|config| config.restart_needed_for(&self.at_start));
        self.in_effect.store(outcome.is_ok_and(|settings| settings.is_empty()), Ordering::Relaxed);

        let config = applied.map_err(|cause| cause.context("the daemon keeps its old config"))?;
        let before = std::mem::replace(&mut *clients, config.clients.clone());
        if let Some(change) = change_of_clients(&before, &clients) {
            // A full disk must not stop a revocation.
            self.node.store.commit(vec![change.into()]).await.ok();
        }
        let waiting = config.restart_needed_for(&self.at_start).join(", ");
        ensure!(
            waiting.is_empty(),
            "clients and certificates are in effect; restart for: {waiting}"
        );
        Ok(clients.iter().map(|client| client.name.clone()).collect())
    }

    fn apply(&self) -> Result<Config> {
        let (old, new) =
            (&self.at_start, Config::load(&self.at_start.source, &self.at_start.overrides)?);
        let parties = |config: &Config| {
            let peer = config.peer().map(|peer| (peer.name.clone(), peer.identity_key))?;
            anyhow::Ok((config.deployment.clone(), config.name.clone(), peer))
        };
        ensure!(
            parties(&new)? == parties(old)?
                && read_identity(&new.identity)?.public() == self.node.me.identity,
            "the deployment, or a party's name or identity, has changed, which takes a restart"
        );
        let (running, trust) = (self.trust(), Trust::load(&new)?);
        // A bad renewal must not take the daemon down, and an expiry must not stop a revocation.
        if trust.credentials.chain() != running.credentials.chain()
            || trust.own.certificates() != running.own.certificates()
        {
            new.check_certificate(&trust.own, &trust.credentials)?;
        }
        let party_backup = self.node.backups.party_of(&new)?;

        self.gate.update(&trust.credentials, trust.callers.clone())?;
        self.node.clients.replace(&new.clients);
        self.node.backups.follow(party_backup);
        *self.trust.write() = trust.into();
        tracing::info!(clients = new.clients.len(), "reloaded the clients and certificates");
        Ok(new)
    }
}

fn change_of_clients(before: &[Client], after: &[Client]) -> Option<Event> {
    let [mut before, after] = [before, after].map(|clients| {
        let entries = clients.iter().map(|each| (&each.name, (each.identity_key, &each.grants)));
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
