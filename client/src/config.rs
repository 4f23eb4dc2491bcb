//! `twinsign.toml`, and the pieces that a daemon's config shares with it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use twinsign_core::api::{Identity, IdentityKey, Name};
use twinsign_core::printable;
use twinsign_core::protocol::Group;
use zeroize::Zeroizing;

use crate::Error;
use crate::encryption::Recipient;
use crate::enrol::UNPAIRED;
use crate::transport::{Address, Authority, Credentials, Remote};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The file that this was read from.
    #[serde(skip)]
    pub source: PathBuf,
    pub deployment: Name,
    pub name: Name,
    /// The client's Ed25519 private key.
    pub identity: PathBuf,
    /// The issuer of its own certificate.
    pub ca: PathBuf,
    pub tls: Tls,
    /// Requests go to the first that is available. The last only ever co-signs.
    #[serde(default)]
    pub parties: Vec<Party>,
    pub gateway: Option<Gateway>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// The DNS name in the certificate, if that is not its owner's name.
    pub name: Option<Name>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Party {
    pub name: Name,
    pub address: Address,
    pub identity_key: IdentityKey,
    pub ca: PathBuf,
    pub tls_name: Option<Name>,
    /// Its share of an imported key is encrypted to this.
    pub encryption_key: Option<Recipient>,
    /// Send it no request that another party can take.
    #[serde(default)]
    pub avoid: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Gateway {
    pub listen: SocketAddr,
    pub callers_ca: PathBuf,
    /// Whoever holds a certificate for one of these DNS names signs with this client's rights.
    pub callers: Vec<Name>,
    pub kms: Option<Kms>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kms {
    /// Without it, or `--kms`, the gateway does not speak KMS.
    pub listen: Option<SocketAddr>,
    /// In the format of `~/.aws/credentials`. Whoever holds one of them signs with this client's rights.
    pub credentials: PathBuf,
    /// HTTP in place of HTTPS, which only a loopback address allows.
    #[serde(default)]
    pub plaintext: bool,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let config = Self::load_unpaired(path)?;
        config.check().map(|()| config)
    }

    pub fn load_unpaired(path: &Path) -> Result<Self, Error> {
        Self::parse(path, &read_text(path)?)
    }

    /// Relative paths in the text are relative to the folder of `path`.
    pub(crate) fn parse(path: &Path, text: &str) -> Result<Self, Error> {
        let mut config: Self = parse_toml(text).map_err(|cause| Error::in_file(path, cause))?;
        config.source = path.into();
        let Self { identity, ca, tls, parties, gateway, .. } = &mut config;
        let own = [identity, ca, &mut tls.certificate, &mut tls.key];
        let authorities = parties.iter_mut().map(|party| &mut party.ca);
        let gateway = gateway.iter_mut().flat_map(|Gateway { callers_ca, kms, .. }| {
            kms.iter_mut().map(|kms| &mut kms.credentials).chain([callers_ca])
        });
        anchor(path, own.into_iter().chain(authorities).chain(gateway));
        Ok(config)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let parties = &self.parties;
        let is_distinct = |(index, party): (usize, &Party)| {
            parties[..index]
                .iter()
                .all(|other| other.name != party.name && other.identity_key != party.identity_key)
        };
        let cause = if self.deployment.as_str() == UNPAIRED {
            "this client has no parties yet; give `twinsign pair` their cards"
        } else if !(2..=Group::MAX_LEN).contains(&parties.len())
            || !parties.iter().enumerate().all(is_distinct)
        {
            "list all the parties, 2 to 16, each with its own name and identity key"
        } else if parties.len() > 2 && !parties.is_sorted_by_key(|party| &party.name) {
            "list three or more parties in the order of their names; `avoid = true` passes over one"
        } else {
            return Ok(());
        };
        Err(Error::in_file(&self.source, cause))
    }

    pub fn tls_name(&self) -> &Name {
        self.tls.name.as_ref().unwrap_or(&self.name)
    }

    /// Our own CA, and our certificate once it has passed that CA.
    pub fn own_certificates(&self) -> Result<(Authority, Credentials), Error> {
        let authority = Authority::load(&self.ca, self.tls_name())?;
        let credentials = Credentials::load(&self.tls)?;
        let checked = authority.check_caller(credentials.chain());
        checked.map_err(|cause| Error::in_file(&self.tls.certificate, cause))?;
        Ok((authority, credentials))
    }

    pub fn pinned_identities(&self) -> Vec<(Name, IdentityKey)> {
        self.parties.iter().map(|party| (party.name.clone(), party.identity_key)).collect()
    }

    /// Each new connection reads the certificates again.
    pub fn remote(&self, party: &Party) -> Result<Remote, Error> {
        let (ca, tls) = (party.ca.clone(), self.tls.clone());
        let name = party.tls_name.as_ref().unwrap_or(&party.name).clone();
        let read = move || Ok::<_, Error>((Authority::load(&ca, &name)?, Credentials::load(&tls)?));
        let (authority, credentials) = read()?;
        let remote = Remote::new(&party.name, &party.address, authority, credentials);
        Ok(remote.following(move || read().ok()))
    }
}

pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    // The parser's own message quotes the line, which would leak a key file given by mistake.
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = 1 + before.matches('\n').count();
        Error::Config(format!("line {line}: {}", printable(error.message())))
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
