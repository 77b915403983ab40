"""Mappings keep each FIFO group in order, with one batch in flight."""

from harness.functions import BRIEF, PARTIAL, numbered, pause, receive_count

# Handles records in order and, on the first attempt of "002", reports it and all that follow.
STUMBLES_ONCE = """
for at, record in enumerate(records):
    if record["body"] == "002" and record["attributes"]["ApproximateReceiveCount"] == "1":
        return failures(rest["messageId"] for rest in records[at:])
"""


def test_each_group_arrives_in_order(cloud):
    queue = cloud.queue(fifo=True)
    function = cloud.consume(queue, BatchSize=4)
    for number in numbered(15):
        for group in "abc":
            queue.send(group + number, group=group)
    queue.drains()
    for group in "abc":
        assert [body[1:] for body in function.bodies() if body[0] == group] == numbered(15)


def test_a_group_has_one_batch_in_flight(cloud):
    queue = cloud.queue(*numbered(5), fifo=True)
    function = cloud.consume(queue, "hold()", BatchSize=2)
    function.calls(1)
    pause()
    assert function.batches() == [["000", "001"]]
    function.release()
    queue.drains()
    assert function.batches() == [["000", "001"], ["002", "003"], ["004"]]


def test_groups_run_side_by_side(cloud):
    queue = cloud.queue(fifo=True)
    for group in "abc":
        queue.send(f"{group}1", f"{group}2", group=group)
    function = cloud.consume(queue, "hold()", BatchSize=1)
    function.calls(3)
    pause()
    assert sorted(function.bodies()) == ["a1", "b1", "c1"]


def test_order_is_kept_through_a_partial_failure(cloud):
    queue = cloud.queue(*numbered(6), fifo=True, visibility=BRIEF)
    function = cloud.consume(queue, STUMBLES_ONCE, BatchSize=4, **PARTIAL)
    queue.drains()
    assert function.bodies() == ["000", "001", "002", "003", "002", "003", "004", "005"]


def test_a_failing_message_uses_up_its_attempts_before_the_next_is_delivered(cloud):
    queue = cloud.queue("poison", "next", fifo=True, visibility=BRIEF, attempts=2)
    function = cloud.consume(queue, "assert 'poison' not in ids", BatchSize=1)
    assert queue.dead_letters(1) == ["poison"]
    assert function.bodies() == ["poison", "poison", "next"]


def test_a_blocked_group_does_not_hold_up_another(cloud):
    queue = cloud.queue("poison", "behind", fifo=True)
    function = cloud.consume(queue, "assert 'poison' not in ids", BatchSize=1)
    function.calls(1)
    queue.send("x", "y", group="other")
    assert function.bodies(3) == ["poison", "x", "y"]


def test_messages_held_back_behind_a_bad_one_spend_their_attempts_too(cloud):
    queue = cloud.queue("1", "2", "3", "4", fifo=True, visibility=BRIEF, attempts=2)
    function = cloud.consume(queue, "return failures(ids[n] for n in ('234' if '1' in ids else '4'))", **PARTIAL)
    assert queue.dead_letters(1) == ["4"]
    assert function.batches() == [["1", "2", "3", "4"], ["2", "3", "4"]]
    assert [receive_count(record) for record in function.records()] == [1, 1, 1, 1, 2, 2, 2]


def test_unlisted_messages_after_a_failure_are_deleted(cloud):
    queue = cloud.queue("1", "2", "3", fifo=True, visibility=BRIEF, attempts=1)
    cloud.consume(queue, "return failures([ids['2']])", **PARTIAL)
    assert queue.dead_letters(1) == ["2"]
