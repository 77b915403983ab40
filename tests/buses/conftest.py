import pytest
from buses.helpers import Bus, Endpoint
from delivery.helpers import App


@pytest.fixture
def bus(cloud):
    """A custom bus on the shared server."""
    made = Bus.create(cloud)
    yield made
    made.delete()


@pytest.fixture
def app(start_server, tmp_path, unique):
    """A closed server of the test's own, for the default bus and `yukue.undelivered`."""
    return App(start_server(), tmp_path, unique)


@pytest.fixture
def dev_app(start_server, tmp_path, unique):
    return App(start_server("--dev"), tmp_path, unique)


@pytest.fixture
def endpoint():
    with Endpoint() as listening:
        yield listening
