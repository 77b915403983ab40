"""How many batches run at once, and that waiting for a slot costs a message nothing."""

import pytest

from harness.functions import BRIEF, PARTIAL, numbered, pause, receive_count, refused


@pytest.mark.parametrize(
    ("limit", "settings"),
    [
        pytest.param(32, {}, id="default"),
        pytest.param(3, {"reserved": 3}, id="reserved below the default"),
        pytest.param(34, {"reserved": 34}, id="reserved above the default"),
        pytest.param(2, {"ScalingConfig": {"MaximumConcurrency": 2}}, id="the mapping's maximum"),
        pytest.param(2, {"reserved": 2, "ScalingConfig": {"MaximumConcurrency": 5}}, id="the lower of the two"),
    ],
)
def test_the_pool_grows_to_its_limit_and_the_rest_stay_in_the_queue(cloud, limit, settings):
    queue = cloud.queue(*numbered(limit + 4), visibility=100)
    function = cloud.consume(queue, "hold()", BatchSize=1, **settings)
    function.calls(limit, seconds=60)
    pause()
    assert (len(function.calls()), queue.counts()) == (limit, (4, limit))
    function.release()
    queue.drains()
    assert sorted(function.bodies()) == numbered(limit + 4)
    assert len({call["pid"] for call in function.calls()}) == limit


def test_maximum_concurrency_caps_only_its_own_mapping(cloud):
    function = cloud.function("hold()")
    queues = [cloud.queue(*numbered(3)), cloud.queue(*numbered(3))]
    cloud.map(queues[0], function, BatchSize=1, ScalingConfig={"MaximumConcurrency": 2})
    cloud.map(queues[1], function, BatchSize=1)
    function.calls(5)
    pause()
    assert [queue.counts() for queue in queues] == [(1, 2), (0, 3)]


def test_one_slot_handles_a_whole_backlog_without_a_dead_letter(cloud):
    queue = cloud.queue(*numbered(50), visibility=BRIEF, attempts=1)
    function = cloud.consume(queue, "time.sleep(0.1)", reserved=1, BatchSize=1)
    assert queue.dead_letters() == []
    assert sorted(function.bodies()) == numbered(50)


def test_a_function_with_no_slots_leaves_its_messages_untouched(cloud):
    queue, function = cloud.queue("a"), cloud.function(reserved=0)
    cloud.map(queue, function)
    pause()
    assert queue.counts() == (1, 0)
    function.api("delete_function_concurrency")
    assert [receive_count(record) for record in function.records(1)] == [1]


def test_a_mapping_waits_while_a_direct_call_has_the_only_slot(cloud, background):
    queue = cloud.queue()
    function = cloud.consume(queue, "hold()", reserved=1)
    pending = background(function.success, {"Records": []})
    function.calls(1)
    queue.send("a")
    pause()
    assert queue.counts() == (1, 0)
    function.release()
    pending.result()
    assert [receive_count(record) for record in function.records(1)] == [1]


def test_a_direct_call_is_throttled_while_a_mapping_has_the_only_slot(cloud):
    function = cloud.consume(cloud.queue("a"), "hold()", reserved=1)
    function.calls(1)
    with refused(429, "TooManyRequestsException"):
        function.invoke()


def test_an_idle_mapping_holds_no_slot(cloud):
    function = cloud.consume(cloud.queue(), "return 'ran'", reserved=1)
    pause()
    assert function.result() == "ran"


def test_mappings_share_a_single_slot(cloud):
    function = cloud.function(reserved=1)
    idle, *busy = cloud.queue(), cloud.queue(*numbered(5)), cloud.queue(*numbered(5))
    for queue in (idle, *busy):
        cloud.map(queue, function, BatchSize=1)
    assert all(queue.drains() for queue in busy)
    assert [receive_count(record) for record in function.records()] == [1] * 10


def test_a_stuck_function_does_not_hold_up_another_mapping(cloud):
    stuck = cloud.queue(*numbered(5), visibility=100)
    cloud.consume(stuck, "hold()", reserved=2, BatchSize=1).calls(2)
    queue = cloud.queue(*numbered(25))
    function = cloud.consume(queue, BatchSize=100, MaximumBatchingWindowInSeconds=1)
    queue.drains()
    assert (sorted(function.bodies()), stuck.counts()) == (numbered(25), (3, 2))


@pytest.mark.parametrize(
    ("failing", "settings"),
    [("raise ValueError", {}), ("return failures(ids.values())", PARTIAL)],
    ids=["thrown", "listed"],
)
def test_a_mapping_gets_through_a_run_of_failures_to_the_healthy_message(cloud, failing, settings):
    queue = cloud.queue(*numbered(5), "healthy")
    function = cloud.consume(queue, f"if 'healthy' not in ids: {failing}", reserved=1, BatchSize=1, **settings)
    assert function.bodies(6) == [*numbered(5), "healthy"]
