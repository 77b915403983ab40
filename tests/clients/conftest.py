import subprocess

import pytest
from sqs.helpers import Queue


@pytest.fixture
def create_queue(server, unique):
    return lambda **attributes: Queue.create(server.client("sqs"), unique(), **attributes)


@pytest.fixture
def run(server):
    """Runs a client program against the shared server and checks its exit status."""

    def run_program(*command, succeeds=True, **variables):
        environment = {**server.client_environment(), **variables}
        result = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result

    return run_program
