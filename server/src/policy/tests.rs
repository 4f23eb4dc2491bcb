use std::collections::BTreeMap;

use twinsign_chains::{Amount, Asset, Chain};

use super::config::Caps;
use super::judge::Charge;
use super::*;

#[test]
fn amounts_are_exact_or_refused() {
    let (ether, bitcoin) = (Chain::Ethereum(1).coin(), Chain::Bitcoin.coin());
    let token = Asset { token: Some([1; 20]), ..ether };
    for (text, asset, amount) in [
        ("1.5 Ether", ether, 15 * 10u128.pow(17)),
        ("30 gwei", ether, 30 * 10u128.pow(9)),
        ("0.00000001 BTC", bitcoin, 1),
        ("1_000", bitcoin, 1000),
        ("2.5e6", token, 2_500_000),
    ] {
        assert_eq!(amount::parse(text, asset), Ok(Amount::from(amount)));
    }
    for text in
        ["", "1.000", "1,000", "-1", "0x10", "1 btc", "0.1 wei", ".5 ether", "1e78", "ether"]
    {
        assert!(amount::parse(text, ether).is_err(), "{text}");
    }
    assert!(amount::parse("1 ether", token).is_err());
}

#[test]
fn a_doubtful_policy_is_an_error() {
    for (rules, cause) in [
        ("recipient = []", "unknown field"),
        ("recipients = ['0x9d8A62f656a8d1615C1294fd71e9CFb3E4855A4f']", "checksum"),
        ("paths = [\"m/44'\"]", "hardened"),
        ("chains = ['mainnet']", "chain id"),
        ("limits = [{ chain = 1, max_value = 1.5 }]", "whole number"),
        ("limits = [{ chain = 1, window_value = 1 }]", "window_hours"),
        ("limits = [{ chain = 1, window_value = 1, window_hours = 745 }]", "from 1 to 744"),
        (
            "limits = [{ chain = 1, max_fee = 1, token = '0x3535353535353535353535353535353535353535' }]",
            "own coin",
        ),
    ] {
        let error = toml::from_str::<Policy>(&format!("keys = ['*']\n{rules}")).unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
}

/// Under a cap of 100 an hour.
fn reserve(ledger: &Ledger, client: &str, value: u64, minute: u64) -> Option<Reservation> {
    let caps = Caps { value: Some(Amount::from(100)), fee: None };
    let totals = Totals { value: Amount::from(value), fee: Amount::ZERO };
    let charges = BTreeMap::from([(
        Chain::Bitcoin.coin(),
        Charge { totals, windows: vec![(String::new(), caps, 60)] },
    )]);
    ledger.reserve((&client.parse().unwrap(), &"key".parse().unwrap()), charges, 1, minute).ok()
}

#[test]
fn a_window_rolls_and_a_clock_that_goes_back_frees_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(dir.path(), Vec::new(), 0).unwrap();
    reserve(&ledger, "a", 70, 1000).unwrap().keep();
    let unfinished = reserve(&ledger, "a", 30, 1030).unwrap();
    assert!(reserve(&ledger, "a", 1, 1030).is_none());
    drop(unfinished);
    reserve(&ledger, "a", 30, 1030).unwrap().keep();
    for minute in [10, 1030, 1060] {
        assert!(reserve(&ledger, "a", 1, minute).is_none());
    }
    assert!(reserve(&ledger, "b", 100, 1030).is_some());
    assert!(reserve(&ledger, "a", 71, 1061).is_none());
    assert!(reserve(&ledger, "a", 70, 1061).is_some());
}
