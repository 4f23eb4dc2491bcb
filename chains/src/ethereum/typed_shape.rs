//! What must hold of typed data before the library sees it. The library trusts its input: it would
//! panic on some, take exponential memory on some, and pad or cut a `bytesN` without a word.

use std::collections::{HashMap, HashSet};

use alloy_dyn_abi::DynSolType;
use serde_json::{Map, Value};
use twinsign_core::Invalid;

use super::typed_data::DOMAIN;
use crate::quoting;

const MAX_TYPES: usize = 64;
const MAX_NAME_LEN: usize = 160;
const MAX_EXPANDED_FIELDS: usize = 4096;
/// The library hashes the types again for each struct in the message. This is per byte of input.
const MAX_HASHING: usize = 64;

/// Each struct's fields, as name and type.
struct Types<'a>(HashMap<&'a str, Vec<(&'a str, &'a str)>>);

pub fn check_shape(
    types: &Map<String, Value>,
    primary: &str,
    message: &Value,
    len: usize,
) -> Result<(), Invalid> {
    if types.len() > MAX_TYPES {
        return Err(Invalid::new(format!("it has over {MAX_TYPES} types")));
    }
    if !types.contains_key(primary) {
        return Err(quoting("`types` lacks the primary type", primary));
    }
    let types = Types(types.iter().map(read_struct).collect::<Result<_, _>>()?);
    for root in [primary, DOMAIN] {
        types.check_size(root, &mut { MAX_EXPANDED_FIELDS }, MAX_TYPES)?;
    }
    let types_len: usize =
        types.0.values().flatten().map(|(name, kind)| name.len() + kind.len() + 2).sum();
    if types.count_structs(primary, message)? * types_len > MAX_HASHING * len {
        return Err(Invalid::new("its message has too many structs for types of this length"));
    }
    Ok(())
}

type Struct<'a> = (&'a str, Vec<(&'a str, &'a str)>);

fn read_struct<'a>((name, fields): (&'a String, &'a Value)) -> Result<Struct<'a>, Invalid> {
    let is_type = |text: &str| {
        text.len() <= MAX_NAME_LEN
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$:[]".contains(&byte))
    };
    let mut seen = HashSet::new();
    let read_field = |field: &'a Value| {
        let (name, kind) = field["name"].as_str().zip(field["type"].as_str())?;
        (name.len() <= MAX_NAME_LEN && is_type(kind) && seen.insert(name)).then_some((name, kind))
    };
    if !is_type(name) || name.contains('[') || DynSolType::parse(name).is_ok() {
        return Err(quoting("a struct cannot have this name", name));
    }
    let fields = fields.as_array().and_then(|fields| fields.iter().map(read_field).collect());
    Ok((
        name,
        fields.ok_or_else(|| {
            quoting("each field needs a `name` of its own and a `type`, in", name)
        })?,
    ))
}

impl Types<'_> {
    fn check_size(
        &self,
        name: &str,
        fields_left: &mut usize,
        depth_left: usize,
    ) -> Result<(), Invalid> {
        let too_large = || {
            Invalid::new(format!(
                "its types are recursive, or expand to over {MAX_EXPANDED_FIELDS} fields"
            ))
        };
        for (_, kind) in self.0.get(name).into_iter().flatten() {
            // Each dimension of an array is one more level for the library to descend.
            let levels = 1 + kind.matches('[').count();
            *fields_left = fields_left.checked_sub(levels).ok_or_else(too_large)?;
            let inner = kind.split('[').next().unwrap_or(kind);
            self.check_size(
                inner,
                fields_left,
                depth_left.checked_sub(levels).ok_or_else(too_large)?,
            )?;
        }
        Ok(())
    }

    /// On the way, it checks the length of each `bytesN`.
    fn count_structs(&self, kind: &str, value: &Value) -> Result<usize, Invalid> {
        if let Some((inner, _)) = kind.rsplit_once('[') {
            return value
                .as_array()
                .into_iter()
                .flatten()
                .map(|entry| self.count_structs(inner, entry))
                .sum();
        }
        if let Some((fields, object)) = self.0.get(kind).zip(value.as_object()) {
            let count = |&(name, kind): &(&str, &str)| {
                let missing = || quoting("its message lacks the field", name);
                self.count_structs(kind, object.get(name).ok_or_else(missing)?)
            };
            return Ok(1 + fields.iter().map(count).sum::<Result<usize, _>>()?);
        }
        let digits = value.as_str().map(|text| {
            text.len() - 2 * usize::from(text.starts_with("0x") || text.starts_with("0X"))
        });
        match kind.strip_prefix("bytes").and_then(|size| size.parse::<u8>().ok()) {
            Some(size) if digits != Some(2 * usize::from(size)) => {
                Err(quoting(&format!("a {kind} must be hex of exactly that length"), value))
            }
            _ => Ok(0),
        }
    }
}
