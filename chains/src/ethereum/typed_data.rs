//! EIP-712, as `eth_signTypedData_v4` takes it.

use alloy_dyn_abi::TypedData;
use serde_json::Value;
use twinsign_core::Invalid;

use super::json;
use super::typed_shape::check_shape;
use crate::{Chain, quoting};

pub(super) const DOMAIN: &str = "EIP712Domain";
const DOMAIN_FIELDS: [&str; 5] = ["name", "version", "chainId", "verifyingContract", "salt"];

const MAX_BYTES: usize = 128 << 10;

/// With the chain that its domain names.
pub fn typed_data_preimage(text: &str) -> Result<(Vec<u8>, Option<Chain>), Invalid> {
    let decoded = if text.len() > MAX_BYTES {
        Err(Invalid::new(format!("it is over {MAX_BYTES} bytes")))
    } else {
        decode(text)
    };
    decoded.map_err(|cause| cause.within("the typed data"))
}

fn decode(text: &str) -> Result<(Vec<u8>, Option<Chain>), Invalid> {
    // Wallets pass it as a string inside their call.
    let value = match json::parse(text)? {
        Value::String(inner) => json::parse(&inner)?,
        value => value,
    };
    let (Some(types), Some(primary)) = (value["types"].as_object(), value["primaryType"].as_str())
    else {
        return Err(Invalid::new("it needs `types`, `primaryType`, `domain` and `message`"));
    };
    check_shape(types, primary, &value["message"], text.len())?;
    let mut domain = value["domain"].as_object().into_iter().flatten();
    if let Some((name, _)) = domain.find(|(name, _)| !DOMAIN_FIELDS.contains(&name.as_str())) {
        return Err(quoting("EIP-712 has no such field in a domain", name));
    }

    let declares_domain = types.contains_key(DOMAIN);
    let typed: TypedData = serde_json::from_value(value)
        .map_err(|_| Invalid::new("its `domain` or its `types` are malformed"))?;
    // Wallets hash the domain by its declared type, and the library by its fields.
    if declares_domain
        && typed.resolver.encode_type(DOMAIN).ok() != Some(typed.domain.encode_type())
    {
        return Err(quoting(
            "its domain's fields differ from those in `types`, which should be",
            typed.domain.encode_type(),
        ));
    }
    let mut preimage = [&[0x19, 0x01], typed.domain.separator().as_slice()].concat();
    if typed.primary_type != DOMAIN {
        preimage.extend(
            typed
                .hash_struct()
                .map_err(|cause| quoting("its message does not fit its types", cause))?,
        );
    }
    Ok((preimage, typed.domain.chain_id.and_then(|id| id.try_into().ok()).map(Chain::Ethereum)))
}
