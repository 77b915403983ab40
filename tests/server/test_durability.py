"""Ends the server while clients are busy, and holds what it has afterwards against what it acknowledged."""

import contextlib
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import BotoCoreError
from sqs.helpers import EMPTY, Queue, bodies, handles, numbered, receive_count

from harness import eventually


class Traffic:
    """Busy clients of one queue. They note each body before a request about it, and again after the reply."""

    def __init__(self, queue):
        self.queue = queue
        self.sending, self.sent, self.deleting, self.deleted = set(), set(), set(), set()
        self.deleted_before_restart = set()

    def send(self, count):
        texts = [uuid.uuid4().hex for _ in range(count)]
        self.sending.update(texts)
        if count == 1:
            self.queue.send(texts[0], group=texts[0])
        else:
            self.queue.fill(texts, group=texts[0])
        self.sent.update(texts)

    def consume(self):
        # The timeout is brief, since a receive whose reply is cut off hides messages that nobody has a handle for.
        if messages := self.queue.receive(3, VisibilityTimeout=5, WaitTimeSeconds=1):
            assert self.deleted_before_restart.isdisjoint(bodies(messages))
            self.deleting.update(bodies(messages))
            done, _ = self.queue.batch("delete_message_batch", handles(messages))
            self.deleted.update(messages[int(index)]["Body"] for index in done)

    def run_into_restart(self, server, how):
        def repeat(step, *arguments):
            with contextlib.suppress(BotoCoreError):
                while True:
                    step(*arguments)

        goal = len(self.deleted) + 60
        with ThreadPoolExecutor(6) as pool:
            clients = [pool.submit(repeat, self.send, count) for count in (1, 1, 10)]
            clients += [pool.submit(repeat, self.consume) for _ in range(3)]
            try:
                eventually(lambda: len(self.deleted) >= goal or any(client.done() for client in clients), 60)
            finally:
                status = server.stop(how)
        for client in clients:
            client.result()
        assert len(self.deleted) >= goal
        assert status == (0 if how == signal.SIGTERM else -how)
        self.deleted_before_restart = set(self.deleted)
        server.start()


@pytest.mark.parametrize(
    ("how", "flags"),
    [(signal.SIGKILL, []), (signal.SIGKILL, ["--dev"]), (signal.SIGTERM, [])],
    ids=["kill", "kill under dev", "terminate"],
)
@pytest.mark.parametrize("fifo", [False, True], ids=["standard", "fifo"])
def test_every_acknowledged_send_is_kept_and_no_acknowledged_delete_returns(start_server, how, flags, fifo):
    server = start_server(*flags)
    attributes = {"FifoQueue": "true", "ContentBasedDeduplication": "true"} if fifo else {}
    queue = Queue.create(server.client("sqs"), "q.fifo" if fifo else "q", **attributes)
    traffic = Traffic(queue)
    for _ in range(3):
        traffic.run_into_restart(server, how)

    eventually(lambda: queue.counts()[1] == 0)
    left = bodies(queue.drain())
    assert queue.counts() == EMPTY
    assert len(left) == len(set(left))
    assert traffic.sent - traffic.deleting <= set(left) <= traffic.sending - traffic.deleted


def test_deadlines_receive_counts_and_handles_carry_on_through_crashes_under_load(start_server):
    server = start_server()
    queue = Queue.create(server.client("sqs"), "q")
    queue.fill(numbered(10))
    queue.receive(VisibilityTimeout=0)
    held = queue.receive(VisibilityTimeout=3600)
    assert [receive_count(message) for message in held] == [2] * 10

    traffic = Traffic(queue)
    for _ in range(2):
        traffic.run_into_restart(server, signal.SIGKILL)
    eventually(lambda: queue.counts()[1] == len(held))
    assert traffic.deleting.union(bodies(queue.drain())).isdisjoint(bodies(held))

    deleted, released = held[:5], held[5:]
    assert not queue.batch("delete_message_batch", handles(deleted))[1]
    assert not queue.batch("change_message_visibility_batch", handles(released, VisibilityTimeout=0))[1]
    assert {again["Body"]: receive_count(again) for again in queue.drain()} == dict.fromkeys(bodies(released), 3)
    assert queue.counts() == EMPTY
