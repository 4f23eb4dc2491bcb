//! How a party or a client makes its own keys, and pins those of the others. Only cards travel, and
//! they hold nothing secret.

mod card;
mod certificates;
mod editor;
mod new_client;
mod parties;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use twinsign_core::api::{Identity, Name};

pub use self::card::{Card, Fingerprint, PartyDetails};
pub use self::certificates::{CERTIFICATE_DAYS, Certificates};
pub use self::editor::Editor;
pub use self::new_client::{GATEWAY_CALLER, card_of, create_client, pin_parties, renew_client};
pub use self::parties::{PartyCards, Pinning};
use crate::files::{ensure_private_dir, write_new};

/// The deployment of a config that has not been paired.
pub const UNPAIRED: &str = "unpaired";

/// Writes `identity.pem`, a CA and a certificate into `dir`.
pub fn create_member(dir: &Path, name: &Name, host: &str) -> Result<()> {
    crate::transport::dns_name(name)?;
    ensure_unused(dir)?;
    ensure_private_dir(dir)?;
    write_new(&dir.join("identity.pem"), Identity::generate(&mut UnwrapErr(SysRng)).to_pem()?)?;
    Certificates::in_folder(dir, name, host).create()
}

/// Empty folders inside it are fine: they may be mount points.
pub fn ensure_unused(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir).into_iter().flatten() {
        let path = entry?.path();
        ensure!(
            fs::read_dir(&path).is_ok_and(|mut inside| inside.next().is_none()),
            "{} exists, and init never replaces anything, because keys may depend on it; choose an empty folder",
            path.display()
        );
    }
    Ok(())
}
