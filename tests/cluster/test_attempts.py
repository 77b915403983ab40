"""A restart, a crash or an outage of ours costs no message an attempt. Every queue here allows only one."""

import contextlib
import signal
import time

import pytest
from botocore.exceptions import ClientError
from commands.helpers import Yukue

import postgres
from harness import eventually
from harness.functions import Cloud, is_running
from harness.nodes import wait_until_spread


def answers(queue):
    """Each shard loads again by itself after an outage."""
    with contextlib.suppress(ClientError):
        return queue.counts()


def test_a_rolling_restart_under_nine_second_handlers_repeats_and_dead_letters_nothing(
    group, database, new_node, tmp_path, unique
):
    nodes = [new_node(group, group.url(database), zone) for zone in "abc"]
    for node in nodes:
        del node.environment["YUKUE_STOP_TIMEOUT"]
        node.start()
    wait_until_spread(nodes)
    cloud = Cloud(nodes[2], tmp_path, unique)
    queue = cloud.queue(*map(str, range(8)), visibility=30, attempts=1)
    function = cloud.consume(queue, "time.sleep(9)", reserved=2, BatchSize=1)
    for number, node in enumerate(nodes):
        function.calls(2 * number + 2, seconds=40)
        assert node.stop() == 0
        node.start()
    cloud.sqs = queue.sqs = queue.dead.sqs = nodes[0].client("sqs")
    queue.drains()
    assert sorted(function.bodies()) == list("01234567") and queue.dead.counts() == (0, 0)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_what_a_lost_leader_was_running_runs_again_and_its_trace_says_why(nodes, cloud, tmp_path, how):
    queue = cloud.queue(visibility=10, attempts=1)
    function = cloud.consume(queue, "hold()")
    [sent] = queue.send("order")
    function.calls(1)
    nodes[0].process.send_signal(how)
    function.calls(2, seconds=40)
    trace = Yukue(nodes[2], tmp_path).trace(sent["MessageId"])
    function.release()
    assert queue.dead_letters() == [] and queue.dead.counts() == (0, 0)
    assert [event["event"] for event in trace["events"]] == ["sent", "cut_off"]


@pytest.mark.parametrize("seconds", [4, 12])
def test_an_outage_of_postgresql_kills_no_handler_and_repeats_no_batch(new_node, tmp_path, unique, seconds):
    with postgres.running() as lone:
        nodes = [new_node(lone, lone.url("postgres"), zone, "--copies", "1").start() for zone in "abc"]
        wait_until_spread(nodes)
        cloud = Cloud(nodes[2], tmp_path, unique)
        queues = [
            cloud.queue(visibility=120, attempts=1),
            *(cloud.queue(fifo=it, visibility=8, attempts=1) for it in (False, True)),
        ]
        running, *finishing = [cloud.consume(queue, "hold()") for queue in queues]
        for queue in queues:
            queue.send("order")
        [call], *_ = (function.calls(1) for function in (running, *finishing))
        lone.primary.crash()
        for function in finishing:
            function.release()
        time.sleep(seconds)
        lone.primary.start()
        eventually(lambda: all(node.request("GET", "/health", service=None)[0] == 200 for node in nodes))
        eventually(lambda: all(answers(it) for queue in queues for it in (queue, queue.dead)))
        assert is_running(call["pid"])
        running.release()
        for queue, function in zip(queues, (running, *finishing), strict=True):
            assert queue.dead_letters() == [] and function.bodies() == ["order"]
        assert not any("silent for too long" in node.output for node in nodes)
