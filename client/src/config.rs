//! `twinsign.toml`, and the pieces that a daemon's config shares with it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use twinsign_core::api::{Identity, IdentityKey, Name};
use zeroize::Zeroizing;

use crate::Error;
use crate::encryption::Recipient;
use crate::transport::{Address, Authority, Credentials, Remote};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub deployment: Name,
    /// The client's Ed25519 private key.
    pub identity: PathBuf,
    pub tls: Tls,
    /// The first is the entry daemon, which gets the requests.
    pub parties: Vec<Party>,
    pub gateway: Option<Gateway>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Party {
    pub name: Name,
    pub address: Address,
    pub identity_key: IdentityKey,
    pub ca: PathBuf,
    /// Its share of an imported key is encrypted to this.
    pub encryption_key: Option<Recipient>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    pub listen: SocketAddr,
    /// Whoever holds a certificate from this CA signs with this client's rights.
    pub callers_ca: PathBuf,
}

impl Config {
    /// Relative paths in the file are relative to its folder.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let mut config: Self = read_toml(path)?;
        let parties = &config.parties;
        let repeats = |(index, party): (usize, &Party)| {
            let same = |other: &Party| {
                other.name == party.name || other.identity_key == party.identity_key
            };
            parties[..index].iter().any(same)
        };
        if parties.len() < 2 || parties.iter().enumerate().any(repeats) {
            let cause = "list both parties, each with its own name and identity key";
            return Err(Error::in_file(path, cause));
        }
        let own = [&mut config.identity, &mut config.tls.certificate, &mut config.tls.key];
        let authorities = config.parties.iter_mut().map(|party| &mut party.ca);
        let gateway = config.gateway.iter_mut().map(|gateway| &mut gateway.callers_ca);
        anchor(path, own.into_iter().chain(authorities).chain(gateway));
        Ok(config)
    }

    pub fn pinned_identities(&self) -> Vec<(Name, IdentityKey)> {
        self.parties.iter().map(|party| (party.name.clone(), party.identity_key)).collect()
    }

    pub fn remote(&self, party: &Party) -> Result<Remote, Error> {
        let (authority, credentials) = (Authority::load(&party.ca)?, Credentials::load(&self.tls)?);
        Remote::new(&party.name, &party.address, &authority, &credentials)
    }
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = read_text(path)?;
    // The parser's own message quotes the line, which would leak a key file given by mistake.
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = 1 + before.matches('\n').count();
        Error::in_file(path, format_args!("line {line}: {}", error.message()))
    })
}

/// Makes each relative path relative to the folder of `config`.
pub fn anchor<'a>(config: &Path, paths: impl IntoIterator<Item = &'a mut PathBuf>) {
    let folder = config.parent().unwrap_or(Path::new(""));
    paths.into_iter().for_each(|path| *path = folder.join(&path));
}

/// The text of a file that may hold a secret, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<Zeroizing<String>, Error> {
    let text = fs::read_to_string(path).map_err(|cause| Error::in_file(path, cause))?;
    Ok(Zeroizing::new(Zeroizing::new(text).trim_start_matches('\u{feff}').to_owned()))
}

pub fn read_identity(path: &Path) -> Result<Identity, Error> {
    Identity::from_pem(&read_text(path)?).map_err(|cause| Error::in_file(path, cause))
}
