"""A client that signs without a pause, with every signature checked by OpenSSL."""

import json
import os
import subprocess
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256

from hosts import PATIENCE_SECONDS, until

IN_FLIGHT = 64
CONTAINER = "twinsign-drill-load"


class Load:
    def __init__(self, client, key):
        self.key = ec.EllipticCurvePublicKey.from_encoded_point(
            ec.SECP256K1(), bytes.fromhex(key["public_key"])
        )
        sign = ("--json", f"--retry-seconds={PATIENCE_SECONDS}", "sign", key["name"], "--hashes=-")
        self.process = subprocess.Popen(
            client.command(*sign, options=("--name", CONTAINER)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            bufsize=1,
        )
        self.signed, self.stopping = 0, False
        self.thread = ThreadPoolExecutor(1).submit(self._sign)

    def _sign(self):
        owed = deque()
        while owed or not self.stopping:
            while len(owed) < IN_FLIGHT and not self.stopping:
                owed.append(os.urandom(32))
                self.process.stdin.write(owed[-1].hex() + "\n")
            line = self.process.stdout.readline()
            assert line, f"the client gave up after {self.signed} signatures"
            signature = bytes.fromhex(json.loads(line)["der"])
            self.key.verify(signature, owed.popleft(), ec.ECDSA(utils.Prehashed(SHA256())))
            self.signed += 1

    def goes_on(self):
        goal = self.signed + 5 * IN_FLIGHT
        until("signing goes on", lambda: self.signed >= goal or self.thread.done())
        assert not self.thread.done(), self.thread.exception()

    def finish(self):
        """Returns once every hash that was sent has its signature."""
        self.stopping = True
        self.thread.result(PATIENCE_SECONDS)
        self.process.stdin.close()
        assert self.process.wait(PATIENCE_SECONDS) == 0

    def kill(self):
        subprocess.run(["docker", "rm", "--force", CONTAINER], capture_output=True, check=False)
