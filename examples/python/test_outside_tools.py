"""Import, backup and recovery against OpenSSL and the age command."""

import json
import subprocess
import tomllib
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256

import sign


def run(*command, stdin=b""):
    return subprocess.run(command, input=stdin, capture_output=True, check=False)


def pem(key, form):
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())


def import_key(pair, name, text):
    return run(
        "twinsign", "--config", pair["config"], "--json", "key", "import", name, "-", stdin=text
    )


@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL", "ecparam"])
def test_a_key_from_openssl_goes_in_and_comes_out_again(pair, form):
    text = run("openssl", "ecparam", "-name", "secp256k1", "-genkey").stdout
    key = serialization.load_pem_private_key(text, None)
    if form != "ecparam":
        text = pem(key, getattr(serialization.PrivateFormat, form))
    public_key = bytes.fromhex(json.loads(import_key(pair, form, text).stdout)["public_key"])

    root = Path(pair["client_dir"]).parent
    identities = [f"--identity={file}" for file in (root / "backup-identities").iterdir()]
    options = ["--format", "pkcs8", "--output", "-", *identities]
    recovered = run("twinsignd", "recover", form, *options, *root.glob("backups/*/*")).stdout
    recovered = serialization.load_pem_private_key(recovered, None)
    assert recovered.private_numbers() == key.private_numbers()
    sign.verify(
        public_key, bytes(32), recovered.sign(bytes(32), ec.ECDSA(utils.Prehashed(SHA256())))
    )


@pytest.mark.parametrize("form", ["PKCS8", "TraditionalOpenSSL"])
def test_a_key_on_another_curve_is_refused(pair, form):
    text = pem(ec.generate_private_key(ec.SECP256R1()), getattr(serialization.PrivateFormat, form))
    assert b"not on secp256k1" in import_key(pair, "p256", text).stderr


@pytest.mark.parametrize(("curve", "name"), [("secp256k1", "secp256k1"), ("p256", "prime256v1")])
def test_openssl_gives_a_key_and_verifies_with_our_pem(pair, tmp_path, curve, name):
    cli, key = ("twinsign", "--config", pair["config"]), f"openssl-{curve}"
    private = run("openssl", "ecparam", "-name", name, "-genkey").stdout
    assert run(*cli, "key", "import", key, "-", "--curve", curve, stdin=private).returncode == 0
    theirs = run("openssl", "pkey", "-pubout", stdin=private).stdout
    assert run(*cli, "key", "show", key, "--pem").stdout == theirs

    public, signature, path = tmp_path / "public.pem", tmp_path / "der", "--path=m/0/7"
    public.write_bytes(run(*cli, "key", "show", key, "--pem", path).stdout)
    signed = run(*cli, "--json", "sign", key, "--message", "-", path, stdin=b"hello").stdout
    signature.write_bytes(bytes.fromhex(json.loads(signed)["der"]))
    verify = ("openssl", "dgst", "-sha256", "-verify", public, "-signature", signature)
    assert run(*verify, stdin=b"hello").returncode == 0
    assert run(*verify, stdin=b"other").returncode != 0


def test_the_age_command_makes_the_identity_and_opens_the_backups(tmp_path):
    identity, root = tmp_path / "identity.txt", tmp_path / "pair"
    run("age-keygen", "-o", identity)
    recipient = run("age-keygen", "-y", identity).stdout.decode().strip()
    options = ["--base-port", "19500", "--backup-recipients", recipient]
    assert run("twinsignd", "init", "--local", root, *options).returncode == 0
    assert not (root / "backup-identities").exists()

    configs = [root / party / "twinsignd.toml" for party in ("p1", "p2")]
    for config in configs:
        config.write_text(config.read_text().replace("witness_dir", "# witness_dir"))
    daemons = [subprocess.Popen(["twinsignd", "serve", "--config", config]) for config in configs]
    try:
        client = ["twinsign", "--config", root / "client/twinsign.toml", "--json"]
        key = json.loads(run(*client, "key", "create", "key").stdout)
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()

    # As docs/keys.md says: each share starts with 32 bytes that are its value on a line.
    values = []
    for config in configs:
        folder = config.parent / tomllib.loads(config.read_text())["backup"]["dir"]
        plaintext = run(
            "age", "--decrypt", "-i", identity, next(folder.glob("key.key.*.age"))
        ).stdout
        values.append(int(json.loads(plaintext.splitlines()[0])["share"][:64], 16))
    order = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
    point = ec.derive_private_key((2 * values[0] - values[1]) % order, ec.SECP256K1()).public_key()
    compressed = serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint
    assert point.public_bytes(*compressed).hex() == key["public_key"]
