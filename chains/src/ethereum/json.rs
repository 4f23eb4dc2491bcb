//! JSON in which no number loses a digit, and no field has two values.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use twinsign_core::Invalid;

use crate::quoting;

const MAX_DEPTH: usize = 32;

/// An integer beyond 64 bits, which Python writes bare, becomes a string of its digits.
pub fn parse(text: &str) -> Result<Value, Invalid> {
    let text = text.trim_start_matches('\u{feff}');
    convert(serde_json::from_str(text).map_err(unreadable)?, MAX_DEPTH)
}

fn convert(raw: &RawValue, depth: usize) -> Result<Value, Invalid> {
    let depth =
        depth.checked_sub(1).ok_or_else(|| Invalid::new("the JSON is nested too deeply"))?;
    let text = raw.get();
    if text.starts_with('[') {
        let entries: Vec<&RawValue> = serde_json::from_str(text).map_err(unreadable)?;
        return entries.into_iter().map(|entry| convert(entry, depth)).collect();
    }
    if text.starts_with('{') {
        let mut object = Map::new();
        for (name, raw) in
            serde_json::Deserializer::from_str(text).deserialize_map(Fields).map_err(unreadable)?
        {
            if object.contains_key(&name) {
                return Err(quoting("a field appears twice", name));
            }
            object.insert(name, convert(raw, depth)?);
        }
        return Ok(object.into());
    }
    let is_integer = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    match is_integer && text.parse::<u64>().is_err() && text.parse::<i64>().is_err() {
        true => Ok(text.into()),
        false => serde_json::from_str(text).map_err(unreadable),
    }
}

fn unreadable(cause: serde_json::Error) -> Invalid {
    quoting("it is not JSON", cause)
}

/// Keeps repeated names, which a map would not.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
