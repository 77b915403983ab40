"""FIFO topics keep each group's order and drop duplicates, all the way to their queues."""

import contextlib
import hashlib
import json
import signal
import threading

import pytest
from botocore.exceptions import BotoCoreError
from events.helpers import KIB, invalid_parameter, redrive_to, text

from harness import eventually
from harness.functions import numbered


def ids(deduplication_id, group="g"):
    return {"MessageGroupId": group, "MessageDeduplicationId": deduplication_id}


def entries(messages, group="g"):
    return [{"Id": f"e{at}", "Message": it, **ids(it[:20], group)} for at, it in enumerate(messages)]


def in_order(queue, count):
    return [message["Body"] for message in queue.take(count)]


def test_a_fifo_queue_gets_the_envelope_with_the_ids_of_the_publish(events):
    topic, queue = events.fifo_topic(), events.cloud.queue(fifo=True)
    topic.subscribe(queue)
    assert (topic.attributes()["FifoTopic"], topic.attributes()["ContentBasedDeduplication"]) == ("true", "false")
    reply = topic.api("publish", Message="hello", **ids("first", "ann"))
    [message] = queue.sqs.receive_message(QueueUrl=queue.url, AttributeNames=["All"], WaitTimeSeconds=20)["Messages"]
    envelope = json.loads(message["Body"])
    assert (envelope["MessageId"], envelope["SequenceNumber"]) == (reply["MessageId"], reply["SequenceNumber"])
    assert envelope["Message"] == "hello" and "Signature" not in envelope
    assert ids("first", "ann").items() <= message["Attributes"].items()


@pytest.mark.parametrize("size", [10, 25 * KIB])
def test_a_group_keeps_its_order_in_fifo_and_standard_queues(events, size):
    topic = events.fifo_topic()
    queues = [events.raw_queue(topic, fifo=fifo) for fifo in (True, False)]
    messages = [it.ljust(size, "x") for it in numbered(60)]
    replies = [topic.publish_batch(*entries(messages[at : at + 10])) for at in range(0, 60, 10)]
    numbers = [int(it["SequenceNumber"]) for reply in replies for it in reply["Successful"]]
    assert numbers == sorted(set(numbers)) and len(numbers) == 60
    assert [in_order(queue, 60) for queue in queues] == [messages, messages]


def test_a_duplicate_gets_the_first_reply_and_is_not_delivered_even_after_a_kill(own_events):
    topic = own_events.fifo_topic()
    queue = own_events.raw_queue(topic, fifo=True)
    first = topic.api("publish", Message="first", **ids("same"))
    own_events.cloud.server.stop(signal.SIGKILL)
    own_events.cloud.server.start()
    again = topic.api("publish", Message="again", **ids("same", "other"))
    assert (again["MessageId"], again["SequenceNumber"]) == (first["MessageId"], first["SequenceNumber"])
    assert int(topic.api("publish", Message="last", **ids("new"))["SequenceNumber"]) > int(first["SequenceNumber"])
    assert in_order(queue, 2) == ["first", "last"]


def test_a_kill_amid_publishes_loses_repeats_and_reorders_nothing(own_events):
    topic, server = own_events.fifo_topic(), own_events.cloud.server
    queue, messages = own_events.raw_queue(topic, fifo=True), numbered(200)

    def publish_all():
        for at in range(0, len(messages), 5):
            topic.publish_batch(*entries(messages[at : at + 5]))

    def publish_until_killed():
        with contextlib.suppress(BotoCoreError):
            publish_all()

    publisher = threading.Thread(target=publish_until_killed)
    publisher.start()
    eventually(lambda: queue.counts()[0] > 0)
    server.stop(signal.SIGKILL)
    publisher.join()
    server.start()
    publish_all()
    assert in_order(queue, 200) == messages


def test_content_is_the_deduplication_id_unless_one_is_given(events):
    topic = events.fifo_topic(ContentBasedDeduplication="true")
    queue = events.raw_queue(topic)
    first = topic.publish("same", MessageGroupId="g")
    assert topic.publish("same", MessageGroupId="g", MessageAttributes={"a": text("b")}) == first
    assert topic.publish("other", **ids(hashlib.sha256(b"same").hexdigest())) == first
    assert topic.publish("same", **ids("own")) != first
    topic.publish("last", MessageGroupId="g")
    assert in_order(queue, 3) == ["same", "same", "last"]


