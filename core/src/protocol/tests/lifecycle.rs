//! Refresh, backup and recovery.

use super::*;
use crate::backup::{Label, ShareBackup};
use crate::key::KeyInfo;

fn backup(party: &str, info: &KeyInfo, share: &KeyShare) -> Result<ShareBackup, String> {
    let identity = Identity::generate(&mut seeded(1));
    let (deployment, party) = ("test".parse().unwrap(), party.parse().unwrap());
    let label = Label {
        deployment,
        party,
        identity_key: identity.public(),
        revision: 0,
        written_at: 0,
        waiting_on: None,
        certificate: Default::default(),
        key: info.clone(),
    };
    ShareBackup::decode(&ShareBackup::encode(label, Some(share), &identity).unwrap())
        .map_err(|cause| cause.to_string())
}

#[test]
fn refreshed_shares_sign_for_the_same_key_and_do_not_mix_with_the_old() {
    let mut signers = Signers::new(KeyKind::Hashes, 1);
    let new = refresh(&signers.pair, &signers.keys, &mut signers.rng);
    let old = std::mem::replace(&mut signers.keys, new);
    let new = &signers.keys;
    assert_eq!(new.0.info, new.1.info);
    assert_eq!(KeyInfo { epoch: old.0.info.epoch, ..new.0.info.clone() }, old.0.info);

    let [old1, new1, new2] = [("p1", &old.0), ("p1", &new.0), ("p2", &new.1)]
        .map(|(party, key)| backup(party, &key.info, &key.share).unwrap());
    assert_eq!(new1.recover(&new2).unwrap().public_key(), old.0.info.public_key);
    assert_ne!(
        *old.0.share.combine(&new.1.share, CurveId::Secp256k1),
        *new.0.share.combine(&new.1.share, CurveId::Secp256k1)
    );
    assert!(old1.recover(&new2).err().unwrap().to_string().contains("different epochs"));
    assert!(
        new1.recover(&new1)
            .err()
            .unwrap()
            .to_string()
            .contains("both backups hold the share of p1")
    );
    let other = Signers::new(KeyKind::Hashes, 2).keys.1;
    assert!(
        new1.recover(&backup("p2", &other.info, &other.share).unwrap())
            .err()
            .unwrap()
            .to_string()
            .contains("different keys")
    );
    signers.sign(&messages(1), &mut honestly).unwrap();
}

#[test]
fn a_backup_is_checked_against_its_public_key_alone() {
    let (key, other) =
        (Signers::new(KeyKind::Hashes, 3).keys.0, Signers::new(KeyKind::Hashes, 4).keys.0);
    let mut damaged = key.share.to_bytes();
    damaged[31] ^= 1;
    for (info, share, cause) in [
        (key.info.clone(), &KeyShare::from_bytes(&damaged).unwrap(), "does not fit the public key"),
        (key.info.clone(), &other.share, "does not fit the public key"),
        (KeyInfo { epoch: other.info.epoch, ..key.info.clone() }, &key.share, "not of the epoch"),
    ] {
        assert!(backup("p1", &info, share).err().unwrap().contains(cause));
    }
    assert!(backup("p2", &key.info, &key.share).err().unwrap().contains("another party's"));
}

#[test]
fn a_signature_holds_for_one_epoch_or_one_backup_and_one_party() {
    let (key, deployment) = (Signers::new(KeyKind::Hashes, 7).keys.0, "test".parse().unwrap());
    let [party, other] = [1, 2].map(|seed| Identity::generate(&mut seeded(seed)));
    let signature = key.info.sign_epoch(&deployment, &party);
    let check = |info: &KeyInfo, by: &Identity| {
        info.check_epoch_signature(&deployment, &by.public(), &signature)
    };
    assert_eq!(check(&key.info, &party), Ok(()));
    assert_eq!(check(&key.info, &other), Err(Check::EpochSignature));
    assert_eq!(
        check(&KeyInfo { epoch: Default::default(), ..key.info.clone() }, &party),
        Err(Check::EpochSignature)
    );

    let label = backup("p1", &key.info, &key.share).unwrap().label;
    let forged = ShareBackup::encode(label, Some(&key.share), &other).unwrap();
    assert!(ShareBackup::decode(&forged).err().unwrap().to_string().contains("signature"));
}
