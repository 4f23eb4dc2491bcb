//! The rules that need no history.

use std::collections::BTreeMap;

use twinsign_chains::{Amount, Asset, Effects, Expansion, Payment, Unknown};
use twinsign_core::api::Name;
use twinsign_core::key::Path;

use super::config::{Caps, Limit, Listed};
use super::{Breach, Policy, Totals};

/// What a request adds to one asset's counter, and the windows that must have room for it.
#[derive(Default)]
pub struct Charge {
    pub totals: Totals,
    /// Each with its rule's place in the config, and its length in minutes.
    pub(super) windows: Vec<(String, Caps, u64)>,
}

pub(super) fn judge(
    policies: &[Policy],
    key: &Name,
    expansion: &Expansion,
) -> Result<BTreeMap<Asset, Charge>, Breach> {
    let mut charges = BTreeMap::<Asset, Charge>::new();
    for (index, policy) in policies.iter().enumerate().filter(|(_, policy)| policy.covers(key)) {
        let mut spent = BTreeMap::<Asset, Totals>::new();
        for effects in expansion.effects() {
            let placed = |Breach { rule, cause }| Breach {
                rule: format!("policies[{index}].{rule}"),
                cause,
            };
            for (asset, totals) in policy.judge(&effects).map_err(placed)? {
                *spent.entry(asset).or_default() += totals;
            }
        }
        for (nth, Limit { asset, window, .. }) in policy.limits.iter().flatten().enumerate() {
            if let Some(((caps, minutes), totals)) = window.zip(spent.get(asset)) {
                // Policies differ at most in what they take for change, so the strictest counts.
                let charge = charges.entry(*asset).or_default();
                charge.totals = Totals {
                    value: charge.totals.value.max(totals.value),
                    fee: charge.totals.fee.max(totals.fee),
                };
                charge.windows.push((
                    format!("policies[{index}].limits[{nth}].window_"),
                    caps,
                    minutes,
                ));
            }
        }
    }
    Ok(charges)
}

fn breach(rule: impl Into<String>, cause: String) -> Breach {
    Breach { rule: rule.into(), cause }
}

fn known<'a, T>(rule: &str, fact: &'a Result<T, Unknown>) -> Result<&'a T, Breach> {
    fact.as_ref().map_err(|why| breach(rule, format!("it cannot be evaluated, because {why}")))
}

impl Policy {
    /// Gives what one item spends of each asset, if there are limits.
    fn judge(&self, effects: &Effects) -> Result<BTreeMap<Asset, Totals>, Breach> {
        if self.kinds.as_ref().is_some_and(|kinds| !kinds.contains(&effects.kind)) {
            return Err(breach("kinds", format!("{} is not listed", effects.kind)));
        }
        if let Some(path) = effects.paths.iter().find(|path| !self.allows_path(path)) {
            return Err(breach("paths", format!("{path} is under none of them")));
        }
        if let Some(chains) = &self.chains {
            let chain = known("chains", &effects.chain)?;
            if !chains.contains(&Listed(*chain)) {
                return Err(breach("chains", format!("{chain} is not listed")));
            }
        }
        if let Some(recipients) = &self.recipients {
            let is_stranger =
                |payment: &&Payment| !recipients.contains(&Listed(payment.to.clone()));
            if let Some(payment) = self.outgoing("recipients", effects)?.find(is_stranger) {
                return Err(breach("recipients", format!("{} is not listed", payment.to)));
            }
        }
        self.limits
            .as_ref()
            .map_or(Ok(BTreeMap::new()), |limits| self.judge_amounts(limits, effects))
    }

    fn judge_amounts(
        &self,
        limits: &[Limit],
        effects: &Effects,
    ) -> Result<BTreeMap<Asset, Totals>, Breach> {
        let (fee, coin) =
            (*known("limits", &effects.fee)?, known("limits", &effects.chain)?.coin());
        let mut spent = BTreeMap::from([(coin, Totals { value: Amount::ZERO, fee })]);
        // Caps on fees alone leave a client free to call any contract.
        if limits.iter().any(Limit::caps_value) {
            for Payment { asset, amount, .. } in self.outgoing("limits", effects)? {
                *spent.entry(*asset).or_default() += Totals { value: *amount, fee: Amount::ZERO };
            }
        }
        for (asset, totals) in &spent {
            let own = limits.iter().enumerate().filter(|(_, limit)| limit.asset == *asset);
            // Or a cap on gas, beside one on a token, would leave the coin itself free.
            let caps_it = |(_, limit): (_, &Limit)| totals.value.is_zero() || limit.caps_value();
            if !own.clone().any(caps_it) {
                return Err(breach(
                    "limits",
                    format!("it spends {asset}, on which there is no cap"),
                ));
            }
            for (nth, limit) in own {
                limit.each.check(*totals, 1).map_err(|(what, amount, cap)| {
                    breach(
                        format!("limits[{nth}].max_{what}"),
                        format!("{amount} of {asset} is over the cap of {cap}"),
                    )
                })?;
            }
        }
        Ok(spent)
    }

    fn allows_path(&self, path: &Path) -> bool {
        self.paths
            .as_ref()
            .is_none_or(|prefixes| prefixes.iter().any(|prefix| path.starts_with(prefix)))
    }

    /// Change counts as a payment if it goes to a path that this client may not use.
    fn outgoing<'a>(
        &'a self,
        rule: &str,
        effects: &'a Effects,
    ) -> Result<impl Iterator<Item = &'a Payment> + use<'a>, Breach> {
        let leaves = |payment: &&Payment| {
            !payment.change_path.as_ref().is_some_and(|path| self.allows_path(path))
        };
        Ok(known(rule, &effects.payments)?.iter().filter(leaves))
    }
}

impl Caps {
    /// Each cap is divided by `share`. The error says which it is, the amount, and the cap.
    pub(super) fn check(
        self,
        Totals { value, fee }: Totals,
        share: usize,
    ) -> Result<(), (&'static str, Amount, Amount)> {
        let value = if self.fee.is_some() { value } else { value.saturating_add(fee) };
        for (what, amount, cap) in [("value", value, self.value), ("fee", fee, self.fee)] {
            if let Some(cap) = cap.map(|cap| cap / Amount::from(share)).filter(|&cap| amount > cap)
            {
                return Err((what, amount, cap));
            }
        }
        Ok(())
    }
}
