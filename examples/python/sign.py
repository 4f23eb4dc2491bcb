"""Create a key and sign with it, straight against a twinsign daemon.

This makes its own approvals and checks the parties' receipts, as docs/api.md describes.
README.md in this folder says how to run it.
"""

import argparse
import hashlib
import json
import secrets
import time
import tomllib
import uuid
from pathlib import Path

import grpc
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, utils
from twinsign.v1 import key_pb2, signer_pb2, signer_pb2_grpc

Field = str | int | bytes
TIMEOUT_SECONDS = 30


def encode(*fields: Field) -> bytes:
    """Each field is its length in 4 big-endian bytes, then its bytes. Numbers are decimal."""
    raw = [field if isinstance(field, bytes) else str(field).encode() for field in fields]
    return b"".join(len(field).to_bytes(4, "big") + field for field in raw)


def approve(
    identity: ed25519.Ed25519PrivateKey, deployment: str, request: list[Field], expiry: int
) -> signer_pb2.Approval:
    """`request` is the operation, the request id, the key's name and the parameters."""
    return signer_pb2.Approval(
        client_key=identity.public_key().public_bytes_raw(),
        expire_time_seconds=expiry,
        signature=identity.sign(encode("twinsign/approval/v1", deployment, *request, expiry)),
    )


def receipt_bytes(deployment: str, nonce: bytes, key: key_pb2.Key) -> bytes:
    spec = [
        key_pb2.Curve.Name(key.spec.curve).removeprefix("CURVE_").lower(),
        key_pb2.KeyKind.Name(key.spec.kind).removeprefix("KEY_KIND_").lower(),
        key_pb2.Mta.Name(key.spec.mta).removeprefix("MTA_").lower(),
    ]
    origin = key_pb2.Origin.Name(key.origin).removeprefix("ORIGIN_").lower()
    state = key_pb2.KeyState.Name(key.state).removeprefix("KEY_STATE_").lower()
    return (
        encode("twinsign/receipt/v1", deployment, nonce, 1)
        + encode(key.id, key.name, *spec, len(key.parties), *key.parties)
        + encode(key.public_key, key.chain_code, key.epoch, origin, state, key.state_version)
    )


class Client:
    def __init__(self, config_file: Path, address: str | None = None) -> None:
        config = tomllib.loads(config_file.read_text(encoding="utf-8-sig"))

        def read(name: str) -> bytes:
            return (config_file.parent / name).read_bytes()

        identity = serialization.load_pem_private_key(read(config["identity"]), password=None)
        if not isinstance(identity, ed25519.Ed25519PrivateKey):
            raise TypeError("the identity is not an Ed25519 key")
        self.identity = identity
        self.deployment: str = config["deployment"]
        self.parties = {
            party["name"]: ed25519.Ed25519PublicKey.from_public_bytes(
                bytes.fromhex(party["identity_key"])
            )
            for party in config["parties"]
        }
        entry, tls = config["parties"][0], config["tls"]
        credentials = grpc.ssl_channel_credentials(
            read(entry["ca"]), read(tls["key"]), read(tls["certificate"])
        )
        channel = grpc.secure_channel(address or entry["address"], credentials)
        self.stub = signer_pb2_grpc.SignerServiceStub(channel)

    def approval(self, *request: Field) -> signer_pb2.Approval:
        return approve(self.identity, self.deployment, list(request), int(time.time()) + 300)

    def create_key(self, name: str) -> None:
        request_id = str(uuid.uuid4())
        spec = ["secp256k1", "hashes", "ot"]
        request = signer_pb2.CreateKeyRequest(
            name=name,
            request_id=request_id,
            approval=self.approval("create_key", request_id, name, *spec, 0),  # 0: all the parties
            nonce=secrets.token_bytes(32),
        )
        self.stub.CreateKey(request, timeout=TIMEOUT_SECONDS)

    def public_key(self, name: str) -> bytes:
        """Never use a key that only one party vouches for: it may be that party's own."""
        nonce = secrets.token_bytes(32)
        request = signer_pb2.GetKeyRequest(name=name, nonce=nonce)
        response = self.stub.GetKey(request, timeout=TIMEOUT_SECONDS)
        if response.key.name != name:
            raise ValueError("the answer is about another key")
        receipts = {receipt.party: receipt.signature for receipt in response.receipts}
        statement = receipt_bytes(self.deployment, nonce, response.key)
        if len(receipts) < 2:
            raise ValueError("fewer than two parties vouch for the key")
        for party, signature in receipts.items():
            self.parties[party].verify(signature, statement)
        return bytes(response.key.public_key)

    def sign(self, name: str, digest: bytes, request_id: str) -> signer_pb2.Signature:
        """Safe to repeat with the same request id."""
        request = signer_pb2.SignRequest(
            key_name=name,
            item=signer_pb2.Item(hash=digest),
            request_id=request_id,
            approval=self.approval("sign", request_id, name, 1, "m", "hash", "", digest),
        )
        response: signer_pb2.SignResponse = self.stub.Sign(request, timeout=TIMEOUT_SECONDS)
        return response.signature


def verify(public_key: bytes, digest: bytes, der: bytes) -> None:
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256K1(), public_key)
    key.verify(der, digest, ec.ECDSA(utils.Prehashed(hashes.SHA256())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help="the client's twinsign.toml")
    parser.add_argument("--address", help="P1's host:port, if not the one in the config")
    parser.add_argument("--key", default="python-example")
    parser.add_argument("--message", default="hello from Python")
    args = parser.parse_args()

    client = Client(args.config, args.address)
    try:
        client.create_key(args.key)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ALREADY_EXISTS:
            raise
    public_key = client.public_key(args.key)
    digest = hashlib.sha256(args.message.encode()).digest()
    der = client.sign(args.key, digest, str(uuid.uuid4())).der
    verify(public_key, digest, der)
    print(json.dumps({"public_key": public_key.hex(), "digest": digest.hex(), "der": der.hex()}))


if __name__ == "__main__":
    main()
