"""The example, and grpcurl, against `twinsignd dev`. Needs both programs on PATH."""

import base64
import json
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519

import sign

API_DOC = Path(__file__).parents[2] / "docs/api.md"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_example_prints_a_signature_that_verifies(pair, host):
    address = pair["address"].replace("127.0.0.1", host)
    command = [sys.executable, sign.__file__, pair["config"], "--address", address]
    result = json.loads(subprocess.check_output(command))
    public_key, digest, der = map(bytes.fromhex, result.values())
    sign.verify(public_key, digest, der)
    with pytest.raises(InvalidSignature):
        sign.verify(public_key, bytes(32), der)


def test_the_example_needs_the_receipt_of_each_party(pair):
    client = sign.Client(Path(pair["config"]))
    client.create_key("vouched")
    client.parties["p2"] = client.parties["p1"]
    with pytest.raises(InvalidSignature):
        client.public_key("vouched")


def test_the_vector_in_the_docs():
    vector = dict(re.findall(r"^(seed|client_key|signature) +(\w+)$", API_DOC.read_text(), re.M))
    identity = ed25519.Ed25519PrivateKey.from_private_bytes(bytes.fromhex(vector["seed"]))
    items = ["m/0/7", "hash", "", b"\xab" * 32, "m", "message", "sha256", sha256(b"hello").digest()]
    request = ["sign", "order-42", "treasury", 2, *items]
    approval = sign.approve(identity, "example", request, 1_800_000_000)
    assert approval.client_key.hex() == vector["client_key"]
    assert approval.signature.hex() == vector["signature"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_grpcurl_signs_through_the_gateway(pair, host):
    gateway = pair["gateway"]

    def call(method, body):
        tls = ["-cacert", gateway["ca"], "-cert", gateway["certificate"], "-key", gateway["key"]]
        target = [
            gateway["address"].replace("127.0.0.1", host),
            f"twinsign.v1.SignerService/{method}",
        ]
        return json.loads(
            subprocess.check_output(["grpcurl", *tls, "-d", json.dumps(body), *target])
        )

    call("CreateKey", {"name": host})
    derived = call("GetKey", {"name": host, "path": "m/1"})["key"]["derived"]
    item = {"path": "m/1", "hash": base64.b64encode(b"\x07" * 32).decode()}
    der = call("Sign", {"key_name": host, "item": item})["signature"]["der"]
    sign.verify(base64.b64decode(derived["publicKey"]), b"\x07" * 32, base64.b64decode(der))
