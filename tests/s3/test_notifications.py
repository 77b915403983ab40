"""A bucket's notifications."""

import contextlib
import itertools
import json
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from access.helpers import allow, set_policy
from botocore.exceptions import BotoCoreError, ClientError
from delivery.helpers import App, about
from events.helpers import Events, let_invoke, let_send, refused_for
from s3.helpers import Bucket, Upload, etag, refused, tag_set

from harness import REGION
from harness.functions import ACCOUNT, LOG_TIME, Cloud, policy
from harness.waiting import eventually

S3 = "s3.amazonaws.com"
CREATED, REMOVED = "s3:ObjectCreated:*", "s3:ObjectRemoved:*"
TRACING = {"app.py": "import os\n\ndef handler(event, context):\n    return os.environ['_X_AMZN_TRACE_ID']\n"}


def to_queue(queue, *events, **filters):
    rules = [{"Name": name, "Value": value} for name, value in filters.items()]
    filtered = {"Filter": {"Key": {"FilterRules": rules}}} if rules else {}
    return {"QueueArn": queue.arn, "Events": list(events or [CREATED]), **filtered}


def configure(bucket, *queues, skip=False, **others):
    configuration = {"QueueConfigurations": list(queues), **others}
    members = {"NotificationConfiguration": configuration, "SkipDestinationValidation": skip}
    bucket.call("put_bucket_notification_configuration", **members)


def open_queue(cloud, **settings):
    queue = cloud.queue(**settings)
    let_send(queue, S3)
    return queue


def records(queue):
    """Takes all that is there, as an event is in its queue before its write is answered."""
    messages = queue.take(queue.counts()[0], seconds=40)
    return [record for message in messages for record in json.loads(message["Body"])["Records"]]


def told(queue):
    return [(record["eventName"], record["s3"]["object"]["key"]) for record in records(queue)]


@pytest.fixture
def queue(cloud):
    return open_queue(cloud)


def test_a_queue_gets_a_test_event_and_then_events_in_the_form_of_aws(bucket, queue):
    configure(bucket, {"Id": "uploads", **to_queue(queue)})
    test = queue.take_json()
    assert set(test) == {"Service", "Event", "Time", "Bucket", "RequestId", "HostId"}
    assert (test["Service"], test["Event"], test["Bucket"]) == ("Amazon S3", "s3:TestEvent", bucket.name)

    request_id = bucket.put("a b/é+.txt", b"tea")["ResponseMetadata"]["RequestId"]
    [record] = records(queue)
    assert re.fullmatch(LOG_TIME, record.pop("eventTime"))
    assert re.fullmatch("[0-9A-F]{18}", record["s3"]["object"].pop("sequencer"))
    assert record["responseElements"].pop("x-amz-id-2")
    assert record == {
        "eventVersion": "2.1",
        "eventSource": "aws:s3",
        "awsRegion": REGION,
        "eventName": "ObjectCreated:Put",
        "userIdentity": {"principalId": f"AWS:{ACCOUNT}"},
        "requestParameters": {"sourceIPAddress": "127.0.0.1"},
        "responseElements": {"x-amz-request-id": request_id},
        "s3": {
            "s3SchemaVersion": "1.0",
            "configurationId": "uploads",
            "bucket": {"name": bucket.name, "ownerIdentity": {"principalId": ACCOUNT}, "arn": bucket.arn},
            "object": {"key": "a+b/%C3%A9%2B.txt", "size": 3, "eTag": etag(b"tea").strip('"')},
        },
    }


