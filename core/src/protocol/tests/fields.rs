//! Cheats on every field of a message, from the layout that it records as it is packed.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::protocol::wire::{pack, unpack};
use crate::protocol::{Check, Packed, Wire};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cheat {
    Change,
    Zero,
    Saturate,
    Truncate,
    /// The same field from another run.
    Swap,
}

pub(crate) struct Layout {
    pub bytes: Vec<u8>,
    pub fields: Vec<(Vec<&'static str>, Range<usize>)>,
}

#[derive(Debug)]
pub(crate) struct Forgery {
    pub cheat: Cheat,
    pub path: String,
    pub name: &'static str,
    pub range: Range<usize>,
}

impl Layout {
    pub fn of(message: Packed) -> Self {
        Self { fields: message.fields.clone(), bytes: message.into_bytes() }
    }

    /// Of a list, it takes the first and the last entry.
    pub fn forgeries(&self, earlier: &Self) -> Vec<(Forgery, Vec<u8>)> {
        let paths: BTreeSet<_> = self.fields.iter().map(|(path, _)| path).collect();
        let ends = paths.into_iter().flat_map(|path| {
            let mut all = self.fields.iter().filter(move |(each, _)| each == path);
            [all.next(), all.next_back()].into_iter().flatten()
        });
        let forge = |(path, range): &(Vec<&'static str>, Range<usize>)| {
            [Cheat::Change, Cheat::Zero, Cheat::Saturate, Cheat::Truncate, Cheat::Swap].map(
                |cheat| {
                    let mut forged = self.bytes.clone();
                    match cheat {
                        Cheat::Change => forged[range.end - 1] ^= 1,
                        Cheat::Zero => forged[range.clone()].fill(0),
                        Cheat::Saturate => forged[range.clone()].fill(0xff),
                        Cheat::Truncate => forged.truncate(range.end - 1),
                        Cheat::Swap => {
                            forged[range.clone()].copy_from_slice(&earlier.bytes[range.clone()])
                        }
                    }
                    let name = path.last().unwrap();
                    (Forgery { cheat, path: path.join("."), name, range: range.clone() }, forged)
                },
            )
        };
        ends.flat_map(forge).collect()
    }
}

/// For a message whose whole run is too slow to repeat for each cheat. `expected` gives the
/// checks that may catch a forgery of the right length.
pub(crate) fn assert_every_field_is_checked<M: Wire, T>(
    [message, earlier]: [&M; 2],
    count: usize,
    verify: impl Fn(M) -> Result<T, Check>,
    expected: impl Fn(&Forgery) -> Vec<Check>,
) {
    let [message, earlier] = [message, earlier].map(|each| Layout::of(pack(each)));
    let outcome = |bytes: &[u8]| unpack(bytes, count).and_then(&verify).err();
    assert_eq!(outcome(&message.bytes), None);
    assert_ne!(outcome(&earlier.bytes), None, "a replay");
    for (forgery, bytes) in message.forgeries(&earlier) {
        // Both runs may share a key.
        if forgery.cheat == Cheat::Swap && bytes == message.bytes {
            continue;
        }
        let wanted = match forgery.cheat {
            Cheat::Truncate => vec![Check::Malformed(forgery.name)],
            _ => expected(&forgery),
        };
        let caught = outcome(&bytes);
        assert!(caught.is_some_and(|check| wanted.contains(&check)), "{forgery:?} gave {caught:?}");
    }
}

/// For challenges whose inputs differ in one place each.
#[track_caller]
pub(crate) fn assert_all_differ<T: Ord>(values: impl IntoIterator<Item = T>) {
    let mut seen = BTreeSet::new();
    for (index, value) in values.into_iter().enumerate() {
        assert!(seen.insert(value), "value {index} repeats an earlier one");
    }
}
