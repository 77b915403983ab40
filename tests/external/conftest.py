import re
import subprocess
import sys

import pytest
from external.helpers import StandIn
from stacks.helpers import Stack

from harness import clean_environment, eventually


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    """The URL of a server for DynamoDB and Kinesis, whose account is not ours."""
    log = tmp_path_factory.mktemp("moto") / "log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
        process = subprocess.Popen(command, env=clean_environment(), stdout=output, stderr=output)
    try:
        yield eventually(lambda: re.search(r"Running on (http://127.0.0.1:\d+)", log.read_text()), seconds=90)[1]
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="session")
def server(new_server, moto):
    shared = new_server("--service", f"dynamodb={moto}", "--service", f"kinesis={moto}").start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def stack(server, tmp_path, unique):
    return Stack(server, tmp_path / unique("s"))


@pytest.fixture
def stand_in():
    with StandIn() as running:
        yield running
