//! `init --local`: two parties and a client each make their own keys in their own folder, and
//! then swap only what is public. No folder gets another's secret.

mod member;
mod templates;

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use twinsign_client::encryption::Recipient;

use crate::files::{ensure_private_dir, write_new};
use crate::seal::SealingKey;

pub const PARTIES: [&str; 2] = ["p1", "p2"];
const CLIENT: &str = "client";

/// Where the pair will run.
pub struct Plan {
    /// Each party's host name, or `None` for loopback only.
    pub hosts: Option<[String; 2]>,
    pub ports: [u16; 2],
    pub gateway_port: u16,
    /// Each party's backup key. Without them, identities are made for a trial.
    pub backup_recipients: Option<[Recipient; 2]>,
    /// It will not outlive one process, so it leaves no witness behind.
    pub throwaway: bool,
}

impl Plan {
    fn listen(&self, party: usize) -> SocketAddr {
        let ip = if self.hosts.is_some() { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST };
        (ip, self.ports[party]).into()
    }

    fn host(&self, party: usize) -> &str {
        self.hosts.as_ref().map_or("127.0.0.1", |hosts| &hosts[party])
    }

    fn address(&self, party: usize) -> String {
        format!("{}:{}", self.host(party), self.ports[party])
    }
}

/// The files of a local setup.
pub struct Layout(pub PathBuf);

impl Layout {
    pub fn daemon_config(&self, party: &str) -> PathBuf {
        self.0.join(party).join("twinsignd.toml")
    }

    pub fn client_dir(&self) -> PathBuf {
        self.0.join(CLIENT)
    }

    /// Written last, so its presence means that the setup is whole.
    pub fn client_config(&self) -> PathBuf {
        self.client_dir().join("twinsign.toml")
    }

    pub fn gateway_caller_dir(&self) -> PathBuf {
        self.client_dir().join("gateway-caller")
    }

    /// Outside both parties' folders, because a daemon never holds these.
    pub fn trial_identities(&self) -> PathBuf {
        self.0.join("backup-identities")
    }

    pub fn is_complete(&self) -> bool {
        self.client_config().exists()
            && PARTIES.iter().all(|party| self.daemon_config(party).exists())
    }

    /// Refuses, and writes nothing, if any of the three folders holds anything.
    pub fn create(&self, plan: &Plan) -> Result<()> {
        let (party_dirs, client_dir) = (PARTIES.map(|party| self.0.join(party)), self.client_dir());
        let dirs = || party_dirs.iter().chain([&client_dir]);
        dirs().try_for_each(|dir| ensure_unused(dir))?;
        dirs().try_for_each(|dir| ensure_private_dir(dir))?;

        let create_party =
            |index: usize| member::create(&party_dirs[index], PARTIES[index], &[plan.host(index)]);
        let parties = [create_party(0)?, create_party(1)?];
        let client = member::create(&client_dir, CLIENT, &["gateway"])?;
        let deployment = hex::encode(rand::random::<[u8; 12]>());

        let mut encryption_keys = Vec::new();
        for (index, dir) in party_dirs.iter().enumerate() {
            SealingKey::create_master(&dir.join("master.key"))?;
            encryption_keys.push(create_age_identity(&dir.join("encryption.key"))?);
            let recipient = match &plan.backup_recipients {
                Some(recipients) => recipients[index].clone(),
                None => {
                    ensure_private_dir(&self.trial_identities())?;
                    let file = format!("{}.{deployment}.txt", PARTIES[index]);
                    create_age_identity(&self.trial_identities().join(file))?
                }
            };
            let (peer_name, peer) = (PARTIES[1 - index], &parties[1 - index]);
            write_new(&dir.join(format!("{peer_name}-ca.pem")), &peer.ca)?;
            write_new(&dir.join(format!("{CLIENT}-ca.pem")), &client.ca)?;
            write_new(&client_dir.join(format!("{peer_name}-ca.pem")), &peer.ca)?;
            let config = templates::daemon(plan, &deployment, index, peer, &client, &recipient);
            write_new(&self.daemon_config(PARTIES[index]), config)?;
        }

        let caller_dir = self.gateway_caller_dir();
        ensure_private_dir(&caller_dir)?;
        member::create_tls(&caller_dir, "gateway-caller", &[])?;
        write_new(&caller_dir.join("gateway-ca.pem"), &client.ca)?;
        write_new(
            &self.client_config(),
            templates::client(plan, &deployment, &parties, &encryption_keys),
        )
    }
}

fn create_age_identity(path: &Path) -> Result<Recipient> {
    let (identity, recipient) = Recipient::generate();
    write_new(path, identity).map(|()| recipient)
}

/// Empty folders inside it are fine: they may be mount points.
fn ensure_unused(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir).into_iter().flatten() {
        let path = entry?.path();
        ensure!(
            fs::read_dir(&path).is_ok_and(|mut inside| inside.next().is_none()),
            "{} exists, and init never replaces anything, because keys may depend on it; choose an empty folder",
            path.display()
        );
    }
    Ok(())
}
