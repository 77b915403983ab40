import pytest
from delivery.helpers import App
from streams.helpers import Stream


@pytest.fixture(scope="session")
def services(moto, kinesalite):
    return "--service", f"dynamodb={moto}", "--service", f"kinesis={kinesalite}"


@pytest.fixture(scope="session")
def server(new_server, services):
    shared = new_server(*services).start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def stream(cloud):
    return Stream(cloud)


@pytest.fixture
def app(start_server, services, tmp_path, unique):
    """A server of the test's own, whose `yukue.undelivered` and doctor see nothing of other tests."""
    return App(start_server(*services), tmp_path, unique)


@pytest.fixture
def staged(start_server, provider, tmp_path, unique):
    """A server of the test's own, for which the stand-in provides both services."""
    flags = ("--service", f"dynamodb={provider.url}", "--service", f"kinesis={provider.url}")
    return App(start_server("--dev", *flags), tmp_path, unique)
