"""Runs real servers for DynamoDB and Kinesis on loopback ports."""

import contextlib
import re
import subprocess
import sys

from harness.server import REPOSITORY, clean_environment
from harness.waiting import eventually

MOTO = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
# Its own command would listen on every address.
KINESALITE = [
    "node",
    "--eval",
    """
    const server = require("kinesalite")({ createStreamMs: 0, updateStreamMs: 0, deleteStreamMs: 0, shardLimit: 9999 });
    server.listen(0, "127.0.0.1", () => console.log(`Running on http://127.0.0.1:${server.address().port}`));
    """,
]


@contextlib.contextmanager
def running(command, folder):
    """Yields the URL of one of the servers above."""
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(command, env=clean_environment(), cwd=REPOSITORY, stdout=output, stderr=output)
    try:
        yield eventually(lambda: re.search(r"Running on (http://127.0.0.1:\d+)\s", log.read_text()), seconds=90)[1]
    finally:
        process.kill()
        process.wait()
