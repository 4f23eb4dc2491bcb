use std::collections::HashSet;

use k256::ecdsa::{RecoveryId, VerifyingKey};
use rand::RngExt;

use super::*;

/// Checks with k256, because P1 has already checked with libsecp256k1.
fn assert_valid(target: &Target, signature: &Signature) {
    let theirs = k256::ecdsa::Signature::from_der(&signature.der()).unwrap();
    assert_eq!(theirs.to_bytes()[..], signature.compact());
    assert_eq!(theirs, theirs.normalize_s());
    let id = RecoveryId::from_byte(signature.recovery_id).unwrap();
    let recovered = VerifyingKey::recover_from_prehash(target.digest(), &theirs, id).unwrap();
    assert_eq!(recovered, VerifyingKey::from_sec1_bytes(&target.key().public_key().0).unwrap());
}

fn sign_and_check(signers: &mut Signers, items: &[Item]) -> Vec<Signature> {
    let signatures = signers.sign(items, &mut honestly).unwrap();
    assert_eq!(signatures.len(), items.len());
    for (target, signature) in signers.targets(items).iter().zip(&signatures) {
        assert_valid(target, signature);
    }
    signatures
}

#[test]
fn both_parties_get_the_same_key_and_epoch() {
    let (p1, p2) = Signers::new(KeyKind::Hashes, 1).keys;
    assert_eq!(p1.info, p2.info);
    assert_eq!(p1.share.epoch(&p1.info), p2.share.epoch(&p2.info));
    let stored = KeyShare::from_bytes(&p1.share.to_bytes()).unwrap();
    assert_eq!(*stored.to_bytes(), *p1.share.to_bytes());
    assert_ne!(*p1.share.to_bytes(), *p2.share.to_bytes());
}

#[test]
fn both_kinds_sign_in_batches_of_every_edge_size() {
    for kind in [KeyKind::Hashes, KeyKind::Messages] {
        let mut signers = Signers::new(kind, 2);
        for count in [1, 2, 3, Batch::MAX_LEN] {
            sign_and_check(&mut signers, &messages(count));
        }
    }
}

#[test]
fn root_and_derived_keys_sign_with_fresh_nonces_and_fixed_width_results() {
    let mut signers = Signers::new(KeyKind::Hashes, 3);
    let mut rng = seeded(3);
    let mut signatures = Vec::new();
    for _ in 0..32 {
        let items: Vec<_> = (0..Batch::MAX_LEN)
            .map(|index| {
                let steps = (0..index % 4).map(|_| format!("/{}", rng.random_range(0..3)));
                let path = format!("m{}", steps.collect::<String>());
                Item::hash(rng.random()).at(path.parse().unwrap())
            })
            .collect();
        signatures.extend(sign_and_check(&mut signers, &items));
    }
    assert!(signatures.iter().any(|signature| signature.r[0] == 0));
    assert!(signatures.iter().any(|signature| signature.s[0] == 0));
    let nonces: HashSet<_> = signatures.iter().map(|signature| signature.r).collect();
    assert_eq!(nonces.len(), signatures.len());
}

#[test]
fn hashes_at_the_edges_of_the_group_order_sign() {
    let order = secp256k1::constants::CURVE_ORDER;
    let items = [[0; 32], order, [0xff; 32]].map(Item::hash);
    sign_and_check(&mut Signers::new(KeyKind::Hashes, 4), &items);
}

#[test]
fn a_messages_key_sends_32_bytes_online() {
    let mut sizes = Vec::new();
    let mut measure = |_, message: Packed| {
        let bytes = message.into_bytes();
        sizes.push(bytes.len());
        bytes
    };
    Signers::new(KeyKind::Messages, 5).sign(&messages(1), &mut measure).unwrap();
    assert_eq!(sizes, [0, 32]);
}

#[test]
fn a_signature_costs_at_most_42_kb() {
    let mut signers = Signers::new(KeyKind::Hashes, 6);
    let mut total = 0;
    let mut measure = |_, message: Packed| {
        let bytes = message.into_bytes();
        total += bytes.len();
        bytes
    };
    signers.presign(Batch::MAX_LEN, &mut measure).unwrap();
    signers.sign(&messages(Batch::MAX_LEN), &mut measure).unwrap();
    assert!(total / Batch::MAX_LEN <= 42_000, "{total}");
}

