//! A new key, generated or imported.

use std::sync::Arc;

use tonic::Status;
use twinsign_core::api::{Action, Name, Terms};
use twinsign_core::audit::Event;
use twinsign_core::key::CurveId;
use twinsign_core::protocol::{Group, NewKey, Round, generate_key, import_key};
use twinsign_core::{Invalid, Secret};
use twinsign_proto::v1::{self, run_request};

use super::conclude::Proposal;
use super::{Meeting, Part};
use crate::compute::rng;
use crate::keys::{Key, Slot};
use crate::node::Node;
use crate::p1::P1;
use crate::{Reply, invalid};

/// Must not be cancelled, because it holds the name until its commits are made.
pub async fn create_key(
    p1: &P1,
    part: Part<'_>,
    message: &v1::CreateKeyRequest,
) -> Reply<Arc<Key>> {
    let node = &p1.node;
    let (authorised, claim) = node.admit_change(part.caller(), message).await?;
    node.check_not_frozen_for(&authorised).await?;

    let name = &authorised.terms().key;
    let (lock, held) = node.keys.lock(name).await?;
    if let Slot::Confirmed(key) = held {
        return match part.leader() {
            None if claim.earlier.is_some() => Ok(key),
            None => Err(Status::already_exists(format!(
                "key {name} already exists, and names are never reused"
            ))),
            Some(leader) => Err(Status::already_exists(format!(
                "it holds a share of another key named {name}; if {} has lost its own, restore it \
                 from a backup, and otherwise choose another name",
                leader.peer.name
            ))),
        };
    }
    let (group, curve, start) = start(node, authorised.terms(), message)?;
    // Only in a meeting with all its parties can we learn that none of them will use that key.
    let attends = |party: &Name| group.parties().iter().any(|each| each.name == *party);
    if held.key().is_some_and(|begun| !begun.info.parties.iter().all(attends)) {
        return Err(Status::already_exists(format!(
            "a key named {name} was begun with other parties; repeat that, or choose another name"
        )));
    }
    let invitation = |meeting_id| {
        run_request::Frame::Keygen(v1::Keygen { request: Some(message.clone()), meeting_id }.into())
    };
    let mut meeting = Meeting::open(p1, group, part, invitation).await?;
    let new = meeting.run("keygen", curve, start).await?;

    let public_key = hex::encode(new.info.public_key.0);
    let record =
        authorised.record(|client, request| Event::KeyCreated { client, request, public_key });
    node.bar_older_setups(&new.info);
    let also = node.requests.bind(&claim, &[])?.into_iter().collect();
    let key = meeting.conclude(&authorised, &lock, held, Proposal { new, record, also }).await?;
    authorised.log("created a key");
    Ok(key)
}

fn start(
    node: &Node,
    terms: &Terms,
    message: &v1::CreateKeyRequest,
) -> Reply<(Group, CurveId, Round<NewKey>)> {
    match &terms.action {
        Action::CreateKey { spec, parties } => {
            let group = group_for(node, parties)?;
            let start = generate_key(&group, &terms.key, *spec, &mut rng());
            Ok((group, spec.scheme.curve, start))
        }
        Action::ImportKey { spec, import } => {
            let parties: Vec<_> = import.shares.iter().map(|share| share.party.clone()).collect();
            let secret = own_share_in(node, message).map_err(invalid)?;
            let group = group_for(node, &parties)?;
            let start = import_key(&group, (&terms.key, *spec), import, &secret, &mut rng());
            Ok((group, spec.scheme.curve, start.map_err(invalid)?))
        }
        _ => Err(Status::internal("not a request for a new key")),
    }
}

fn group_for(node: &Node, asked: &[Name]) -> Reply<Group> {
    let mut all: Vec<_> = node.peers.iter().map(|peer| peer.name.clone()).collect();
    all.insert(all.partition_point(|name| *name < node.me.name), node.me.name.clone());
    match asked {
        [] => node.group_of(&all),
        _ if asked.contains(&all[0]) => node.group_of(asked),
        _ => Err(Status::invalid_argument(format!(
            "{} must be among the parties of every key, so that no name is given out twice",
            all[0]
        ))),
    }
}

fn own_share_in(node: &Node, message: &v1::CreateKeyRequest) -> Result<Secret<[u8; 32]>, Invalid> {
    let (me, mut shares) = (&node.me.name, message.import.iter().flat_map(|import| &import.shares));
    let share = (shares.find(|share| share.party == me.as_str()))
        .ok_or_else(|| Invalid::new(format!("the import has no share for {me}")))?;
    let unreadable = |cause| {
        Invalid::new(format!(
            "cannot decrypt the share for {me}: {cause}; check its `encryption_key` in the client's config"
        ))
    };
    let bytes = node.encryption_key.decrypt(&share.encrypted_share).map_err(unreadable)?;
    Invalid::unless_sized("a share", &bytes).map(Secret::new)
}
