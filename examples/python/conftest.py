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
