//! Addresses and transactions through the CLI and the plain API. `examples/python` and `interop`
//! check the results against other software.

use tonic::Code;
use twinsign_client::{Item, KeyKind, Payload, Signature};
use twinsign_proto::v1;

use crate::harness::payments::*;
use crate::harness::wallet::{Form, Wallet};
use crate::harness::*;

#[tokio::test]
async fn a_range_of_addresses_signs_in_one_list_of_mixed_paths() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let rows = pair.json(&["key", "show", "key", "--path", "m/0/5-7"]).await;
    let list: String =
        (5..=7).map(|index| format!("{},m/0/{index}\r\n", "ab".repeat(32))).collect();
    let signed = json_lines(&succeeded(
        pair.cli(&["--json", "sign", "key", "--hashes", "-"], list.as_bytes()).await,
    ));
    assert_eq!((rows.len(), signed.len()), (3, 3));
    for (row, signed) in rows.iter().zip(signed) {
        let derived = key.derive(&row["path"].as_str().unwrap().parse().unwrap()).unwrap();
        assert_eq!(row["public_key"], hex::encode(derived.public_key().0));
        let der = hex::decode(signed["der"].as_str().unwrap()).unwrap();
        assert!(
            Signature::candidates(&der)
                .unwrap()
                .iter()
                .any(|each| derived.verifies(&[0xab; 32], each))
        );
    }
    for (path, cause) in
        [("m/44'/0-9", "hardened"), ("m/0/9-1", "must rise"), ("m/0-9/1", "last step")]
    {
        assert_failed(&pair.cli(&["key", "show", "key", "--path", path], b"").await, cause);
    }
}

#[tokio::test]
async fn a_large_psbt_comes_back_whole_as_plain_text() {
    let pair = Pair::start().await;
    let key = pair.create("key", KeyKind::Hashes).await;
    let wallet = Wallet::new(&key.derive(&Default::default()).unwrap().xpub().unwrap());
    let mut psbt = wallet.payment(1);
    (1..300).for_each(|index| wallet.add_input(&mut psbt, Form::P2wpkh, &[0, index], 1));
    let output = succeeded(pair.cli(&["sign", "key", "--psbt", "-"], &psbt.serialize()).await);
    let signed: bitcoin::Psbt = output
        .split_whitespace()
        .find(|word| word.starts_with("cHNidP8"))
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        signed.inputs.len() == 300
            && signed.inputs.iter().all(|input| input.partial_sigs.len() == 1)
    );
}

#[tokio::test]
async fn each_daemon_decodes_for_itself_and_an_approval_covers_the_kind() {
    let pair = Pair::start().await;
    pair.create("key", KeyKind::Messages).await;
    let mut stub = pair.stub(&pair.p1);
    let response =
        stub.batch_sign(pair.approved("key", vec![transfer(1)], 60)).await.unwrap().into_inner();
    assert_eq!(response.outcomes[0].signed[0], 2);

    let unreadable: Item = Payload::EthereumTransaction("{}".into()).into();
    assert_refused(
        stub.batch_sign(pair.approved("key", vec![unreadable], 60)).await,
        Code::InvalidArgument,
        "chainId",
    );

    let item = transfer(1);
    let json = String::from_utf8(item.payload.bytes().into()).unwrap();
    let mut request =
        pair.approved("key", vec![Payload::EthereumMessage(json.clone().into()).into()], 60);
    request.items[0].payload = Some(v1::item::Payload::EthereumTransaction(json));
    assert_refused(stub.batch_sign(request).await, Code::Unauthenticated, "approval");
}
