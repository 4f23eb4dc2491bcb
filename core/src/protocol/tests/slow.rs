//! Whole runs on Paillier, Paillier-EC and CL. Each proof has its own cheats beside its code.

use super::*;

const SLOW: [MtaId; 3] = [MtaId::Paillier, MtaId::PaillierEc, MtaId::Cl];

/// Flips the last bit of the last field whose path starts with `path`, in messages from `cheat`.
fn flip(cheat: Role, path: &str) -> impl FnMut(Role, Packed) -> Vec<u8> {
    move |from, message| {
        let Layout { mut bytes, fields } = Layout::of(message);
        let field = fields.iter().rfind(|(each, _)| each.join(".").starts_with(path));
        field.filter(|_| from == cheat).inspect(|(_, range)| bytes[range.end - 1] ^= 1);
        bytes
    }
}

#[test]
fn each_signs_for_both_kinds_of_key_within_its_traffic() {
    for (mta, limit) in SLOW.into_iter().zip([9_000, 5_000, 2_000]) {
        for &kind in KeyKind::ALL {
            let mut signers = Signers::new(kind, 1).with_mta(mta);
            // The second batch shows that a stream can be used again.
            assert_eq!(signers.sign(&messages(1), &mut honestly).unwrap().len(), 1);
            let mut total = 0;
            let mut measure = |from, message| {
                let bytes = honestly(from, message);
                total += bytes.len();
                bytes
            };
            let batches = signers.presign(3, &mut measure).unwrap();
            let stored = batches.0.presignatures[0].0.len();
            assert_eq!(signers.sign_with(batches, &messages(3), &mut measure).unwrap().len(), 3);
            assert!(total / 3 <= limit, "{mta} sends {total}");

            let (by_ot, _) = Signers::new(kind, 1).presign(1, &mut honestly).unwrap();
            assert_eq!(stored, by_ot.presignatures[0].0.len());
        }
    }
}

#[test]
fn a_pair_setup_checks_each_message() {
    use Role::{P1, P2};
    for (mta, cheat, path, outcome) in [
        (MtaId::Paillier, P1, "responses", (P2, Check::Pedersen)),
        (MtaId::Paillier, P2, "responses", (P1, Check::Pedersen)),
        (MtaId::Paillier, P2, "blum", (P1, Check::BlumModulus)),
        (MtaId::Paillier, P2, "factors", (P1, Check::Factors)),
        (MtaId::Paillier, P2, "nonce", (P1, Check::Pedersen)),
        (MtaId::PaillierEc, P1, "responses", (P2, Check::Pedersen)),
        (MtaId::Cl, P1, "seed", (P2, Check::Commitment)),
    ] {
        let (role, abort) = make_pair_setups(on(mta), &mut flip(cheat, path)).err().unwrap();
        // Where two messages cross, either party may be the first to see the fault.
        assert!(
            abort == outcome.1.into() && (role == outcome.0 || path == "nonce"),
            "{mta} {path}"
        );
    }
}

#[test]
fn a_stream_checks_the_key_of_p2() {
    for (mta, path, check) in [
        (MtaId::PaillierEc, "blum", Check::BlumModulus),
        (MtaId::PaillierEc, "factors", Check::Factors),
        (MtaId::PaillierEc, "nonce", Check::Factors),
        (MtaId::Cl, "z", Check::Proof),
        (MtaId::Cl, "nonce", Check::Proof),
    ] {
        let rng = &mut seeded(2);
        let outcome = set_up(&pair(rng), on(mta), &mut flip(Role::P2, path), rng).err();
        assert_eq!(outcome, Some((Role::P1, check.into())), "{mta} {path}");
    }
}

