import os
import uuid

import pytest

from harness import Server, clean_environment
from harness.functions import Cloud

for variable in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[variable]
os.environ.update(clean_environment())


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A closed server that tests share, so each must use names of its own and never restart it."""
    shared = Server(tmp_path_factory.mktemp("shared")).start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts servers for this test alone. Takes what `Server` takes after the directory."""
    started = []

    def start(*flags, **options):
        started.append(Server(tmp_path_factory.mktemp("own"), *flags, **options))
        return started[-1].start()

    yield start
    for own in started:
        own.stop()


@pytest.fixture
def unique():
    """Makes names that no other test uses."""
    return lambda prefix="t": f"{prefix}-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def cloud(server, tmp_path, unique):
    """Makes functions, queues and mappings on `server`, which a module may replace, and removes them afterwards."""
    made = Cloud(server, tmp_path, unique)
    yield made
    made.clean_up()
