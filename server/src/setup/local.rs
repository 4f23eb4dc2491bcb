//! `init --local`: the steps of two operators and a client, all on one machine.

use std::path::PathBuf;

use anyhow::Result;
use twinsign_client::encryption::Recipient;
use twinsign_client::enrol::{self, GATEWAY_CALLER};

use super::{Layout, NewGrant, NewParty, add_client, card_of, pair};
use crate::config::{Config, Overrides};

pub const PARTIES: [&str; 2] = ["p1", "p2"];
const CLIENT: &str = "client";

/// Where the pair will run.
pub struct Plan {
    pub hosts: [String; 2],
    pub ports: [u16; 2],
    pub gateway_port: u16,
    pub backup_recipients: Option<[Recipient; 2]>,
    pub throwaway: bool,
}

impl Plan {
    pub fn loopback() -> [String; 2] {
        ["127.0.0.1"; 2].map(Into::into)
    }

    fn party(&self, index: usize) -> Result<NewParty> {
        Ok(NewParty {
            name: PARTIES[index].parse()?,
            address: format!("{}:{}", self.hosts[index], self.ports[index]).parse()?,
            backup_recipient: self.backup_recipients.as_ref().map(|both| both[index].clone()),
            throwaway: self.throwaway,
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
    pub fn is_complete(&self) -> bool {
        twinsign_client::config::Config::load(&self.client_config()).is_ok()
            && PARTIES.iter().all(|party| self.daemon_config(party).exists())
    }

    /// Refuses, and writes nothing, if any of the three folders holds anything.
    pub fn create_local(&self, plan: &Plan) -> Result<()> {
        let parties = [plan.party(0)?, plan.party(1)?];
        let folders = [PARTIES[0], PARTIES[1], CLIENT].map(|name| self.0.join(name));
        folders.iter().try_for_each(|folder| enrol::ensure_unused(folder))?;

        let create = |party| {
            let config = Config::load_unpaired(&self.create_party(party)?, &Overrides::default())?;
            anyhow::Ok((card_of(&config)?, config))
        };
        let ((p1_card, p1), (p2_card, p2)) = (create(&parties[0])?, create(&parties[1])?);
        let client = enrol::create_client(&self.client_dir(), &CLIENT.parse()?, plan.gateway_port)?;
        let client_card =
            enrol::card_of(&twinsign_client::config::Config::load_unpaired(&client)?)?;

        let operations = ["create", "import", "sign", "refresh", "retire", "audit"].map(Into::into);
        let everything = NewGrant { keys: vec!["*".into()], operations: operations.into() };
        for (party, peer) in [(&p1, &p2_card), (&p2, &p1_card)] {
            pair(party, peer)?;
            let paired = Config::load(&party.source, &party.overrides)?;
            add_client(&paired, &client_card, Some(&everything))?;
        }
        enrol::pin_parties(&client, [&p1_card, &p2_card])
    }
}
