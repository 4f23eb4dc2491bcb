//! Everything that people type: names, paths, hex, scopes, signatures and lists of hashes.

#[path = "../../../client/src/bin/twinsign/hash_list.rs"]
mod hash_list;

use std::fmt::{Debug, Display};
use std::str::FromStr;

use hash_list::{HashList, Line};
use twinsign_core::Invalid;
use twinsign_core::api::{HashFunction, IdentityKey, Name, RequestId, Scope, parse_hex};
use twinsign_core::key::{KeyKind, Path, Signature};

pub fn check(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    round_trips::<Name>(&text);
    round_trips::<RequestId>(&text);
    round_trips::<Path>(&text);
    round_trips::<IdentityKey>(&text);
    round_trips::<KeyKind>(&text);
    round_trips::<HashFunction>(&text);
    round_trips::<Scope>(&text);

    let lower = text.to_ascii_lowercase();
    match parse_hex::<32>("it", &text) {
        Ok(bytes) => assert!(lower.contains(&hex::encode(bytes))),
        Err(cause) => assert_plain(&cause),
    }
    if let Ok([signature, ..]) = Signature::candidates(data) {
        assert_eq!(Signature::candidates(&signature.compact()).unwrap()[0], signature);
    }
    // No hash is made up, and no header comes after one.
    let mut seen_hash = false;
    for line in HashList::new(data).map_while(Result::ok) {
        match line {
            Line::Hash((hash, _)) => {
                assert!(lower.contains(&hex::encode(hash)));
                seen_hash = true;
            }
            Line::Header(number) => assert!(!seen_hash && number > 0),
        }
    }
}

fn round_trips<T: FromStr<Err = Invalid> + Display + Debug + PartialEq>(text: &str) {
    match text.parse::<T>() {
        Ok(value) => assert_eq!(value.to_string().parse(), Ok(value)),
        Err(cause) => assert_plain(&cause),
    }
}

/// An error may go to a log or a terminal.
pub(crate) fn assert_plain(cause: &Invalid) {
    let message = cause.to_string();
    assert!(message.len() < 4000 && !message.contains(char::is_control), "{message:?}");
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (hash, key) = ("aB".repeat(32), crate::identity(1).public().to_string());
    let list = format!("\u{feff}hash\r\n\n\"0x{hash}\",\r# note\n{hash}");
    let der = Signature { r: [0x80; 32], s: [1; 32], recovery_id: 0 }.der();
    let texts = ["m/0/2147483647", "key.hot-1", "keccak256", &hash, &key, &list];
    texts.map(Vec::from).into_iter().chain([der]).collect()
}
