//! Who may call the gateway, kept up to date with its files.

use std::path::Path;
use std::time::Duration;

use super::kms::Kms;
use crate::config::Config;
use crate::files::Snapshot;
use crate::transport::{Authority, Credentials, Gate};
use crate::{Error, Name};

/// The gateway's certificate, which is the client's own, and its callers.
pub(super) struct Access {
    pub credentials: Result<Credentials, Error>,
    pub callers: Vec<(Authority, Name)>,
    pub read: Snapshot,
}

impl Access {
    pub fn load(config_file: &Path) -> Result<Self, Error> {
        let read = Snapshot::default().with([config_file]);
        let config = Config::load(config_file)?;
        let missing = || Error::in_file(config_file, "there is no [gateway] section");
        let gateway = config.gateway.as_ref().ok_or_else(missing)?;
        let read = read.with([&config.tls.certificate, &config.tls.key, &gateway.callers_ca]);
        let caller = |name: &Name| Ok((Authority::load(&gateway.callers_ca, name)?, name.clone()));
        let callers = gateway.callers.iter().map(caller).collect::<Result<_, Error>>()?;
        let credentials = config.own_certificates().map(|(_, credentials)| credentials);
        Ok(Self { credentials, callers, read })
    }
}

pub(super) async fn follow_config(
    gate: &Gate<Name>,
    kms: Option<&Kms>,
    config_file: &Path,
    mut credentials: Credentials,
    mut read: Snapshot,
) {
    let mut last_problem = None;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if read.is_current() {
            continue;
        }
        let applied = Access::load(config_file).and_then(|access| {
            // A bad renewal neither takes the gateway down nor holds back a revocation.
            let renewed = access.credentials.map(|new| credentials = new);
            gate.update(&credentials, access.callers)?;
            kms.map(|kms| kms.renew(&credentials)).transpose()?;
            read = access.read;
            renewed
        });
        let problem = applied.err().map(|problem| problem.to_string());
        match &problem {
            None => tracing::info!("reloaded the certificate and the callers"),
            Some(reason) if problem != last_problem => tracing::error!(reason, "cannot reload"),
            Some(_) => {}
        }
        last_problem = problem;
    }
}
