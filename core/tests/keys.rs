//! Derived keys and addresses, against outside references.
#![cfg(test)]

use bip32::{ChildNumber, Prefix, XPub};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use twinsign_core::api::{HashFunction, Item};
use twinsign_core::key::{KeyInfo, KeyKind, KeySpec, KeyState, Origin, Path, PublicKey, Signature};

fn key_of(private_key: u64, kind: KeyKind) -> KeyInfo {
    let mut bytes = [0; 32];
    bytes[24..].copy_from_slice(&private_key.to_be_bytes());
    let public_key = secp256k1::SecretKey::from_secret_bytes(bytes).unwrap().public_key();
    KeyInfo {
        id: [0; 16],
        name: "key".parse().unwrap(),
        spec: KeySpec { kind, ..KeySpec::default() },
        parties: Vec::new(),
        public_key: PublicKey(public_key.serialize()),
        chain_code: [7; 32],
        epoch: Default::default(),
        origin: Origin::Generated,
        state: KeyState::Enabled,
        state_version: 1,
    }
}

#[test]
fn derived_keys_and_xpubs_agree_with_the_bip32_crate() {
    let key = key_of(42, KeyKind::Hashes);
    let root: XPub = key.derive(&Path::default()).unwrap().xpub().unwrap().parse().unwrap();
    assert_eq!((root.to_bytes(), root.attrs().chain_code), (key.public_key.0, key.chain_code));

    let mut rng = StdRng::seed_from_u64(1);
    let mut items = Vec::new();
    let mut expected = Vec::new();
    for _ in 0..100 {
        // Few choices, so that neighbouring paths share prefixes.
        let steps: Vec<u32> = (0..rng.random_range(0..5))
            .map(|_| [0, 1, (1 << 31) - 1][rng.random_range(0..3)])
            .collect();
        let child = |key: XPub, &step| key.derive_child(ChildNumber(step)).unwrap();
        expected.push(steps.iter().fold(root.clone(), child));
        let path: String = steps.iter().map(|step| format!("/{step}")).collect();
        items.push(Item::hash([0; 32]).at(format!("m{path}").parse().unwrap()));
    }
    for (target, theirs) in key.targets(&items).unwrap().iter().zip(expected) {
        assert_eq!(target.key().public_key().0, theirs.to_bytes());
        assert_eq!(target.key().xpub().unwrap(), theirs.to_string(Prefix::XPUB));
    }
}

#[test]
fn ethereum_addresses_survive_leading_zeros_in_x_and_y() {
    // The addresses are eth-keys' results for these private keys.
    for (private_key, address) in [
        (1, "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf"),
        (153, "0x2798ba84D7830c5F60D750f37f87D93277106905"),
        (122, "0x872917cEC8992487651Ee633DBA73bd3A9dcA309"),
    ] {
        let root = key_of(private_key, KeyKind::Hashes).derive(&Path::default()).unwrap();
        assert_eq!(root.ethereum_address().unwrap(), address);
    }
    assert_eq!(key_of(153, KeyKind::Hashes).public_key.0[1], 0);
}

#[test]
fn a_messages_key_takes_no_raw_hash_and_no_path_and_has_no_xpub() {
    let key = key_of(1, KeyKind::Messages);
    let message = Item::message(HashFunction::Sha256, "hello");
    let refusal = |item| key.targets(&[message.clone(), item]).unwrap_err().to_string();
    assert!(refusal(Item::hash([1; 32])).contains("no raw hashes"));
    assert!(refusal(message.clone().at("m/0".parse().unwrap())).contains("no derived keys"));
    assert_eq!(key.derive(&Path::default()).unwrap().xpub(), None);
}

#[test]
fn a_signature_verifies_only_with_its_key_its_recovery_id_and_a_low_s() {
    let (key, other) = (key_of(7, KeyKind::Hashes), key_of(8, KeyKind::Hashes));
    let secret =
        secp256k1::SecretKey::from_secret_bytes(std::array::from_fn(|at| 7 * u8::from(at == 31)));
    let compact =
        secret.unwrap().sign_ecdsa(secp256k1::Message::from_digest([1; 32])).serialize_compact();
    let verifies = |key: &KeyInfo, signature: &Signature| {
        key.public_key.verifies(key.spec.scheme.curve, &[1; 32], signature)
    };
    let mut valid = Signature::candidates(&compact).unwrap().to_vec();
    valid.retain(|signature| verifies(&key, signature));
    let [valid] = valid[..] else { panic!("{valid:?}") };

    let high_s =
        secp256k1::SecretKey::from_secret_bytes(valid.s).unwrap().negate().to_secret_bytes();
    assert!(!verifies(&key, &Signature { s: high_s, recovery_id: valid.recovery_id ^ 1, ..valid }));
    assert!(!verifies(&other, &valid));
}

#[test]
fn a_public_key_with_a_wrong_tag_has_no_children() {
    let mut key = key_of(7, KeyKind::Hashes);
    key.public_key.0[0] = 4;
    assert!(key.derive(&"m/0".parse().unwrap()).is_err());
}

/// SLIP-10's vector for a derivation that has to be tried again: from m/28578H to its child 33941.
#[test]
fn p256_derivation_follows_slip_10_where_the_first_try_is_out_of_range() {
    let bytes = |text| hex::decode(text).unwrap();
    let mut key = key_of(1, KeyKind::Hashes);
    key.spec.scheme.curve = "p256".parse().unwrap();
    key.public_key.0.copy_from_slice(&bytes(
        "02519b5554a4872e8c9c1c847115363051ec43e93400e030ba3c36b52a3e70a5b7",
    ));
    key.chain_code.copy_from_slice(&bytes(
        "e94c8ebe30c2250a14713212f6449b20f3329105ea15b652ca5bdfc68f6c65c2",
    ));
    let child = key.derive(&"m/33941".parse().unwrap()).unwrap();
    assert_eq!(
        child.public_key().0[..],
        bytes("0235bfee614c0d5b2cae260000bb1d0d84b270099ad790022c1ae0b2e782efe120")
    );
    assert_eq!(
        child.chain_code().unwrap()[..],
        bytes("9e87fe95031f14736774cd82f25fd885065cb7c358c1edf813c72af535e83071")
    );

    // Such a key is no point, and trying again would never end.
    key.public_key.0 = [0xff; 33];
    assert!(key.derive(&"m/1".parse().unwrap()).is_err());
}