#[test]
fn a_batch_checks_each_part() {
    use Role::{P1, P2};
    for (mta, cheat, path, outcome) in [
        (MtaId::Paillier, P2, "mta", (P1, Check::Encryption)),
        (MtaId::Paillier, P2, "nonce", (P1, Check::Encryption)),
        (MtaId::Paillier, P2, "f2", (P2, Check::Affine)),
        (MtaId::Paillier, P1, "mta", (P2, Check::Affine)),
        (MtaId::Paillier, P1, "resharings", (P2, Check::Resharing)),
        (MtaId::PaillierEc, P2, "mta", (P1, Check::Encryption)),
        (MtaId::PaillierEc, P2, "f2", (P2, Check::Proof)),
        (MtaId::PaillierEc, P1, "mta", (P2, Check::Resharing)),
        (MtaId::PaillierEc, P1, "knowledge", (P2, Check::Proof)),
        (MtaId::Cl, P2, "mta", (P1, Check::Encryption)),
        (MtaId::Cl, P2, "f2", (P2, Check::Proof)),
        (MtaId::Cl, P1, "mta", (P2, Check::Malformed("c2"))),
        (MtaId::Cl, P1, "resharings", (P2, Check::Resharing)),
        (MtaId::Cl, P1, "knowledge", (P2, Check::Proof)),
    ] {
        let mut signers = Signers::new(KeyKind::Hashes, 3).with_mta(mta);
        let caught = signers.presign(2, &mut flip(cheat, path)).err();
        assert_eq!(caught, Some((outcome.0, outcome.1.into())), "{mta} {path}");
    }
}

#[test]
fn a_cl_product_that_does_not_decrypt_fails_as_a_wrong_one_does() {
    let mut swap_parts = |from, message| {
        let Layout { mut bytes, fields } = Layout::of(message);
        if let Some((_, c1)) =
            fields.iter().find(|(path, _)| from == Role::P1 && path == &["mta", "c1"])
        {
            bytes[c1.start..c1.end + c1.len()].rotate_left(c1.len());
        }
        bytes
    };
    let caught = Signers::new(KeyKind::Hashes, 4).with_mta(MtaId::Cl).presign(2, &mut swap_parts);
    assert_eq!(caught.err(), Some((Role::P2, Check::Resharing.into())));
}

#[test]
fn a_key_without_an_affine_proof_is_new_in_each_stream_and_is_never_stored() {
    for (mta, field) in [(MtaId::PaillierEc, "modulus"), (MtaId::Cl, "public_key")] {
        let rng = &mut seeded(5);
        let (pair, mut keys) = (pair(rng), Vec::new());
        let mut note = |_, message| {
            let Layout { bytes, fields } = Layout::of(message);
            let key = fields.into_iter().find(|(path, _)| path == &[field]);
            keys.extend(key.map(|(_, range)| bytes[range].to_vec()));
            bytes
        };
        let stored = pair_setups(on(mta))[1].to_bytes();
        for _ in 0..2 {
            set_up(&pair, on(mta), &mut note, rng).unwrap();
        }
        assert!(keys.len() == 2 && keys[0] != keys[1]);
        assert_eq!(*pair_setups(on(mta))[1].to_bytes(), *stored);
    }
}

#[test]
fn parties_with_different_pair_setups_are_out_of_step_and_no_cheats() {
    let rng = &mut seeded(6);
    let ([p1, p2], pair) = (pair_setups(on(MtaId::Cl)), pair(rng));
    let mut bytes = p2.to_bytes();
    bytes[0] ^= 1;
    let other = PairSetup::from_bytes(Role::P2, p2.scheme, &bytes).unwrap();
    let (p1, p2) = (Presigner::set_up(&pair, p1, rng), Presigner::set_up(&pair, &other, rng));
    assert_eq!(run(p1, p2, &mut honestly, rng).err(), Some((Role::P2, Abort::OutOfStep)));
}

#[test]
fn a_stored_setup_that_is_cut_short_is_our_own_fault() {
    for setup in SLOW.map(on).into_iter().flat_map(pair_setups) {
        let (role, scheme, bytes) = (setup.role, setup.scheme, setup.to_bytes());
        assert!(PairSetup::empty(role, scheme).is_none());
        assert!(bytes.len() <= 4096, "it outgrew its buffer, and left a copy behind");
        let outcome = PairSetup::from_bytes(role, scheme, &bytes[..bytes.len() - 1]).err();
        assert_eq!(outcome, Some(Abort::OwnFault("pair setup")));
    }
}