def test_with_the_scope_of_a_group_an_id_counts_only_in_its_group(events):
    topic = events.fifo_topic(FifoThroughputScope="MessageGroup")
    first, other, again = (topic.publish("m", **ids("same", group)) for group in "aba")
    assert first == again != other


def test_a_topic_that_is_made_again_knows_no_earlier_id(events):
    topic = events.fifo_topic()
    first = topic.publish("m", **ids("same"))
    events.sns.create_topic(Name=topic.name, Attributes={"FifoTopic": "true"})
    assert topic.publish("m", **ids("same")) == first
    topic.api("delete_topic")
    events.sns.create_topic(Name=topic.name, Attributes={"FifoTopic": "true"})
    assert topic.publish("m", **ids("same")) != first


def test_a_subscription_gets_what_its_filter_wanted_at_the_time_of_the_publish(events):
    topic = events.fifo_topic()
    topic.publish("too early", MessageAttributes={"kind": text("a")}, **ids("0"))
    queue = events.raw_queue(topic, fifo=True, FilterPolicy={"kind": ["a"]})
    for number, kind in enumerate("aba", 1):
        topic.publish(str(number), MessageAttributes={"kind": text(kind)}, **ids(str(number)))
    assert [(it["Body"], it["MessageAttributes"]) for it in queue.take(2)] == [(it, {"kind": text("a")}) for it in "13"]


@pytest.mark.parametrize("fifo", [True, False])
def test_what_a_queue_refuses_reaches_the_dead_letter_queue_in_order(events, fifo):
    topic, closed, dead = events.fifo_topic(), events.cloud.queue(fifo=fifo), events.cloud.queue(fifo=fifo)
    topic.subscribe_to("sqs", closed.arn, RawMessageDelivery="true", RedrivePolicy=redrive_to(dead))
    reply = topic.publish_batch(*entries(numbered(10)))
    assert in_order(dead, 10) == numbered(10)
    request = json.dumps({"id": reply["Successful"][0]["MessageId"]}).encode()

    def trace():
        return json.loads(events.cloud.server.request("POST", "/_yukue/trace", request, service="yukue")[2])

    eventually(lambda: trace()["status"] == "dead_lettered")


def test_a_publish_needs_its_ids(events):
    topic = events.fifo_topic()
    with invalid_parameter("The MessageGroupId parameter is required for FIFO topics"):
        topic.publish("m", MessageDeduplicationId="d")
    with invalid_parameter("should either have ContentBasedDeduplication enabled"):
        topic.publish("m", MessageGroupId="g")
    with invalid_parameter("MessageDeduplicationId"):
        topic.publish("m", **ids("has space"))
    with invalid_parameter("The MessageGroupId parameter is required for FIFO topics"):
        topic.publish_batch(*entries(["fine"]), {"Id": "bad", "Message": "m"})


def test_what_a_fifo_topic_can_not_have_is_refused(events, webhook):
    topic, queue = events.fifo_topic(), events.cloud.queue(fifo=True)
    with invalid_parameter("Invalid protocol type: http"):
        topic.subscribe_to("http", webhook.url)
    with invalid_parameter("Invalid protocol type: lambda"):
        topic.subscribe(events.cloud.function())
    with invalid_parameter("no archives or replays"):
        topic.subscribe(queue, ReplayPolicy={"PointType": "Timestamp"})
    for name, value, reason in [
        ("ArchivePolicy", '{"MessageRetentionPeriod": "30"}', "no archives or replays"),
        ("FifoTopic", "false", "type can't be changed"),
        ("FifoTopic", "", "type can't be changed"),
        ("FifoThroughputScope", "Queue", "Must be Topic or MessageGroup"),
    ]:
        with invalid_parameter(reason):
            topic.api("set_topic_attributes", AttributeName=name, AttributeValue=value)
    with invalid_parameter("already exists with different attributes"):
        events.sns.create_topic(Name=topic.name, Attributes={"FifoTopic": "true", "ContentBasedDeduplication": "true"})
