//! Asks each party for itself, so that neither speaks for the other.

mod screen;

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tonic::Code;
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
            "certificate_expires_at": date(expires_at),
            "parties": answers.iter().map(Answer::to_json).collect::<Vec<_>>(),
        }))?;
    } else {
        write_lines(screen::draw(&answers, problem.is_none(), expires_at).into_iter())?;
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

/// A firewall may keep clients from P2, so only its refusal counts, and not its silence.
fn problem(config: &Config, answers: &[Answer]) -> Result<Option<String>> {
    let own = read_identity(&config.identity)?.public();
    Ok(answers.iter().enumerate().find_map(|(index, answer)| match &answer.status {
        Ok(status) if !status.ready => Some(status.problem.clone()),
        Ok(status) => {
            let mismatch = answer.mismatch(status, config, own, index == 0)?;
            Some(format!("{} {mismatch}", answer.party.name))
        }
        Err(error) if index == 0 || error.code() == Code::Unauthenticated => {
            Some(error.to_string())
        }
        Err(_) => None,
    }))
}

impl Answer<'_> {
    /// Why a party that is ready would still not serve us.
    fn mismatch(
        &self,
        status: &v1::GetStatusResponse,
        config: &Config,
        own: IdentityKey,
        is_first: bool,
    ) -> Option<&'static str> {
        let expires_in = APPROVAL_LIFETIME_SECONDS as f64 - self.skew_seconds(status);
        let in_time = (0.0..Approval::MAX_LIFETIME_SECONDS as f64).contains(&expires_in);
        [
            (
                status.takes_requests || !is_first,
                "only co-signs; list the other party first in the config",
            ),
            (
                status.deployment == config.deployment.as_str(),
                "is in another deployment than the config names",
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
        .find_map(|(holds, otherwise)| (!holds).then_some(otherwise))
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
        let missing = status.missing_backups.clone().unwrap_or_default();
        json!({
            "party": party,
            "address": address,
            "version": status.version,
            "takes_requests": status.takes_requests,
            "ready": status.ready,
            "link_up": is_linked(status),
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

fn is_linked(status: &v1::GetStatusResponse) -> bool {
    status.peers.iter().all(|peer| peer.connected)
}

fn state_of(key: &v1::KeyStatus) -> &'static str {
    key.checked_state().map_or("unknown", KeyState::as_str)
}
