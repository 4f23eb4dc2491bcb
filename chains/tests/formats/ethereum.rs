use serde_json::{Value, json};
use twinsign_chains::{Amount, Asset, Chain, Recipient};
use twinsign_core::api::{Payload, parse_hex};
use twinsign_core::key::{CurveId, KeyKind, Signature};

use super::*;

const TO: &str = "0x3535353535353535353535353535353535353535";

/// EIP-155's example, with these fields changed.
fn example(changes: Value) -> Payload {
    let mut fields = json!({
        "chainId": 1, "nonce": 9, "gasPrice": 20_000_000_000u64, "gas": 21000, "to": TO, "value": "1000000000000000000",
    });
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    Payload::EthereumTransaction(fields.to_string())
}

fn digest(payload: Payload) -> String {
    hex::encode(expand(payload).unwrap().targets[0].digest())
}

#[test]
fn the_example_of_eip_155_in_the_json_of_each_tool() {
    let text = |text: &str| Payload::EthereumTransaction(text.replace("TO", TO));
    for payload in [
        example(json!({})),
        example(
            json!({ "chainId": null, "chain": { "id": 1 }, "account": { "address": "0x9d8a62f656a8d1615c1294fd71e9cfb3e4855a4f" } }),
        ),
        example(
            json!({ "from": "0x9d8a62f656a8d1615c1294fd71e9cfb3e4855a4f", "type": "legacy", "data": "0x" }),
        ),
        example(
            json!({ "gas": null, "gasLimit": { "type": "BigNumber", "hex": "0x5208" }, "accessList": [], "type": 0 }),
        ),
        text(
            "\u{feff}{\r\n\"chainId\":\"1\",\"nonce\":\"9\",\"gasPrice\":\"0X4A817C800\",\"gasLimit\":\"21000\",\r\n\"to\":\"TO\",\"value\":1000000000000000000}\r\n",
        ),
        text(
            r#"{"jsonrpc":"2.0","id":1,"result":{"raw":"0x00","tx":{"type":"0x0","chainId":"0x1","nonce":"0x9","to":"TO","gas":"0x5208",
            "gasPrice":"0x4a817c800","maxPriorityFeePerGas":null,"maxFeePerGas":null,"value":"0xde0b6b3a7640000","input":"0x","v":"0x0","r":"0x0","s":"0x0","hash":"0x00"}}}"#,
        ),
    ] {
        assert_eq!(
            digest(payload),
            "daf5a779ae972f972197303d7b574746c7ef83eadac0f2791ad23db92e4c8e53"
        );
    }
    let (r, s) = (
        "28ef61340bd939bc2195fe537567866003e1a15d3c71ff63e1590620aa636276",
        "67cbe9d8997f761aecb703304b3800ccf555c9f3dc64214b297fb1966a3b6d83",
    );
    let signature =
        Signature { r: parse_hex("r", r).unwrap(), s: parse_hex("s", s).unwrap(), recovery_id: 0 };
    let outcomes = expand(example(json!({}))).unwrap().finish(&[signature]).unwrap();
    let expected =
        format!("f86c098504a817c80082520894{}880de0b6b3a76400008025a0{r}a0{s}", &TO[2..]);
    assert_eq!(hex::encode(&outcomes[0].signed), expected);
}

#[test]
fn a_bare_integer_beyond_64_bits_keeps_every_digit() {
    let Payload::EthereumTransaction(json) = example(json!({ "value": "123456789012345678901" }))
    else {
        panic!()
    };
    let bare = json.replace("\"123456789012345678901\"", "123456789012345678901");
    assert_eq!(
        digest(Payload::EthereumTransaction(bare)),
        digest(Payload::EthereumTransaction(json))
    );
}

