"""Addresses and transactions against eth-account, py-evm and embit."""

import json

import pytest
from embit import bip32, finalizer, networks, psbt, script, transaction
from eth_account import Account
from eth_account.messages import encode_defunct, encode_typed_data
from eth_keys import keys
from eth_tester import EthereumTester, PyEVMBackend

PAYEE = "0x" + "11" * 20


@pytest.fixture(scope="module")
def key(cli):
    return cli("key", "create", "wallet")[0]


@pytest.mark.parametrize(
    ("ours", "theirs"), [("bitcoin", "main"), ("testnet", "test"), ("regtest", "regtest")]
)
def test_addresses_agree(cli, key, ours, theirs):
    root, network = bip32.HDKey.from_string(key["xpub"]), networks.NETWORKS[theirs]
    rows = cli("key", "show", "wallet", "--path", "m/44/60/0/0/95-114", "--network", ours)
    assert len(rows) == 20 and key["root_fingerprint"] == root.my_fingerprint.hex()
    for row in rows:
        public = root.derive(row["path"]).key
        assert (
            row["ethereum_address"]
            == keys.PublicKey.from_compressed_bytes(public.sec()).to_checksum_address()
        )
        assert row["bitcoin_p2wpkh"] == script.p2wpkh(public).address(network)
        assert row["bitcoin_p2sh_p2wpkh"] == script.p2sh(script.p2wpkh(public)).address(network)
        assert row["bitcoin_p2pkh"] == script.p2pkh(public).address(network)


@pytest.mark.parametrize(
    "fees",
    [
        {"gasPrice": 10**10},
        {"gasPrice": 10**10, "accessList": [{"address": PAYEE, "storageKeys": ["0x" + "00" * 32]}]},
        {"maxFeePerGas": 10**10, "maxPriorityFeePerGas": 1},
    ],
)
@pytest.mark.parametrize(("kind", "path"), [("hashes", "m/0/7"), ("messages", "m")])
def test_a_transaction_moves_funds_in_an_evm(cli, fees, kind, path):
    name = f"evm-{kind}-{len(str(fees))}"
    cli("key", "create", name, "--signs", kind)
    sender = cli("key", "show", name, "--path", path)[0]["ethereum_address"]
    evm = EthereumTester(PyEVMBackend())
    evm.send_transaction(
        {"from": evm.get_accounts()[0], "to": sender, "value": 10**21, "gas": 21000}
    )

    # Beyond 64 bits, and beyond what a float holds.
    value = 10**20 + 1
    fields = {
        "chainId": evm.backend.chain.chain_id,
        "nonce": 0,
        "gas": 50000,
        "from": sender,
        "to": PAYEE,
        "value": value,
    }
    stdin = json.dumps(fields | fees).encode()
    [signed] = cli("sign", name, "--path", path, "--ethereum-transaction", "-", stdin=stdin)
    assert evm.send_raw_transaction(signed["raw_transaction"]) == signed["transaction_hash"]
    assert evm.get_balance(PAYEE) == value


def test_messages_and_typed_data_recover_to_the_key(cli, key):
    fields = {
        "owner": "address",
        "amounts": "uint256[]",
        "delta": "int64",
        "note": "string",
        "blob": "bytes",
        "legs": "Leg[2]",
    }
    typed = {
        "types": {
            "Order": [{"name": name, "type": kind} for name, kind in fields.items()],
            "Leg": [{"name": "buy", "type": "bool"}, {"name": "id", "type": "bytes4"}],
        },
        "primaryType": "Order",
        "domain": {"name": "Exchange", "chainId": 10, "verifyingContract": PAYEE},
        "message": {
            "owner": PAYEE,
            "amounts": [2**256 - 1, 0],
            "delta": -5,
            "note": "Grüße",
            "blob": "0x00ff",
            "legs": [{"buy": True, "id": "0x01020304"}, {"buy": False, "id": "0x00000000"}],
        },
    }
    for option, stdin, message in [
        ("--ethereum-message", "Grüße\n".encode(), encode_defunct(text="Grüße\n")),
        (
            "--ethereum-typed-data",
            json.dumps(typed).encode(),
            encode_typed_data(full_message=typed),
        ),
    ]:
        [signed] = cli("sign", "wallet", option, "-", stdin=stdin)
        signer = Account.recover_message(message, signature=signed["ethereum_signature"])
        assert signer == key["ethereum_address"]


def test_another_library_builds_and_finalises_a_psbt(cli, key):
    root = bip32.HDKey.from_string(key["xpub"])
    public = root.derive("m/0/3").key
    output = transaction.TransactionOutput
    unsigned = transaction.Transaction(
        vin=[transaction.TransactionInput(b"\1" * 32, 0)], vout=[output(900, script.p2pkh(public))]
    )
    draft = psbt.PSBT(unsigned)
    draft.inputs[0].witness_utxo = output(1000, script.p2sh(script.p2wpkh(public)))
    draft.inputs[0].bip32_derivations[public] = psbt.DerivationPath(root.my_fingerprint, [0, 3])
    [signed] = cli("sign", "wallet", "--psbt", "-", stdin=draft.to_string().encode())
    final = finalizer.finalize_psbt(psbt.PSBT.from_string(signed["psbt"]))
    assert final.serialize().hex() == signed["raw_transaction"]
