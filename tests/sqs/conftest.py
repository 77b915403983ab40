import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqs.helpers import Queue, redrive_policy

from harness.query_protocol import query_session


@pytest.fixture(params=["json", "query"])
def protocol(request):
    return request.param


@pytest.fixture
def connect(server, protocol):
    """Makes clients that speak the test's protocol and leave all checking to the server."""
    session = query_session() if protocol == "query" else None
    return lambda **options: server.client("sqs", session=session, parameter_validation=False, **options)


@pytest.fixture
def sqs(connect):
    return connect()


@pytest.fixture
def create_queue(sqs, unique):
    """Takes queue attributes. A FIFO queue deduplicates by content unless told otherwise."""

    def create(fifo=False, **attributes):
        if fifo:
            attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true", **attributes}
        return Queue.create(sqs, unique() + (".fifo" if fifo else ""), **attributes)

    return create


@pytest.fixture
def create_pair(create_queue):
    """Makes a queue and its dead-letter queue. The attributes are the dead-letter queue's."""

    def create(fifo=False, max_receives=1, **attributes):
        dead = create_queue(fifo, **attributes)
        return create_queue(fifo, RedrivePolicy=redrive_policy(dead, max_receives)), dead

    return create


@pytest.fixture
def queue(create_queue):
    return create_queue(VisibilityTimeout=100)


@pytest.fixture
def fifo(create_queue):
    return create_queue(fifo=True, VisibilityTimeout=100)


@pytest.fixture(params=["standard", "fifo"])
def is_fifo(request):
    return request.param == "fifo"


@pytest.fixture
def any_queue(create_queue, is_fifo):
    return create_queue(is_fifo, VisibilityTimeout=100)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(30) as pool:
        yield pool


@pytest.fixture
def start_polls(threads):
    """Opens a long poll on each queue, gives them time to arrive, and returns their futures."""

    def start(*queues, count=10):
        polls = [threads.submit(queue.long_poll, count) for queue in queues]
        time.sleep(0.5)
        return polls

    return start
