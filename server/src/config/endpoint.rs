//! As much of the config as it takes to reach the running daemon. A typo elsewhere in the file must
//! not stand in the way of a freeze.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use twinsign_client::config::{Tls, anchor, parse_toml, read_text};
use twinsign_core::api::Name;

use super::Overrides;

#[derive(Deserialize)]
pub struct Endpoint {
    pub name: Name,
    pub listen: SocketAddr,
    pub ca: PathBuf,
    pub tls: Tls,
}

impl Endpoint {
    pub fn load(path: &Path, overrides: &Overrides) -> Result<Self> {
        let mut endpoint: Self =
            parse_toml(&read_text(path)?).with_context(|| path.display().to_string())?;
        overrides.apply_to_endpoint(&mut endpoint)?;
        anchor(path, [&mut endpoint.ca, &mut endpoint.tls.certificate, &mut endpoint.tls.key]);
        Ok(endpoint)
    }
}
