//! Where the parties disagree. Any two of them can sign, so what only some refuse is not stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use twinsign_client::Name;
use twinsign_proto::v1::GetStatusResponse as Status;

use super::{Answer, state_of};

#[derive(Serialize)]
pub struct Difference {
    /// Such as "freeze all", "client shop" or "key treasury".
    pub about: String,
    /// What each party that answered has.
    pub at: BTreeMap<Name, String>,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        self.at
            .iter()
            .for_each(|(party, value)| by_value.entry(value).or_default().push(party.as_str()));
        let sides: Vec<_> = by_value
            .iter()
            .map(|(value, parties)| format!("at {}: {value}", parties.join(", ")))
            .collect();
        write!(f, "THE PARTIES DIFFER on {}, {}", self.about, sides.join("; "))
    }
}

pub fn between(answers: &[Answer]) -> Vec<Difference> {
    let facts: Vec<_> = answers
        .iter()
        .filter_map(|answer| {
            answer.status.as_ref().ok().map(|status| (&answer.party.name, status, facts_of(status)))
        })
        .collect();
    let subjects: BTreeSet<_> = facts.iter().flat_map(|(_, _, facts)| facts.keys()).collect();
    let compare = |&(kind, name): &(&str, &str)| {
        let at_party = |(party, status, facts): &(&Name, &Status, BTreeMap<_, String>)| {
            let value = match (facts.get(&(kind, name)), kind) {
                (Some(value), _) => value.clone(),
                (None, "freeze") if name.strip_prefix("peer.") != Some(party.as_str()) => {
                    "not frozen".into()
                }
                (None, "client") if status.lists_all_clients => "not enrolled".into(),
                // It lists only its first few keys, and is not its own peer.
                (None, _) => return None,
            };
            Some(((*party).clone(), value))
        };
        let at: BTreeMap<_, _> = facts.iter().filter_map(at_party).collect();
        (BTreeSet::from_iter(at.values()).len() > 1)
            .then(|| Difference { about: format!("{kind} {name}"), at })
    };
    subjects.into_iter().filter_map(compare).collect()
}

fn facts_of(status: &Status) -> BTreeMap<(&'static str, &str), String> {
    let freezes = status.frozen_scopes.iter().map(|scope| (("freeze", &**scope), "frozen".into()));
    let clients = status.clients.iter().map(|client| {
        let rights =
            format!("{}, as {}", client.grants.join(", "), hex::encode(&client.identity_key));
        let policies = Some(&client.policy_hash).filter(|hash| !hash.is_empty());
        (
            ("client", &*client.name),
            policies.map_or(rights.clone(), |hash| format!("{rights}, under policies {hash}")),
        )
    });
    let keys = status.keys.iter().map(|key| {
        (("key", &*key.name), format!("{} in epoch {}", state_of(key), hex::encode(&key.epoch)))
    });
    freezes.chain(clients).chain(keys).collect()
}
