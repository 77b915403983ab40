import pytest
from monitor.helpers import PROTOCOLS, client


@pytest.fixture
def watch(server):
    return client(server)


@pytest.fixture(params=PROTOCOLS)
def any_watch(request, server):
    """Runs the test over JSON, CBOR and Query."""
    return client(server, request.param)
