//! Approvals and receipts hold for exactly what was signed.
#![cfg(test)]

use rand::SeedableRng;
use rand::rngs::StdRng;
use twinsign_core::api::*;
use twinsign_core::key::{Epoch, KeyInfo, KeyKind, KeySpec, KeyState, Origin, PublicKey};

const NOW: u64 = 1_800_000_000;

fn identity(seed: u64) -> Identity {
    Identity::generate(&mut StdRng::seed_from_u64(seed))
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn request(id: &str, key: &str, items: &[Item]) -> Terms {
    SignRequest::new(id.parse().unwrap(), name(key), items.to_vec()).unwrap().terms()
}

#[test]
fn an_approval_covers_every_field_of_a_signing_request() {
    let (client, deployment) = (identity(1), name("prod"));
    let hash = Item::hash([1; 32]);
    let message = Item::message(HashFunction::Sha256, [1; 32]);
    let items = [hash.clone(), message.clone()];
    let approved = request("id", "key", &items);
    let approval = Approval::new(&client, &deployment, &approved, NOW);
    assert!(approval.check(&client.public(), &deployment, &approved, NOW).is_ok());

    for altered in [
        request("other", "key", &items),
        request("id", "other", &items),
        request("idk", "ey", &items),
        request("id", "key", &items[..1]),
        request("id", "key", &[message.clone(), hash.clone()]),
        request("id", "key", &[hash.clone(), hash.clone()]),
        request("id", "key", &[Item::hash([2; 32]), message.clone()]),
        request("id", "key", &[hash.clone().at("m/0".parse().unwrap()), message.clone()]),
        request("id", "key", &[hash.clone(), Item::message(HashFunction::Sha256d, [1; 32])]),
        request("id", "key", &[hash.clone(), Item::message(HashFunction::Sha256, [2; 32])]),
    ] {
        let result = approval.check(&client.public(), &deployment, &altered, NOW);
        assert_eq!(result, Err(ApprovalError::Signature), "{altered:?}");
    }
    let extended = Approval { expires_at: NOW + 1, ..approval.clone() };
    for result in [
        approval.check(&client.public(), &name("test"), &approved, NOW),
        approval.check(&identity(2).public(), &deployment, &approved, NOW),
        extended.check(&client.public(), &deployment, &approved, NOW),
    ] {
        assert_eq!(result, Err(ApprovalError::Signature));
    }
}

#[test]
fn an_approval_covers_every_parameter_of_a_change() {
    let (client, deployment, spec) = (identity(1), name("prod"), KeySpec::default());
    let share = |party, point| PublicShare { party: name(party), point: PublicKey([point; 33]) };
    let import = |key, chain_code, second| Action::ImportKey {
        spec,
        import: ImportTerms {
            public_key: PublicKey([key; 33]),
            chain_code: [chain_code; 32],
            shares: vec![share("p1", 1), second],
        },
    };
    let create = |spec, parties: &[&str]| Action::CreateKey {
        spec,
        parties: parties.iter().copied().map(name).collect(),
    };
    let newcomer =
        |(party, seed)| Newcomer { party: name(party), identity_key: identity(seed).public() };
    let refresh = |epoch, lost: Option<_>| Action::RefreshKey {
        from_epoch: Epoch([epoch; 16]),
        newcomers: Vec::from_iter(lost.map(newcomer)),
    };
    let actions = [
        create(spec, &[]),
        create(KeySpec { kind: KeyKind::Messages, ..spec }, &[]),
        create(spec, &["p1", "p2"]),
        create(spec, &["p1", "p3"]),
        import(0, 0, share("p2", 2)),
        import(1, 0, share("p2", 2)),
        import(0, 1, share("p2", 2)),
        import(0, 0, share("p3", 2)),
        import(0, 0, share("p2", 3)),
        refresh(0, None),
        refresh(1, None),
        refresh(0, Some(("p2", 2))),
        refresh(0, Some(("p3", 2))),
        refresh(0, Some(("p2", 3))),
        Action::SetKeyState { state: KeyState::Disabled, state_version: 2 },
        Action::SetKeyState { state: KeyState::Disabled, state_version: 3 },
        Action::SetKeyState { state: KeyState::Enabled, state_version: 2 },
    ];
    let all =
        actions.map(|action| Terms { request_id: "id".parse().unwrap(), key: name("key"), action });
    for approved in &all {
        let approval = Approval::new(&client, &deployment, approved, NOW);
        for shown in &all {
            assert_eq!(
                approval.check(&client.public(), &deployment, shown, NOW).is_ok(),
                shown == approved
            );
        }
    }
}

#[test]
fn an_approval_lives_an_hour_at_most_and_renewing_it_keeps_the_fingerprint() {
    let (client, deployment) = (identity(1), name("prod"));
    let request = request("id", "key", &[Item::hash([1; 32])]);
    let check = |expires_at| {
        let approval = Approval::new(&client, &deployment, &request, expires_at);
        approval.check(&client.public(), &deployment, &request, NOW)
    };
    assert_eq!(check(NOW).unwrap(), check(NOW + 3600).unwrap());
    assert_eq!(check(NOW - 1), Err(ApprovalError::Expired(1)));
    assert_eq!(check(NOW + 3601), Err(ApprovalError::TooLong(3601)));
}

#[test]
fn requests_past_their_limits_are_refused() {
    let new = |items| SignRequest::new("id".parse().unwrap(), name("key"), items);
    let half = Item::message(HashFunction::Sha256, vec![0; 1 << 19]);
    assert!(new(vec![Item::hash([0; 32]); 1024]).is_ok());
    assert!(new(vec![half.clone(); 2]).is_ok());
    assert!(new(vec![]).is_err());
    assert!(new(vec![Item::hash([0; 32]); 1025]).is_err());
    assert!(new(vec![half.clone(), half, Item::message(HashFunction::Sha256, [0])]).is_err());
}

#[test]
fn names_and_request_ids_are_plain_text() {
    assert!("a".repeat(64).parse::<Name>().is_ok());
    for bad in ["", "-a", "../a", "a b", "a\n", "é", "a*", &"a".repeat(65)] {
        assert!(!bad.parse::<Name>().unwrap_err().to_string().contains('\n'));
    }
    assert!("order:7/a".parse::<RequestId>().is_ok());
    for bad in ["", "a b", "a\n", "é", &"a".repeat(129)] {
        assert!(!bad.parse::<RequestId>().unwrap_err().to_string().contains('\n'));
    }
}

#[test]
fn an_identity_survives_its_pem_form() {
    let pem = identity(1).to_pem().unwrap();
    assert_eq!(Identity::from_pem(&pem).unwrap().public(), identity(1).public());
    let windows = Identity::from_pem(&pem.replace('\n', "\r\n")).unwrap();
    assert_eq!(windows.public(), identity(1).public());
    assert!(format!("01{}", "00".repeat(31)).parse::<IdentityKey>().is_err());
}

fn key() -> KeyInfo {
    KeyInfo {
        id: [1; 16],
        name: name("key"),
        spec: KeySpec::default(),
        parties: vec![name("p1"), name("p2")],
        public_key: PublicKey([2; 33]),
        chain_code: [3; 32],
        epoch: Default::default(),
        origin: Origin::Generated,
        state: KeyState::Enabled,
        state_version: 1,
    }
}

/// Signs `signed` as the parties given, and checks the result as receipts for `shown`.
fn check(
    signers: &[(&str, u64)],
    signed: (&KeyInfo, u8),
    shown: (&KeyInfo, u8),
) -> Result<(), ReceiptError> {
    let deployment = &name("prod");
    let statement =
        Statement { deployment, nonce: &[signed.1; 32], keys: std::slice::from_ref(signed.0) };
    let sign = |&(party, seed): &(&str, u64)| statement.sign(&name(party), &identity(seed));
    let receipts: Vec<_> = signers.iter().map(sign).collect();
    let pinned = [(name("p1"), identity(1).public()), (name("p2"), identity(2).public())];
    Statement { deployment, nonce: &[shown.1; 32], keys: std::slice::from_ref(shown.0) }
        .check(&receipts, &pinned)
        .map(drop)
}

#[test]
fn one_party_cannot_vouch_for_a_key_alone() {
    let same = |signers, key: &KeyInfo| check(signers, (key, 0), (key, 0));
    assert_eq!(same(&[("p1", 1), ("p2", 2)], &key()), Ok(()));
    for signers in [&[("p1", 1)][..], &[("p1", 1), ("p1", 1)], &[("p1", 1), ("p2", 1)]] {
        assert_eq!(same(signers, &key()), Err(ReceiptError::NotVouched(name("p2"))));
    }
    let with = |parties: &[&str]| KeyInfo {
        parties: parties.iter().copied().map(name).collect(),
        ..key()
    };
    for parties in [&[][..], &["p1"], &["p1", "p1"]] {
        let result = same(&[("p1", 1)], &with(parties));
        assert_eq!(result, Err(ReceiptError::TooFewParties(name("key"))));
    }
    let result = same(&[("p1", 1), ("p3", 1)], &with(&["p1", "p3"]));
    assert_eq!(result, Err(ReceiptError::UnknownParty(name("p3"))));
}

#[test]
fn a_receipt_is_good_for_one_nonce_and_the_same_details() {
    let both = [("p1", 1), ("p2", 2)];
    assert!(check(&both, (&key(), 0), (&key(), 1)).is_err());
    for altered in [
        KeyInfo { id: [9; 16], ..key() },
        KeyInfo { name: name("other"), ..key() },
        KeyInfo { spec: KeySpec { kind: KeyKind::Messages, ..KeySpec::default() }, ..key() },
        KeyInfo { public_key: PublicKey([3; 33]), ..key() },
        KeyInfo { chain_code: [9; 32], ..key() },
        KeyInfo { epoch: Epoch([9; 16]), ..key() },
        KeyInfo { state: KeyState::Disabled, ..key() },
        KeyInfo { origin: Origin::Imported, ..key() },
        KeyInfo { state_version: 2, ..key() },
    ] {
        assert!(check(&both, (&key(), 0), (&altered, 0)).is_err(), "{altered:?}");
    }
}

#[test]
fn any_two_parties_of_each_key_on_a_page_will_do() {
    let among = |parties: &[&str]| KeyInfo {
        parties: parties.iter().copied().map(name).collect(),
        ..key()
    };
    let (deployment, keys) =
        (name("prod"), [among(&["p1", "p2", "p3"]), among(&["p1", "p3", "p4"])]);
    let pinned = [1, 2, 3, 4].map(|seed| (name(&format!("p{seed}")), identity(seed).public()));
    let check = |signers: &[u64]| {
        // Each party sees only the keys that it holds.
        let sign = |&seed: &u64| {
            let party = name(&format!("p{seed}"));
            let held: Vec<_> =
                keys.iter().filter(|key| key.parties.contains(&party)).cloned().collect();
            Statement { deployment: &deployment, nonce: &[0; 32], keys: &held }
                .sign(&party, &identity(seed))
        };
        let receipts: Vec<_> = signers.iter().map(sign).collect();
        Statement { deployment: &deployment, nonce: &[0; 32], keys: &keys }
            .check(&receipts, &pinned)
    };
    assert_eq!(check(&[1, 3]), Ok(vec![name("p1"), name("p3")]));
    assert!(check(&[2, 3, 4]).is_ok() && check(&[1, 2, 4]).is_ok());
    assert!(check(&[1, 2]).is_err() && check(&[3, 4]).is_err() && check(&[2, 4]).is_err());
}
