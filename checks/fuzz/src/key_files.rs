//! Private keys that users import, and decrypted backups.

#[path = "../../../server/src/backup/name.rs"]
mod file_name;

use twinsign_core::backup::{Label, ShareBackup};
use twinsign_core::key::{CurveId, KeyFormat, KeyInfo, Path, PrivateKey};

use crate::text::assert_plain;
use crate::{identity, name, protocol};

const CURVE: CurveId = CurveId::Secp256k1;
const FORMATS: [KeyFormat; 4] = [KeyFormat::Hex, KeyFormat::Wif, KeyFormat::Xprv, KeyFormat::Pkcs8];

fn export(key: &PrivateKey, format: KeyFormat) -> String {
    let info = KeyInfo { public_key: key.public_key(), ..protocol::key_info().clone() };
    key.export(&info.derive(&Path::default()).unwrap(), format).unwrap().to_string()
}

pub fn check(data: &[u8]) {
    PrivateKey::parse(&String::from_utf8_lossy(data), CurveId::P256).err().inspect(assert_plain);
    match PrivateKey::parse(&String::from_utf8_lossy(data), CURVE) {
        Ok(key) => {
            let again = PrivateKey::parse(&export(&key, FORMATS[data.len() % 4]), CURVE).unwrap();
            assert_eq!(again.public_key(), key.public_key());
        }
        Err(cause) => assert_plain(&cause),
    }
    if let Some(stem) = file_name::Stem::of(&String::from_utf8_lossy(data)) {
        assert!(file_name::Stem::of(&stem.file_name(data)) == Some(stem));
    }
    // Only the real backup passes.
    match ShareBackup::decode(data) {
        Ok(backup) => assert_eq!(backup.label.key, *protocol::key_info()),
        Err(cause) => assert_plain(&cause),
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (identity, key) = (identity(1), protocol::key_info().clone());
    let label = Label {
        deployment: name("test"),
        party: name("p1"),
        identity_key: identity.public(),
        revision: 1,
        written_at: 1,
        waiting_on: None,
        certificate: Default::default(),
        key,
    };
    let backup =
        ShareBackup::encode(label, Some(protocol::key_share()), &identity).unwrap().to_vec();
    let key = PrivateKey::parse(&"5a".repeat(32), CURVE).unwrap();
    FORMATS
        .map(|format| export(&key, format).into())
        .into_iter()
        .chain([backup, b"key.a.b.00.7.11.22.age".into()])
        .collect()
}
