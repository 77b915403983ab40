import itertools
import zlib

import pytest
from simulation.helpers import reset


@pytest.fixture(scope="session")
def simulating_server(new_server):
    shared = new_server("--dev", "--seed", "1").start()
    yield shared
    assert shared.stop() == 0


@pytest.fixture
def server(simulating_server):
    """An empty `--dev` server with a fixed seed."""
    yield simulating_server
    reset(simulating_server)


@pytest.fixture
def unique(request):
    """Makes the same names in every run. A chance depends on its queue's name, so a random one would undo the seed."""
    numbers = itertools.count()
    return lambda prefix="t": f"{prefix}-{zlib.crc32(request.node.name.encode()):08x}{next(numbers):04}"
