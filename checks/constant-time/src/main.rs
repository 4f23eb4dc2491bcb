//! Runs the protocols for every party, with all randomness marked secret. `run` starts it under
//! Valgrind, and `allowed-*.txt` list the only branches that may depend on such a value.

mod memcheck;
mod paillier;

use std::hint::black_box;

use memcheck::{SecretRng, declassify};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use twinsign_core::api::{HashFunction, Item};
use twinsign_core::key::{KeyKind, KeySpec, Scheme};
use twinsign_core::protocol::{
    Group, KeyShare, NewKey, Packed, PairSetup, Presigner, Role, answer, ask, generate_key,
};
use twinsign_fuzz::parties::{meet, pair, replace, run};

const COUNT: usize = 2;

fn publish(message: Packed) -> Vec<u8> {
    let mut bytes = message.into_bytes();
    declassify(&mut bytes);
    bytes
}

fn publish_all_but_the_share(NewKey { mut info, share }: NewKey) -> NewKey {
    [&mut info.id[..], &mut info.public_key.0, &mut info.chain_code, &mut info.epoch.0]
        .into_iter()
        .for_each(declassify);
    let mut stored = share.to_bytes();
    declassify(&mut stored[32..]);
    NewKey { info, share: KeyShare::from_bytes(&stored).unwrap() }
}

fn main() {
    // A run's first draw is its greeting, which is public.
    let (public, secret) =
        (&mut StdRng::seed_from_u64(1), &mut SecretRng(StdRng::seed_from_u64(2)));
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (scheme, setups, kinds) = match &arguments[..] {
        [flag] if flag == "--leak" => {
            let table = black_box([1u8; 256]);
            return println!("{}", table[usize::from(secret.random::<u8>())]);
        }
        [flag, file] if flag == "--write-setups" => return paillier::write_setups(file.as_ref()),
        [file] => (paillier::SCHEME, paillier::read_setups(file.as_ref()), &KeyKind::ALL[..1]),
        arguments => {
            let scheme = Scheme { curve: arguments[1].parse().unwrap(), ..Scheme::default() };
            let empty = |role| PairSetup::empty(role, scheme).unwrap();
            (scheme, [Role::P1, Role::P2].map(empty), KeyKind::ALL)
        }
    };

    let (pair, name) = (pair(), "key".parse().unwrap());
    let set_up = |role| Presigner::set_up(&pair, &setups[role as usize], public);
    let mut ends = run(set_up, publish, secret).unwrap().map(Some);
    for &kind in kinds {
        let spec = KeySpec { kind, scheme };
        let keygen = |_, group: &Group| generate_key(group, &name, spec, public);
        let keys = meet(keygen, publish, secret).unwrap().map(publish_all_but_the_share);
        // It ends in a refresh.
        let replace = |own, group: &Group| replace(&keys, own, group, public);
        let keys = meet(replace, publish, secret).unwrap().map(publish_all_but_the_share);

        let presign = |role| {
            let (key, end) = (&keys[role as usize], ends[role as usize].take().unwrap());
            end.presign(&key.info, &key.share, COUNT, public).unwrap()
        };
        let [(end1, p1), (end2, p2)] = run(presign, publish, secret).unwrap();
        ends = [Some(end1), Some(end2)];

        let targets =
            keys[0].info.targets(&vec![Item::message(HashFunction::Sha256, "hi"); COUNT]).unwrap();
        let (pending, question) = ask(spec, p1.presignatures, &targets, secret).unwrap();
        let reply = answer(spec, p2.presignatures, &targets, &publish(question), secret).unwrap();
        assert_eq!(pending.finish(&publish(reply), secret).unwrap().len(), COUNT);
    }
}
