"""A host in trouble: its disk, its clock, its descriptors."""

import contextlib
import os
import resource
import time
from pathlib import Path

import pytest
from botocore.exceptions import ClientError
from server.helpers import complaint, run
from sqs.helpers import Queue, bodies

from harness import BINARY, eventually
from harness.functions import Cloud, numbered, refused, status_of
from harness.server import under_faketime

pytestmark = pytest.mark.one_machine("about one server's host")


@pytest.fixture
def cramped(new_server):
    """A server whose data is on a file system of 160 MiB, which only it has mounted."""
    server = new_server()
    server.data_dir.mkdir()
    mount = f'mount -t tmpfs -o size=160m none "{server.data_dir}" && exec "$@"'
    server.through = ("unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh")
    yield server.start()
    server.stop()


def fill_until_refused(queue):
    sent = []
    with pytest.raises(ClientError, match="the disk is full") as caught:
        for number in range(2000):
            queue.send(f"{number} ".ljust(200_000, "x"))
            sent.append(number)
    assert status_of(caught.value.response) == 503
    return sent


def patiently(call):
    """As an SDK retries."""

    def attempt():
        with contextlib.suppress(ClientError):
            return [call()]

    return eventually(attempt)[0]


def test_on_a_full_disk_sends_are_refused_consumers_drain_and_then_sends_work_again(cramped):
    queue = Queue.create(cramped.client("sqs"), "q")
    for _ in range(2):
        sent = fill_until_refused(queue)
        assert len(sent) > 200
        assert [int(body.split()[0]) for body in bodies(queue.drain())] == sent
        patiently(lambda: queue.send("room again"))
        assert bodies(queue.drain()) == ["room again"]


def test_a_disk_that_another_program_fills_to_the_last_byte_loses_nothing(cramped):
    queue = Queue.create(cramped.client("sqs"), "q")
    queue.fill(numbered(100))
    hog = Path(f"/proc/{cramped.process.pid}/root{cramped.data_dir}/hog")
    with pytest.raises(OSError, match="No space"), hog.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    # The first may fit into the log as it is.
    sent = fill_until_refused(queue)
    patiently(queue.counts)
    assert [body[:3] for body in bodies(queue.drain())] == numbered(100) + ["0 x"] * len(sent)
    hog.unlink()
    patiently(lambda: queue.send("room again"))


def test_a_consumer_can_drain_while_producers_keep_trying(cramped):
    queue = Queue.create(cramped.client("sqs"), "q")
    sent = fill_until_refused(queue)
    for number in sent[:20]:
        with contextlib.suppress(ClientError):
            queue.send("x" * 200_000)
        message = queue.receive_one()
        assert message["Body"].startswith(f"{number} ")
        queue.call("delete_message", ReceiptHandle=message["ReceiptHandle"])


@pytest.mark.parametrize("jump", ["+365d", "-365d"])
def test_a_clock_that_jumps_and_comes_back_loses_and_repeats_nothing(start_server, tmp_path, unique, jump):
    (clock := tmp_path / "clock").write_text("+0")
    server = start_server(through=under_faketime(clock))
    queue = Cloud(server, tmp_path, unique).queue("held", "waiting", visibility=600)
    Queue(queue.sqs, queue.url).receive_one()
    clock.write_text(jump)
    with refused(400, "RequestExpired"):
        queue.counts()
    if jump.startswith("+"):
        eventually(lambda: "the system's clock has jumped" in server.output)
    clock.write_text("+0")
    assert queue.counts() == (1, 1)
    [sent] = Queue(queue.sqs, queue.url).receive()
    assert abs(int(sent["Attributes"]["ApproximateFirstReceiveTimestamp"]) / 1000 - time.time()) < 60


def test_timeouts_keep_running_when_the_clock_is_set_back_and_across_a_restart(start_server, tmp_path):
    (clock := tmp_path / "clock").write_text("+10m")
    server = start_server(through=under_faketime(clock))
    queue = Queue.create(server.client("sqs"), "q")
    queue.send()
    first = queue.receive_one(VisibilityTimeout=2)
    clock.write_text("-10m")
    assert queue.receive_one(WaitTimeSeconds=20, VisibilityTimeout=2)
    server.crash_and_restart()
    queue.send("later")
    eventually(lambda: queue.counts() == (2, 0, 0))
    assert int(queue.receive()[1]["Attributes"]["SentTimestamp"]) > int(first["Attributes"]["SentTimestamp"])


def test_while_a_jump_is_in_doubt_sends_are_refused_and_a_restart_believes_it(start_server, tmp_path):
    """Under --dev the clients' clocks don't matter. The plain start makes its clock one that can't be moved."""
    (clock := tmp_path / "clock").write_text("+0")
    server = start_server(through=under_faketime(clock))
    server.flags += ("--dev",)
    server.crash_and_restart()
    queue = Queue.create(server.client("sqs"), "q")
    queue.send("before")
    clock.write_text("+5d")
    with pytest.raises(ClientError, match="clock has just jumped"):
        queue.send()
    assert queue.counts() == (1, 0, 0)
    server.crash_and_restart()
    queue.send("after")
    assert bodies(queue.drain()) == ["after"]


def test_a_node_with_a_wrong_clock_is_refused(group, tmp_path):
    (clock := tmp_path / "clock").write_text("+365d")
    flags = ("--listen", "127.0.0.1:0", "--data-dir", tmp_path, "--store", group.url(group.new_database()))
    started = run(*under_faketime(clock), BINARY, "serve", *flags, PGPASSWORD=group.password)
    assert "minutes off that of PostgreSQL" in complaint(started)


def test_a_small_jump_ahead_is_followed_at_once(start_server, tmp_path):
    (clock := tmp_path / "clock").write_text("+0")
    queue = Queue.create(start_server(through=under_faketime(clock)).client("sqs"), "q")
    queue.send(DelaySeconds=300)
    clock.write_text("+10m")
    assert queue.counts() == (1, 0, 0)


@pytest.mark.parametrize("has_run_one", [False, True])
def test_with_no_descriptor_left_queues_work_and_nothing_loses_an_attempt(start_server, tmp_path, unique, has_run_one):
    server = start_server("--dev")
    cloud = Cloud(server, tmp_path, unique)
    if has_run_one:
        cloud.function().success()
    queue, function = cloud.queue(attempts=1), cloud.function()
    function.api("put_function_event_invoke_config", MaximumRetryAttempts=0)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    cloud.map(queue, function)
    function.invoke_later("call")
    queue.send(*["x" * 500_000] * 20)
    eventually(lambda: os.strerror(24) in server.output)
    assert (queue.counts(), function.calls()) == ((20, 0), [])

    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    queue.drains()
    eventually(lambda: "call" in [call["event"] for call in function.calls()])
    assert "unconfined" not in server.output
    assert queue.dead.counts() == (0, 0) and server.request("GET", "/health", service=None)[0] == 200
