//! A client's folder.

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml_edit::value;
use twinsign_core::api::Name;

use super::{Card, Certificates, Editor, Pinning, UNPAIRED, create_member};
use crate::config::{Config, read_identity, read_text};
use crate::files::{ensure_private_dir, write_new};
use crate::gateway::kms::AccessKeys;

pub const GATEWAY_CALLER: &str = "gateway-caller";
/// The gateway shows the client's certificate, and containers reach it by this name.
const GATEWAY_HOST: &str = "gateway";

/// Gives the path of its config, which has no parties yet.
pub fn create_client(dir: &Path, name: &Name, gateway_port: u16) -> Result<PathBuf> {
    create_member(dir, name, GATEWAY_HOST)?;
    let (caller, caller_dir) = (GATEWAY_CALLER.parse()?, dir.join(GATEWAY_CALLER));
    ensure_private_dir(&caller_dir)?;
    Certificates::in_folder(&caller_dir, &caller, GATEWAY_CALLER).create()?;
    write_new(&caller_dir.join("gateway-ca.pem"), read_text(&dir.join("ca.pem"))?)?;
    write_new(&caller_dir.join("aws-credentials"), AccessKeys::generate())?;

    let config = format!(
        r#"# A client of a twinsign deployment. Relative paths start at this file's folder.
deployment = "{UNPAIRED}"
name = "{name}"
# Approves requests: whoever holds it can sign.
identity = "identity.pem"
# Issued the certificate below.
ca = "ca.pem"

[tls]
certificate = "tls.pem"
key = "tls.key"

# For `twinsign gateway`. Its caller's credentials are in {GATEWAY_CALLER}/.
[gateway]
listen = "127.0.0.1:{gateway_port}"
callers_ca = "{GATEWAY_CALLER}/ca.pem"
callers = ["{GATEWAY_CALLER}"]

# With `listen`, the gateway also speaks the signing part of AWS KMS.
[gateway.kms]
# listen = "127.0.0.1:7420"
credentials = "{GATEWAY_CALLER}/aws-credentials"
"#
    );
    let path = dir.join("twinsign.toml");
    write_new(&path, config).map(|()| path)
}

pub fn card_of(config: &Config) -> Result<Card> {
    let (authority, _) = config.own_certificates()?;
    Ok(Card {
        name: config.name.clone(),
        identity_key: read_identity(&config.identity)?.public(),
        tls_name: config.tls_name().clone(),
        authority,
        party: None,
    })
}

/// The party whose name sorts first gets the requests, as the parties themselves decide.
pub fn pin_parties(config: &Config, cards: &[Card], pinning: &Pinning) -> Result<()> {
    let mut editor = Editor::open(&config.source)?;
    editor.admit_parties(
        (&config.deployment, false),
        &config.pinned_identities(),
        cards,
        pinning,
    )?;
    for card in cards {
        let comment = "Requests go to the first party that is available.";
        let (party, entry) = (card.as_party()?, editor.pin("parties", card, comment)?);
        entry["address"] = value(party.address.to_string());
        entry["encryption_key"] = value(party.encryption_key.to_string());
    }
    if cards.iter().any(|card| config.parties.iter().all(|party| party.name != card.name)) {
        editor.sort_by_name("parties")?;
    }
    editor.save(|text| Ok(Config::parse(&config.source, text)?.check()?))
}

/// Renews the gateway's caller too, if its folder is still here.
pub fn renew_client(config: &Config, days: u16) -> Result<()> {
    let (ca, tls, name) = (config.ca.clone(), config.tls.clone(), config.tls_name());
    Certificates { ca, tls, name, host: GATEWAY_HOST }.renew(days)?;
    let caller_dir = config.source.with_file_name(GATEWAY_CALLER);
    if caller_dir.join("ca.key").exists() {
        Certificates::in_folder(&caller_dir, &GATEWAY_CALLER.parse()?, GATEWAY_CALLER)
            .renew(days)?;
    }
    Ok(())
}
