"""What queues and functions get from a topic."""

import json
import re
from datetime import datetime

import pytest
from aws_lambda_powertools.utilities.parser.models import SnsModel
from events.helpers import (
    KIB,
    bodies,
    invalid_parameter,
    invalid_parameter_saying,
    logged_reason,
    number,
    redrive_to,
    text,
)

from harness import REGION
from harness.functions import ACCOUNT, part_of, queue_arn, refused

ATTRIBUTES = {"kind": text("order"), "total": number(12), "seal": {"DataType": "Binary", "BinaryValue": b"\x00\xff"}}
ENVELOPED_ATTRIBUTES = {
    "kind": {"Type": "String", "Value": "order"},
    "total": {"Type": "Number", "Value": "12"},
    "seal": {"Type": "Binary", "Value": "AP8="},
}
SUBSCRIBER = """
import json, os

def handler(event, context):
    with open(os.environ["JOURNAL"], "a") as journal:
        print(json.dumps({"event": event}), file=journal)
"""


def subscriber(cloud):
    """Returns a function that only notes its calls. The usual one expects the records of a queue."""
    return cloud.deploy({"app.py": SUBSCRIBER}, reserved=1)


def entries(*messages):
    return [{"Id": f"e{index}", "Message": message} for index, message in enumerate(messages)]


def test_a_queue_gets_the_message_in_an_envelope(cloud, topic):
    queue = cloud.queue()
    subscription = topic.subscribe(queue)
    message_id = topic.publish('café "7"\n', Subject="Order", MessageAttributes=ATTRIBUTES)
    envelope = queue.take_json()
    assert datetime.strptime(envelope.pop("Timestamp"), "%Y-%m-%dT%H:%M:%S.%fZ")
    assert envelope.pop("UnsubscribeURL") == f"{cloud.server.url}/?Action=Unsubscribe&SubscriptionArn={subscription}"
    assert envelope.pop("Signature")
    certificate = r"https://sns\.us-east-1\.amazonaws\.com/SimpleNotificationService-[0-9a-f]{32}\.pem"
    assert re.fullmatch(certificate, envelope.pop("SigningCertURL"))
    assert envelope == {
        "Type": "Notification",
        "MessageId": message_id,
        "TopicArn": topic.arn,
        "Subject": "Order",
        "Message": 'café "7"\n',
        "SignatureVersion": "1",
        "MessageAttributes": ENVELOPED_ATTRIBUTES,
    }


def test_raw_delivery_gives_a_queue_the_bare_message_with_its_attributes(events, topic):
    queue = events.raw_queue(topic)
    topic.publish("bare", Subject="Order", MessageAttributes=ATTRIBUTES)
    [message] = queue.take(1)
    assert (message["Body"], message["MessageAttributes"]) == ("bare", ATTRIBUTES)


def test_a_function_gets_the_event_that_powertools_expects(cloud, topic):
    function = subscriber(cloud)
    subscription = topic.subscribe(function)
    message_id = topic.publish("hello", MessageAttributes=ATTRIBUTES)
    [record] = function.records(1)
    expected = {"MessageId": message_id, "Message": "hello", "Subject": None, "MessageAttributes": ENVELOPED_ATTRIBUTES}
    assert part_of(record["Sns"], expected) == expected
    assert re.search(r"/SimpleNotificationService-[0-9a-f]{32}\.pem$", record["Sns"]["SigningCertUrl"])
    assert SnsModel.model_validate({"Records": [record]}).Records[0].EventSubscriptionArn == subscription


def test_each_subscription_gets_what_is_published_while_it_lasts(cloud, events, topic):
    always, leaving = events.raw_queue(topic), cloud.queue()
    subscription = topic.subscribe(leaving, RawMessageDelivery="true")
    topic.publish("1")
    assert bodies(leaving, 1) == ["1"]
    topic.sns.unsubscribe(SubscriptionArn=subscription)
    joining = events.raw_queue(topic)
    topic.publish("2")
    assert (bodies(always, 2), bodies(joining, 1), leaving.counts()) == (["1", "2"], ["2"], (0, 0))


def test_a_message_may_have_a_text_for_each_protocol(events, topic, webhook):
    queue = events.raw_queue(topic)
    topic.subscribe_confirmed(webhook)
    topic.publish(json.dumps({"default": "for others", "sqs": "for queues"}), MessageStructure="json")
    assert (bodies(queue, 1), webhook.messages(1)) == (["for queues"], ["for others"])


