//! What the daemon reads back: the witness, the WAL's header, shares, setups and presignatures.

#[path = "../../../server/src/store/stamp.rs"]
mod stamp;
#[path = "../../../server/src/pool/witness/format.rs"]
mod witness;

use std::io::Cursor;

use rand::SeedableRng;
use rand::rngs::StdRng;
use twinsign_core::Secret;
use twinsign_core::api::Item;
use twinsign_core::key::{KeyKind, KeySpec, Scheme};
use twinsign_core::protocol::{Abort, KeyShare, PairSetup, Presignature, Role, answer, ask};

use crate::protocol;

pub fn check(data: &[u8]) {
    if let Some(contents) = witness::parse(data) {
        let slots = &data[witness::FIRST_SLOT as usize * witness::RECORD_LEN..];
        for ((id, unspent), stored) in contents.slots.iter().zip(slots.chunks(witness::RECORD_LEN))
        {
            assert_eq!(witness::record(id, *unspent)[..24], stored[..24]);
        }
        assert_eq!(
            (&contents.stamp.to_le_bytes()[..], &contents.salt[..]),
            (&data[16..20], &data[32..64])
        );
    }
    let (database, wal) = data.split_at(data.len().min(100));
    stamp::wal_fits(database, Cursor::new(wal)).unwrap();
    if let Ok(share) = KeyShare::from_bytes(data) {
        assert_eq!(*share.to_bytes(), data);
    }
    for (role, scheme) in Scheme::all().flat_map(|scheme| [(Role::P1, scheme), (Role::P2, scheme)])
    {
        if let Ok(setup) = PairSetup::from_bytes(role, scheme, data) {
            assert_eq!(*setup.to_bytes(), data);
        }
    }

    // Our own damage is never blamed on the peer.
    let (targets, rng) = (
        protocol::key_info().targets(&[Item::hash([1; 32])]).unwrap(),
        &mut StdRng::seed_from_u64(0),
    );
    let stored = || vec![Presignature(Secret::new(data.into()))];
    let spec = |kind| KeySpec { kind, ..KeySpec::default() };
    for kind in [KeyKind::Hashes, KeyKind::Messages] {
        assert!(!matches!(ask(spec(kind), stored(), &targets, rng), Err(Abort::Cheat(_))));
    }
    assert!(!matches!(
        answer(spec(KeyKind::Messages), stored(), &targets, &[], rng),
        Err(Abort::Cheat(_))
    ));
}

pub fn seeds() -> Vec<Vec<u8>> {
    let witness =
        [witness::record(witness::MAGIC, 9), [5; 32], witness::record(&[1; 16], 6)].concat();
    // A database header, a WAL header for pages of 512 bytes, and one frame of page 1.
    let mut files = vec![0; 100 + 32 + 24 + 512];
    (files[100 + 10], files[100 + 32 + 3]) = (2, 1);
    // The id of a CL setup, and its seed, p and q.
    let setup = vec![0xff; 16 + 32 + 197 + 32];
    [witness, files, setup, vec![2; 98]]
        .into_iter()
        .chain(protocol::stored_presignatures())
        .collect()
}
