//! What differs on the second curve. `cheating.rs` covers both.

use ::p256::ecdsa::signature::hazmat::PrehashVerifier;

use super::*;

fn spec(kind: KeyKind, mta: MtaId) -> KeySpec {
    KeySpec { kind, scheme: Scheme { curve: CurveId::P256, mta } }
}

#[test]
fn each_multiplication_signs_for_both_kinds_of_key() {
    for (&mta, &kind) in
        MtaId::ALL.iter().flat_map(|mta| KeyKind::ALL.iter().map(move |kind| (mta, kind)))
    {
        let (mut signers, items) = (Signers::of(spec(kind, mta), 1), messages(3));
        let key = ::p256::ecdsa::VerifyingKey::from_sec1_bytes(&signers.keys.0.info.public_key.0)
            .unwrap();
        let signatures = signers.sign(&items, &mut honestly).unwrap();
        for (target, signature) in signers.targets(&items).iter().zip(signatures) {
            let theirs = ::p256::ecdsa::Signature::from_der(&signature.der()).unwrap();
            key.verify_prehash(target.digest(), &theirs).unwrap();
        }
    }
}

#[test]
fn a_signature_verifies_only_with_its_low_s_its_recovery_id_and_its_curve() {
    let mut signers = Signers::of(spec(KeyKind::Hashes, MtaId::Ot), 2);
    let (key, digest) = (signers.keys.0.info.public_key, [0xff; 32]);
    let valid = signers.sign(&[Item::hash(digest)], &mut honestly).unwrap()[0];
    assert!(key.verifies(CurveId::P256, &digest, &valid));
    assert!(!key.verifies(CurveId::Secp256k1, &digest, &valid));

    let high = (-crate::curve::reduce::<::p256::NistP256>(&valid.s)).to_bytes().into();
    for forged in [
        Signature { s: high, recovery_id: valid.recovery_id ^ 1, ..valid },
        Signature { recovery_id: valid.recovery_id ^ 1, ..valid },
        Signature { recovery_id: valid.recovery_id ^ 2, ..valid },
        Signature { recovery_id: 4, ..valid },
        Signature { r: [0; 32], ..valid },
        Signature { s: [0; 32], ..valid },
    ] {
        assert!(!key.verifies(CurveId::P256, &digest, &forged), "{forged:?}");
    }
}
