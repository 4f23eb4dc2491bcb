mod json;
mod transaction;
mod typed_data;
mod typed_shape;

use alloy_primitives::{Address, U256};
use twinsign_core::Invalid;
use twinsign_core::api::{HashFunction, Item, parse_hex};
use twinsign_core::key::Signature;

pub use self::transaction::Transaction;
pub use self::typed_data::typed_data_preimage;

pub fn keccak_item(preimage: Vec<u8>) -> Item {
    Item::message(HashFunction::Keccak256, preimage)
}

/// EIP-191, version 0x45, as `personal_sign` does it.
pub fn message_preimage(message: &[u8]) -> Vec<u8> {
    alloy_primitives::utils::eip191_message(message)
}

pub fn rsv(signature: &Signature) -> Result<alloy_primitives::Signature, Invalid> {
    // One signature in 2¹²⁸ has this.
    if signature.recovery_id > 1 {
        return Err(Invalid::new(
            "Ethereum cannot express this signature; sign again under a new request id",
        ));
    }
    let [r, s] = [signature.r, signature.s].map(U256::from_be_bytes);
    Ok(alloy_primitives::Signature::new(r, s, signature.recovery_id == 1))
}

/// Mixed case is a checksum (EIP-55), and must be right.
pub fn parse_address(text: &str) -> Result<Address, Invalid> {
    let address = Address::from(parse_hex::<20>("an address", text)?);
    let (digits, expected) = (&text.trim()[text.trim().len() - 40..], address.to_checksum(None));
    let has = |case: fn(&char) -> bool| digits.contains(|digit| case(&digit));
    if has(char::is_ascii_lowercase) && has(char::is_ascii_uppercase) && digits != &expected[2..] {
        return Err(Invalid::new(format!(
            "the address 0x{digits} has a wrong checksum, so it may be mistyped"
        )));
    }
    Ok(address)
}
