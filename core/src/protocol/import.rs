//! Import: the client has split the key, and each party checks its share against the approval.

use super::run::agree;
use super::wire::pack;
use super::{KeyShare, NewKey, Pair, Role, Step};
use crate::api::{ImportTerms, Name};
use crate::key::{KeyInfo, KeySpec, KeyState, Origin};
use crate::{Invalid, Rng, Secret};

/// Like [`super::generate_key`], P2 cannot finish without P1's last message.
pub fn import_key(
    pair: &Pair,
    role: Role,
    (name, spec): (&Name, KeySpec),
    terms: &ImportTerms,
    secret: Secret<[u8; 32]>,
    rng: Rng,
) -> Result<Step<NewKey>, Invalid> {
    let point_of = |party: &Name| {
        let share = terms
            .shares
            .iter()
            .find(|share| share.party == *party)
            .filter(|_| terms.shares.len() == 2);
        share
            .map(|share| share.point)
            .ok_or_else(|| Invalid::new("an import needs one share for each of the two parties"))
    };
    let mut points = [point_of(&pair.p1.name)?, point_of(&pair.p2.name)?];
    points.rotate_left(role as usize);
    let share = KeyShare::from_parts(secret, points);
    share.check(spec.scheme.curve, &terms.public_key)?;

    let mut info = KeyInfo {
        id: [0; 16],
        name: name.clone(),
        spec,
        parties: pair.sorted_names(),
        public_key: terms.public_key,
        chain_code: terms.chain_code,
        epoch: Default::default(),
        origin: Origin::Imported,
        state: KeyState::Enabled,
        state_version: 1,
    };
    let parameters = pair.transcript("import").with_bytes("key", &info.canonical_bytes());
    Ok(agree(parameters, role, rng, move |run, _| {
        info.id = run.bytes("key id");
        let done = Step::done(NewKey::new(info, share));
        Ok(match role {
            Role::P1 => Step::send(pack(&()), done),
            Role::P2 => Step::awaiting(0, |(), _| Ok(done)),
        })
    }))
}
