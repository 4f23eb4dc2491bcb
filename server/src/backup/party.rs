//! What it takes, besides its shares, to be a party again: its config, identity and certificates.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use toml_edit::{DocumentMut, Item, value};
use twinsign_client::config::read_text;
use twinsign_core::Secret;
use twinsign_core::api::{Identity, IdentityKey, Name};
use zeroize::Zeroizing;

use crate::config::Config;
use twinsign_client::files;

const FORMAT: &str = "twinsign/party-backup/v1";
const IDENTITY_FILE: &str = "identity.pem";

#[derive(Serialize, Deserialize)]
pub struct PartyBackup {
    format: String,
    pub deployment: Name,
    pub party: Name,
    pub revision: u64,
    /// With every path changed to one inside the party's folder.
    config: String,
    files: BTreeMap<Name, Zeroizing<String>>,
}

impl PartyBackup {
    pub fn of(config: &Config) -> Result<Self> {
        let mut document: DocumentMut = config.text.parse()?;
        let mut files = BTreeMap::new();
        let mut include = |entry: &mut Item, path: &Path, name: &str| {
            *entry = value(name);
            files.insert(name.parse::<Name>()?, read_text(path)?);
            anyhow::Ok(())
        };
        include(&mut document["identity"], &config.identity, IDENTITY_FILE)?;
        include(&mut document["encryption_key"], &config.encryption_key, "encryption.key")?;
        include(&mut document["ca"], &config.ca, "ca.pem")?;
        include(&mut document["tls"]["certificate"], &config.tls.certificate, "tls.pem")?;
        include(&mut document["tls"]["key"], &config.tls.key, "tls.key")?;
        for (index, peer) in config.peers.iter().enumerate() {
            include(
                &mut document["peers"][index]["ca"],
                &peer.ca,
                &format!("peer-{index}-ca.pem"),
            )?;
        }
        for (index, client) in config.clients.iter().enumerate() {
            include(
                &mut document["clients"][index]["ca"],
                &client.ca,
                &format!("client-{index}-ca.pem"),
            )?;
        }
        // The daemon does not need it, and an operator may have taken it offline.
        if let Ok(ca_key) = read_text(&config.ca.with_extension("key")) {
            files.insert("ca.key".parse()?, ca_key);
        }
        for (key, path) in
            [("master_key", "master.key"), ("data_dir", "data"), ("guard_dir", "guard")]
        {
            document[key] = value(path);
        }
        let (deployment, party) = (config.deployment.clone(), config.name.clone());
        Ok(Self {
            format: FORMAT.into(),
            deployment,
            party,
            revision: 0,
            config: document.to_string(),
            files,
        })
    }

    /// Changes when any file or the config does. Its input includes secret keys, so it
    /// reveals nothing.
    pub fn version(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for text in self.files.values().map(|text| text.as_str()).chain([&*self.config]) {
            hasher.update(blake3::hash(text.as_bytes()).as_bytes());
        }
        hasher.finalize().to_hex()[..16].into()
    }

    pub fn encode(&self) -> Result<Secret<Vec<u8>>> {
        Ok(Secret::new(serde_json::to_vec(self)?))
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|backup: &Self| backup.format == FORMAT)
    }

    pub fn identity_key(&self) -> Result<IdentityKey> {
        let pem = self
            .files
            .get(&IDENTITY_FILE.parse::<Name>()?)
            .context("the party's backup has no identity")?;
        Ok(Identity::from_pem(pem)?.public())
    }

    /// Writes the config to `path`, and the other files beside it.
    pub fn unpack(&self, path: &Path) -> Result<()> {
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let taken =
            self.files.keys().map(|name| dir.join(name.as_str())).find(|file| file.exists());
        ensure!(
            taken.is_none(),
            "{} exists; restore into an empty folder",
            taken.unwrap_or_default().display()
        );
        files::ensure_private_dir(dir)?;
        self.files
            .iter()
            .try_for_each(|(name, text)| files::write_new(&dir.join(name.as_str()), text))?;
        files::write_new(path, &self.config)
    }
}
