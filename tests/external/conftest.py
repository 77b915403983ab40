import pytest
from external.helpers import StandIn
from stacks.helpers import Stack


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
