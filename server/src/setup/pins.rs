//! Who is in a party's config.

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, InlineTable, value};
use twinsign_client::config::read_identity;
use twinsign_client::enrol::{Card, Editor, Pinning};
use twinsign_core::api::Name;

use crate::access::Caller;
use crate::config::{Config, Own, Trust, check_apart};

/// As in the config file.
pub struct NewGrant {
    pub keys: Vec<String>,
    pub operations: Vec<String>,
}

/// Pins other parties, or takes up their new CAs and addresses. Of any two, the one whose name
/// sorts first is P1.
pub fn pair(config: &Config, cards: &[Card], pinning: &Pinning) -> Result<()> {
    let own = read_identity(&config.identity)?.public();
    let mut authorities = config.peer_authorities()?;
    for card in cards {
        ensure!(own != card.identity_key, "that is this party's own card; give it the others'");
        ensure!(
            config.name != card.name,
            "both parties are named {}; run init again for one",
            card.name
        );
        authorities.insert(card.name.clone(), card.authority.clone());
    }
    check_apart(authorities.iter().chain([(&config.name, &config.authority()?)]))?;

    let mut known: Vec<_> =
        config.peers.iter().map(|peer| (peer.name.clone(), peer.identity_key)).collect();
    known.push((config.name.clone(), own));
    let mut editor = Editor::open(&config.source)?;
    let has_database = config.data_dir.join(crate::store::FILE_NAME).exists();
    editor.admit_parties((&config.deployment, has_database), &known, cards, pinning)?;
    for card in cards {
        let comment =
            "This daemon calls a peer that has an address, and co-signs for one that has none.";
        let calls_peer = match config.peers.iter().find(|peer| peer.name == card.name) {
            Some(known) => known.address.is_some(),
            None => config.name < card.name,
        };
        let (address, entry) = (&card.as_party()?.address, editor.pin("peers", card, comment)?);
        if calls_peer {
            entry["address"] = value(address.to_string());
        }
    }
    save(editor, config)
}

/// For a client that is there already, it takes up the card's CA, and `grant` replaces its grants.
pub fn add_client(config: &Config, client: &Card, grant: Option<&NewGrant>) -> Result<()> {
    ensure!(client.party.is_none(), "{} is a party, not a client", client.name);
    let is_another =
        |caller: &Caller| !matches!(caller, Caller::Client(own) if own.name == client.name);
    for (authority, caller) in Trust::load(config, Own::load)?.callers {
        let clashes = is_another(&caller) && authority.clashes_with(&client.authority);
        ensure!(!clashes, "the card of {} has the CA and the TLS name of {caller}", client.name);
    }
    let mut editor = Editor::open(&config.source)?;
    let comment = "A client needs a grant at every party. A key is a name, \"hot-*\" or \"*\".";
    let entry = editor.pin("clients", client, comment)?;
    if let Some(NewGrant { keys, operations }) = grant {
        let lists =
            [("keys", Array::from_iter(keys)), ("operations", Array::from_iter(operations))];
        entry["grants"] = value(Array::from_iter([InlineTable::from_iter(lists)]));
    }
    entry.get("grants").context("say what a new client may do, with --keys and --operations")?;
    save(editor, config)
}

pub fn remove_client(config: &Config, name: &Name) -> Result<()> {
    let mut editor = Editor::open(&config.source)?;
    ensure!(editor.remove("clients", name)?, "there is no client {name}");
    save(editor, config)
}

fn save(editor: Editor, config: &Config) -> Result<()> {
    editor.save(|text| Config::parse(&config.source, text, &config.overrides)?.check())
}
