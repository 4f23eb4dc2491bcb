use bitcoin::bip32::ChildNumber;
use bitcoin::{EcdsaSighashType, Psbt};
use twinsign_chains::{Amount, Effects, InputOutcome};
use twinsign_core::key::{KeyKind, Path, Signature};

use super::wallet::{self, Form, Wallet};
use super::*;

fn wallet_at(path: &str) -> Wallet {
    Wallet::new(&key().derive(&path.parse().unwrap()).unwrap().xpub().unwrap())
}

fn changed(change: impl FnOnce(&mut Psbt)) -> Result<Expansion, String> {
    let mut psbt = wallet_at("m").payment(60_000);
    change(&mut psbt);
    expand(Payload::Psbt(psbt.serialize()))
}

fn effects(expansion: Result<Expansion, String>) -> Effects {
    expansion.unwrap().effects().next().unwrap()
}

fn change_paths(effects: Effects) -> Vec<Option<String>> {
    effects
        .payments
        .unwrap()
        .iter()
        .map(|payment| payment.change_path.as_ref().map(Path::to_string))
        .collect()
}

#[test]
fn each_way_of_saving_it_gives_the_same_digest() {
    let psbt = wallet_at("m").payment(60_000);
    let base64 = psbt.to_string();
    let wrapped = format!("\u{feff}{}\r\n{}\r\n\r\n", &base64[..64], &base64[64..]);
    let digest = |bytes| *expand(Payload::Psbt(bytes)).unwrap().targets[0].digest();
    for text in [format!("\"{base64}\"\n"), base64, wrapped, psbt.serialize_hex().to_uppercase()] {
        assert_eq!(digest(text.into()), digest(psbt.serialize()));
    }
    assert_refused(expand(Payload::Psbt("hello".into())), "no PSBT");
}

#[test]
fn others_inputs_stay_as_they_are_and_are_named() {
    let mut psbt = wallet_at("m").payment(60_000);
    // Its hint names a path at which our key is another.
    wallet_at("m/9").add_input(&mut psbt, Form::P2wpkh, &[0, 0], 5_000);
    let expansion = expand(Payload::Psbt(psbt.serialize())).unwrap();
    let outcome = expansion
        .finish(&[Signature { r: [1; 32], s: [2; 32], recovery_id: 0 }])
        .unwrap()
        .remove(0);
    assert_eq!(outcome.inputs[0], InputOutcome::Signed("m/0/0".parse().unwrap()));
    assert!(
        matches!(&outcome.inputs[1], InputOutcome::Untouched(why) if why.contains("spends no"))
    );
    let mut signed = Psbt::deserialize(&outcome.signed).unwrap();
    assert_eq!(std::mem::take(&mut signed.inputs[0].partial_sigs).len(), 1);
    assert_eq!((signed, outcome.transaction), (psbt, None));
}

#[test]
fn a_wallet_may_know_an_account_below_the_root_or_behind_hardened_steps() {
    let mut psbt = wallet_at("m/9").payment(60_000);
    for (_, path) in psbt.inputs[0].bip32_derivation.values_mut() {
        *path = [ChildNumber::Hardened { index: 84 }]
            .into_iter()
            .chain(path.into_iter().copied())
            .collect();
    }
    let effects = effects(expand_with(
        &key(),
        Item::from(Payload::Psbt(psbt.serialize())).at("m/9".parse().unwrap()),
    ));
    assert_eq!(effects.paths, ["m/9/0/0".parse().unwrap()]);
    assert_eq!(change_paths(effects), [None, Some("m/9/1/0".into())]);
}

#[test]
fn change_is_known_by_derivation_alone() {
    assert_eq!(change_paths(effects(changed(|_| ()))), [None, Some("m/1/0".into())]);
    let false_hint = changed(|psbt| psbt.outputs.swap(0, 1));
    assert_eq!(change_paths(effects(false_hint)), [None, None]);
    for (owner, path) in
        [("m/9", &[1, 0][..]), ("m", &[0, 1]), ("m", &[1, 1_000_000]), ("m", &[1, 2, 3, 4])]
    {
        let hidden = changed(|psbt| wallet_at(owner).add_output(psbt, path, 500));
        assert_eq!(change_paths(effects(hidden))[2], None);
    }
}

#[test]
fn dust_at_a_hidden_path_does_not_make_it_change() {
    for (dust, output) in [(&[7, 7, 0, 0][..], &[7, 7, 1, 0][..]), (&[7, 7], &[7, 7])] {
        let hidden = changed(|psbt| {
            wallet_at("m").add_input(psbt, Form::P2wpkh, dust, 1);
            wallet_at("m").add_output(psbt, output, 500);
        });
        assert_eq!(change_paths(effects(hidden))[2], None);
    }
}

#[test]
fn a_fee_is_known_only_from_proven_amounts() {
    assert_eq!(effects(changed(|_| ())).fee, Ok(Amount::from(1000)));
    let fee = effects(changed(|psbt| psbt.inputs[0].non_witness_utxo = None)).fee;
    assert!(fee.unwrap_err().contains("unproven"));
}

#[test]
fn what_is_unsafe_to_sign_is_refused() {
    let sats = bitcoin::Amount::from_sat;
    assert_refused(
        changed(|psbt| psbt.inputs[0].witness_utxo.as_mut().unwrap().value = sats(99_001)),
        "differs",
    );
    assert_refused(
        changed(|psbt| psbt.inputs[0].non_witness_utxo.as_mut().unwrap().output[0].value = sats(1)),
        "not the transaction",
    );
    assert_refused(changed(|psbt| wallet::pay(psbt, wallet::STRANGER, 1001)), "exceed");
    assert_refused(changed(|psbt| psbt.inputs[0].bip32_derivation.clear()), "no input of the PSBT");
    for kind in
        [EcdsaSighashType::None, EcdsaSighashType::Single, EcdsaSighashType::AllPlusAnyoneCanPay]
    {
        assert_refused(
            changed(|psbt| psbt.inputs[0].sighash_type = Some(kind.into())),
            "only SIGHASH_ALL",
        );
    }
    let twice = |psbt: &mut Psbt| {
        psbt.inputs.extend_from_within(..);
        psbt.unsigned_tx.input.extend_from_within(..);
    };
    assert_refused(changed(twice), "the same output");
    let bare_legacy = |psbt: &mut Psbt| {
        wallet_at("m").add_input(psbt, Form::P2pkh, &[0, 1], 5);
        psbt.inputs[1].witness_utxo = psbt.inputs[1].non_witness_utxo.take().unwrap().output.pop();
    };
    assert_refused(changed(bare_legacy), "needs its `non_witness_utxo`");
    let wallet = wallet_at("m");
    assert_refused(
        changed(|psbt| (0..1024).for_each(|_| wallet.add_input(psbt, Form::P2wpkh, &[], 1))),
        "split it",
    );

    let mut key = key();
    key.spec.kind = KeyKind::Messages;
    let mut psbt = wallet::empty();
    wallet.add_input(&mut psbt, Form::P2wpkh, &[], 1);
    assert_refused(expand_with(&key, Payload::Psbt(psbt.serialize()).into()), "no PSBT");
}
