//! Who is in a party's config.

use anyhow::{Context, Result, ensure};
use toml_edit::{Array, InlineTable, value};
use twinsign_client::config::read_identity;
use twinsign_client::enrol::{Card, Editor};
use twinsign_core::api::Name;

use crate::access::Caller;
use crate::config::{Config, Own, Trust};

/// As in the config file.
pub struct NewGrant {
    pub keys: Vec<String>,
    pub operations: Vec<String>,
}

/// Pins the other party, or takes up its new CA and address. At first, the party whose name sorts
/// first becomes P1.
pub fn pair(config: &Config, peer: &Card) -> Result<()> {
    let (address, own) = (&peer.as_party()?.address, read_identity(&config.identity)?.public());
    ensure!(own != peer.identity_key, "that is this party's own card; give it the other party's");
    ensure!(
        config.name != peer.name,
        "both parties are named {}; run init again for one",
        peer.name
    );
    config.check_apart(&config.authority()?, &peer.authority)?;
    let calls_peer = match config.peers.first() {
        Some(known) => {
            ensure!(known.name == peer.name, "this party is paired with {} already", known.name);
            known.address.is_some()
        }
        None => config.name < peer.name,
    };

    let mut editor = Editor::open(&config.source)?;
    let comment =
        "With the peer's address this daemon takes clients' requests. Without, it co-signs.";
    let entry = editor.pin("peers", peer, comment)?;
    if calls_peer {
        entry["address"] = value(address.to_string());
    }
    editor.name_deployment([own, peer.identity_key]);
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
    let comment = "A client needs a grant at both parties. A key is a name, \"hot-*\" or \"*\".";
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
