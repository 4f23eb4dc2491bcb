//! Reading and writing whole keys. The Python tests cover PEM against OpenSSL.
#![cfg(test)]

use twinsign_core::key::{KeyFormat, KeyInfo, KeySpec, KeyState, Origin, Path, PrivateKey};

// The private key 1, as every Bitcoin wallet writes it.
const WIF: &str = "KwDiBf89QgGbjEhKnhXJuH7LrciVrZi3qYjgd9M7rFU73sVHnoWn";
const UNCOMPRESSED_WIF: &str = "5HpHagT65TZzG1PH3CSu63k8DbpvD8s5ip4nEB3kEsreAnchuDf";

fn parse(text: &str) -> Result<PrivateKey, twinsign_core::Invalid> {
    PrivateKey::parse(text, KeySpec::default().scheme.curve)
}

fn export(key: &PrivateKey, format: KeyFormat) -> String {
    let info = KeyInfo {
        id: [0; 16],
        name: "key".parse().unwrap(),
        spec: KeySpec::default(),
        parties: Vec::new(),
        public_key: key.public_key(),
        chain_code: [7; 32],
        epoch: Default::default(),
        origin: Origin::Imported,
        state: KeyState::Enabled,
        state_version: 1,
    };
    key.export(&info.derive(&Path::default()).unwrap(), format).unwrap().to_string()
}

#[test]
fn every_form_gives_the_same_key_however_it_was_saved() {
    let one = parse(WIF).unwrap();
    assert_eq!(export(&one, KeyFormat::Hex), format!("{:064x}", 1));
    assert_eq!(export(&one, KeyFormat::Wif), WIF);
    let written = [KeyFormat::Hex, KeyFormat::Wif, KeyFormat::Xprv, KeyFormat::Pkcs8]
        .map(|format| export(&one, format));
    for text in written.into_iter().chain([UNCOMPRESSED_WIF.into(), format!("0X{:064X}", 1)]) {
        let key = parse(&format!("\u{feff}\r\n{}\r\n\r\n", text.replace('\n', " \r\n "))).unwrap();
        assert_eq!(key.public_key(), one.public_key());
        assert_eq!(key.chain_code, text.starts_with("xprv").then_some([7; 32]));
    }
}

#[test]
fn a_malformed_key_is_named_and_never_repeated() {
    let pem = export(&parse(WIF).unwrap(), KeyFormat::Pkcs8);
    let xpub = bip32::XPrv::new(&[1; 32]).unwrap().public_key().to_string(bip32::Prefix::XPUB);
    for (text, cause) in [
        ("", "this has 0"),
        (&"ab".repeat(31), "this has 62"),
        (&"00".repeat(32), "zero"),
        (&"ff".repeat(32), "not below the order"),
        (&WIF.replace("Kw", "Kx"), "checksum"),
        (&format!("{WIF}\n{WIF}"), "not one private key"),
        (&xpub, "extended public key"),
        (&pem[..100], "no whole private key"),
        (&pem.repeat(2), "more than one"),
        (&pem.replace("PRIVATE", "ENCRYPTED PRIVATE"), "encrypted"),
        (&pem.replace("AgEA", "AgEB"), "damaged"),
    ] {
        let error = parse(text).err().unwrap().to_string();
        assert!(
            error.contains(cause) && !error.contains(text.get(30..40).unwrap_or("#")),
            "{cause}: {error}"
        );
    }
}
