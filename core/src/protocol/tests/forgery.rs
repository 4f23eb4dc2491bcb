//! Whoever knows R before choosing the hash can forge (CVE-2025-66017).

use elliptic_curve::PrimeField;
use elliptic_curve::point::AffineCoordinates;
use elliptic_curve::scalar::IsHigh;
use k256::{ProjectivePoint, Scalar};

use super::*;
use crate::curve::{Secp256k1, decompress, reduce};
use crate::key::{KeyInfo, PublicKey};
use crate::protocol::reshare::P2Reshared;
use crate::protocol::respond::P1Ready;
use crate::protocol::wire::{pack, unpack};

type C = Secp256k1;

#[test]
fn a_raw_hash_would_forge_on_a_messages_key_and_is_refused() {
    let mut signers = Signers::new(KeyKind::Messages, 1);
    let (key, batches) = (signers.keys.0.info.clone(), signers.presign(1, &mut honestly).unwrap());

    // P1 knows R. It wants a signature on `wanted`, and works out a harmless-looking hash.
    let nonce = unpack::<P1Ready<C>>(&batches.0.presignatures[0].0, 0).unwrap().nonce;
    let mut compressed = [2 + nonce.recovery_id[0]; 33];
    compressed[1..].copy_from_slice(&nonce.r.to_repr());
    let (c, wanted) = (Scalar::from(5u64), [0x42; 32]);
    let scaled =
        (ProjectivePoint::from(decompress::<C>(&PublicKey(compressed)).unwrap()) * c).to_affine();
    let r_star = reduce::<C>(&scaled.x().into());
    let bait =
        Item::hash((reduce::<C>(&wanted) * nonce.r * r_star.invert().unwrap()).to_repr().into());
    assert!(
        key.targets(std::slice::from_ref(&bait)).unwrap_err().to_string().contains("no raw hashes")
    );

    // That refusal is all that stops it.
    let unguarded = KeyInfo { spec: KeySpec { kind: KeyKind::Hashes, ..key.spec }, ..key.clone() };
    let (targets, rng) = (unguarded.targets(&[bait]).unwrap(), &mut signers.rng);
    let (pending, _) = ask(key.spec, batches.0.presignatures, &targets, rng).unwrap();
    let reply = answer(key.spec, batches.1.presignatures, &targets, &[], rng).unwrap();
    let s = reduce::<C>(&pending.finish(&reply.into_bytes(), rng).unwrap()[0].s);
    let s_star = s * r_star * (nonce.r * c).invert().unwrap();
    let s_star = if s_star.is_high().into() { -s_star } else { s_star };
    let forged = |recovery_id| Signature {
        r: r_star.to_repr().into(),
        s: s_star.to_repr().into(),
        recovery_id,
    };
    assert!((0..2).any(|id| key.public_key.verifies(key.spec.scheme.curve, &wanted, &forged(id))));
}

#[test]
fn a_path_would_sign_for_a_sibling_on_a_messages_key_and_is_refused() {
    let mut signers = Signers::new(KeyKind::Messages, 2);
    let (key, batches) = (signers.keys.0.info.clone(), signers.presign(1, &mut honestly).unwrap());
    let [approved, sibling] = ["m/0", "m/1"].map(|path| path.parse().unwrap());
    let item = messages(1).remove(0).at(approved);
    assert!(
        key.targets(std::slice::from_ref(&item))
            .unwrap_err()
            .to_string()
            .contains("no derived keys")
    );

    // Without the refusal: h + r·ε is all that is signed, and P1 knows r.
    let unguarded = KeyInfo { spec: KeySpec { kind: KeyKind::Hashes, ..key.spec }, ..key.clone() };
    let (approved, sibling) =
        (unguarded.derive(&item.path).unwrap(), unguarded.derive(&sibling).unwrap());
    let (r, wanted) =
        (unpack::<P1Ready<C>>(&batches.0.presignatures[0].0, 0).unwrap().nonce.r, [0x42; 32]);
    let bait =
        reduce::<C>(&wanted) + r * (reduce::<C>(&sibling.tweak) - reduce::<C>(&approved.tweak));
    let targets = unguarded.targets(&[Item::hash(bait.to_repr().into()).at(item.path)]).unwrap();
    let rng = &mut signers.rng;
    let (pending, _) = ask(key.spec, batches.0.presignatures, &targets, rng).unwrap();
    let reply = answer(key.spec, batches.1.presignatures, &targets, &[], rng).unwrap();
    assert!(sibling.verifies(&wanted, &pending.finish(&reply.into_bytes(), rng).unwrap()[0]));
}

#[test]
fn on_a_hashes_key_p1_sees_no_r2_until_it_has_fixed_that_hash() {
    let (mut signers, mut seen) = (Signers::new(KeyKind::Hashes, 3), Vec::<u8>::new());
    let mut watch = |_, message: Packed| {
        let bytes = message.into_bytes();
        seen.extend(&bytes);
        bytes
    };
    let (mut p1, mut p2) = signers.presign(2, &mut watch).unwrap();
    let x_of_r2 = |half: &Presignature| {
        pack(&unpack::<P2Reshared<C>>(&half.0, 0).unwrap().r2.point).into_bytes()[..32].to_vec()
    };
    let (used, unused) = (x_of_r2(&p2.presignatures[0]), x_of_r2(&p2.presignatures[1]));
    p1.presignatures.truncate(1);
    p2.presignatures.truncate(1);
    signers.sign_with((p1, p2), &messages(1), &mut watch).unwrap();

    let position = |x: &[u8]| seen.windows(32).position(|window| window == x);
    // The answer is R2, its proof and s2.
    assert_eq!((position(&used), position(&unused)), (Some(seen.len() - (64 + 96 + 32)), None));
}
