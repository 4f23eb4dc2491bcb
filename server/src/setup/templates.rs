//! The config files that `init` writes. Their comments are the first manual that an operator reads.

use twinsign_client::encryption::Recipient;

use super::member::Card;
use super::{CLIENT, PARTIES, Plan};

pub fn daemon(
    plan: &Plan,
    deployment: &str,
    index: usize,
    peer: &Card,
    client: &Card,
    recipient: &Recipient,
) -> String {
    let (name, peer_name) = (PARTIES[index], PARTIES[1 - index]);
    let (listen, peer_key, client_key) =
        (plan.listen(index), peer.identity_key, client.identity_key);
    let witness = if cfg!(target_os = "linux") && !plan.throwaway { "" } else { "# " };
    let peer_address = match index {
        0 => format!(
            "# With the peer's address, this daemon takes clients' requests.\naddress = \"{}\"",
            plan.address(1)
        ),
        _ => "# Without the peer's address, this daemon only co-signs.".into(),
    };
    format!(
        r#"# Party {name} of a twinsign pair. Relative paths start at this file's folder.
deployment = "{deployment}"
name = "{name}"
listen = "{listen}"

identity = "identity.pem"
# Opens this party's share of an imported key.
encryption_key = "encryption.key"
# Seals the database. The backups below do not need it.
master_key = "master.key"
# Whoever holds a certificate from this CA may administer this daemon.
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
dir = "../backups/{name}/{deployment}"
# An age public key. Keep its identity offline.
recipient = "{recipient}"

[tls]
certificate = "tls.pem"
key = "tls.key"

# Presignatures for each key: `min` when it is idle, up to `max` when it is busy.
[pool]
min = 16
max = 4096

[[peers]]
name = "{peer_name}"
{peer_address}
identity_key = "{peer_key}"
ca = "{peer_name}-ca.pem"

# A client needs a grant at both parties.
[[clients]]
name = "{CLIENT}"
identity_key = "{client_key}"
ca = "{CLIENT}-ca.pem"
# A key is a name, a prefix such as "hot-*", or "*".
grants = [{{ keys = ["*"], operations = ["create", "import", "sign", "refresh", "retire", "audit"] }}]
"#
    )
}

pub fn client(
    plan: &Plan,
    deployment: &str,
    parties: &[Card; 2],
    encryption_keys: &[Recipient],
) -> String {
    let party = |index: usize| {
        let encryption_key = &encryption_keys[index];
        let (name, address, key) =
            (PARTIES[index], plan.address(index), parties[index].identity_key);
        format!(
            r#"[[parties]]
name = "{name}"
address = "{address}"
identity_key = "{key}"
ca = "{name}-ca.pem"
encryption_key = "{encryption_key}"
"#
        )
    };
    let (p1, p2, gateway_port) = (party(0), party(1), plan.gateway_port);
    format!(
        r#"# A client of a twinsign pair. Relative paths start at this file's folder.
deployment = "{deployment}"
# Approves requests: whoever holds it can sign.
identity = "identity.pem"

[tls]
certificate = "tls.pem"
key = "tls.key"

# The first party gets the requests. Both must vouch for every key.
{p1}
{p2}
# For `twinsign gateway`. Its callers' credentials are in gateway-caller/.
[gateway]
listen = "127.0.0.1:{gateway_port}"
callers_ca = "gateway-caller/ca.pem"
"#
    )
}
