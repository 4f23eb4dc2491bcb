use super::*;
use crate::api::Certificate;
use crate::curve::{Scalar, Secp256k1, parse_scalar};
use crate::key::{KeyKind, KeyState};
use crate::protocol::Pair;
use crate::protocol::line::{index_of, weight};
use crate::protocol::tests::{Signers, messages};

fn copy(key: &NewKey) -> NewKey {
    NewKey { info: key.info.clone(), share: KeyShare::from_bytes(&key.share.to_bytes()).unwrap() }
}

fn assert_any_two_fit(keys: &[NewKey]) {
    for (position, a) in keys.iter().enumerate() {
        a.share.check(&a.info, &a.info.parties[position]).unwrap();
        assert!(keys[..position].iter().all(|b| a.info == b.info && fit_together(a, b)));
    }
}

#[test]
fn any_two_of_five_sign_in_either_role() {
    for &curve in CurveId::ALL {
        let stage = Stage::new(5, curve);
        for (a, b) in (0..25).map(|each| (each / 5, each % 5)).filter(|(a, b)| a != b) {
            let (p1, p2) = (stage.parties[a].clone(), stage.parties[b].clone());
            let keys = (copy(&stage.keys[a]), copy(&stage.keys[b]));
            let mut signers = Signers::with(Pair { deployment: name("test"), p1, p2 }, keys);
            signers.sign(&messages(1), &mut crate::protocol::tests::honestly).unwrap();
        }
    }
}

#[test]
fn every_protocol_gives_shares_of_which_any_two_fit() {
    for (count, curve) in [(2, CurveId::Secp256k1), (3, CurveId::P256), (16, CurveId::Secp256k1)] {
        let (stage, rng) = (Stage::new(count, curve), &mut seeded(1));
        assert_any_two_fit(&stage.keys);
        let imported = succeed(stage.start(Protocol::Import, rng), rng);
        assert_eq!(imported[0].info.public_key, stage.imported().public_key());
        assert_any_two_fit(&imported);
        assert_any_two_fit(&succeed(stage.start(Protocol::Refresh, rng), rng));
    }
}

#[test]
fn a_refresh_or_a_replacement_keeps_the_key_and_spoils_every_old_share() {
    let (stage, rng) = (Stage::new(5, CurveId::Secp256k1), &mut seeded(2));
    let replacements = [&[0][..], &[1], &[4], &[0, 2], &[0, 1, 3]].map(Protocol::Replace);
    for protocol in replacements.into_iter().chain([Protocol::Refresh]) {
        let (old, new) = (&stage.keys, succeed(stage.start(protocol, rng), rng));
        assert_any_two_fit(&new);
        assert_ne!(new[0].info.epoch, old[0].info.epoch);
        assert_eq!(KeyInfo { epoch: old[0].info.epoch, ..new[0].info.clone() }, old[0].info);
        assert!((0..5).all(|position| !fit_together(&old[position], &new[(position + 1) % 5])));
    }
}

#[test]
fn a_newcomer_gets_parts_that_show_nothing_of_either_helpers_share() {
    type C = Secp256k1;
    let stage = Stage::new(4, CurveId::Secp256k1);
    let mut masks = Vec::<Scalar<C>>::new();
    for rng in &mut [seeded(3), seeded(4)] {
        let mut note = |Envelope { round, from, to }, message: Packed| {
            let bytes = message.into_bytes();
            if (round, from) == (2, 0) && to >= 2 {
                let part = parse_scalar::<C>(bytes[32..].try_into().unwrap()).unwrap();
                let share = stage.keys[0].share.secret::<C>().unwrap();
                masks.push(part - weight::<C>(0, 1, index_of::<C>(to)) * *share);
            }
            bytes
        };
        meet(stage.start(Protocol::Replace(&[2, 3]), rng), &mut note, rng);
    }
    assert_eq!(masks.len(), 4);
    masks.push(Scalar::<C>::ZERO);
    assert!((0..5).all(|each| !masks[..each].contains(&masks[each])));
}

