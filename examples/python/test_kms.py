"""Unmodified boto3 against the gateway."""

import configparser
import contextlib
import datetime
import hashlib
import json
import socket
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import boto3
import botocore.auth
import pytest
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key

ALGORITHM = {"SigningAlgorithm": "ECDSA_SHA_256"}


def access_key(pair):
    file = configparser.ConfigParser()
    file.read(pair["kms"]["credentials"])
    return dict(file["default"])


def client(pair, **changes):
    options = {"endpoint_url": pair["kms"]["endpoint"], "verify": pair["kms"]["ca"]}
    return boto3.client("kms", "eu-west-1", **options | access_key(pair) | changes)


@pytest.fixture(scope="module")
def kms(pair, cli):
    cli("key", "create", "kms")
    cli("key", "create", "kms-p256", "--curve", "p256")
    return client(pair)


@contextlib.contextmanager
def fails_with(code):
    with pytest.raises(ClientError) as caught:
        yield
    assert caught.value.response["Error"]["Code"] == code


@pytest.mark.parametrize(
    ("key_id", "spec"),
    [
        ("alias/kms", "ECC_SECG_P256K1"),
        ("arn:aws:kms:eu-west-1:123456789012:key/kms/0/7", "ECC_SECG_P256K1"),
        ("kms-p256", "ECC_NIST_P256"),
    ],
)
def test_sign_and_verify(kms, key_id, spec):
    answer = kms.get_public_key(KeyId=key_id)
    public = load_der_public_key(answer["PublicKey"])
    assert answer["KeySpec"] == kms.describe_key(KeyId=key_id)["KeyMetadata"]["KeySpec"] == spec
    for kind, message in [("RAW", b"hello"), ("DIGEST", hashlib.sha256(b"hello").digest())]:
        request = {"KeyId": answer["KeyId"], "Message": message, "MessageType": kind, **ALGORITHM}
        signature = kms.sign(**request)["Signature"]
        public.verify(signature, b"hello", ec.ECDSA(SHA256()))
        r, s = utils.decode_dss_signature(signature)
        for valid in [signature, utils.encode_dss_signature(r, public.curve.group_order - s)]:
            assert kms.verify(**request, Signature=valid)["SignatureValid"]
        with pytest.raises(kms.exceptions.KMSInvalidSignatureException):
            kms.verify(**request, Signature=utils.encode_dss_signature(r, s + 1))


def test_the_paginator_lists_every_key(kms, cli):
    pages = kms.get_paginator("list_keys").paginate(PaginationConfig={"PageSize": 1})
    listed = [key["KeyId"] for page in pages for key in page["Keys"]]
    assert listed == [key["name"] for key in cli("key", "list")]


def test_errors_have_the_names_of_kms(kms, cli):
    cli("key", "create", "kms-off")
    cli("key", "disable", "kms-off")
    request = {"KeyId": "kms", "Message": b"hello", **ALGORITHM}
    for code, changes in [
        ("NotFoundException", {"KeyId": "missing"}),
        ("NotFoundException", {"KeyId": "alias/kms/"}),
        ("DisabledException", {"KeyId": "kms-off"}),
        ("InvalidKeyUsageException", {"SigningAlgorithm": "ECDSA_SHA_384"}),
        ("ValidationException", {"MessageType": "DIGEST"}),
        ("ValidationException", {"Message": bytes(4097)}),
        ("ValidationException", {"DryRun": True}),
    ]:
        with fails_with(code):
            kms.sign(**request | changes)
    with fails_with("UnknownOperationException"):
        kms.create_key()


def test_a_wrong_key_or_an_old_request_is_refused(pair, monkeypatch):
    with fails_with("UnrecognizedClientException"):
        client(pair, aws_access_key_id="OTHER").list_keys()
    with fails_with("InvalidSignatureException"):
        client(pair, aws_secret_access_key="x" * 40).list_keys()
    earlier = datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=6)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: earlier)
    with pytest.raises(ClientError, match="Signature expired"):
        client(pair).list_keys()


def test_the_signature_covers_the_body_and_the_operation(pair, kms):
    url, body, target = pair["kms"]["endpoint"], b'{"KeyId":"kms"}', "X-Amz-Target"
    request = AWSRequest("POST", url, {target: "TrentService.DescribeKey"}, body)
    credentials = Credentials(*access_key(pair).values())
    botocore.auth.SigV4Auth(credentials, "kms", "eu-west-1").add_auth(request)

    def send(headers, body):
        context = ssl.create_default_context(cafile=pair["kms"]["ca"])
        try:
            return json.load(
                urllib.request.urlopen(urllib.request.Request(url, body, headers), context=context)
            )
        except urllib.error.HTTPError as refusal:
            return json.load(refusal)["__type"]

    headers = dict(request.headers)
    assert "KeyMetadata" in send(headers, body)
    assert send(headers, body + b" ") == "InvalidSignatureException"
    assert (
        send(headers | {target: "TrentService.GetPublicKey"}, body) == "InvalidSignatureException"
    )
    assert send({target: headers[target]}, body) == "MissingAuthenticationTokenException"


def test_silent_strangers_do_not_lock_callers_out(pair, kms):
    address = ("127.0.0.1", int(pair["kms"]["endpoint"].rsplit(":", 1)[1]))
    context = ssl.create_default_context(cafile=pair["kms"]["ca"])
    with contextlib.ExitStack() as stack:
        strangers = [
            stack.enter_context(
                context.wrap_socket(
                    socket.create_connection(address, 60), server_hostname=address[0]
                )
            )
            for _ in range(520)
        ]
        assert strangers[0].recv(1) == b""
        assert client(pair).list_keys()["Keys"]


def test_a_key_that_is_taken_out_of_the_file_stops_working(pair, tmp_path):
    original, own = Path(pair["config"]), tmp_path / "credentials"
    own.write_bytes(Path(pair["kms"]["credentials"]).read_bytes())
    config = original.with_name("second-gateway.toml")
    config.write_text(original.read_text().replace("gateway-caller/aws-credentials", str(own)))
    command = [
        "twinsign",
        "--config",
        config,
        "--json",
        "gateway",
        "--listen=127.0.0.1:0",
        "--kms=127.0.0.1:0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as gateway:
        try:
            kms = client(
                pair, endpoint_url="https://" + json.loads(gateway.stdout.readline())["kms"]
            )
            kms.list_keys()
            config.write_text("a broken config holds back no revocation")
            own.unlink()
            deadline = time.monotonic() + 60
            with fails_with("UnrecognizedClientException"):
                while time.monotonic() < deadline:
                    kms.list_keys()
        finally:
            gateway.terminate()