def test_each_change_has_its_event_and_what_changes_nothing_has_none(bucket, queue):
    configure(bucket, to_queue(queue, CREATED, REMOVED, "s3:ObjectTagging:*"), skip=True)
    bucket.put("k")
    with refused(412, "PreconditionFailed"):
        bucket.put("k", IfNoneMatch="*")
    bucket.call("copy_object", Key="copy", CopySource=f"{bucket.name}/k")
    upload = Upload(bucket)
    part = upload.part(1, b"tea")
    upload.complete(part)
    upload.complete(part)
    bucket.call("put_object_tagging", Key="k", Tagging={"TagSet": tag_set(a="b")})
    bucket.call("delete_object_tagging", Key="k")
    bucket.call("delete_objects", Delete={"Objects": [{"Key": "k"}, {"Key": "missing"}]})

    seen = records(queue)
    names = "Created:Put Created:Copy Created:CompleteMultipartUpload Tagging:Put Tagging:Delete Removed:Delete"
    assert [record["eventName"] for record in seen] == [f"Object{name}" for name in names.split()]
    objects = [record["s3"]["object"] for record in seen]
    assert (set(objects[3]), set(objects[5])) == ({"key", "eTag"}, {"key", "sequencer"})
    assert objects[0]["sequencer"] < objects[2]["sequencer"] < objects[5]["sequencer"]


def test_an_expiry_has_its_own_event(bucket, queue):
    bucket.fill("old", "kept")
    configure(bucket, to_queue(queue, "s3:LifecycleExpiration:*", REMOVED), skip=True)
    bucket.set_rules({"Status": "Enabled", "Filter": {"Prefix": "old"}, "Expiration": {"Date": "2001-01-01"}})
    [record] = queue.take_json()["Records"]
    assert (record["eventName"], record["s3"]["object"]["key"]) == ("LifecycleExpiration:Delete", "old")
    assert record["userIdentity"] == {"principalId": S3}


def test_filters_choose_by_prefix_and_suffix_and_are_read_back(bucket, cloud):
    images, texts = open_queue(cloud), open_queue(cloud)
    given = [to_queue(images, Prefix="in+box/", Suffix=".jpg"), to_queue(texts, Suffix=".txt")]
    configure(bucket, *given, skip=True, EventBridgeConfiguration={})
    bucket.fill("in box/a.jpg", "in box/b.txt", "out/c.jpg")
    bucket.call("delete_object", Key="in box/a.jpg")
    assert told(images) == [("ObjectCreated:Put", "in+box/a.jpg")]
    assert told(texts) == [("ObjectCreated:Put", "in+box/b.txt")]

    read = bucket.call("get_bucket_notification_configuration")
    assert len({it.pop("Id") for it in read["QueueConfigurations"]}) == 2
    assert (read["QueueConfigurations"], read["EventBridgeConfiguration"]) == (given, {})
    configure(bucket)
    bucket.put("d.txt")
    assert (told(texts), set(bucket.call("get_bucket_notification_configuration"))) == ([], {"ResponseMetadata"})


def test_a_wrong_configuration_is_refused_and_sends_nothing(bucket, cloud, queue):
    right, overlap, shut = to_queue(queue), "overlapping suffixes", cloud.queue()
    for_other = {"ArnEquals": {"aws:SourceArn": "arn:aws:s3:::other"}}
    set_policy(shut, allow("sqs:SendMessage", Principal={"Service": S3}, Condition=for_other))
    for reason, *given in [
        (overlap, right, to_queue(queue, "s3:ObjectCreated:Put", prefix="a")),
        (overlap, to_queue(queue, prefix="a", suffix="pg"), to_queue(queue, prefix="ab", suffix=".jpg")),
        ("Same ID", {"Id": "a", **right}, {"Id": "a", **to_queue(queue, REMOVED)}),
        ("more than one prefix", to_queue(queue, prefix="a", Prefix="b")),
        ("either prefix or suffix", to_queue(queue, infix="a")),
        ("1024", to_queue(queue, prefix="a" * 1025)),
        ("100 notifications", *(to_queue(queue, prefix=f"{number}/") for number in range(101))),
        ("FIFO", to_queue(open_queue(cloud, fifo=True))),
        ("region", {**right, "QueueArn": queue.arn.replace(REGION, "eu-west-1")}),
        ("such a destination", {**right, "QueueArn": queue.arn.replace("sqs", "sns")}),
        ("does not exist", {**right, "QueueArn": queue.arn + "x"}),
        (f"must allow {S3}", right, to_queue(shut, REMOVED)),
    ]:
        with refused_for(reason, "InvalidArgument"):
            configure(bucket, *given)
    assert queue.counts() == (0, 0)


