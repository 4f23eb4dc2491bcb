//! Amounts as an operator writes them.

use twinsign_chains::{Amount, Asset, Chain};
use twinsign_core::Invalid;

/// A bare number is in the smallest unit, so a forgotten unit errs toward refusing.
pub fn parse(text: &str, asset: Asset) -> Result<Amount, Invalid> {
    let units: &[(&str, usize)] = match (asset.token, asset.chain) {
        (Some(_), _) => &[],
        (None, Chain::Bitcoin) => &[("btc", 8), ("sat", 0), ("sats", 0)],
        (None, Chain::Ethereum(_)) => &[("ether", 18), ("eth", 18), ("gwei", 9), ("wei", 0)],
    };
    let wrong = || {
        let names: String = units.iter().map(|(unit, _)| format!(", 1.5 {unit}")).take(1).collect();
        Invalid::new(format!(
            "an amount of {asset} is a whole number of its smallest unit, such as 1500, 1.5e6{names}"
        ))
    };
    let text = text.to_ascii_lowercase().replace([' ', '_'], "");
    let (number, suffix) =
        text.split_at(text.find(|each: char| each.is_ascii_alphabetic()).unwrap_or(text.len()));
    let exponent = match units.iter().find(|(unit, _)| *unit == suffix) {
        Some(&(_, exponent)) => exponent,
        None if suffix.is_empty() => 0,
        None => suffix
            .strip_prefix('e')
            .and_then(|digits| digits.parse::<u8>().ok())
            .ok_or_else(wrong)?
            .into(),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // "1.000" is a thousand to some, so a point is refused where it cannot shift.
    let digits = format!("{whole}{fraction:0<exponent$}");
    let is_plain = !whole.is_empty()
        && fraction.len() <= exponent
        && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_plain.then(|| Amount::from_str_radix(&digits, 10).ok()).flatten().ok_or_else(wrong)
}
