"""Each fault strikes under load. With the client's retries, every request gets its signature."""

import os
import shutil

import pytest

from hosts import LINK, USER, owned_folder, run, until


def p1_status(pair):
    return pair.client.json("status")["parties"][0]


def test_containers_are_read_only_without_root_or_capabilities(pair):
    for host, service in ((pair.p1, "party"), (pair.p2, "party"), (pair.p1, "prometheus")):
        container = host.inspect(service)
        assert container["HostConfig"]["ReadonlyRootfs"]
        with open(f"/proc/{container['State']['Pid']}/status") as status:
            fields = dict(line.split(":", 1) for line in status)
        assert "0" not in fields["Uid"].split()
        assert int(fields["CapBnd"], 16) == 0 and int(fields["NoNewPrivs"]) == 1
    writable = {each["Destination"] for each in pair.p1.inspect()["Mounts"] if each["RW"]}
    assert writable == {f"/var/lib/twinsign/{each}" for each in ("p1/data", "p1/guard", "backups")}


def test_status_passes_for_a_client_that_cannot_reach_p2(pair):
    assert "cannot reach p2" in pair.client.run("status").stdout


@pytest.mark.parametrize("party", ["p1", "p2"])
@pytest.mark.parametrize("how", ["stop", "kill"])
def test_a_party_restarts(pair, load, party, how):
    host = getattr(pair, party)
    container = host.container()
    run("docker", how, container)
    exit_status = run("docker", "wait", container).stdout.strip()
    assert exit_status == ("0" if how == "stop" else "137")
    run("docker", "start", container)


def test_the_link_is_cut_and_heals(pair, load):
    run("docker", "network", "disconnect", LINK, pair.p2.container())
    until("P1 sees the cut", lambda: not p1_status(pair)["link_up"])
    run("docker", "network", "connect", "--alias", "p2", LINK, pair.p2.container())


def test_every_certificate_is_renewed_without_a_restart(pair, load):
    before = p1_status(pair)["certificate_expires_at"]
    started = [host.inspect()["State"]["StartedAt"] for host in (pair.p1, pair.p2)]
    for host in (pair.p1, pair.p2):
        host.admin("renew-certificate", "--days", "90")
        host.compose("exec", "-T", "party", "twinsignd", "reload")
    pair.client.run("renew-certificate")
    assert p1_status(pair)["certificate_expires_at"] < before
    assert [host.inspect()["State"]["StartedAt"] for host in (pair.p1, pair.p2)] == started


@pytest.mark.parametrize("party", ["p1", "p2"])
def test_a_destroyed_volume_is_restored_from_a_copy_of_the_backups(pair, load, party):
    host, offsite = getattr(pair, party), pair.scratch / f"offsite-{party}"
    for folder in ("backups", "backup-identities"):
        shutil.copytree(host.folder / folder, offsite / folder)
    run("docker", "rm", "--force", host.container())
    shutil.rmtree(host.folder)

    shutil.copytree(offsite, owned_folder(host.folder), dirs_exist_ok=True)
    for path in [host.folder, *host.folder.rglob("*")]:
        os.chown(path, USER, USER)
    [identity] = host.folder.glob("backup-identities/*")
    [backups] = host.folder.glob(f"backups/{party}/*")
    paths = [str(path.relative_to(host.folder)) for path in (identity, backups)]
    assert "restored key treasury" in host.admin("restore", "--identity", *paths).stdout
    host.compose("up", "--detach")
