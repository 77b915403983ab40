import pytest
from events.helpers import Events

from harness.functions import Cloud
from harness.webhook import Webhook


@pytest.fixture
def events(cloud):
    """Makes topics, schedules and rules on the shared server, and removes them afterwards."""
    made = Events(cloud)
    yield made
    made.clean_up()


@pytest.fixture
def own_events(start_server, tmp_path, unique):
    """Like `events`, on a server of the test's own, which it may restart."""
    return Events(Cloud(start_server(), tmp_path, unique))


@pytest.fixture
def topic(events):
    return events.topic()


@pytest.fixture
def webhook():
    with Webhook() as listening:
        yield listening