def test_a_message_group_reaches_the_queue(events, topic):
    queue = events.raw_queue(topic)
    topic.publish("fair", MessageGroupId="tenant")
    reply = queue.sqs.receive_message(QueueUrl=queue.url, AttributeNames=["All"], WaitTimeSeconds=20)
    assert reply["Messages"][0]["Attributes"]["MessageGroupId"] == "tenant"


def test_the_largest_message_arrives_even_if_all_of_it_needs_escaping(cloud, events, topic):
    raw, enveloped, function = events.raw_queue(topic), cloud.queue(), subscriber(cloud)
    topic.subscribe(enveloped)
    topic.subscribe(function)
    message = '"' * 256 * KIB
    topic.publish(message)
    assert [*bodies(raw, 1), enveloped.take_json()["Message"], function.records(1)[0]["Sns"]["Message"]] == [
        message
    ] * 3


@pytest.mark.parametrize(
    ("policy", "passing", "failing"),
    [
        ({"a": ["x", "y"]}, {"a": text("y")}, {"a": text("z")}),
        ({"a": ["x"], "b": ["y"]}, {"a": text("x"), "b": text("y")}, {"a": text("x")}),
        ({"a": [7]}, {"a": number("7.0")}, {"a": text("7")}),
        ({"a": [{"numeric": [">", 0, "<=", 5]}]}, {"a": number(5)}, {"a": number(6)}),
        ({"a": [{"cidr": "10.0.0.0/24"}]}, {"a": text("10.0.0.255")}, {"a": text("10.1.1.0")}),
        ({"a": [{"prefix": "eu-"}]}, {"a": text("eu-west")}, {"a": text("us-east")}),
        ({"a": [{"anything-but": ["x"]}]}, {"a": text("y")}, {}),
        ({"a": [{"exists": False}]}, {}, {"a": text("x")}),
        ({"a": ["x"]}, {"a": {"DataType": "String.Array", "StringValue": '["w", "x"]'}}, {"a": text('["x"]')}),
        ({"$or": [{"a": ["x"]}, {"b": ["y"]}]}, {"b": text("y")}, {"b": text("x")}),
    ],
    ids=lambda value: json.dumps(value)[:40],
)
def test_a_filter_policy_chooses_by_attributes(events, topic, policy, passing, failing):
    queue = events.raw_queue(topic, FilterPolicy=policy)
    topic.publish("fails", MessageAttributes=failing)
    topic.publish("passes", MessageAttributes=passing)
    assert bodies(queue, 1) == ["passes"]


def test_a_filter_policy_chooses_by_body(events, topic):
    policy = {"order": {"total": [{"numeric": [">=", 100]}]}}
    queue = events.raw_queue(topic, FilterPolicy=policy, FilterPolicyScope="MessageBody")
    for message in ("not json", "[1]", '{"order": {"total": 99}}', '{"order": {"total": 100}}'):
        topic.publish(message)
    assert bodies(queue, 1) == ['{"order": {"total": 100}}']


def test_a_body_with_a_value_that_cannot_be_read_is_chosen_by_its_other_fields(events, topic):
    queue = events.raw_queue(topic, FilterPolicy={"order": {"tenant": ["NaN Inc"]}}, FilterPolicyScope="MessageBody")
    values = ["NaN", "-Infinity", "1e999", r'"\ud83d"', "[" * 130 + "]" * 130]
    wanted = [f'{{"order": {{"tenant": "NaN Inc", "rest": {value}}}}}' for value in values]
    for message in wanted:
        topic.publish(message.replace("NaN Inc", "another"))
        topic.publish(message)
    assert sorted(bodies(queue, len(wanted))) == sorted(wanted)


@pytest.mark.parametrize("nothing", ["", "{}"])
def test_an_empty_filter_policy_lets_everything_through_again(cloud, topic, nothing):
    queue = cloud.queue()
    arn = topic.subscribe(queue, FilterPolicy={"a": ["x"]}, FilterPolicyScope="MessageBody")
    topic.sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName="FilterPolicy", AttributeValue=nothing)
    topic.publish("not json")
    assert queue.take_json()["Message"] == "not json"


def test_a_message_for_a_deleted_queue_goes_to_the_dead_letter_queue_and_the_log_has_the_reason(cloud, topic):
    gone, dead = cloud.queue(), cloud.queue()
    topic.subscribe(gone, RedrivePolicy=redrive_to(dead))
    cloud.sqs.delete_queue(QueueUrl=gone.url)
    message_id = topic.publish("homeless")
    [letter] = dead.take(1)
    assert json.loads(letter["Body"])["MessageId"] == message_id
    assert "MessageAttributes" not in letter
    assert "does not exist" in logged_reason(cloud.server, message_id)


