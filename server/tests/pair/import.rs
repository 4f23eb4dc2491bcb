use tonic::Code;
use twinsign_client::{KeySpec, Origin, PrivateKey, new_request_id};
use twinsign_proto::v1::{self, run_request};

use crate::harness::*;

#[tokio::test]
async fn an_imported_xprv_keeps_its_children_and_is_refreshed() {
    let pair = Pair::start().await;
    let account =
        bip32::XPrv::derive_from_path(&[7; 32], &"m/44'/60'/0'".parse().unwrap()).unwrap();
    let text = format!("\u{feff}{}\r\n", *account.to_string(bip32::Prefix::XPRV));
    let imported = json_lines(&succeeded(
        pair.cli(&["--json", "key", "import", "key", "-"], text.as_bytes()).await,
    ))
    .remove(0);
    assert_eq!(
        (&imported["origin"], &imported["public_key"]),
        (&"imported".into(), &hex::encode(account.public_key().to_bytes()).into())
    );

    let item = hashes(1).remove(0).at("m/9".parse().unwrap());
    let signed = pair.client().sign(&name("key"), item, new_request_id()).await.unwrap();
    assert_verifies(&account.derive_child(9.into()).unwrap().public_key().to_bytes(), &signed);
    for party in ["p1", "p2"] {
        let log = pair.audit(party).await;
        assert_eq!(
            (&log[0]["request"]["operation"], &log[1]["event"]),
            (&"import_key".into(), &"key_refreshed".into())
        );
    }
    pair.json(&["audit", "verify"]).await;
}

#[tokio::test]
async fn a_malformed_key_is_named_without_being_repeated_and_changes_nothing() {
    let pair = Pair::start().await;
    let secret = "c0ffee".repeat(10);
    for (file, text, cause) in
        [("-", &*secret, "this has 60"), (&*secret, "", "cannot open the key's file")]
    {
        let output = pair.cli(&["key", "import", "key", file], text.as_bytes()).await;
        assert_failed(&output, cause);
        assert!(!String::from_utf8_lossy(&output.stderr).contains("c0ffee"));
    }
    assert!(pair.audit("p1").await.is_empty());
}

#[tokio::test]
async fn p1_can_neither_read_nor_replace_the_share_of_p2() {
    let (pair, tap) = Pair::tapped().await;
    let key = PrivateKey::parse(&"11".repeat(32), KeySpec::default().scheme.curve).unwrap();
    let p2_key = pair.client_config().parties[1].encryption_key.clone().unwrap();
    let p1_identity =
        twinsign_client::encryption::Identities::load(&[pair.p1.config().encryption_key]).unwrap();
    let own_share = secp256k1::SecretKey::from_secret_bytes([5; 32]).unwrap();
    let replacement = p2_key.encrypt(&own_share.to_secret_bytes()).unwrap();

    let mut round = 0..;
    tap.set(move |passing| {
        if let Passing::FromP1(
            _,
            v1::RunRequest { frame: Some(run_request::Frame::Keygen(keygen)) },
        ) = passing
        {
            let import = keygen.request.as_mut().unwrap().import.as_mut().unwrap();
            let readable = import
                .shares
                .iter()
                .map(|share| p1_identity.decrypt(&share.encrypted_share).is_ok());
            assert_eq!(readable.collect::<Vec<_>>(), [true, false]);
            match round.next().unwrap() {
                0 => import.shares[1].encrypted_share = replacement.clone(),
                1 => {
                    (import.shares[1].encrypted_share, import.shares[1].public_share) =
                        (replacement.clone(), own_share.public_key().serialize().into())
                }
                2 => import.chain_code[0] ^= 1,
                3 => import.shares[1].encrypted_share.truncate(100),
                _ => {}
            }
        }
        true
    });
    let import = async || {
        pair.client().import_key(&name("key"), KeySpec::default(), &key, new_request_id()).await
    };
    assert_refused(import().await, Code::InvalidArgument, "p2: the share does not match");
    assert_refused(import().await, Code::Unauthenticated, "p2: the approval");
    assert_refused(import().await, Code::Unauthenticated, "p2: the approval");
    assert_refused(import().await, Code::InvalidArgument, "p2: cannot decrypt");

    let imported = import().await.unwrap().info;
    assert_eq!((imported.origin, imported.public_key), (Origin::Imported, key.public_key()));
    pair.sign(&imported, 1).await;
}
