from types import SimpleNamespace

import pytest

from hosts import NETWORKS, Client, Host, card_of, run
from load import Load


@pytest.fixture(scope="session")
def pair(tmp_path_factory, request):
    """Needs root, the image `twinsign`, and TWINSIGN_PROMETHEUS_IMAGE if none can be pulled."""
    scratch = tmp_path_factory.mktemp("drill")
    for network in NETWORKS:
        run("docker", "network", "create", "--internal", network)
        request.addfinalizer(lambda network=network: run("docker", "network", "rm", network))
    p1, p2, client = Host("p1", scratch), Host("p2", scratch), Client(scratch)
    for host in (p1, p2):
        down = ("--profile", "monitoring", "down", "--volumes")
        request.addfinalizer(lambda host=host, down=down: host.compose(*down))
        host.admin("init", "--party", host.party, "--address", f"{host.party}:7400")
    client.run("init", "custody")

    cards = {host: card_of(host.admin("card")) for host in (p1, p2)}
    client_card = card_of(client.run("card"))
    for host, peer in ((p1, p2), (p2, p1)):
        host.take(cards[peer], "pair")
        host.take(client_card, "client", "add", "--keys=*", "--operations=create,sign")
        host.admin("check")
        host.compose("up", "--detach")
        (client.folder / f"{host.party}.card").write_text(cards[host][0])
    client.run("pair", "p1.card", "p2.card", *(f"--fingerprint={fp}" for _, fp in cards.values()))
    p1.compose("--profile", "monitoring", "up", "--detach", "prometheus")
    key = client.json("key", "create", "treasury")
    return SimpleNamespace(p1=p1, p2=p2, client=client, key=key, scratch=scratch)


@pytest.fixture
def load(pair):
    load = Load(pair.client, pair.key)
    try:
        load.goes_on()
        yield load
        load.goes_on()
        load.finish()
        print(f"{load.signed} signatures, all valid")
    finally:
        load.kill()
