//! Legacy (EIP-155), EIP-2930 and EIP-1559 transactions, from the JSON of nodes and wallets.

use alloy_consensus::{
    SignableTransaction, Transaction as _, TxEip1559, TxEip2930, TxLegacy, TypedTransaction,
};
use alloy_eips::eip2718::Encodable2718;
use alloy_eips::eip2930::{AccessList, AccessListItem};
use alloy_primitives::{Address, B256, TxKind, U256};
use serde_json::{Map, Value};
use twinsign_core::Invalid;
use twinsign_core::api::{PayloadKind, parse_hex};
use twinsign_core::key::{DerivedKey, Path, Signature};

use super::{json, parse_address, rsv};
use crate::{Asset, Chain, Effects, Payment, Recipient, Unknown, quoting};

/// What nodes and libraries add, which is no part of what is signed. Any other field is an error,
/// since a misspelt `value` or `data` would otherwise be signed as none.
const IGNORED: &[&str] = &[
    "blockHash",
    "blockNumber",
    "blockTimestamp",
    "confirmations",
    "creates",
    "hash",
    "index",
    "r",
    "s",
    "sig",
    "signature",
    "transactionIndex",
    "typeHex",
    "v",
    "yParity",
    "_type",
];

/// `transfer(address,uint256)`, and the padding of its address.
const TRANSFER: [u8; 16] = [0xa9, 0x05, 0x9c, 0xbb, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

pub struct Transaction {
    unsigned: TypedTransaction,
    chain_id: u64,
    from: Option<Address>,
}

impl Transaction {
    pub fn decode(text: &str) -> Result<Self, Invalid> {
        let fields = json::parse(text).and_then(Fields::unwrap);
        fields.and_then(Self::from_fields).map_err(|cause| cause.within("the transaction"))
    }

    fn from_fields(mut fields: Fields) -> Result<Self, Invalid> {
        let chain_id: u64 = fields.required(&["chainId", "chain"])?;
        let (nonce, gas_limit) =
            (fields.required(&["nonce"])?, fields.required(&["gas", "gasLimit"])?);
        let value = fields.take(&["value"], quantity)?.unwrap_or_default();
        let input: Vec<u8> = fields.take(&["data", "input"], bytes)?.unwrap_or_default();
        let to =
            fields.take(&["to"], optional_address)?.flatten().map_or(TxKind::Create, TxKind::Call);
        let from = fields.take(&["from", "account"], optional_address)?.flatten();
        if chain_id == 0 {
            return Err(Invalid::new("`chainId` is 0, so it could be replayed on any chain"));
        }
        if to.is_create() && input.is_empty() {
            return Err(Invalid::new(
                "`to` is missing, and there is no code in `data` to create a contract from",
            ));
        }

        let (input, listed) = (input.into(), fields.take(&["accessList"], access_list)?);
        let inferred = if fields.has("maxFeePerGas") { 2 } else { u8::from(listed.is_some()) };
        let access_list = listed.unwrap_or_default();
        let unsigned = match fields.take(&["type"], type_number)? {
            Some(0) if !access_list.is_empty() => {
                return Err(Invalid::new("a legacy transaction has no `accessList`"));
            }
            None if fields.has("gasPrice") && fields.has("maxFeePerGas") => {
                return Err(Invalid::new(
                    "it has both `gasPrice` and `maxFeePerGas`; give its `type`",
                ));
            }
            given => match given.unwrap_or(inferred) {
                0 => {
                    let (chain_id, gas_price) = (Some(chain_id), fields.required(&["gasPrice"])?);
                    TxLegacy { chain_id, nonce, gas_price, gas_limit, to, value, input }.into()
                }
                1 => {
                    let gas_price = fields.required(&["gasPrice"])?;
                    TxEip2930 {
                        chain_id,
                        nonce,
                        gas_price,
                        gas_limit,
                        to,
                        value,
                        access_list,
                        input,
                    }
                    .into()
                }
                _ => {
                    let max_fee_per_gas = fields.required(&["maxFeePerGas"])?;
                    let max_priority_fee_per_gas = fields.required(&["maxPriorityFeePerGas"])?;
                    if max_priority_fee_per_gas > max_fee_per_gas {
                        return Err(Invalid::new("`maxPriorityFeePerGas` is above `maxFeePerGas`"));
                    }
                    // A node gives the price that was paid.
                    fields.take(&["gasPrice"], quantity)?;
                    TxEip1559 {
                        chain_id,
                        nonce,
                        gas_limit,
                        max_fee_per_gas,
                        max_priority_fee_per_gas,
                        to,
                        value,
                        access_list,
                        input,
                    }
                    .into()
                }
            },
        };
        fields.finish().map(|()| Self { unsigned, chain_id, from })
    }

    pub fn check_sender(&self, key: &DerivedKey) -> Result<(), Invalid> {
        let Some(from) = self.from.map(|from| from.to_string()) else { return Ok(()) };
        match key.ethereum_address().unwrap_or_default() {
            own if own == from => Ok(()),
            own => Err(Invalid::new(format!(
                "the transaction is from {from}, but the key at this path is {own}"
            ))),
        }
    }

    pub fn preimage(&self) -> Vec<u8> {
        self.unsigned.encoded_for_signing()
    }

    pub fn signed(&self, signature: &Signature) -> Result<Vec<u8>, Invalid> {
        Ok(self.unsigned.clone().into_envelope(rsv(signature)?).encoded_2718())
    }

    pub fn effects(&self, path: &Path) -> Effects {
        let fee =
            U256::from(self.unsigned.gas_limit()) * U256::from(self.unsigned.max_fee_per_gas());
        let (kind, chain) = (PayloadKind::EthereumTransaction, Chain::Ethereum(self.chain_id));
        Effects {
            kind,
            paths: vec![path.clone()],
            chain: Ok(chain),
            payments: self.payments(chain),
            fee: Ok(fee),
        }
    }

    fn payments(&self, chain: Chain) -> Result<Vec<Payment>, Unknown> {
        let (to, input) =
            (self.unsigned.to().ok_or("it creates a contract")?, self.unsigned.input());
        let pay = |token, to, amount| Payment {
            asset: Asset { chain, token },
            to: Recipient::Ethereum(to),
            amount,
            change_path: None,
        };
        let in_coin = pay(None, to.into(), self.unsigned.value());
        if input.is_empty() {
            return Ok(vec![in_coin]);
        }
        let arguments = input.strip_prefix(&TRANSFER).and_then(<[u8]>::split_first_chunk::<20>);
        let transfer = arguments
            .and_then(|(payee, amount)| Some((*payee, <[u8; 32]>::try_from(amount).ok()?)));
        let (payee, amount) = transfer.ok_or("its calldata is not an ERC-20 transfer")?;
        let in_token = pay(Some(to.into()), payee, U256::from_be_bytes(amount));
        Ok([in_token]
            .into_iter()
            .chain(Some(in_coin).filter(|coin| !coin.amount.is_zero()))
            .collect())
    }
}

/// Those not yet read. Null counts as absent.
struct Fields(Map<String, Value>);

impl Fields {
    /// Also from inside a JSON-RPC call or answer.
    fn unwrap(value: Value) -> Result<Self, Invalid> {
        let Value::Object(mut fields) = value else {
            return Err(Invalid::new("it must be one JSON object"));
        };
        match ["result", "tx", "params"].into_iter().find_map(|name| fields.remove(name)) {
            Some(Value::Array(mut params)) if params.len() == 1 => Self::unwrap(params.remove(0)),
            Some(inner) if !fields.contains_key("nonce") => Self::unwrap(inner),
            Some(_) => Err(Invalid::new("it is one transaction, and holds another")),
            None => {
                // viem gives these as objects.
                for (name, inner) in [("account", "address"), ("chain", "id")] {
                    if let Some(value) =
                        fields.get(name).and_then(|outer| outer.get(inner)).cloned()
                    {
                        fields[name] = value;
                    }
                }
                fields.retain(|name, value| !value.is_null() && !IGNORED.contains(&&**name));
                Ok(Self(fields))
            }
        }
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Under any of its names, which must agree.
    fn take<T: PartialEq>(
        &mut self,
        names: &[&str],
        read: fn(&Value) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        let mut found = None;
        for name in names {
            let Some(value) = self.0.remove(*name) else { continue };
            let value = read(&value).map_err(|cause| cause.within(format_args!("`{name}`")))?;
            if found.as_ref().is_some_and(|first| *first != value) {
                return Err(Invalid::new(format!("`{}` and `{name}` differ", names[0])));
            }
            found = Some(value);
        }
        Ok(found)
    }

    fn required<T: TryFrom<U256>>(&mut self, names: &[&str]) -> Result<T, Invalid> {
        let wrong = |how| Invalid::new(format!("`{}` is {how}", names[0]));
        self.take(names, quantity)?
            .ok_or_else(|| wrong("missing"))?
            .try_into()
            .map_err(|_| wrong("too large"))
    }

    fn finish(self) -> Result<(), Invalid> {
        let says_something =
            |(_, value): &(String, Value)| value.as_array().is_none_or(|list| !list.is_empty());
        match self.0.into_iter().find(says_something) {
            Some((name, _)) => Err(quoting("this field is unknown, or not for its type", name)),
            None => Ok(()),
        }
    }
}

/// Hex or decimal text, a JSON integer, or the BigNumber of ethers 5.
fn quantity(value: &Value) -> Result<U256, Invalid> {
    let wrong = || quoting("it must be a whole number below 2^256, in decimal or with 0x", value);
    let text = match value.get("hex").or(value.get("_hex")).unwrap_or(value) {
        Value::Number(number) => return number.as_u64().map(U256::from).ok_or_else(wrong),
        Value::String(text) => text.trim(),
        _ => return Err(wrong()),
    };
    let (digits, radix) = without_0x(text).map_or((text, 10), |digits| (digits, 16));
    let is_plain =
        !text.is_empty() && digits.len() <= 80 && digits.chars().all(|digit| digit.is_digit(radix));
    is_plain.then(|| U256::from_str_radix(digits, radix.into()).ok()).flatten().ok_or_else(wrong)
}

fn without_0x(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}

fn text_of(value: &Value) -> Result<&str, Invalid> {
    value.as_str().map(str::trim).ok_or_else(|| Invalid::new("it must be hex, in quotes"))
}

fn bytes(value: &Value) -> Result<Vec<u8>, Invalid> {
    let text = text_of(value)?;
    hex::decode(without_0x(text).unwrap_or(text)).map_err(|cause| quoting("it must be hex", cause))
}

fn optional_address(value: &Value) -> Result<Option<Address>, Invalid> {
    Some(text_of(value)?).filter(|text| !["", "0x"].contains(text)).map(parse_address).transpose()
}

fn type_number(value: &Value) -> Result<u8, Invalid> {
    let names = ["legacy", "eip2930", "eip1559"];
    let named = names
        .iter()
        .position(|name| value.as_str().is_some_and(|text| text.eq_ignore_ascii_case(name)));
    let number = named
        .or_else(|| quantity(value).ok()?.try_into().ok())
        .filter(|&number| number < names.len());
    number
        .map(|number| number as u8)
        .ok_or_else(|| quoting("only types 0, 1 and 2 can be signed", value))
}

fn access_list(value: &Value) -> Result<AccessList, Invalid> {
    fn list(value: &Value) -> Result<&Vec<Value>, Invalid> {
        value
            .as_array()
            .ok_or_else(|| Invalid::new("it must be a list of `address` and `storageKeys`"))
    }
    let key = |key| parse_hex("a storage key", text_of(key)?).map(B256::new);
    let entry = |entry| {
        let entry: &Value = entry;
        let storage_keys =
            list(&entry["storageKeys"])?.iter().map(key).collect::<Result<_, _>>()?;
        Ok(AccessListItem { address: parse_address(text_of(&entry["address"])?)?, storage_keys })
    };
    list(value)?.iter().map(entry).collect::<Result<_, _>>().map(AccessList)
}