#[test]
fn a_doubtful_transaction_is_refused_with_the_field() {
    for (changes, cause) in [
        (json!({ "chainId": null }), "`chainId` is missing"),
        (json!({ "chainId": 0 }), "replayed"),
        (json!({ "nonce": "0x10000000000000000" }), "`nonce` is too large"),
        (json!({ "value": 1.5 }), "`value`"),
        (json!({ "value": -1 }), "`value`"),
        (json!({ "value": "" }), "`value`"),
        (json!({ "vaule": 1 }), "vaule"),
        (json!({ "gasLimit": 1 }), "differ"),
        (json!({ "data": "0x00", "input": "0x01" }), "differ"),
        (json!({ "to": null }), "`to` is missing"),
        (json!({ "to": "0x9d8A62f656a8d1615C1294fd71e9CFb3E4855A4f" }), "checksum"),
        (json!({ "from": TO }), "the key at this path is"),
        (json!({ "chain": { "id": 10 } }), "differ"),
        (json!({ "type": 4 }), "only types 0, 1 and 2"),
        (json!({ "maxFeePerGas": 1 }), "give its `type`"),
        (json!({ "type": 2, "maxFeePerGas": 1, "maxPriorityFeePerGas": 2 }), "is above"),
        (json!({ "authorizationList": [{}] }), "authorizationList"),
    ] {
        assert_refused(expand(example(changes)), cause);
    }
    for (text, cause) in [
        (r#"{"value":1,"value":2}"#, "twice"),
        (&"[".repeat(100_000), "not JSON"),
        ("[]", "one JSON object"),
    ] {
        assert_refused(expand(Payload::EthereumTransaction(text.into())), cause);
    }
}

#[test]
fn only_an_exact_erc20_transfer_is_understood() {
    let call = format!("0xa9059cbb{:0>64}{:064x}", "11".repeat(20), 250);
    let effects = |data: &str| {
        expand(example(json!({ "data": data, "value": 0 }))).unwrap().effects().next().unwrap()
    };
    let [payment] = &effects(&call).payments.unwrap()[..] else { panic!() };
    assert_eq!(payment.asset, Asset { chain: Chain::Ethereum(1), token: Some([0x35; 20]) });
    assert_eq!(
        (&payment.to, payment.amount),
        (&Recipient::Ethereum([0x11; 20]), Amount::from(250))
    );
    assert_eq!(effects(&call).fee, Ok(Amount::from(21_000 * 20_000_000_000u64)));
    let (approve, dirty) = (call.replace("a9059cbb", "095ea7b3"), call.replace("cbb00", "cbb01"));
    for other in [&approve, &dirty, &format!("{call}00"), &call[..call.len() - 2]] {
        assert!(effects(other).payments.is_err());
    }
}

#[test]
fn a_messages_key_signs_a_transaction_and_a_p256_key_does_not() {
    let mut key = key();
    key.spec.kind = KeyKind::Messages;
    assert!(expand_with(&key, example(json!({})).into()).is_ok());
    key.spec.scheme.curve = CurveId::P256;
    assert_refused(expand_with(&key, example(json!({})).into()), "secp256k1");
}

/// EIP-712's example.
fn mail() -> Value {
    let fields = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect::<Value>()
    };
    json!({
        "types": {
            "EIP712Domain": fields(&[("name", "string"), ("version", "string"), ("chainId", "uint256"), ("verifyingContract", "address")]),
            "Person": fields(&[("name", "string"), ("wallet", "address")]),
            "Mail": fields(&[("from", "Person"), ("to", "Person"), ("contents", "string")]),
        },
        "primaryType": "Mail",
        "domain": { "name": "Ether Mail", "version": "1", "chainId": 1, "verifyingContract": "0xCcCCccccCCCCcCCCCCCcCcCccCcCCCcCcccccccC" },
        "message": {
            "from": { "name": "Cow", "wallet": "0xCD2a3d9F938E13CD947Ec05AbC7FE734Df8DD826" },
            "to": { "name": "Bob", "wallet": "0xbBbBBBBbbBBBbbbBbbBbbbbBBbBbbbbBbBbbBBbB" },
            "contents": "Hello, Bob!",
        },
    })
}

#[test]
fn the_example_of_eip_712() {
    let mut without_domain_type = mail();
    without_domain_type["types"].as_object_mut().unwrap().remove("EIP712Domain");
    for form in [mail(), mail().to_string().into(), without_domain_type] {
        let payload = Payload::EthereumTypedData(form.to_string());
        assert_eq!(
            digest(payload),
            "be609aee343fb3c4b28e1df9e632fca64fcfaede20f02e86244efddf30957bd2"
        );
    }
}

#[test]
fn typed_data_that_wallets_would_hash_otherwise_or_that_explodes_is_refused() {
    let changed = |change: &dyn Fn(&mut Value)| {
        let mut typed = mail();
        change(&mut typed);
        expand(Payload::EthereumTypedData(typed.to_string()))
    };
    assert_refused(
        changed(&|typed| typed["domain"]["salt"] = format!("0x{:064}", 1).into()),
        "differ",
    );
    assert_refused(changed(&|typed| typed["domain"]["chain"] = 1.into()), "no such field");
    assert_refused(changed(&|typed| typed["message"]["to"] = 1.into()), "does not fit");
    assert_refused(
        changed(&|typed| typed["types"]["Person"][0]["type"] = "Mail".into()),
        "recursive",
    );
    assert_refused(
        changed(&|typed| typed["types"]["Person"][0] = json!(["Mail", "name"])),
        "each field needs",
    );
    assert_refused(
        changed(&|typed| typed["types"]["Person"][0]["name"] = "wallet".into()),
        "of its own",
    );
    assert_refused(
        changed(&|typed| typed["types"]["uint256"] = json!([])),
        "cannot have this name",
    );
    for size in ["bytes19", "bytes21"] {
        assert_refused(
            changed(&|typed| typed["types"]["Person"][1]["type"] = size.into()),
            "exactly that length",
        );
    }
    let rehashing = |typed: &mut Value| {
        typed["types"]["Mail"] = json!([{ "name": "all", "type": "Holder[]" }]);
        typed["types"]["Holder"] = json!([{ "name": "a", "type": "Big[]" }]);
        typed["types"]["Big"] = (0..300)
            .map(|index| json!({ "name": format!("{index:x>100}"), "type": "bool" }))
            .collect();
        typed["message"]["all"] = vec![json!({ "a": [] }); 2000].into();
    };
    assert_refused(changed(&rehashing), "too many structs");
    let doubling = |typed: &mut Value| {
        typed["primaryType"] = "T0".into();
        for level in 0..40 {
            let next = format!("T{}", level + 1);
            typed["types"][format!("T{level}")] =
                json!([{ "name": "a", "type": next }, { "name": "b", "type": next }]);
        }
    };
    assert_refused(changed(&doubling), "expand to over");
}
