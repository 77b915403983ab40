import pytest
from sqs.helpers import (
    EMPTY,
    INVALID_VALUE,
    MEBIBYTE,
    ONE_VISIBLE,
    TRACE_HEADER,
    attributes_md5,
    binary,
    bodies,
    handles,
    md5,
    numbered,
    refused,
    string,
)

ENTRIES = {
    "send_message_batch": {"MessageBody": "hello"},
    "delete_message_batch": {"ReceiptHandle": "junk"},
    "change_message_visibility_batch": {"ReceiptHandle": "junk", "VisibilityTimeout": 1},
}
every_batch = pytest.mark.parametrize("operation", ENTRIES)
batches_of_handles = pytest.mark.parametrize(
    ("operation", "members"),
    [("delete_message_batch", {}), ("change_message_visibility_batch", {"VisibilityTimeout": 60})],
    ids=["delete", "change"],
)


def call_with_ids(queue, operation, ids):
    return queue.call(operation, Entries=[{"Id": entry_id, **ENTRIES[operation]} for entry_id in ids])


def codes(failed):
    assert all(entry["SenderFault"] is True and entry["Message"] for entry in failed.values())
    return {entry_id: entry["Code"] for entry_id, entry in failed.items()}


def test_ten_messages_are_sent_in_the_order_of_their_entries(any_queue):
    texts = numbered(10)
    successful, failed = any_queue.send_batch(*map(any_queue.message, texts))
    sent = [successful[str(index)] for index in range(10)]
    messages = any_queue.receive()
    assert not failed
    assert bodies(messages) == texts
    assert [entry["MD5OfMessageBody"] for entry in sent] == [md5(text) for text in texts]
    assert [entry["MessageId"] for entry in sent] == [message["MessageId"] for message in messages]
    assert [entry.get("SequenceNumber") for entry in sent] == [m["Attributes"].get("SequenceNumber") for m in messages]


def test_each_entry_has_its_own_attributes_and_delay(queue):
    attributes, trace = {"a": string("1"), "b": binary(b"\0")}, {"AWSTraceHeader": string(TRACE_HEADER)}
    successful, _ = queue.send_batch(
        queue.message("rich", MessageAttributes=attributes, MessageSystemAttributes=trace),
        queue.message("late", DelaySeconds=900),
        queue.message("plain"),
    )
    assert successful["0"]["MD5OfMessageAttributes"] == attributes_md5(attributes)
    assert successful["0"]["MD5OfMessageSystemAttributes"] == attributes_md5(trace)
    assert set(successful["2"]) == {"Id", "MessageId", "MD5OfMessageBody"}
    received = {message["Body"]: message.get("MessageAttributes") for message in queue.receive()}
    assert received == {"rich": attributes, "plain": None}


def test_a_batch_deletes_its_messages(any_queue):
    any_queue.fill(numbered(10))
    successful, failed = any_queue.batch("delete_message_batch", handles(any_queue.receive()))
    assert (successful, failed) == ({str(index): {"Id": str(index)} for index in range(10)}, {})
    assert any_queue.counts() == EMPTY


def test_a_batch_gives_each_message_its_own_timeout(any_queue):
    any_queue.fill(["released", "kept"])
    released, kept = any_queue.receive()
    entries = handles([released], VisibilityTimeout=0) + handles([kept], VisibilityTimeout=200)
    assert any_queue.batch("change_message_visibility_batch", entries) == ({"0": {"Id": "0"}, "1": {"Id": "1"}}, {})
    assert bodies(any_queue.receive()) == ["released"]


@every_batch
def test_a_batch_needs_an_entry(queue, operation):
    text = f"There should be at least one {operation.title().replace('_', '')}RequestEntry in the request."
    with refused("AWS.SimpleQueueService.EmptyBatchRequest", text):
        call_with_ids(queue, operation, [])


@every_batch
def test_eleven_entries_are_too_many(queue, operation):
    text = "Maximum number of entries per request are 10. You have sent 11."
    with refused("AWS.SimpleQueueService.TooManyEntriesInBatchRequest", text):
        call_with_ids(queue, operation, numbered(11))


