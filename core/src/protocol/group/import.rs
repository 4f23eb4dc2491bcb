//! Import: the client has split the key, and each party checks its share against the approval.

use super::view::View;
use super::{Group, NewKey, Round};
use crate::api::{ImportTerms, Name};
use crate::curve::{Curve, Point, decompress, parse_scalar, with_curve};
use crate::key::{KeyInfo, KeySpec, KeyState, Origin, PublicKey};
use crate::protocol::KeyShare;
use crate::protocol::line::Line;
use crate::{Invalid, Rng, Secret};

pub fn import_key(
    group: &Group,
    (name, spec): (&Name, KeySpec),
    terms: &ImportTerms,
    secret: &Secret<[u8; 32]>,
    rng: Rng,
) -> Result<Round<NewKey>, Invalid> {
    if !terms.shares.iter().map(|share| &share.party).eq(&group.names()) {
        return Err(Invalid::new("an import needs one share for each party, sorted by name"));
    }
    let share = with_curve!(spec.scheme.curve, C => own_share::<C>(group, terms, secret))?;
    let mut info = KeyInfo {
        id: [0; 16],
        name: name.clone(),
        spec,
        parties: group.names(),
        public_key: terms.public_key,
        chain_code: terms.chain_code,
        epoch: Default::default(),
        origin: Origin::Imported,
        state: KeyState::Enabled,
        state_version: 1,
    };
    let parameters = group.transcript("import").with("key and sharing", &share.epoch(&info).0);
    Ok(View::greet(group, parameters, rng, move |view, _| {
        info.id = view.transcript.bytes("key id");
        Ok(view.confirm(NewKey::new(info, share)))
    }))
}

fn own_share<C: Curve>(
    group: &Group,
    terms: &ImportTerms,
    secret: &[u8; 32],
) -> Result<KeyShare, Invalid> {
    let off_the_line = || Invalid::new("the public shares are not a sharing of the public key");
    let point =
        |bytes: &PublicKey| decompress::<C>(bytes).map(Point::<C>::from).ok_or_else(off_the_line);
    let constant = point(&terms.public_key)?;
    let line = Line::<C> { constant, slope: point(&terms.shares[0].point)? - constant };
    for (position, share) in terms.shares.iter().enumerate() {
        if point(&share.point)? != line.at(position) {
            return Err(off_the_line());
        }
    }
    let secret = parse_scalar::<C>(secret).map(Secret::new);
    let secret = (secret.filter(|secret| C::mul_base(secret) == line.at(group.own)))
        .ok_or_else(|| Invalid::new("the share does not match its public share"))?;
    KeyShare::new(&*secret, group.own, &line, group.parties.len(), group.holders())
        .map_err(|_| off_the_line())
}
