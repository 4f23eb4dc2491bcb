//! Transactions, typed data and PSBTs, which every daemon decodes for any client that may sign.

#[path = "../../../chains/tests/formats/wallet.rs"]
mod wallet;

use twinsign_chains::Expansion;
use twinsign_core::api::Payload;
use twinsign_core::key::{Deriver, Path, Signature};

use self::wallet::{Form, Wallet};
use crate::protocol::key_info;
use crate::text::assert_plain;

pub fn check(data: &[u8]) {
    let text = String::from_utf8_lossy(data).into_owned();
    for payload in [
        Payload::EthereumTransaction(text.clone()),
        Payload::EthereumTypedData(text),
        Payload::Psbt(data.into()),
    ] {
        match Expansion::of(&mut Deriver::new(key_info()), &[payload.into()]) {
            Err(cause) => assert_plain(&cause),
            Ok(expansion) => {
                let signatures = vec![
                    Signature { r: [1; 32], s: [2; 32], recovery_id: 0 };
                    expansion.targets.len()
                ];
                // A policy sees the path of every signature.
                assert_eq!(expansion.effects().next().unwrap().paths.len(), signatures.len());
                assert!(!expansion.finish(&signatures).unwrap()[0].signed.is_empty());
            }
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let wallet = Wallet::new(&key_info().derive(&Path::default()).unwrap().xpub().unwrap());
    let mut psbt = wallet.payment(1);
    wallet.add_input(&mut psbt, Form::P2shP2wpkh, &[0, 1], 1);
    wallet.add_input(&mut psbt, Form::P2pkh, &[], 1);
    let address = format!("0x{}", "11".repeat(20));
    let transaction = format!(
        r#"{{"chainId":1,"nonce":"0x1","gas":"9","maxFeePerGas":2,"maxPriorityFeePerGas":1,"to":"{address}",
        "data":"0xa9059cbb{0:0128}","accessList":[{{"address":"{address}","storageKeys":["{0:064}"]}}]}}"#,
        1
    );
    let typed = r#"{"types":{"A":[{"name":"a","type":"B[1][]"},{"name":"b","type":"bytes2"}],"B":[{"name":"c","type":"int8"}]},
        "primaryType":"A","domain":{"name":"n","chainId":1},"message":{"a":[[{"c":-1}]],"b":"0x0102"}}"#;
    vec![psbt.serialize(), psbt.to_string().into(), transaction.into(), typed.into()]
}