@every_batch
def test_a_bad_id_fails_the_whole_batch(queue, operation):
    text = (
        "A batch entry id can only contain alphanumeric characters, hyphens and underscores. "
        "It can be at most 80 letters long."
    )
    for bad in ("", "x" * 81, "a.b", "a b", "é"):
        with refused("AWS.SimpleQueueService.InvalidBatchEntryId", text):
            call_with_ids(queue, operation, ["good", bad])
    assert queue.counts() == EMPTY


@every_batch
def test_a_repeated_id_fails_the_whole_batch(queue, operation):
    with refused("AWS.SimpleQueueService.BatchEntryIdsNotDistinct", "Id twin repeated."):
        call_with_ids(queue, operation, ["twin", "other", "twin"])
    assert queue.counts() == EMPTY


def test_ids_are_case_sensitive_and_may_be_eighty_characters_long(queue):
    ids = ["a", "A", "Az09-_".ljust(80, "x")]
    assert {entry["Id"] for entry in call_with_ids(queue, "send_message_batch", ids)["Successful"]} == set(ids)


def test_the_messages_of_a_batch_may_add_up_to_one_mebibyte(queue):
    half = "x" * (MEBIBYTE // 2)
    queue.fill([half, half])
    text = f"Batch requests cannot be longer than {MEBIBYTE} bytes. You have sent {MEBIBYTE + 1} bytes."
    with refused("AWS.SimpleQueueService.BatchRequestTooLong", text):
        queue.fill([half, half + "x"])
    assert queue.counts() == (2, 0, 0)


def test_the_size_limit_of_the_queue_applies_to_each_entry_alone(create_queue):
    queue = create_queue(MaximumMessageSize=1024)
    successful, failed = queue.send_batch(*(queue.message("x" * size) for size in (1024, 1025, 1024)))
    assert set(successful) == {"0", "2"}
    assert codes(failed) == {"1": INVALID_VALUE}
    text = "One or more parameters cannot be validated. Reason: Message must be shorter than 1024 bytes."
    assert failed["1"]["Message"] == text


def test_a_bad_message_fails_alone(queue):
    successful, failed = queue.send_batch(
        queue.message("a\0b"),
        queue.message("good"),
        queue.message("bad attribute", MessageAttributes={"count": string("many", "Number")}),
    )
    assert set(successful) == {"1"}
    assert codes(failed) == {"0": "InvalidMessageContents", "2": INVALID_VALUE}
    assert bodies(queue.receive()) == ["good"]


def test_a_fifo_entry_without_a_group_fails_the_whole_batch(fifo):
    with refused(INVALID_VALUE, "The request must contain the parameter MessageGroupId."):
        fifo.send_batch(fifo.message("good"), {"MessageBody": "no group"})
    assert fifo.counts() == EMPTY


def test_a_fifo_entry_that_cannot_be_deduplicated_fails_the_whole_batch(fifo):
    fifo.set(ContentBasedDeduplication="false")
    text = (
        "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly"
    )
    with refused(INVALID_VALUE, text):
        fifo.send_batch(fifo.message("good", MessageDeduplicationId="d"), fifo.message("no id"))
    assert fifo.counts() == EMPTY
    fifo.send("good", MessageDeduplicationId="d")
    assert fifo.counts() == ONE_VISIBLE


@batches_of_handles
def test_a_malformed_handle_fails_alone(any_queue, operation, members):
    any_queue.send()
    successful, failed = any_queue.batch(
        operation, handles([{"ReceiptHandle": "junk"}, *any_queue.receive()], **members)
    )
    assert set(successful) == {"1"}
    assert codes(failed) == {"0": "ReceiptHandleIsInvalid"}


@batches_of_handles
def test_an_expired_fifo_handle_fails_alone(fifo, operation, members):
    fifo.send()
    expired, current = fifo.receive_one(VisibilityTimeout=0), fifo.receive_one()
    successful, failed = fifo.batch(operation, handles([expired, current], **members))
    assert set(successful) == {"1"}
    assert codes(failed) == {"0": "ReceiptHandleIsInvalid"}
    assert failed["0"]["Message"] == "The receipt handle has expired"
