//! Who the parties are: the rules of `pair`, which are the same for a daemon and a client.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use sha2::{Digest, Sha256};
use twinsign_core::api::{Fields, IdentityKey, Name};

use super::{Card, Editor, Fingerprint, UNPAIRED};

#[derive(clap::Args)]
pub struct PartyCards {
    /// The cards' files; - for stdin. The first time, give those of all the parties at once
    #[arg(required = true, value_name = "CARD")]
    cards: Vec<PathBuf>,
    /// Once for each card, as its owner told it to you, by another way than the card came
    #[arg(long, required = true)]
    fingerprint: Vec<Fingerprint>,
    #[command(flatten)]
    pub pinning: Pinning,
}

#[derive(Default, clap::Args)]
pub struct Pinning {
    /// To join or extend a deployment that exists: its name, from a config or `twinsign status`
    #[arg(long, value_name = "NAME")]
    pub deployment: Option<Name>,
    /// A card is of a lost party's successor, with the same name and a new identity
    #[arg(long)]
    pub replace: bool,
}

impl PartyCards {
    pub fn read(&self) -> Result<Vec<Card>> {
        ensure!(
            self.fingerprint.len() == self.cards.len(),
            "give --fingerprint once for each card"
        );
        self.cards.iter().map(|path| Card::read(path, &self.fingerprint)).collect()
    }
}

impl Editor {
    /// Readies the config for pinning `cards`. `known` is the parties that it has, with a daemon's own.
    /// A deployment's name is final once there is a database under it.
    pub fn admit_parties(
        &mut self,
        (deployment, is_final): (&Name, bool),
        known: &[(Name, IdentityKey)],
        cards: &[Card],
        pinning: &Pinning,
    ) -> Result<()> {
        for (index, card) in cards.iter().enumerate() {
            card.as_party()?;
            ensure!(
                cards[..index].iter().all(|other| other.name != card.name),
                "two cards are of {}",
                card.name
            );
        }
        if deployment.as_str() == UNPAIRED {
            ensure!(
                !pinning.replace || pinning.deployment.is_some(),
                "a successor needs --deployment, with the name from a survivor's config"
            );
            let identities = known
                .iter()
                .map(|(_, identity)| *identity)
                .chain(cards.iter().map(|card| card.identity_key));
            self.set_deployment(
                pinning.deployment.as_ref().map_or(deployment_of(identities), Name::to_string),
            );
            return Ok(());
        }
        if let Some(other) = pinning.deployment.as_ref().filter(|asked| *asked != deployment) {
            ensure!(
                !is_final,
                "this party's database is of deployment {deployment}, and not of {other}; if it holds no key yet, remove its data_dir"
            );
            self.set_deployment(other.to_string());
        }
        for Card { name, identity_key, .. } in cards {
            match known.iter().find(|(party, _)| party == name) {
                Some((_, pinned)) if pinned == identity_key => {}
                Some(_) if known.len() == 2 => bail!(
                    "another identity is already pinned as {name}, and a pair cannot replace a party; restore it from its backups"
                ),
                Some(_) if pinning.replace => self.replace_identity(name, identity_key),
                Some(_) => bail!(
                    "another identity is already pinned as {name}; if this is its successor, pass --replace"
                ),
                None => {
                    // Cards that are pinned one at a time would give each config another deployment.
                    ensure!(
                        pinning.deployment.is_some(),
                        "this config is paired already; to add {name}, pass --deployment {deployment} here and at {name}"
                    );
                    ensure!(
                        known.iter().any(|(party, _)| party < name),
                        "{name} would sort first, and the first party must hold every key; give it a later name"
                    );
                }
            }
        }
        Ok(())
    }
}

/// Everyone who pins the same parties comes to the same name.
fn deployment_of(parties: impl Iterator<Item = IdentityKey>) -> String {
    let mut identities: Vec<_> = parties.map(|party| *party.as_bytes()).collect();
    identities.sort_unstable();
    let mut fields = Fields::new("twinsign/deployment/v1");
    identities.iter().for_each(|identity| _ = fields.push(identity));
    hex::encode(&Sha256::digest(fields.bytes())[..12])
}
