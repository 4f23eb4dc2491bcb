//! What the CLI does with no daemon. The server's tests run it against a pair.
#![cfg(test)]

use std::process::{Command, Output};

fn twinsign(args: &[&str]) -> Output {
    let dir = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_twinsign"));
    command.current_dir(&dir).env_remove("TWINSIGN_CONFIG").args(args).output().unwrap()
}

#[test]
fn a_missing_config_says_how_to_get_one() {
    let output = twinsign(&["status"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("twinsignd init --local"));
}

#[test]
fn a_signature_by_another_library_verifies_with_no_config() {
    let key = secp256k1::SecretKey::from_secret_bytes([3; 32]).unwrap();
    let signature = key.sign_ecdsa(secp256k1::Message::from_digest([9; 32]));
    let (public_key, der) =
        (hex::encode(key.public_key().serialize()), hex::encode(signature.serialize_der()));
    let verify = |hash: [u8; 32]| {
        twinsign(&["verify", &public_key, &hex::encode(hash), "--signature", &der])
    };
    assert!(verify([9; 32]).status.success());
    assert_eq!(verify([8; 32]).status.code(), Some(1));
}