def test_a_raw_message_that_no_queue_can_hold_is_dead_lettered_in_an_envelope(cloud, events, topic):
    dead = cloud.queue()
    events.raw_queue(topic, RedrivePolicy=redrive_to(dead))
    topic.publish("bell \x07")
    assert dead.take_json()["Message"] == "bell \x07"


def test_a_message_that_is_undelivered_is_named_in_the_log_and_holds_up_no_other_subscription(cloud, events, topic):
    function, queue = cloud.function(), events.raw_queue(topic)
    topic.subscribe(function)
    function.api("delete_function")
    message_id = topic.publish("once")
    assert bodies(queue, 1) == ["once"]
    assert "yukue.undelivered" in logged_reason(cloud.server, message_id)


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        ({"Message": ""}, "Empty message"),
        ({"Message": "x" * (256 * KIB + 1)}, "too long"),
        ({"Message": "x" * 256 * KIB, "MessageAttributes": {"a": text("b")}}, "too long"),
        ({"Subject": "two\nlines"}, "Subject"),
        ({"Subject": "s" * 101}, "Subject"),
        ({"MessageStructure": "json", "Message": '{"sqs": "x"}'}, "default entry"),
        ({"MessageDeduplicationId": "d"}, "MessageDeduplicationId"),
        ({"PhoneNumber": "+15555550100"}, "PhoneNumber"),
        ({"TopicArn": queue_arn("news")}, "not the ARN of a topic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_with_the_reason(topic, parameters, reason):
    with invalid_parameter(reason):
        topic.sns.publish(**{"TopicArn": topic.arn, "Message": "m", **parameters})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Message": ""}, "Empty message"),
        ({"Subject": ""}, "Subject"),
        ({"TopicArn": "news"}, "TopicArn Reason: An ARN must have at least 6 elements, not 1"),
        ({"TopicArn": "arn:aws:sns"}, "TopicArn Reason: An ARN must have at least 6 elements, not 3"),
    ],
)
def test_a_bad_message_is_refused_in_the_words_of_aws(topic, parameters, message):
    with invalid_parameter_saying(message):
        topic.sns.publish(**{"TopicArn": topic.arn, "Message": "m", **parameters})


def test_a_target_arn_can_be_a_topic_but_no_push_endpoint(events, topic):
    queue = events.raw_queue(topic)
    topic.sns.publish(TargetArn=topic.arn, Message="m")
    assert bodies(queue, 1) == ["m"]
    with invalid_parameter("No endpoint found"):
        topic.sns.publish(TargetArn=f"arn:aws:sns:{REGION}:{ACCOUNT}:endpoint/APNS/app/0f2c", Message="m")
    with invalid_parameter("TopicArn or TargetArn"):
        topic.sns.publish(Message="m")


BAD_VALUES = [
    text(""),
    {"DataType": "String"},
    {"DataType": "Binary"},
    {"DataType": "Binary", "BinaryValue": b""},
    {"DataType": "String", "BinaryValue": b"1"},
    {"DataType": "Number", "BinaryValue": b"1"},
    {"DataType": "Binary", "StringValue": "1"},
    {"DataType": "Colour", "StringValue": "red"},
    number("many"),
    {"DataType": "String.Array", "StringValue": "x"},
]


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        *[({"a": value}, "ParameterValueInvalid") for value in BAD_VALUES],
        *[({name: text("x")}, "ParameterValueInvalid") for name in ["n" * 257, "a^*?", ".a", "a.", "a..b"]],
        ({"a": {"StringValue": "x"}}, "ValidationError"),
    ],
)
def test_a_bad_attribute_refuses_its_message_and_its_whole_batch(events, topic, attributes, code):
    queue = events.raw_queue(topic)
    with refused(400, code):
        topic.publish("bad", MessageAttributes=attributes)
    with refused(400, code):
        topic.publish_batch(*entries("good"), {"Id": "b", "Message": "bad", "MessageAttributes": attributes})
    topic.publish("last")
    assert bodies(queue, 1) == ["last"]


