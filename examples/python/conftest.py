import json
import subprocess

import pytest


@pytest.fixture(scope="session")
def pair():
    with subprocess.Popen(["twinsignd", "dev"], stdout=subprocess.PIPE) as process:
        try:
            yield json.loads(process.stdout.readline())
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def cli(pair):
    def run(*arguments, stdin=b""):
        command = ["twinsign", "--config", pair["config"], "--json", *arguments]
        output = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout
        return [json.loads(line) for line in output.splitlines()]

    return run
