//! Asks each party for itself, so that none speaks for another.

mod differences;
mod screen;

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use twinsign_client::config::{Config, Party, read_identity};
use twinsign_client::process::{date, unix_time_millis};
use twinsign_client::transport::Credentials;
use twinsign_client::{APPROVAL_LIFETIME_SECONDS, Error, KeyState};
use twinsign_core::api::{Approval, IdentityKey};
use twinsign_core::printable;
use twinsign_proto::v1;
use twinsign_proto::v1::signer_service_client::SignerServiceClient;

use crate::Context;
use crate::output::write_lines;
use crate::progress::describe;

const KEYS_SHOWN: i32 = 8;
const TIMEOUT: Duration = Duration::from_secs(8);

struct Answer<'a> {
    party: &'a Party,
    status: Result<v1::GetStatusResponse, Error>,
    /// By our own clock.
    received_at_millis: i64,
}

pub async fn run(context: &Context) -> Result<()> {
    let config = context.config()?;
    let answers = try_join_all(config.parties.iter().map(|party| ask(&config, party))).await?;
    let (problem, expires_at) =
        (problem(&config, &answers)?, Credentials::load(&config.tls)?.expires_at());
    if context.output.is_json() {
        context.output.record(json!({
            "ready": problem.is_none(),
            "problem": problem,
            "deployment": config.deployment,
            "differences": differences::between(&answers),
            "certificate_expires_at": date(expires_at),
            "parties": answers.iter().map(Answer::to_json).collect::<Vec<_>>(),
        }))?;
    } else {
        write_lines(
            screen::draw(&config.deployment, &answers, problem.is_none(), expires_at).into_iter(),
        )?;
    }
    match problem {
        Some(problem) => bail!("signing does not work: {}", printable(&problem)),
        None => Ok(()),
    }
}

async fn ask<'a>(config: &Config, party: &'a Party) -> Result<Answer<'a>> {
    let remote = config.remote(party)?;
    let mut stub = SignerServiceClient::new(remote.channel());
    let call = stub.get_status(v1::GetStatusRequest { key_limit: KEYS_SHOWN });
    let status = remote.within(TIMEOUT, call).await.map(|reply| reply.into_inner());
    Ok(Answer { party, status: status.map_err(Error::Rpc), received_at_millis: unix_time_millis() })
}

/// Follows a request: past each daemon that is unavailable, and on to the co-signer of the first
/// that is not. A firewall may keep clients from that one, so only its refusal counts.
fn problem(config: &Config, answers: &[Answer]) -> Result<Option<String>> {
    let own = read_identity(&config.identity)?.public();
    let mut absences = Vec::new();
    for entry in answers[..answers.len() - 1].iter().filter(|answer| !answer.party.avoid) {
        let status = match &entry.status {
            Err(error) if error.is_unavailable() => {
                absences.push(error.to_string());
                continue;
            }
            Err(refusal) => return Ok(Some(refusal.to_string())),
            Ok(status) if !status.ready && !status.refuses => {
                absences.push(status.problem.clone());
                continue;
            }
            Ok(status) if !status.ready => return Ok(Some(status.problem.clone())),
            Ok(status) => status,
        };
        let cosigner = answers.iter().find(|answer| answer.party.name.as_str() == status.cosigner);
        let at_cosigner = cosigner.and_then(|cosigner| match &cosigner.status {
            Ok(status) => cosigner.mismatch(status, config, own, false),
            Err(error) => (!error.is_unavailable()).then(|| error.to_string()),
        });
        return Ok(entry.mismatch(status, config, own, true).or(at_cosigner));
    }
    Ok(Some(if absences.is_empty() {
        "the config avoids every entry".into()
    } else {
        absences.join("; ")
    }))
}

impl Answer<'_> {
    /// Why a party that is ready would still not serve us.
    fn mismatch(
        &self,
        status: &v1::GetStatusResponse,
        config: &Config,
        own: IdentityKey,
        is_entry: bool,
    ) -> Option<String> {
        let expires_in = APPROVAL_LIFETIME_SECONDS as f64 - self.skew_seconds(status);
        let in_time = (0.0..Approval::MAX_LIFETIME_SECONDS as f64).contains(&expires_in);
        [
            (
                status.takes_requests || !is_entry,
                "only co-signs; list the other party first in the config",
            ),
            (
                status.deployment == config.deployment.as_str(),
                "is in another deployment than the config names; run `pair` again, with its --deployment",
            ),
            (
                status.identity_key == self.party.identity_key.as_bytes(),
                "has another identity than the config pins",
            ),
            (
                status.caller_identity_key == own.as_bytes(),
                "knows this client by another identity key",
            ),
            (in_time, "would refuse our approvals, because its clock or ours is off"),
        ]
        .into_iter()
        .find_map(|(holds, otherwise)| (!holds).then(|| format!("{} {otherwise}", self.party.name)))
    }

    /// How far its clock is ahead of ours.
    fn skew_seconds(&self, status: &v1::GetStatusResponse) -> f64 {
        status.time_millis.saturating_sub(self.received_at_millis) as f64 / 1000.0
    }

    fn to_json(&self) -> Value {
        let (party, address) = (&self.party.name, self.party.address.to_string());
        let status = match &self.status {
            Ok(status) => status,
            Err(error) => {
                return json!({ "party": party, "address": address, "error": error.to_string() });
            }
        };
        let time = |seconds: i64| date(seconds.try_into().ok().filter(|&seconds| seconds > 0)?);
        let key = |key: &v1::KeyStatus| {
            json!({
                "name": key.name,
                "state": state_of(key),
                "epoch": hex::encode(&key.epoch),
                "presignatures": key.presignature_count,
            })
        };
        let out_of_step = |peer: &v1::PeerStatus| json!({ "party": peer.party, "count": peer.out_of_step_count, "keys": peer.out_of_step_key_names });
        let missing = status.missing_backups.clone().unwrap_or_default();
        json!({
            "party": party,
            "address": address,
            "version": status.version,
            "takes_requests": status.takes_requests,
            "ready": status.ready,
            "link_up": unlinked(status).is_empty(),
            "out_of_step": status.peers.iter().filter(|peer| peer.out_of_step_count > 0).map(out_of_step).collect::<Vec<_>>(),
            "links_down": unlinked(status),
            "cosigner": Some(&status.cosigner).filter(|name| !name.is_empty()),
            "frozen": status.frozen_scopes,
            "key_count": status.key_count,
            "keys": status.keys.iter().map(key).collect::<Vec<_>>(),
            "presignatures": status.presignature_count,
            "refill_per_second": status.refill_per_second.round(),
            "setups_in_progress": status.setups_in_progress.iter().map(describe).collect::<Vec<_>>(),
            "last_signature_at": time(status.last_signature_time_seconds),
            "certificate_expires_at": time(status.certificate_expire_time_seconds),
            "without_backup": { "count": missing.count, "keys": missing.key_names },
            "free_data_bytes": status.free_data_bytes,
            "free_backup_bytes": status.free_backup_bytes,
            "clock_skew_seconds": self.skew_seconds(status),
            "config_in_effect": status.config_in_effect,
        })
    }
}

fn unlinked(status: &v1::GetStatusResponse) -> Vec<&str> {
    status.peers.iter().filter(|peer| !peer.connected).map(|peer| &*peer.party).collect()
}

fn state_of(key: &v1::KeyStatus) -> &'static str {
    key.checked_state().map_or("unknown", KeyState::as_str)
}
