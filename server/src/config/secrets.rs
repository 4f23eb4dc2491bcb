//! The keys that a config names.

use anyhow::{Result, ensure};
use twinsign_client::config::read_identity;
use twinsign_client::encryption::Identities;
use twinsign_core::api::Identity;

use super::Config;
use crate::seal::SealingKey;

pub struct Secrets {
    pub identity: Identity,
    pub encryption_key: Identities,
    pub master_key: SealingKey,
}

impl Secrets {
    pub fn load(config: &Config) -> Result<Self> {
        let identity = read_identity(&config.identity)?;
        ensure!(
            config.peers.iter().all(|peer| peer.identity_key != identity.public()),
            "the peer has this daemon's own identity key"
        );
        let encryption_key = Identities::load(&[&config.encryption_key])?;
        ensure!(
            encryption_key.decrypt(&config.backup.recipient.encrypt(&[])?).is_err(),
            "the backup recipient is this daemon's own encryption key; use one that is kept offline"
        );
        Ok(Self {
            identity,
            encryption_key,
            master_key: SealingKey::load_master(&config.master_key)?,
        })
    }
}
