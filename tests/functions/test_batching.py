"""A batch goes out when it is full, when its window is over, or when it reaches 6 MB."""

import json
import time

import pytest

from harness import eventually
from harness.functions import MIB, numbered, receive_count


@pytest.mark.parametrize(("size", "count", "expected"), [(1, 3, [1, 1, 1]), (3, 7, [1, 3, 3]), (10, 25, [5, 10, 10])])
def test_a_backlog_is_cut_at_the_batch_size(cloud, size, count, expected):
    queue = cloud.queue(*numbered(count))
    function = cloud.consume(queue, BatchSize=size)
    queue.drains()
    assert sorted(map(len, function.batches())) == expected
    assert sorted(function.bodies()) == numbered(count)


def test_without_a_window_a_lone_message_is_not_kept_waiting_for_more(cloud):
    queue = cloud.queue()
    function = cloud.consume(queue)
    queue.send("alone")
    assert function.batches(1) == [["alone"]]


def test_a_batch_gathers_past_ten_until_its_window_ends(cloud):
    queue = cloud.queue(*numbered(25))
    function = cloud.function()
    mapped = time.time()
    cloud.map(queue, function, BatchSize=100, MaximumBatchingWindowInSeconds=5)
    assert function.batches(1) == [numbered(25)]
    assert function.calls()[0]["time"] - mapped > 4.9
    assert queue.drains()


def test_messages_wait_in_flight_and_go_out_as_soon_as_the_batch_is_full(cloud):
    queue = cloud.queue("a", "b", visibility=600)
    function = cloud.consume(queue, BatchSize=3, MaximumBatchingWindowInSeconds=300)
    eventually(lambda: queue.counts() == (0, 2))
    assert function.calls() == []
    queue.send("c")
    assert function.batches(1) == [["a", "b", "c"]]


def test_an_empty_window_calls_nothing(cloud):
    queue = cloud.queue()
    function = cloud.consume(queue, MaximumBatchingWindowInSeconds=1)
    time.sleep(1.5)
    queue.send("a")
    assert function.batches(1) == [["a"]]


def test_a_batch_of_hundreds_is_delivered_and_deleted_whole(cloud):
    queue = cloud.queue(*numbered(250), visibility=600)
    function = cloud.consume(queue, BatchSize=250, MaximumBatchingWindowInSeconds=300)
    assert function.batches(1) == [numbered(250)]
    assert queue.drains()


def test_a_window_longer_than_the_visibility_timeout_delivers_each_message_once(cloud):
    queue = cloud.queue("a", "b", visibility=2, attempts=1)
    function = cloud.consume(queue, MaximumBatchingWindowInSeconds=4)
    assert queue.dead_letters() == []
    assert function.batches() == [["a", "b"]]


@pytest.mark.parametrize("window", [0, 2])
@pytest.mark.parametrize("filler", ["x" * (MIB - 3), '"' * (MIB // 2)], ids=["plain", "doubled by escaping"])
def test_an_event_never_passes_6_mb_and_what_is_left_over_loses_no_attempt(cloud, filler, window):
    queue = cloud.queue(*[number + filler for number in numbered(7)])
    function = cloud.consume(queue, MaximumBatchingWindowInSeconds=window)
    queue.drains()
    sizes = [len(json.dumps(call["event"], separators=(",", ":"))) for call in function.calls()]
    assert 2 * MIB < max(sizes) <= 6 * MIB
    delivered = sorted((record["body"][:3], receive_count(record)) for record in function.records())
    assert delivered == [(number, 1) for number in numbered(7)]


def test_a_looping_message_does_not_take_its_batch_with_it(cloud):
    queue = cloud.queue(visibility=3, attempts=1)
    function = cloud.function("return os.environ['_X_AMZN_TRACE_ID']", Timeout=3)
    looping = function.result().removesuffix(":1") + ":16"
    queue.send("looping", MessageSystemAttributes={"AWSTraceHeader": {"DataType": "String", "StringValue": looping}})
    queue.send("healthy")
    cloud.map(queue, function)
    assert queue.dead_letters(1) == ["looping"]
    assert [record["body"] for call in function.calls()[1:] for record in call["event"]["Records"]] == ["healthy"]
