import pytest
from sqs.helpers import (
    EMPTY,
    INVALID_VALUE,
    MEBIBYTE,
    ONE_DELAYED,
    ONE_VISIBLE,
    TRACE_HEADER,
    binary,
    bodies,
    is_uuid,
    md5,
    refused,
    refused_value,
    string,
    takes_at_least,
)

AWKWARD_BODIES = {
    "one character": "x",
    "only white space": " \t ",
    "line endings": "a\r\nb\rc\nd\r",
    "markup": "<a b=\"c\" d='e'>&</a>]]>",
    "entities": "&quot;&amp;&#xD;",
    "form syntax": "a+b c%20d&e=f;g",
    "json syntax": '{"a":"\\u0041\\n\\\\"}',
    "many scripts": "行方 é שלום 🙂",
    "ends of the allowed ranges": "\t\n\r \x7f\x85\u2028\ud7ff\ue000\ufffd\U00010000\U0010ffff",
}


def refused_size(limit):
    text = f"One or more parameters are invalid. Reason: Message must be shorter than {limit} bytes."
    return refused(INVALID_VALUE, text)


def test_a_send_answers_with_a_fresh_uuid_and_the_digest_of_the_body(queue):
    first, second = queue.send("same"), queue.send("same")
    assert first == {"MessageId": first["MessageId"], "MD5OfMessageBody": md5("same")}
    assert is_uuid(first["MessageId"])
    assert first["MessageId"] != second["MessageId"]
    assert [message["MessageId"] for message in queue.receive()] == [first["MessageId"], second["MessageId"]]


@pytest.mark.parametrize("body", AWKWARD_BODIES.values(), ids=AWKWARD_BODIES)
def test_a_body_comes_back_unchanged(queue, body):
    assert queue.send(body)["MD5OfMessageBody"] == md5(body)
    message = queue.receive_one()
    assert (message["Body"], message["MD5OfBody"]) == (body, md5(body))


@pytest.mark.parametrize("members", [{}, {"MessageBody": ""}], ids=["absent", "empty"])
def test_a_message_needs_a_body(queue, members):
    with refused("MissingParameter", "The request must contain the parameter MessageBody."):
        queue.call("send_message", **members)


@pytest.mark.parametrize("code_point", [0x0, 0x8, 0xB, 0xC, 0xE, 0x1F, 0xFFFE, 0xFFFF], ids=hex)
def test_a_forbidden_character_is_refused(queue, code_point):
    with refused("InvalidMessageContents"):
        queue.send(f"before{chr(code_point)}after")
    assert queue.counts() == EMPTY


def test_a_body_may_be_one_mebibyte_however_much_escaping_it_needs(queue):
    body = "é&<" * (MEBIBYTE // 4)
    queue.send(body)
    assert md5(queue.receive_one()["Body"]) == md5(body)
    with refused_size(MEBIBYTE):
        queue.send(body + "x")


def test_the_size_limit_of_a_queue_is_inclusive_and_counts_bytes(create_queue):
    queue = create_queue(MaximumMessageSize=1024)
    queue.send("é" * 512)
    with refused_size(1024):
        queue.send("é" * 512 + "x")
    assert queue.counts() == ONE_VISIBLE


@pytest.mark.parametrize("value", [string("é" * 50), binary(bytes(100))], ids=["string", "binary"])
def test_the_name_type_and_value_of_an_attribute_count_towards_the_size(create_queue, value):
    queue = create_queue(MaximumMessageSize=1024)
    room = 1024 - len("name") - len(value["DataType"]) - 100
    queue.send("x" * room, MessageAttributes={"name": value})
    with refused_size(1024):
        queue.send("x" * (room + 1), MessageAttributes={"name": value})


def test_system_attributes_and_fifo_ids_do_not_count_towards_the_size(create_queue):
    fifo = create_queue(fifo=True, MaximumMessageSize=1024)
    trace = {"AWSTraceHeader": string(TRACE_HEADER)}
    fifo.send("x" * 1024, "g" * 128, MessageDeduplicationId="d" * 128, MessageSystemAttributes=trace)
    assert fifo.counts() == ONE_VISIBLE


def test_the_delay_of_a_queue_holds_a_message_back(create_queue, is_fifo):
    queue = create_queue(is_fifo, DelaySeconds=2)
    with takes_at_least(2):
        queue.send("late")
        assert bodies(queue.long_poll()) == ["late"]


def test_a_delayed_message_is_counted_apart_and_blocks_nothing(queue):
    queue.send("late", DelaySeconds=900)
    assert queue.counts() == ONE_DELAYED
    queue.send("prompt")
    assert bodies(queue.receive()) == ["prompt"]


@pytest.mark.parametrize("seconds", [0, 1])
def test_the_delay_of_a_message_replaces_that_of_a_standard_queue(create_queue, seconds):
    queue = create_queue(DelaySeconds=900)
    with takes_at_least(seconds):
        queue.send("sooner", DelaySeconds=seconds)
        assert bodies(queue.long_poll()) == ["sooner"]


@pytest.mark.parametrize("seconds", [-1, 901])
def test_a_delay_out_of_range_is_refused(queue, seconds):
    with refused(INVALID_VALUE):
        queue.send(DelaySeconds=seconds)


def test_changing_the_delay_of_a_standard_queue_affects_only_new_messages(create_queue):
    queue = create_queue(DelaySeconds=900)
    queue.send("old")
    queue.set(DelaySeconds=0)
    queue.send("new")
    assert bodies(queue.receive()) == ["new"]


def test_changing_the_delay_of_a_fifo_queue_affects_waiting_messages_too(create_queue):
    fifo = create_queue(fifo=True, DelaySeconds=900)
    fifo.send("old")
    fifo.set(DelaySeconds=0)
    fifo.send("new")
    assert bodies(fifo.receive()) == ["old", "new"]


def test_a_fifo_message_cannot_have_a_delay_of_its_own(fifo):
    with refused_value("DelaySeconds", 5, "The request include parameter that is not valid for this queue type."):
        fifo.send(DelaySeconds=5)


def test_a_zero_delay_on_a_fifo_message_leaves_the_delay_of_the_queue_in_force(create_queue):
    fifo = create_queue(fifo=True, DelaySeconds=900)
    fifo.send(DelaySeconds=0)
    assert fifo.counts() == ONE_DELAYED


def test_a_standard_queue_refuses_a_deduplication_id(queue):
    reason = "The request include parameter that is not valid for this queue type."
    with refused_value("MessageDeduplicationId", "once", reason):
        queue.send(MessageDeduplicationId="once")
