//! The test vector of `docs/api.md`, which Python's `cryptography` made.
#![cfg(test)]

use twinsign_core::api::{Approval, HashFunction, IdentityKey, Item, SignRequest, parse_hex};

const DOC: &str = include_str!("../../docs/api.md");

fn documented(label: &str) -> &str {
    DOC.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim()
}

#[test]
fn the_documented_approval_is_accepted_and_is_over_the_documented_bytes() {
    let items = vec![
        Item::hash([0xab; 32]).at("m/0/7".parse().unwrap()),
        Item::message(HashFunction::Sha256, "hello"),
    ];
    let request = SignRequest::new("order-42".parse().unwrap(), "treasury".parse().unwrap(), items);
    let client: IdentityKey = documented("client_key ").parse().unwrap();
    let signature = parse_hex("signature", documented("signature  ")).unwrap();
    let approval = Approval { client: *client.as_bytes(), expires_at: 1_800_000_000, signature };
    approval
        .check(&client, &"example".parse().unwrap(), &request.unwrap().terms(), 1_800_000_000)
        .unwrap();

    let digits: String = DOC
        .lines()
        .filter(|line| line.starts_with("000000"))
        .flat_map(|line| line.split(' '))
        .collect();
    let key = ed25519_dalek::VerifyingKey::from_bytes(client.as_bytes()).unwrap();
    key.verify_strict(&hex::decode(digits).unwrap(), &signature.into()).unwrap();
}