#[test]
fn a_replacement_needs_two_survivors_and_details_that_fit_the_epoch() {
    let (stage, rng) = (Stage::new(3, CurveId::Secp256k1), &mut seeded(5));
    let (groups, NewKey { info, share }) = (groups(&name("test"), &stage.parties), &stage.keys[0]);
    for (newcomers, cause) in [
        (&["p01", "p02"][..], "two survivors"),
        (&["p02", "p02"], "different party"),
        (&["p09"], "different party"),
    ] {
        let newcomers: Vec<_> = newcomers.iter().copied().map(name).collect();
        let refusal = give_shares(&groups[0], info, share, &newcomers, rng).err().unwrap();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
    let other = succeed(stage.start(Protocol::Keygen, rng), rng).remove(0);
    for (info, sharing) in [
        (info.clone(), other.share.sharing()),
        (KeyInfo { public_key: other.info.public_key, ..info.clone() }, share.sharing()),
        (KeyInfo { chain_code: [0; 32], ..info.clone() }, share.sharing()),
        (
            KeyInfo { spec: KeySpec { kind: KeyKind::Messages, ..info.spec }, ..info.clone() },
            share.sharing(),
        ),
    ] {
        assert!(receive_share(&groups[2], &info, sharing, &[name("p02")], rng).is_err());
    }

    // The epoch leaves out the state, so the greeting must cover it.
    let mut rounds = stage.start(Protocol::Replace(&[2]), rng);
    let groups = super::groups(&name("test"), &stage.parties_after(Protocol::Replace(&[2])));
    let disabled = KeyInfo { state: KeyState::Disabled, ..info.clone() };
    rounds[2] = receive_share(&groups[2], &disabled, share.sharing(), &[name("p02")], rng).unwrap();
    let ending = meet(rounds, &mut honestly, rng).remove(2).unwrap();
    assert_eq!(ending.err(), Some(Fault::With(name("p00"), Abort::OutOfStep)));
}

#[test]
fn an_import_needs_shares_on_one_line_through_the_approved_key() {
    let stage = Stage::new(3, CurveId::Secp256k1);
    let (group, (terms, secrets)) =
        (&groups(&name("test"), &stage.parties)[1], stage.import_terms());
    let refusal = |edit: &dyn Fn(&mut ImportTerms), secret| {
        let mut terms = terms.clone();
        edit(&mut terms);
        import_key(group, (&name("key"), stage.spec), &terms, secret, &mut seeded(6))
            .err()
            .unwrap()
            .to_string()
    };
    let (own, other_point) = (&secrets[1], stage.keys[0].info.public_key);
    assert!(refusal(&|terms| terms.public_key = other_point, own).contains("not a sharing"));
    assert!(refusal(&|terms| terms.shares[2].point = other_point, own).contains("not a sharing"));
    assert!(refusal(&|terms| terms.shares.swap(0, 2), own).contains("one share for each"));
    assert!(refusal(&|terms| _ = terms.shares.pop(), own).contains("one share for each"));
    assert!(refusal(&|_| (), &secrets[0]).contains("does not match"));
    // Every share would be the key.
    let whole = crate::Secret::new([0x42; 32]);
    let flatten = |terms: &mut ImportTerms| {
        terms.shares.iter_mut().for_each(|share| share.point = terms.public_key)
    };
    assert!(refusal(&flatten, &whole).contains("not a sharing"));
}

#[test]
fn the_greeting_covers_every_parameter_of_a_run() {
    let (stage, rng) = (Stage::new(3, CurveId::Secp256k1), &mut seeded(7));
    let view = |round: Round<NewKey>| match round {
        Round::Exchange(mut messages, _) => messages.remove(0).into_bytes()[..32].to_vec(),
        Round::Done(_) => Vec::new(),
    };
    let mut keygen = |deployment, parties: &[Party], key, spec| {
        view(generate_key(&groups(&name(deployment), parties)[0], &name(key), spec, rng))
    };
    let renamed = [party(0, 0), party(1, 1), party(3, 2)];
    let mut seen = vec![
        keygen("test", &stage.parties, "key", stage.spec),
        keygen("other", &stage.parties, "key", stage.spec),
        keygen("test", &stage.parties[..2], "key", stage.spec),
        keygen("test", &renamed, "key", stage.spec),
        keygen("test", &stage.parties_after(Protocol::Replace(&[2])), "key", stage.spec),
        keygen("test", &stage.parties, "other", stage.spec),
        keygen("test", &stage.parties, "key", KeySpec { kind: KeyKind::Messages, ..stage.spec }),
        keygen("test", &stage.parties, "key", Stage::new(2, CurveId::P256).spec),
    ];
    let next = Stage {
        keys: succeed(stage.start(Protocol::Refresh, rng), rng),
        ..Stage::new(3, CurveId::Secp256k1)
    };
    for protocol in [Protocol::Refresh, Protocol::Replace(&[1]), Protocol::Replace(&[2])] {
        seen.extend([&stage, &next].map(|stage| view(stage.start(protocol, rng).remove(0))));
    }
    seen.push(view(stage.start(Protocol::Import, rng).remove(0)));
    crate::protocol::tests::assert_all_differ(seen);
}

#[test]
fn a_certificate_needs_the_signature_of_every_holder_on_that_epoch() {
    let (stage, rng, deployment) =
        (Stage::new(3, CurveId::Secp256k1), &mut seeded(8), name("test"));
    let (NewKey { info, share }, next) =
        (&stage.keys[1], succeed(stage.start(Protocol::Refresh, rng), rng));
    let signed = |signers: &[(u64, &KeyInfo)]| {
        let mut certificate = Certificate::default();
        for (seed, key) in signers {
            let identity = Identity::generate(&mut seeded(*seed));
            certificate.push(&identity.public(), &key.sign_epoch(&deployment, &identity));
        }
        certificate
    };
    let whole = signed(&[(0, info), (1, info), (2, info)]);
    assert_eq!(whole.check(&deployment, info, share), Ok(()));
    assert!(whole.check(&name("other"), info, share).is_err());
    for forged in [
        signed(&[]),
        signed(&[(0, info), (1, info)]),
        signed(&[(0, info), (1, info), (1, info)]),
        signed(&[(0, info), (1, info), (9, info)]),
        signed(&[(0, info), (1, info), (2, &next[0].info)]),
        Certificate([&whole.0[..], &[0]].concat()),
    ] {
        assert_eq!(forged.check(&deployment, info, share), Err(Check::EpochSignature));
    }
}
