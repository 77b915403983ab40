"""The work of FIFO topics, buses, buckets and function URLs, through its trace and its redrive."""

import pytest
from buses.helpers import Bus
from delivery.helpers import events_of
from events.helpers import let_send
from http_api.helpers import public_url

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


@pytest.mark.parametrize(
    ("handler", "why"), [("raise ValueError('no tea')", "no tea"), ("return {'statusCode': 'x'}", "function's result")]
)
def test_the_502_of_a_function_url_is_traced_by_its_request(app, handler, why):
    response = public_url(app.cloud.function(handler)).request()
    request_id = response.headers["x-amzn-requestid"]
    assert (response.status, app.yukue.trace(request_id)["status"]) == (502, "refused")
    assert why in app.yukue("trace", request_id)


def test_a_request_to_a_bucket_is_traced_to_its_events(app):
    s3, queue = app.server.client("s3"), app.cloud.queue()
    let_send(queue, "s3.amazonaws.com")
    s3.create_bucket(Bucket="photos")
    notifications = [{"QueueArn": queue.arn, "Events": ["s3:ObjectCreated:*", "s3:ObjectRemoved:*"]}]
    s3.put_bucket_notification_configuration(
        Bucket="photos",
        NotificationConfiguration={"QueueConfigurations": notifications},
        SkipDestinationValidation=True,
    )
    puts = [s3.put_object(Bucket="photos", Key=key)["ResponseMetadata"]["RequestId"] for key in "abc"]
    [led_to] = app.yukue.trace(puts[0])["led_to"]
    [message] = [it for it in queue.take(3) if puts[0] in it["Body"]]
    assert led_to["id"] == message["MessageId"]

    app.cloud.sqs.delete_queue(QueueUrl=queue.url)
    deleted = s3.delete_objects(Bucket="photos", Delete={"Objects": [{"Key": key} for key in "abc"]})
    tree = app.ends_as(deleted["ResponseMetadata"]["RequestId"], "undelivered")
    assert len(events_of(tree, "kept_undelivered")) == 3
