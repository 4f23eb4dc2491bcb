//! Refresh: the parties toss a secret δ, and add it to the slope. That adds a sharing of zero.

use super::view::{FromOthers, View};
use super::{Group, NewKey, Round};
use crate::curve::{Curve, Scalar, with_curve};
use crate::key::KeyInfo;
use crate::protocol::line::{Line, index_of};
use crate::protocol::toss::Toss;
use crate::protocol::{Abort, KeyShare};
use crate::{Rng, Secret};

/// Gives the same key in a new epoch. Keep the old share until every party has signed that.
pub fn refresh_key(
    group: &Group,
    key: &KeyInfo,
    share: &KeyShare,
    rng: Rng,
) -> Result<Round<NewKey>, Abort> {
    let parameters = group.transcript("refresh").with("epoch", &share.epoch(key).0);
    with_curve!(key.spec.scheme.curve, C => {
        let old = Held::<C>::of(group, key, share)?;
        Ok(View::greet(group, parameters, rng, |view, rng| Ok(old.refresh(view, rng))))
    })
}

/// Our share of the epoch that is to end.
pub(super) struct Held<C: Curve> {
    pub info: KeyInfo,
    pub line: Line<C>,
    pub secret: Secret<Scalar<C>>,
}

impl<C: Curve> Held<C> {
    pub fn of(group: &Group, key: &KeyInfo, share: &KeyShare) -> Result<Self, Abort> {
        if group.names() != key.parties || group.own != share.position() {
            return Err(Abort::OwnFault("list of parties"));
        }
        let line = share.sharing().line(key).ok_or(Abort::OwnFault("key share"))?;
        Ok(Self { info: key.clone(), line, secret: share.secret::<C>()? })
    }

    pub fn refresh(self, view: View, rng: Rng) -> Round<NewKey> {
        view.reveal(
            Toss::new(rng),
            |_| (),
            move |view, _, _: FromOthers<()>, _| {
                let (group, delta) =
                    (&view.group, Secret::new(view.transcript.scalar::<C>("delta")));
                let secret = Secret::new(*self.secret + *delta * index_of::<C>(group.own));
                let line = Line::<C> { slope: self.line.slope + C::mul_base(&delta), ..self.line };
                let share = KeyShare::new(
                    &*secret,
                    group.own,
                    &line,
                    group.parties.len(),
                    group.holders(),
                )?;
                Ok(view.confirm(NewKey::new(self.info, share)))
            },
        )
    }
}
