import pytest
from simulation.helpers import reset


@pytest.fixture(scope="session")
def rehearsal(new_server):
    shared = new_server("--dev", "--seed", "1").start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def server(rehearsal):
    """An empty `--dev` server with a fixed seed."""
    yield rehearsal
    reset(rehearsal)
