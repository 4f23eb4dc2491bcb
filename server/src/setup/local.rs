//! `init --local`: the steps of each operator and a client, all on one machine.

use std::path::PathBuf;

use anyhow::Result;
use twinsign_client::encryption::Recipient;
use twinsign_client::enrol::{self, GATEWAY_CALLER, Pinning};

use super::{Layout, NewGrant, NewParty, add_client, card_of, pair};
use crate::config::{Config, Overrides};

const CLIENT: &str = "client";
/// Beyond this many, the parties' own ports leave no room for those of their metrics.
const MAX_PARTIES_WITH_METRICS: usize = 9;

/// Where the parties will run. Each list has an entry for each party.
pub struct Plan {
    pub hosts: Vec<String>,
    pub ports: Vec<u16>,
    pub gateway_port: u16,
    pub backup_recipients: Option<Vec<Recipient>>,
    pub throwaway: bool,
}

impl Plan {
    pub fn loopback(parties: usize) -> Vec<String> {
        vec!["127.0.0.1".into(); parties]
    }

    pub fn names(&self) -> Vec<String> {
        (1..=self.ports.len()).map(|number| format!("p{number}")).collect()
    }

    fn party(&self, index: usize, name: &str) -> Result<NewParty> {
        Ok(NewParty {
            name: name.parse()?,
            address: format!("{}:{}", self.hosts[index], self.ports[index]).parse()?,
            backup_recipient: self.backup_recipients.as_ref().map(|all| all[index].clone()),
            throwaway: self.throwaway,
            has_metrics: !self.throwaway && self.ports.len() <= MAX_PARTIES_WITH_METRICS,
        })
    }
}

impl Layout {
    pub fn client_dir(&self) -> PathBuf {
        self.0.join(CLIENT)
    }

    pub fn client_config(&self) -> PathBuf {
        self.client_dir().join("twinsign.toml")
    }

    pub fn gateway_caller_dir(&self) -> PathBuf {
        self.client_dir().join(GATEWAY_CALLER)
    }

    /// The client is paired last.
    pub fn is_complete(&self, plan: &Plan) -> bool {
        let client = twinsign_client::config::Config::load(&self.client_config());
        client.is_ok_and(|client| client.parties.len() == plan.ports.len())
            && plan.names().iter().all(|party| self.daemon_config(party).exists())
    }

    /// Refuses, and writes nothing, if any of the folders holds anything.
    pub fn create_local(&self, plan: &Plan) -> Result<()> {
        let names = plan.names();
        let parties = names.iter().enumerate().map(|(index, name)| plan.party(index, name));
        let parties = parties.collect::<Result<Vec<_>>>()?;
        let mut folders = names.iter().map(String::as_str).chain([CLIENT]);
        folders.try_for_each(|folder| enrol::ensure_unused(&self.0.join(folder)))?;

        let create =
            |party| Config::load_unpaired(&self.create_party(party)?, &Overrides::default());
        let configs = parties.iter().map(create).collect::<Result<Vec<_>>>()?;
        let cards = configs.iter().map(card_of).collect::<Result<Vec<_>>>()?;
        let client = enrol::create_client(&self.client_dir(), &CLIENT.parse()?, plan.gateway_port)?;
        let client = twinsign_client::config::Config::load_unpaired(&client)?;
        let client_card = enrol::card_of(&client)?;

        let operations =
            ["create", "import", "sign", "refresh", "retire", "audit", "freeze"].map(Into::into);
        let everything = NewGrant { keys: vec!["*".into()], operations: operations.into() };
        for party in &configs {
            let others: Vec<_> =
                cards.iter().filter(|card| card.name != party.name).cloned().collect();
            pair(party, &others, &Pinning::default())?;
            let paired = Config::load(&party.source, &party.overrides)?;
            add_client(&paired, &client_card, Some(&everything))?;
        }
        enrol::pin_parties(&client, &cards, &Pinning::default())
    }
}
