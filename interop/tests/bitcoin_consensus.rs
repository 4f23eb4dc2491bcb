//! Bitcoin Core's script interpreter on what the pair has signed.

mod dev;
#[path = "../../chains/tests/formats/wallet.rs"]
mod wallet;

use bitcoin::consensus::{deserialize, serialize};
use bitcoin::{Amount, Psbt, Transaction};
use wallet::{Form, Wallet};

#[test]
fn every_input_of_a_signed_psbt_passes() {
    let dev = dev::Dev::start();
    let wallet = Wallet::new(dev.cli(&["key", "create", "hot"], b"")["xpub"].as_str().unwrap());
    let mut psbt = wallet::empty();
    for (index, form) in (0..60).zip(Form::ALL.into_iter().cycle()) {
        wallet.add_input(&mut psbt, form, &[index % 2, index], 10_000 + u64::from(index));
    }
    wallet.add_input(&mut psbt, Form::P2wpkh, &[], 10_000);
    wallet::pay(&mut psbt, wallet::STRANGER, 500_000);
    wallet.add_output(&mut psbt, &[1, 3], 100_000);

    for bytes in [psbt.serialize(), psbt.to_string().into()] {
        let result = dev.cli(&["sign", "hot", "--psbt", "-"], &bytes);
        let raw = hex::decode(result["raw_transaction"].as_str().unwrap()).unwrap();
        let signed: Psbt = result["psbt"].as_str().unwrap().parse().unwrap();
        let mut altered: Transaction = deserialize(&raw).unwrap();
        altered.output[0].value += Amount::ONE_SAT;
        assert_eq!(signed.unsigned_tx, psbt.unsigned_tx);
        for (index, input) in signed.inputs.iter().enumerate() {
            let spent = psbt.spend_utxo(index).unwrap();
            let (script, amount) = (spent.script_pubkey.as_bytes(), spent.value.to_sat());
            let verify = |raw: &[u8]| bitcoinconsensus::verify(script, amount, raw, None, index);
            assert_eq!(verify(&raw), Ok(()), "input {index}");
            assert!(verify(&serialize(&altered)).is_err());
            // So a wallet that finalises the PSBT itself gets the same.
            let partial = input.partial_sigs.values().next().unwrap().to_vec();
            assert!(raw.windows(partial.len()).any(|window| window == partial));
        }
    }
}