@pytest.mark.parametrize(
    ("entry_id", "fault"), [("i" * 81, "is too long"), ("a.b", "contains an impermissible character")]
)
def test_a_bad_entry_id_is_quoted_with_its_fault(topic, entry_id, fault):
    message = f"The Id of a batch entry in the batch request {fault}: {entry_id}"
    with refused(400, "InvalidBatchEntryId", message=message):
        topic.publish_batch({"Id": entry_id, "Message": "m"})


def test_maximum_message_size_lets_a_mebibyte_through(cloud, events):
    topic = events.topic(Attributes={"MaximumMessageSize": str(1024 * KIB)})
    assert topic.attributes()["MaximumMessageSize"] == "1048576"
    queue, function = events.raw_queue(topic), subscriber(cloud)
    topic.subscribe(function)
    message = '"' * 1024 * KIB
    topic.publish(message)
    assert [*bodies(queue, 1), function.records(1)[0]["Sns"]["Message"]] == [message] * 2
    with invalid_parameter_saying("Message too long"):
        topic.publish(message + "x")


def test_maximum_message_size_bounds_a_message_and_a_batch(topic):
    topic.api("set_topic_attributes", AttributeName="MaximumMessageSize", AttributeValue="1024")
    topic.publish("x" * KIB)
    with invalid_parameter_saying("Message too long"):
        topic.publish("x" * (KIB + 1))
    with refused(400, "BatchRequestTooLong"):
        topic.publish_batch(*entries("x" * KIB, "x"))
    for size in ["1023", "1048577", "big"]:
        with invalid_parameter("MaximumMessageSize"):
            topic.api("set_topic_attributes", AttributeName="MaximumMessageSize", AttributeValue=size)


def test_a_topic_for_large_messages_has_no_webhooks_and_at_most_100_subscriptions(events, topic, webhook):
    large = events.topic(Attributes={"MaximumMessageSize": str(256 * KIB + 1)})
    with invalid_parameter("MaximumMessageSize"):
        large.subscribe_to("http", webhook.url)
    for index in range(100):
        large.subscribe_to("sqs", queue_arn(f"q{index}"))
    with invalid_parameter("100 or fewer"):
        large.subscribe_to("sqs", queue_arn("another"))
    topic.subscribe_to("http", webhook.url)
    with invalid_parameter("MaximumMessageSize"):
        topic.api("set_topic_attributes", AttributeName="MaximumMessageSize", AttributeValue=str(256 * KIB + 1))


def test_a_batch_delivers_its_good_entries_and_reports_the_others(events, topic):
    queue = events.raw_queue(topic)
    reply = topic.publish_batch(*entries(*"012345678", ""))
    assert len({entry["MessageId"] for entry in reply["Successful"]}) == 9
    [failure] = reply["Failed"]
    assert (failure["Id"], failure["Code"], failure["SenderFault"]) == ("e9", "InvalidParameter", True)
    assert bodies(queue, 9) == list("012345678")


def test_an_entry_of_a_batch_has_its_own_subject_and_attributes(cloud, topic):
    queue = cloud.queue()
    topic.subscribe(queue)
    reply = topic.publish_batch({"Id": "a", "Message": "m", "Subject": "s", "MessageAttributes": ATTRIBUTES})
    envelope = queue.take_json()
    assert (reply["Successful"], reply["Failed"]) == ([{"Id": "a", "MessageId": envelope["MessageId"]}], [])
    assert (envelope["Subject"], envelope["MessageAttributes"]) == ("s", ENVELOPED_ATTRIBUTES)


@pytest.mark.parametrize(
    ("batch", "code"),
    [
        ([], "EmptyBatchRequest"),
        (entries(*"x" * 11), "TooManyEntriesInBatchRequest"),
        (entries("x") * 2, "BatchEntryIdsNotDistinct"),
        ([{"Id": "a b", "Message": "x"}], "InvalidBatchEntryId"),
        (entries("x" * 128 * KIB, "x" * (128 * KIB + 1)), "BatchRequestTooLong"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_is_refused_whole(topic, batch, code):
    with refused(400, code):
        topic.publish_batch(*batch)


def test_a_function_that_feeds_its_own_topic_is_stopped_by_the_loop_guard(cloud, topic):
    stopped = cloud.queue()
    function = subscriber(cloud)
    destinations = {"OnSuccess": {"Destination": topic.arn}, "OnFailure": {"Destination": stopped.arn}}
    function.api("put_function_event_invoke_config", DestinationConfig=destinations)
    topic.subscribe(function)
    topic.publish("again")
    assert stopped.take_json()["requestContext"]["condition"] == "RecursiveInvocationDetected"
    assert len(function.calls()) == 16
