"""Two hosts and a client in containers, set up as docs/deploy.md says."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

DEPLOY = Path(__file__).parent.parent
USER = 65532
LINK, FRONT = "twinsign-drill-link", "twinsign-drill-front-p1"
NETWORKS = [LINK, FRONT, "twinsign-drill-front-p2"]
PATIENCE_SECONDS = 180


def run(*command, stdin="", env=None):
    done = subprocess.run(
        command, input=stdin, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done


def until(what, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return result


def owned_folder(path):
    path.mkdir(mode=0o700)
    os.chown(path, USER, USER)
    return path


def card_of(done):
    """The card, and the fingerprint that its owner would read out."""
    return done.stdout, done.stderr.split("fingerprint of ")[1].split()[1]


def compose_program():
    plugin = subprocess.run(["docker", "compose", "version"], capture_output=True, check=False)
    return ["docker", "compose"] if plugin.returncode == 0 else ["docker-compose"]


class Host:
    def __init__(self, party, scratch):
        self.party, self.folder = party, owned_folder(scratch / party)
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.prometheus_port = free.getsockname()[1]
        self.env = os.environ | {
            "COMPOSE_PROJECT_NAME": f"twinsign-drill-{party}",
            "COMPOSE_FILE": f"{DEPLOY}/compose.yml:{DEPLOY}/tests/networks.yml",
            "TWINSIGN_PARTY": party,
            "TWINSIGN_DIR": str(self.folder),
            "TWINSIGN_PUBLISH": "127.0.0.1:",
            "TWINSIGN_PROMETHEUS_PORT": str(self.prometheus_port),
        }

    def compose(self, *args, stdin=""):
        return run(*compose_program(), *args, stdin=stdin, env=self.env)

    def admin(self, *args, stdin=""):
        return self.compose("run", "--rm", "-T", "admin", *args, stdin=stdin)

    def take(self, card, *command):
        text, fingerprint = card
        self.admin(*command, "-", "--fingerprint", fingerprint, stdin=text)

    def container(self, service="party"):
        return self.compose("ps", "--quiet", service).stdout.strip()

    def inspect(self, service="party"):
        return json.loads(run("docker", "inspect", self.container(service)).stdout)[0]


class Client:
    """On a network that reaches P1 alone."""

    def __init__(self, scratch):
        self.folder = owned_folder(scratch / "client")

    def command(self, *args, options=()):
        return [
            *("docker", "run", "--rm", "--interactive", "--read-only", "--cap-drop=ALL"),
            *("--network", FRONT, "--volume", f"{self.folder}:/client", "--workdir=/client"),
            *("--env=TWINSIGN_CONFIG=custody/twinsign.toml", "--entrypoint=twinsign", *options),
            *("twinsign", *args),
        ]

    def run(self, *args):
        return run(*self.command(*args))

    def json(self, *args):
        """What it prints, whether or not it succeeds."""
        done = subprocess.run(
            self.command("--json", *args), input=b"", capture_output=True, check=False
        )
        return json.loads(done.stdout)