def test_a_topic_publishes_the_event_with_the_subject_of_aws(bucket, cloud):
    events = Events(cloud)
    topic, queue = events.topic(), cloud.queue()
    topic.subscribe(queue)
    statement = allow("sns:Publish", Principal={"Service": S3}, Condition={"ArnLike": {"aws:SourceArn": bucket.arn}})
    topic.api("set_topic_attributes", AttributeName="Policy", AttributeValue=policy(statement))
    configure(bucket, TopicConfigurations=[{"TopicArn": topic.arn, "Events": [CREATED]}])
    assert json.loads(queue.take_json()["Message"])["Event"] == "s3:TestEvent"
    bucket.put("k")
    envelope = queue.take_json()
    assert envelope["Subject"] == "Amazon S3 Notification"
    assert json.loads(envelope["Message"])["Records"][0]["s3"]["object"]["key"] == "k"
    events.clean_up()


def test_a_function_is_called_asynchronously_and_a_loop_through_the_bucket_is_stopped(bucket, cloud):
    function, outcomes = cloud.deploy(TRACING), cloud.queue()
    destinations = {outcome: {"Destination": outcomes.arn} for outcome in ["OnSuccess", "OnFailure"]}
    function.api("put_function_event_invoke_config", DestinationConfig=destinations)
    given = {"LambdaFunctionConfigurations": [{"LambdaFunctionArn": function.arn, "Events": [CREATED]}]}
    with refused_for(f"must allow {S3}", "InvalidArgument"):
        configure(bucket, **given)
    let_invoke(function, S3)
    configure(bucket, **given)
    bucket.put("k")
    called = outcomes.take_json()
    assert called["requestPayload"]["Records"][0]["s3"]["object"]["key"] == "k"

    looping = called["responsePayload"].removesuffix(":1") + ":16"
    assert bucket.request("PUT", "k", headers={"X-Amzn-Trace-Id": looping})[0] == 200
    assert outcomes.take_json()["requestContext"]["condition"] == "RecursiveInvocationDetected"


def test_an_event_that_is_refused_is_kept_traced_and_redriven(start_server, tmp_path, unique):
    app = App(start_server(), tmp_path, unique)
    bucket, queue = Bucket(app.server, unique()), app.cloud.queue()
    configure(bucket, to_queue(queue), skip=True)
    bucket.put("k")
    kept = about(*app.kept(1))
    assert (kept["source"], kept["target"]) == (bucket.arn, queue.arn)
    assert f"Event {kept['id']} of bucket {bucket.name}" in app.yukue("trace", kept["id"])
    let_send(queue, S3)
    app.redrive()
    assert queue.take_json()["Records"][0]["s3"]["object"]["key"] == "k"


def test_kills_lose_no_event_and_make_none_up(start_server, tmp_path, unique, pytestconfig):
    server, numbers, put = start_server(), itertools.count(), []
    bucket, queue = Bucket(server, unique()), open_queue(Cloud(server, tmp_path, unique))
    configure(bucket, to_queue(queue, CREATED, REMOVED), skip=True)

    def write(killed):
        """Puts new keys, and deletes those with an odd number, until the server is gone."""
        with contextlib.suppress(BotoCoreError, ClientError):
            while not killed.is_set():
                number = next(numbers)
                bucket.put(str(number))
                put.append(str(number))
                if number % 2:
                    bucket.call("delete_object", Key=str(number))

    for round_number in range(pytestconfig.getoption("--kill-rounds")):
        killed, goal = threading.Event(), len(put) + 10
        with ThreadPoolExecutor(8) as pool:
            writers = [pool.submit(write, killed) for _ in range(8)]
            eventually(lambda goal=goal: len(put) >= goal)
            time.sleep(round_number % 5 * 0.003)
            server.leader.stop(signal.SIGKILL)
            killed.set()
        assert [writer.result() for writer in writers] == [None] * 8
        server.leader.start()

    pages = bucket.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket.name)
    stored, seen = set(pages.search("Contents[].Key")), set()
    # A key is deleted only once its put has been answered.
    expected = {("ObjectCreated:Put", key) for key in stored | set(put)}
    expected |= {("ObjectRemoved:Delete", key) for key in set(put) - stored}
    eventually(lambda: seen.update(told(queue)) or seen >= expected)
    assert seen == expected
