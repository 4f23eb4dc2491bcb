//! Runs all parties of a key in one process, with a hook through which a test edits their messages.

mod cheating;
mod honest;

use rand::rngs::StdRng;

use super::*;
use crate::api::{Identity, ImportTerms, PublicShare};
use crate::key::{CurveId, KeySpec, PrivateKey, Scheme};
use crate::protocol::tests::seeded;

/// One message: in which round, and between which positions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Envelope {
    pub round: usize,
    pub from: usize,
    pub to: usize,
}

type Tamper<'a> = &'a mut dyn FnMut(Envelope, Packed) -> Vec<u8>;

/// `None` for a party that still waits, because another has aborted.
type Ending = Option<Result<NewKey, Fault>>;

fn honestly(_: Envelope, message: Packed) -> Vec<u8> {
    message.into_bytes()
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Named so that their positions are their numbers.
fn parties(count: usize) -> Vec<Party> {
    (0..count).map(|position| party(position, position as u64)).collect()
}

fn party(position: usize, seed: u64) -> Party {
    Party {
        name: name(&format!("p{position:02}")),
        identity: Identity::generate(&mut seeded(seed)).public(),
    }
}

pub(crate) fn groups(deployment: &Name, parties: &[Party]) -> Vec<Group> {
    parties.iter().map(|own| Group::new(deployment, parties.into(), &own.name).unwrap()).collect()
}

fn meet(mut rounds: Vec<Round<NewKey>>, tamper: Tamper, rng: &mut StdRng) -> Vec<Ending> {
    let count = rounds.len();
    for round in 0.. {
        let (mut inboxes, mut gatherings) = (vec![Vec::new(); count], Vec::new());
        if rounds.iter().all(|each| matches!(each, Round::Done(_))) {
            break;
        }
        for (from, each) in rounds.drain(..).enumerate() {
            let Round::Exchange(messages, gathering) = each else {
                panic!("one party finished early")
            };
            for (to, message) in (0..count).filter(|&to| to != from).zip(messages) {
                inboxes[to].push(tamper(Envelope { round, from, to }, message));
            }
            gatherings.push(gathering);
        }
        let receive = |(gathering, inbox): (Gathering<_>, &Vec<Vec<u8>>)| {
            gathering.receive(&inbox.iter().map(Vec::as_slice).collect::<Vec<_>>(), rng)
        };
        let results: Vec<_> = gatherings.into_iter().zip(&inboxes).map(receive).collect();
        if results.iter().any(Result::is_err) {
            return results.into_iter().map(|result| result.map(finished).transpose()).collect();
        }
        rounds = results.into_iter().flatten().collect();
    }
    rounds.into_iter().map(|round| finished(round).map(Ok)).collect()
}

fn finished(round: Round<NewKey>) -> Option<NewKey> {
    if let Round::Done(key) = round { Some(key) } else { None }
}

pub(crate) fn succeed(rounds: Vec<Round<NewKey>>, rng: &mut StdRng) -> Vec<NewKey> {
    meet(rounds, &mut honestly, rng).into_iter().map(|ending| ending.unwrap().unwrap()).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Keygen,
    Import,
    Refresh,
    /// Of the parties at these positions.
    Replace(&'static [usize]),
}

/// A deployment with one key.
struct Stage {
    parties: Vec<Party>,
    spec: KeySpec,
    keys: Vec<NewKey>,
}

impl Stage {
    fn new(count: usize, curve: CurveId) -> Self {
        let spec = KeySpec { scheme: Scheme { curve, ..Scheme::default() }, ..KeySpec::default() };
        let (mut stage, rng) =
            (Self { parties: parties(count), spec, keys: Vec::new() }, &mut seeded(100));
        stage.keys = succeed(stage.start(Protocol::Keygen, rng), rng);
        stage
    }

    fn parties_after(&self, protocol: Protocol) -> Vec<Party> {
        let mut parties = self.parties.clone();
        if let Protocol::Replace(lost) = protocol {
            lost.iter()
                .for_each(|&position| parties[position] = party(position, 50 + position as u64));
        }
        parties
    }

    fn imported(&self) -> PrivateKey {
        PrivateKey::parse(&"42".repeat(32), self.spec.scheme.curve).unwrap()
    }

    fn import_terms(&self) -> (ImportTerms, Vec<crate::Secret<[u8; 32]>>) {
        let (secrets, points): (_, Vec<_>) =
            self.imported().split(self.parties.len(), &mut seeded(7)).into_iter().unzip();
        let public = |(party, point): (&Party, _)| PublicShare { party: party.name.clone(), point };
        let shares = self.parties.iter().zip(points).map(public).collect();
        (
            ImportTerms { public_key: self.imported().public_key(), chain_code: [1; 32], shares },
            secrets,
        )
    }

    fn start(&self, protocol: Protocol, rng: &mut StdRng) -> Vec<Round<NewKey>> {
        let (key_name, (terms, secrets)) = (name("key"), self.import_terms());
        let start = |(position, group): (usize, &Group)| match protocol {
            Protocol::Keygen => generate_key(group, &key_name, self.spec, rng),
            Protocol::Import => {
                import_key(group, (&key_name, self.spec), &terms, &secrets[position], rng).unwrap()
            }
            Protocol::Refresh => {
                refresh_key(group, &self.keys[position].info, &self.keys[position].share, rng)
                    .unwrap()
            }
            Protocol::Replace(lost) => {
                let newcomers: Vec<_> =
                    lost.iter().map(|&each| self.parties[each].name.clone()).collect();
                let NewKey { info, share } = &self.keys[position];
                match lost.contains(&position) {
                    true => receive_share(group, info, share.sharing(), &newcomers, rng).unwrap(),
                    false => give_shares(group, info, share, &newcomers, rng).unwrap(),
                }
            }
        };
        groups(&name("test"), &self.parties_after(protocol)).iter().enumerate().map(start).collect()
    }
}

/// Whether the two shares give the key's private key.
fn fit_together(a: &NewKey, b: &NewKey) -> bool {
    let curve = a.info.spec.scheme.curve;
    let private = PrivateKey::new(curve, &*a.share.combine(&b.share, curve), None).unwrap();
    private.public_key() == a.info.public_key
}
