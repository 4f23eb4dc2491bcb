use std::collections::HashSet;

use bip32::{ChildNumber, XPub};
use tokio::task::JoinSet;
use twinsign_client::{HashFunction, Item, KeyKind, Path, Signed, new_request_id};
use twinsign_proto::v1;

use crate::harness::*;

#[tokio::test]
async fn a_full_batch_with_mixed_paths_verifies_under_independently_derived_keys() {
    let pair = Pair::start().await;
    let key = pair.create("wallet", KeyKind::Hashes).await;
    let root: XPub = key.derive(&Path::default()).unwrap().xpub().unwrap().parse().unwrap();

    let paths: Vec<Vec<u32>> =
        (0..1024).map(|index| [index % 3, index][..index as usize % 3].into()).collect();
    let item = |steps: &Vec<u32>| {
        let path: String = steps.iter().map(|step| format!("/{step}")).collect();
        Item::hash(rand::random()).at(format!("m{path}").parse().unwrap())
    };
    let items: Vec<_> = paths.iter().map(item).collect();
    let signed =
        pair.client().sign_batch(&key.name, items.clone(), new_request_id()).await.unwrap();

    assert_eq!(signed.iter().map(|each| each.signature.r).collect::<HashSet<_>>().len(), 1024);
    for ((steps, item), signed) in paths.iter().zip(items).zip(signed) {
        let child = steps
            .iter()
            .fold(root.clone(), |key, &step| key.derive_child(ChildNumber(step)).unwrap());
        assert_eq!(signed.digest, item.payload.digest());
        assert_verifies(&child.to_bytes(), &signed);
    }
}

#[tokio::test]
async fn both_kinds_of_key_sign_messages_with_each_hash_function() {
    let (pair, tap) = Pair::tapped().await;
    for kind in [KeyKind::Hashes, KeyKind::Messages] {
        let key = pair.create(kind.as_str(), kind).await;
        if kind == KeyKind::Messages {
            tap.set(|passing| match passing {
                Passing::Answer(question, answer) => {
                    question.message.is_empty() && answer.message.len() == 32
                }
                _ => true,
            });
        }
        for function in [HashFunction::Sha256, HashFunction::Sha256d, HashFunction::Keccak256] {
            for message in [vec![], vec![7; 1 << 20]] {
                let item = Item::message(function, message.clone());
                let signed =
                    pair.impatient_client().sign(&key.name, item, new_request_id()).await.unwrap();
                assert_eq!(signed.digest, function.digest(&message));
                assert_verifies(&key.public_key.0, &signed);
            }
        }
    }
}

#[tokio::test]
async fn the_single_sign_call_gives_every_form_even_for_a_hash_above_the_order() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    for digest in [[0; 32], secp256k1::constants::CURVE_ORDER, [0xff; 32]] {
        let v1::BatchSignRequest { key_name, mut items, request_id, approval } =
            pair.approved("key", vec![Item::hash(digest)], 60);
        let request = v1::SignRequest { key_name, item: items.pop(), request_id, approval };
        let reply =
            pair.stub(&pair.p1).sign(request).await.unwrap().into_inner().signature.unwrap();
        assert_eq!(reply.digest, digest);
        assert_eq!(reply.compact, [&reply.r[..], &reply.s].concat());
        let theirs = secp256k1::ecdsa::Signature::from_compact(&reply.compact).unwrap();
        assert_eq!(reply.der, theirs.serialize_der().to_vec());
        assert_verifies(
            &key.public_key.0,
            &Signed { digest, signature: reply.try_into().unwrap() },
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_callers_at_once_drain_the_pool_and_all_succeed_at_the_first_try() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let mut callers = JoinSet::new();
    for _ in 0..200 {
        let client = pair.impatient_client();
        callers.spawn(async move {
            let first = client.sign_batch(&name("key"), hashes(1), new_request_id()).await.unwrap();
            [first, client.sign_batch(&name("key"), hashes(2), new_request_id()).await.unwrap()]
                .concat()
        });
    }
    let signed = callers.join_all().await.concat();
    signed.iter().for_each(|each| assert_verifies(&key.public_key.0, each));
    assert_eq!(signed.iter().map(|each| each.signature.r).collect::<HashSet<_>>().len(), 600);
}
