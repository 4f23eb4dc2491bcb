//! Making a party, pairing it, and enrolling its clients. Each step changes one party's own folder.

mod local;
mod pins;
mod template;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use twinsign_client::config::read_identity;
use twinsign_client::encryption::{Identities, Recipient};
use twinsign_client::enrol::{self, Card, Certificates, PartyDetails};
use twinsign_client::files::{ensure_private_dir, write_new};
use twinsign_client::transport::Address;
use twinsign_core::api::Name;

pub use self::local::Plan;
pub use self::pins::{NewGrant, add_client, pair, remove_client};
use crate::config::{Config, Own};
use crate::seal::SealingKey;

/// A folder with one party, or with a whole local setup.
pub struct Layout(pub PathBuf);

pub struct NewParty {
    pub name: Name,
    /// Where the peer and the clients will reach it.
    pub address: Address,
    /// Without it, an identity is made for the operator to move away.
    pub backup_recipient: Option<Recipient>,
    /// It will not outlive one process, so it leaves no witness behind.
    pub throwaway: bool,
    pub has_metrics: bool,
}

impl NewParty {
    /// Every interface, unless its address is on loopback.
    fn listen(&self) -> SocketAddr {
        let ip = match (self.address.host(), self.address.host().parse::<IpAddr>()) {
            ("localhost", _) => Ipv4Addr::LOCALHOST.into(),
            (_, Ok(ip)) if ip.is_loopback() => ip,
            (_, Ok(IpAddr::V6(_))) => Ipv6Addr::UNSPECIFIED.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        };
        SocketAddr::new(ip, self.address.port())
    }
}

impl Layout {
    pub fn daemon_config(&self, party: &str) -> PathBuf {
        self.0.join(party).join("twinsignd.toml")
    }

    /// Outside the parties' folders, because a daemon never holds these.
    pub fn trial_identities(&self) -> PathBuf {
        self.0.join("backup-identities")
    }

    /// Refuses, and writes nothing, if the party's folder holds anything. Gives its config's path.
    pub fn create_party(&self, party: &NewParty) -> Result<PathBuf> {
        let (name, dir) = (&party.name, self.0.join(party.name.as_str()));
        enrol::create_member(&dir, name, party.address.host())?;
        SealingKey::create_master(&dir.join("master.key"))?;
        create_age_identity(&dir.join("encryption.key"))?;
        // So that an earlier party's backups and their identity stay apart from these.
        let id = hex::encode(rand::random::<[u8; 6]>());
        let recipient = match &party.backup_recipient {
            Some(recipient) => recipient.clone(),
            None => {
                ensure_private_dir(&self.trial_identities())?;
                create_age_identity(&self.trial_identities().join(format!("{name}.{id}.txt")))?
            }
        };
        let path = self.daemon_config(name.as_str());
        write_new(&path, template::config(party, &id, &recipient)).map(|()| path)
    }

    /// A container can mount these only if they exist, and have the right owner.
    pub fn create_writable_folders(&self, party: &Name) -> Result<()> {
        let party = self.0.join(party.as_str());
        let folders = [party.join("data"), party.join("guard"), self.0.join("backups")];
        folders.iter().try_for_each(|folder| ensure_private_dir(folder))
    }
}

fn create_age_identity(path: &Path) -> Result<Recipient> {
    let (identity, recipient) = Recipient::generate();
    write_new(path, identity).map(|()| recipient)
}

pub fn card_of(config: &Config) -> Result<Card> {
    let missing = "a card needs `public_address` in the config: where the others reach this daemon";
    let address = config.public_address.clone().context(missing)?;
    let Own { authority, .. } = Own::load_checked(config)?;
    Ok(Card {
        name: config.name.clone(),
        identity_key: read_identity(&config.identity)?.public(),
        tls_name: config.tls_name().clone(),
        authority,
        party: Some(PartyDetails {
            address,
            encryption_key: Identities::recipient_of(&config.encryption_key)?,
        }),
    })
}

pub fn certificates_of(config: &Config) -> Certificates<'_> {
    let host = config.public_address.as_ref().map_or("localhost", Address::host);
    Certificates { ca: config.ca.clone(), tls: config.tls.clone(), name: config.tls_name(), host }
}