#[test]
fn batches_have_one_id_at_both_parties_that_never_repeats() {
    let mut signers = Signers::new(KeyKind::Hashes, 7);
    let (first, second) = (signers.presign(1, &mut honestly), signers.presign(1, &mut honestly));
    let (first, second) = (first.unwrap(), second.unwrap());
    assert_eq!(first.0.id, first.1.id);
    assert_ne!(first.0.id, second.0.id);
}

#[test]
fn parties_that_are_out_of_step_do_not_call_each_other_cheats() {
    let mut signers = Signers::new(KeyKind::Hashes, 8);
    let other = keygen(&signers.pair, KeySpec::default(), &mut signers.rng);
    signers.keys.1.share = other.1.share;
    assert_eq!(signers.presign(1, &mut honestly).err(), Some((Role::P2, Abort::OutOfStep)));

    let rng = &mut seeded(8);
    let [p1, p2] = pair_setups(on(MtaId::Ot))
        .each_ref()
        .map(|setup| Presigner::set_up(&pair(rng), setup, rng));
    assert_eq!(run(p1, p2, &mut honestly, rng).err(), Some((Role::P2, Abort::OutOfStep)));
}

#[test]
fn a_callers_own_mistakes_are_not_blamed_on_the_peer() {
    let mut signers = Signers::new(KeyKind::Hashes, 9);
    let ((p1, p2), targets) =
        (signers.presign(1, &mut honestly).unwrap(), signers.targets(&messages(2)));
    let (key, rng) = (&signers.keys.0, &mut signers.rng);
    assert!(matches!(ask(key.info.spec, p1.presignatures, &targets, rng), Err(Abort::OwnFault(_))));
    assert!(matches!(
        answer(key.info.spec, p2.presignatures, &targets, &[], rng),
        Err(Abort::OwnFault(_))
    ));
    for count in [0, Batch::MAX_LEN + 1] {
        let (presigner, _) = set_up(&signers.pair, on(MtaId::Ot), &mut honestly, rng).unwrap();
        assert!(matches!(
            presigner.presign(&key.info, &key.share, count, rng),
            Err(Abort::OwnFault(_))
        ));
    }
}

#[test]
fn a_damaged_share_is_our_own_fault() {
    let mut signers = Signers::new(KeyKind::Hashes, 10);
    // The secret, the index and the slope.
    for damaged in [0..32, 32..33, 33..66] {
        let mut bytes = signers.keys.1.share.to_bytes();
        bytes[damaged].fill(0xff);
        let (share, rng) = (KeyShare::from_bytes(&bytes).unwrap(), &mut signers.rng);
        let (_, presigner) = set_up(&signers.pair, on(MtaId::Ot), &mut honestly, rng).unwrap();
        assert!(matches!(
            presigner.presign(&signers.keys.1.info, &share, 1, rng),
            Err(Abort::OwnFault(_))
        ));
    }
}

#[test]
fn the_greeting_covers_every_parameter_of_a_run() {
    fn parameters<T>(step: Step<T>) -> Vec<u8> {
        step.send.unwrap().into_bytes()[..32].into()
    }
    let Signers { pair, keys: (key, _), rng, .. } = &mut Signers::new(KeyKind::Hashes, 11);
    let (other, messages) =
        (super::pair(rng), KeySpec { kind: KeyKind::Messages, ..key.info.spec });
    let pairs = [
        pair.clone(),
        Pair { deployment: "other".parse().unwrap(), ..pair.clone() },
        Pair { p1: other.p1, ..pair.clone() },
        Pair { p2: other.p2, ..pair.clone() },
    ];
    let setup = &pair_setups(on(MtaId::Ot))[0];
    let mut seen: Vec<_> =
        pairs.iter().map(|pair| parameters(Presigner::set_up(pair, setup, rng))).collect();

    for (spec, count) in [(key.info.spec, 1), (key.info.spec, 2), (messages, 1)] {
        let (presigner, _) = set_up(pair, on(MtaId::Ot), &mut honestly, &mut seeded(1)).unwrap();
        let info = crate::key::KeyInfo { spec, ..key.info.clone() };
        seen.push(parameters(presigner.presign(&info, &key.share, count, rng).unwrap()));
    }
    assert_eq!(seen.iter().collect::<HashSet<_>>().len(), seen.len());
}
