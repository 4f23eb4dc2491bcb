//! A new epoch for a key. Parties that hold no share of the old one first get theirs from two that do.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::api::{Action, Name, Newcomer, Terms};
use twinsign_core::audit::Event;
use twinsign_core::key::{Epoch, KeyInfo};
use twinsign_core::protocol::{self, NewKey, Round, Sharing};
use twinsign_proto::required;
use twinsign_proto::v1::{self, run_request};

use super::conclude::Proposal;
use super::{Meeting, Part};
use crate::compute::rng;
use crate::keys::{Key, Slot};
use crate::node::Node;
use crate::p1::P1;
use crate::{Reply, invalid};

/// `leaders` is the standing of the party that leads, unless that is us. Must not be cancelled.
pub async fn refresh_key(
    p1: &P1,
    part: Part<'_>,
    message: &v1::RefreshKeyRequest,
    leaders: Option<&v1::Standing>,
) -> Reply<Arc<Key>> {
    let node = &p1.node;
    let (authorised, claim) = node.admit_change(part.caller(), message).await?;
    let Terms { key: name, action: Action::RefreshKey { from_epoch, newcomers }, .. } =
        authorised.terms()
    else {
        return Err(Status::internal("not a refresh"));
    };
    let (lock, mut held) = node.keys.lock(name).await?;
    if let Some((leader, standing)) = part.leader().zip(leaders) {
        held = leader.follow_epoch(&lock, held, standing).await?;
    } else if let Slot::Confirmed(key) = &held
        && claim.earlier.is_some()
        && key.info.epoch != *from_epoch
    {
        return Ok(key.clone());
    }
    let newcomers = pinned_names(node, newcomers)?;
    let (info, old) = match newcomers.contains(&node.me.name) {
        true => (details_for_newcomer(message, &held)?, None),
        false => old_key(name, &held, *from_epoch).map(|old| (old.info.clone(), Some(old)))?,
    };
    node.check_not_frozen_for(&authorised).await?;

    let standing = if let Slot::Confirmed(key) = &held { Some(key.standing()) } else { None };
    let invitation = |meeting_id| {
        let (request, standing) = (Some(message.clone()), standing.clone());
        run_request::Frame::Refresh(v1::Refresh { request, meeting_id, standing }.into())
    };
    let mut meeting = Meeting::open(p1, node.group_of(&info.parties)?, part, invitation).await?;
    let start = match old {
        Some(old) if newcomers.is_empty() => {
            protocol::refresh_key(&meeting.group, &info, old.share()?, &mut rng())
                .map_err(|abort| Status::internal(abort.to_string()))?
        }
        _ => meeting.start_replacement(&info, old, &newcomers).await?,
    };
    let new = meeting.run("a refresh", info.spec.scheme.curve, start).await?;

    let epoch = new.info.epoch;
    let record =
        authorised.record(|client, request| Event::KeyRefreshed { client, request, epoch });
    let mut also = node.renew_setups_for(&new.info);
    also.extend(node.requests.bind(&claim, &[])?);
    let key = meeting.conclude(&authorised, &lock, held, Proposal { new, record, also }).await?;
    authorised.log(&format!("refreshed a key to epoch {epoch}"));
    Ok(key)
}

/// Our own operator must have pinned the very identities that the client approves.
fn pinned_names(node: &Node, newcomers: &[Newcomer]) -> Reply<Vec<Name>> {
    let name_of = |Newcomer { party, identity_key }: &Newcomer| {
        let own = (*party == node.me.name).then_some(node.me.identity);
        if own.or(node.peer(party).ok().map(|peer| peer.identity)) == Some(*identity_key) {
            return Ok(party.clone());
        }
        Err(Status::failed_precondition(format!(
            "the identity key of {party} is not {identity_key} here; each operator and the client \
             must run `pair --replace` with its card, and each daemon must then restart"
        )))
    };
    newcomers.iter().map(name_of).collect()
}

fn old_key<'a>(name: &Name, held: &'a Slot, from_epoch: Epoch) -> Reply<&'a Key> {
    match held {
        Slot::Confirmed(key) if key.info.epoch == from_epoch => key.share().map(|_| &**key),
        Slot::Confirmed(key) => Err(Status::failed_precondition(format!(
            "key {name} is in epoch {}, so this refresh is stale",
            key.info.epoch
        ))),
        Slot::Free | Slot::Pending(_) => Err(Status::not_found(format!("there is no key {name}"))),
    }
}

/// The protocol checks them against the approved epoch.
fn details_for_newcomer(message: &v1::RefreshKeyRequest, held: &Slot) -> Reply<KeyInfo> {
    let info = required("key", message.key.clone()).and_then(KeyInfo::try_from).map_err(invalid)?;
    if (info.name.as_str(), &info.epoch.0[..]) != (&message.name, &message.from_epoch) {
        return Err(Status::invalid_argument("`key` has another name or epoch than the request"));
    }
    match held {
        Slot::Confirmed(own) if own.info.id != info.id => Err(Status::already_exists(format!(
            "it holds a share of another key named {}",
            info.name
        ))),
        Slot::Confirmed(own) => own.share().map(|_| info),
        Slot::Free | Slot::Pending(_) => Ok(info),
    }
}

impl Meeting {
    /// The first survivor tells each newcomer the public shares. Only a survivor has `old`.
    async fn start_replacement(
        &mut self,
        info: &KeyInfo,
        old: Option<&Key>,
        newcomers: &[Name],
    ) -> Reply<Round<NewKey>> {
        let teller = (info.parties.iter().find(|party| !newcomers.contains(party)))
            .ok_or_else(|| Status::invalid_argument("every party is a newcomer"))?;
        let Some(share) = old.map(Key::share).transpose()? else {
            let sharing =
                Sharing::from_bytes(&self.seat_of(teller)?.receive().await?).map_err(invalid)?;
            return protocol::receive_share(&self.group, info, &sharing, newcomers, &mut rng())
                .map_err(invalid);
        };
        let start = protocol::give_shares(&self.group, info, share, newcomers, &mut rng())
            .map_err(invalid)?;
        if *teller == self.node.me.name {
            for newcomer in newcomers {
                self.seat_of(newcomer)?.send(share.sharing().to_bytes().into()).await?;
            }
        }
        Ok(start)
    }
}
