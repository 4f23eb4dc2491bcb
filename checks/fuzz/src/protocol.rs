//! Every message between the parties. The input picks a stage and a message, and patches it.

use std::sync::LazyLock;

use rand::SeedableRng;
use rand::rngs::StdRng;
use twinsign_core::Secret;
use twinsign_core::api::{HashFunction, Item};
use twinsign_core::key::{KeyInfo, KeyKind, KeySpec};
use twinsign_core::protocol::{
    Abort, Fault, Group, KeyShare, NewKey, Packed, PairSetup, Presignature, Presigner, Role, Round,
    Step, answer, ask, generate_key, refresh_key,
};

use crate::name;
use crate::parties::{self, pair};

const KINDS: [KeyKind; 2] = [KeyKind::Hashes, KeyKind::Messages];

/// For each kind: three parties' keys, and one presignature of the first two.
static FIXTURES: LazyLock<[Fixture; 2]> = LazyLock::new(|| {
    KINDS.map(|kind| {
        let keys = keygen(kind, &mut Patch::none()).unwrap();
        Fixture { presignature: presign(&keys, &mut Patch::none()).unwrap(), keys }
    })
});

struct Fixture {
    keys: [NewKey; 3],
    presignature: [Vec<u8>; 2],
}

/// XORs `bytes` into one message at `offset`, or cuts the message there if there are none.
struct Patch<'a> {
    messages_to_skip: Option<u8>,
    offset: usize,
    bytes: &'a [u8],
    changed: bool,
}

impl Patch<'_> {
    fn none() -> Self {
        Self { messages_to_skip: None, offset: 0, bytes: &[], changed: false }
    }

    fn apply(&mut self, message: Packed) -> Vec<u8> {
        let mut message = message.into_bytes();
        if self.messages_to_skip == Some(0) {
            let (before, offset) = (message.clone(), self.offset % (message.len() + 1));
            message.resize(
                if self.bytes.is_empty() {
                    offset
                } else {
                    message.len().max(offset + self.bytes.len())
                },
                0,
            );
            message[offset..].iter_mut().zip(self.bytes).for_each(|(byte, flip)| *byte ^= flip);
            self.changed = message != before;
        }
        self.messages_to_skip = self.messages_to_skip.and_then(|count| count.checked_sub(1));
        message
    }
}

/// An untouched run succeeds, a touched one gives nothing usable, and nobody panics.
pub fn check(data: &[u8]) {
    let [stage, message, low, high, bytes @ ..] = data else { return };
    let offset = u16::from_le_bytes([*low, *high]).into();
    let mut patch = Patch { messages_to_skip: Some(message % 40), offset, bytes, changed: false };
    let fixture = &FIXTURES[usize::from(stage & 1)];
    let keys = &fixture.keys;
    let refresh = |own: usize, group: &Group, rng: &mut StdRng| {
        refresh_key(group, &keys[own].info, &keys[own].share, rng).unwrap()
    };
    let passed = match (stage >> 1) % 5 {
        0 => keygen(KeyKind::Hashes, &mut patch).is_ok(),
        1 => presign(keys, &mut patch).is_ok(),
        2 => sign(fixture, &mut patch).is_ok(),
        3 => meet(refresh, &mut patch).is_ok(),
        _ => meet(|own, group, rng| parties::replace(keys, own, group, rng), &mut patch).is_ok(),
    };
    assert_eq!(passed, !patch.changed);
}

fn meet(
    mut start: impl FnMut(usize, &Group, &mut StdRng) -> Round<NewKey>,
    patch: &mut Patch,
) -> Result<[NewKey; 3], Fault> {
    let [mut greetings, mut rest] = [0, 1].map(StdRng::seed_from_u64);
    parties::meet(
        |own, group| start(own, group, &mut greetings),
        |message| patch.apply(message),
        &mut rest,
    )
}

fn run<T>(
    mut start: impl FnMut(Role, &mut StdRng) -> Step<T>,
    patch: &mut Patch,
) -> Result<[T; 2], Abort> {
    let [mut greetings, mut rest] = [0, 1].map(StdRng::seed_from_u64);
    parties::run(|role| start(role, &mut greetings), |message| patch.apply(message), &mut rest)
}

fn keygen(kind: KeyKind, patch: &mut Patch) -> Result<[NewKey; 3], Fault> {
    let spec = KeySpec { kind, ..KeySpec::default() };
    meet(|_, group, rng| generate_key(group, &name("key"), spec, rng), patch)
}

fn presign(keys: &[NewKey; 3], patch: &mut Patch) -> Result<[Vec<u8>; 2], Abort> {
    let mut ends = run(
        |role, rng| {
            Presigner::set_up(&pair(), &PairSetup::empty(role, Default::default()).unwrap(), rng)
        },
        patch,
    )?
    .map(Some);
    let start = |role, rng: &mut StdRng| {
        let (key, end) = (&keys[role as usize], ends[role as usize].take().unwrap());
        end.presign(&key.info, &key.share, 1, rng).unwrap()
    };
    Ok(run(start, patch)?.map(|(_, batch)| batch.presignatures[0].0.to_vec()))
}

fn sign(
    Fixture { keys: [key, ..], presignature }: &Fixture,
    patch: &mut Patch,
) -> Result<(), Abort> {
    let (rng, spec) = (&mut StdRng::seed_from_u64(1), key.info.spec);
    let targets = key.info.targets(&[Item::message(HashFunction::Sha256, "hi")]).unwrap();
    let [p1, p2] = presignature.clone().map(|half| vec![Presignature(Secret::new(half))]);
    let (pending, question) = ask(spec, p1, &targets, rng)?;
    let reply = answer(spec, p2, &targets, &patch.apply(question), rng)?;
    pending.finish(&patch.apply(reply), rng).map(drop)
}

pub(crate) fn key_info() -> &'static KeyInfo {
    &FIXTURES[0].keys[0].info
}

pub(crate) fn key_share() -> &'static KeyShare {
    &FIXTURES[0].keys[0].share
}

pub(crate) fn stored_presignatures() -> impl Iterator<Item = Vec<u8>> {
    FIXTURES.iter().flat_map(|fixture| fixture.presignature.clone())
}

pub fn seeds() -> Vec<Vec<u8>> {
    let stages = [(0, 24), (2, 8), (3, 9), (4, 2), (5, 2), (6, 24), (8, 36)];
    stages
        .iter()
        .flat_map(|&(stage, messages)| {
            (0..messages).map(move |message| vec![stage, message, 20, 0, 1])
        })
        .collect()
}
