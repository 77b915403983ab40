"""What a handler is given for each message."""

import base64
import hashlib
import time

import pytest

from harness import REGION
from harness.functions import BRIEF, part_of, receive_count

STANDARD = {"ApproximateReceiveCount", "SentTimestamp", "SenderId", "ApproximateFirstReceiveTimestamp"}


def test_a_plain_record_has_exactly_these_fields(cloud):
    queue = cloud.queue()
    body = '{"text": "行方 \\" \U0001f4e6"}\n\t'
    [sent] = queue.send(body)
    [call] = cloud.consume(queue).calls(1)
    assert list(call["event"]) == ["Records"]
    [record] = call["event"]["Records"]
    assert record.pop("receiptHandle")
    assert set(record.pop("attributes")) == STANDARD
    assert record == {
        "messageId": sent["MessageId"],
        "body": body,
        "md5OfBody": hashlib.md5(body.encode()).hexdigest(),
        "messageAttributes": {},
        "eventSource": "aws:sqs",
        "eventSourceARN": queue.arn,
        "awsRegion": REGION,
    }


def test_system_attributes_are_strings_and_times_are_in_milliseconds(cloud):
    before = time.time()
    [record] = cloud.consume(cloud.queue("a")).records(1)
    attributes = record["attributes"]
    assert all(isinstance(value, str) for value in attributes.values())
    assert attributes["ApproximateReceiveCount"] == "1"
    sent, received = (int(attributes[name]) / 1000 for name in ("SentTimestamp", "ApproximateFirstReceiveTimestamp"))
    assert before - 1 < sent <= received < time.time() + 1


def test_with_a_window_the_missing_attribute_checksum_is_null(cloud):
    [record] = cloud.consume(cloud.queue("a"), MaximumBatchingWindowInSeconds=1).records(1)
    assert record["md5OfMessageAttributes"] is None


def test_message_attributes_are_in_lower_camel_case(cloud):
    queue = cloud.queue()
    attributes = {
        "Size": {"DataType": "Number", "StringValue": "6"},
        "Colour": {"DataType": "String.name", "StringValue": "red"},
        "Seal": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
    }
    [sent] = queue.send("a", MessageAttributes=attributes)
    [record] = cloud.consume(queue).records(1)
    lists = {"stringListValues": [], "binaryListValues": []}
    assert record["messageAttributes"] == {
        "Size": {"dataType": "Number", "stringValue": "6", **lists},
        "Colour": {"dataType": "String.name", "stringValue": "red", **lists},
        "Seal": {"dataType": "Binary", "binaryValue": base64.b64encode(b"\x00\xff").decode(), **lists},
    }
    assert record["md5OfMessageAttributes"] == sent["MD5OfMessageAttributes"]


def test_a_fifo_record_adds_its_group_sequence_number_and_deduplication_id(cloud):
    queue = cloud.queue(fifo=True)
    [sent] = queue.send("a", group="shop", MessageDeduplicationId="once")
    [record] = cloud.consume(queue).records(1)
    added = {"MessageGroupId": "shop", "MessageDeduplicationId": "once", "SequenceNumber": sent["SequenceNumber"]}
    assert set(record["attributes"]) == STANDARD | set(added)
    assert part_of(record["attributes"], added) == added


TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"


@pytest.mark.parametrize(
    ("sent_with", "added"),
    [
        ({"MessageGroupId": "tenant"}, {"MessageGroupId": "tenant"}),
        (
            {"MessageSystemAttributes": {"AWSTraceHeader": {"DataType": "String", "StringValue": TRACE}}},
            {"AWSTraceHeader": TRACE},
        ),
    ],
)
def test_a_standard_record_carries_the_optional_attributes_it_was_sent_with(cloud, sent_with, added):
    queue = cloud.queue()
    queue.send("a", **sent_with)
    [record] = cloud.consume(queue).records(1)
    assert part_of(record["attributes"], added) == added


def test_a_retry_keeps_the_id_with_a_new_handle_and_a_higher_count(cloud):
    first, second = cloud.consume(cloud.queue("a", visibility=BRIEF), "raise ValueError").records(2)[:2]
    assert first["messageId"] == second["messageId"]
    assert first["receiptHandle"] != second["receiptHandle"]
    assert (receive_count(first), receive_count(second)) == (1, 2)


def test_a_dead_letter_keeps_its_id_and_names_its_source(cloud):
    queue = cloud.queue(visibility=BRIEF, attempts=1)
    [sent] = queue.send("a")
    cloud.consume(queue, "raise ValueError")
    [record] = cloud.consume(queue.dead).records(1)
    assert (record["messageId"], record["eventSourceARN"]) == (sent["MessageId"], queue.dead.arn)
    assert record["attributes"]["DeadLetterQueueSourceArn"] == queue.arn


def test_a_records_receipt_handle_works_with_the_queue_api(cloud):
    queue = cloud.queue("a")
    [record] = cloud.consume(queue, "hold()").records(1)
    cloud.sqs.delete_message(QueueUrl=queue.url, ReceiptHandle=record["receiptHandle"])
    assert queue.counts() == (0, 0)
