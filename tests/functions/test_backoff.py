"""The queue tag `yukue:backoff` spaces a mapping's retries.

The queues hide a message for a minute, so any earlier retry is the tag's doing.
"""

import pytest

from harness.functions import PARTIAL, numbered, pause, refused

TAG = "yukue:backoff"
FAILS = "raise ValueError"
MALFORMED = ["", "soon", "2s", "2s..", "..5m", "2..5", "2x..5m", "-1s..5m", "5m..2s", "1s..2s..3s"]


def gaps(calls):
    """The seconds between each call and the next, rounded up a little for the clock's sake."""
    return [later["time"] - earlier["time"] + 0.05 for earlier, later in zip(calls, calls[1:])]


def test_each_retry_waits_longer(cloud):
    function = cloud.consume(cloud.queue("a", tags={TAG: "1s..1m"}), FAILS)
    waited = gaps(function.calls(5, seconds=45))
    assert all(gap >= least for gap, least in zip(waited, [1, 1, 2, 4])), waited


def test_the_wait_stops_growing_at_the_maximum(cloud):
    function = cloud.consume(cloud.queue("a", tags={TAG: "1s..1s"}), FAILS)
    # Doubling all the way would take over a minute to get this far.
    assert min(gaps(function.calls(8, seconds=45))) >= 1


def test_the_wait_may_be_longer_than_the_visibility_timeout(cloud):
    function = cloud.consume(cloud.queue("a", visibility=2, tags={TAG: "4s..5m"}), FAILS, reserved=1)
    assert gaps(function.calls(2))[0] >= 4


def test_messages_that_fail_together_are_spread_out(cloud):
    queue = cloud.queue(*numbered(16), attempts=3, tags={TAG: "1s..1m"})
    function = cloud.consume(queue, "return failures(ids.values())", reserved=1, BatchSize=1, **PARTIAL)
    calls = function.calls(48)
    by_message = [[call for call in calls if call["event"]["Records"][0]["body"] == body] for body in numbered(16)]
    second_waits = [gaps(attempts)[1] for attempts in by_message]
    assert max(second_waits) - min(second_waits) > 0.2


def test_only_the_reported_message_is_retried_until_it_is_dead(cloud):
    queue = cloud.queue("a", "poison", attempts=2, tags={TAG: "1s..2s"})
    function = cloud.consume(queue, "return failures([ids['poison']])", **PARTIAL)
    assert queue.dead_letters(1) == ["poison"]
    assert function.batches() == [["a", "poison"], ["poison"]]


def test_a_fifo_group_keeps_its_order_while_it_backs_off(cloud):
    queue = cloud.queue("a", "b", "c", fifo=True, attempts=3, tags={TAG: "1s..4s"})
    function = cloud.consume(queue, FAILS)
    assert queue.dead_letters(3) == ["a", "b", "c"]
    assert function.batches() == [["a", "b", "c"]] * 3


def test_tagging_and_untagging_affect_a_running_mapping(cloud):
    queue = cloud.queue()
    function = cloud.consume(queue, "assert records[0]['attributes']['ApproximateReceiveCount'] != '1'")
    cloud.sqs.tag_queue(QueueUrl=queue.url, Tags={TAG: "1s..1s"})
    queue.send("tagged")
    queue.drains()
    cloud.sqs.untag_queue(QueueUrl=queue.url, TagKeys=[TAG])
    queue.send("untagged")
    function.calls(3)
    pause()
    pause()
    assert function.bodies() == ["tagged", "tagged", "untagged"]


@pytest.mark.parametrize("value", MALFORMED)
def test_a_malformed_tag_is_refused_and_the_old_one_stays(cloud, value):
    queue = cloud.queue(tags={TAG: "2s..5m"})
    with refused(400, "InvalidParameterValue"):
        cloud.sqs.tag_queue(QueueUrl=queue.url, Tags={TAG: value})
    assert cloud.sqs.list_queue_tags(QueueUrl=queue.url)["Tags"] == {TAG: "2s..5m"}


def test_a_queue_is_not_created_with_a_malformed_tag(cloud, unique):
    name = unique()
    with refused(400, "InvalidParameterValue"):
        cloud.sqs.create_queue(QueueName=name, tags={TAG: "soon"})
    assert "QueueUrls" not in cloud.sqs.list_queues(QueueNamePrefix=name)
