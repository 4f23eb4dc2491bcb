//! The config file that `init` writes. Its comments are the first manual that an operator reads.

use twinsign_client::encryption::Recipient;
use twinsign_client::enrol::UNPAIRED;

use super::NewParty;

const METRICS_PORT_OFFSET: u16 = 10;

pub fn config(party: &NewParty, id: &str, recipient: &Recipient) -> String {
    let (name, listen) = (&party.name, party.listen());
    let address = toml_edit::Value::from(party.address.to_string());
    let metrics_port = listen.port().saturating_add(METRICS_PORT_OFFSET);
    let only_if = |is_on| if is_on { "" } else { "# " };
    let (metrics, witness) =
        (only_if(party.has_metrics), only_if(cfg!(target_os = "linux") && !party.throwaway));
    format!(
        r#"# Party {name} of a twinsign deployment. Relative paths start at this file's folder.
deployment = "{UNPAIRED}"
name = "{name}"
listen = "{listen}"
# Where the peers and the clients reach this daemon. It goes on its card and its certificate.
public_address = {address}

identity = "identity.pem"
# Opens this party's share of an imported key.
encryption_key = "encryption.key"
# Seals the database. The backups below do not need it.
master_key = "master.key"
# Issued the certificate below. Whoever holds one from it for that name may administer this daemon.
ca = "ca.pem"

data_dir = "data"
# Keeps freezes and key states through a restore of data_dir. Never restore it.
guard_dir = "guard"
# Memory-backed, and never backed up. Without it, each restart drops the presignatures.
{witness}witness_dir = "/dev/shm"

# For this long, a request id gives the same answer again.
retry_window_hours = 24
# How long a key waits before it can be deleted: seven days.
deletion_wait_seconds = 604800

# Each share is written here before it is used. Put it on another disk, and copy it off this host.
[backup]
dir = "../backups/{name}/{id}"
# An age public key. Keep its identity offline.
recipient = "{recipient}"

# Presignatures for each key: `min` when it is idle, up to `max` when it is busy.
[pool]
min = 16
max = 4096

# /metrics, /livez and /readyz, over plain HTTP with no authentication.
{metrics}[metrics]
{metrics}listen = "127.0.0.1:{metrics_port}"

# Changes to certificates and clients take effect within a second. The rest takes a restart.
[tls]
certificate = "tls.pem"
key = "tls.key"
"#
    )
}
