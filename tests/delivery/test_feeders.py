"""What FIFO topics and buses could not deliver, through its trace and its redrive."""

from buses.helpers import Bus
from events.helpers import let_send

from harness import eventually
from harness.functions import numbered


def refused_by_a_fifo_queue(app):
    topic, queue = app.events.fifo_topic(), app.cloud.queue(fifo=True)
    topic.subscribe_to("sqs", queue.arn, RawMessageDelivery="true")
    return topic, queue


def test_a_group_keeps_its_order_through_a_redrive_that_fails_and_one_that_succeeds(app):
    (topic, queue), bodies = refused_by_a_fifo_queue(app), numbered(300)
    for start in range(0, len(bodies), 10):
        group = {"MessageGroupId": "g"}
        topic.publish_batch(
            *({"Id": f"e{it}", "Message": it, "MessageDeduplicationId": it, **group} for it in bodies[start:][:10])
        )
    app.kept(len(bodies))
    app.redrive()
    assert [message["body"] for message in app.kept(len(bodies))] == bodies
    let_send(queue, "sns.amazonaws.com")
    app.redrive()
    assert [message["Body"] for message in queue.take(len(bodies))] == bodies


def test_a_fifo_publish_is_undelivered_for_as_long_as_its_copy_is(app):
    topic, queue = refused_by_a_fifo_queue(app)
    published = topic.api("publish", Message="m", MessageGroupId="g", MessageDeduplicationId="d")["MessageId"]
    eventually(lambda: app.yukue.trace(published)["now"].get("summary", "").startswith("Undelivered"))
    let_send(queue, "sns.amazonaws.com")
    app.redrive()
    assert "summary" not in app.ends_as(published, "delivered")["now"]


def test_an_event_for_a_missing_bus_keeps_its_id_through_redrives(app):
    bus = Bus(app.cloud, "late")
    event_id = bus.put()
    app.redrive()
    app.kept(1)
    bus.client.create_event_bus(Name=bus.name)
    queue = bus.queue()
    app.redrive()
    assert queue.take_json()["id"] == event_id
    assert "caused_by" not in app.ends_as(event_id, "delivered")
