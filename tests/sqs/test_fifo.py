import hashlib
import time

import pytest
from sqs.helpers import (
    EMPTY,
    INVALID_VALUE,
    ONE_VISIBLE,
    bodies,
    handles,
    md5,
    numbered,
    receive_count,
    refused,
    refused_value,
    string,
    takes_at_least,
)

from harness import eventually

EVERY_ID_CHARACTER = "".join(map(chr, range(0x21, 0x7F)))


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_message_needs_a_group(fifo):
    with refused("MissingParameter", "The request must contain the parameter MessageGroupId."):
        fifo.call("send_message", MessageBody="hello")


def test_a_message_needs_a_deduplication_id_once_content_deduplication_is_off(fifo):
    fifo.set(ContentBasedDeduplication="false")
    text = (
        "The queue should either have ContentBasedDeduplication enabled or MessageDeduplicationId provided explicitly"
    )
    with refused(INVALID_VALUE, text):
        fifo.send()


def test_ids_may_be_any_128_printable_characters(fifo):
    longest = EVERY_ID_CHARACTER.ljust(128, "x")
    fifo.send(group=longest, MessageDeduplicationId=longest)
    attributes = fifo.receive_one(ReceiveRequestAttemptId=longest)["Attributes"]
    assert attributes["MessageGroupId"] == attributes["MessageDeduplicationId"] == longest


@pytest.mark.parametrize("parameter", ["MessageGroupId", "MessageDeduplicationId"])
@pytest.mark.parametrize("value", ["", "x" * 129, "a b", "é"], ids=["empty", "long", "space", "accent"])
def test_a_bad_group_or_deduplication_id_is_refused(fifo, parameter, value):
    reason = f"{parameter} can only include alphanumeric and punctuation characters. 1 to 128 in length."
    with refused_value(parameter, value, reason):
        fifo.send(**{parameter: value})


@pytest.mark.parametrize("value", ["x" * 129, "a b"], ids=["long", "space"])
def test_a_bad_attempt_id_is_refused(fifo, value):
    with refused(INVALID_VALUE):
        fifo.receive(ReceiveRequestAttemptId=value)


def test_sequence_numbers_rise_and_come_back_with_their_messages(fifo):
    numbers = [fifo.send(text)["SequenceNumber"] for text in numbered(10)]
    assert all(number.isdigit() and int(number) < 2**128 for number in numbers)
    assert numbers == sorted(set(numbers), key=int)
    assert [message["Attributes"]["SequenceNumber"] for message in fifo.receive()] == numbers


def test_a_duplicate_is_dropped_and_answered_with_the_first_identity_and_its_own_digest(fifo):
    first = fifo.send("first", MessageDeduplicationId="d")
    assert fifo.send("second", MessageDeduplicationId="d") == {**first, "MD5OfMessageBody": md5("second")}
    assert bodies(fifo.drain()) == ["first"]


def test_content_deduplication_hashes_the_body_and_not_the_attributes(fifo):
    fifo.send("same", MessageAttributes={"try": string("1")})
    fifo.send("same", MessageAttributes={"try": string("2")})
    [message] = fifo.drain()
    assert message["Attributes"]["MessageDeduplicationId"] == sha256("same")
    assert message["MessageAttributes"] == {"try": string("1")}


def test_an_explicit_id_overrides_content_deduplication(fifo):
    fifo.send("same", MessageDeduplicationId="one")
    fifo.send("same", MessageDeduplicationId="two")
    fifo.send("same")
    assert fifo.counts() == (3, 0, 0)


def test_explicit_and_generated_ids_share_one_space(fifo):
    fifo.send("first")
    fifo.send("second", MessageDeduplicationId=sha256("first"))
    assert bodies(fifo.drain()) == ["first"]


def test_deduplication_outlives_the_message(fifo):
    first = fifo.send("once")
    fifo.drain()
    assert fifo.send("once") == first
    assert fifo.counts() == EMPTY


def test_a_batch_is_deduplicated_against_earlier_sends_and_within_itself(fifo):
    fifo.send("a")
    successful, failed = fifo.send_batch(*map(fifo.message, "aabb"))
    assert (len(successful), failed) == (4, {})
    assert bodies(fifo.drain()) == ["a", "b"]


def test_racing_duplicates_leave_one_message(fifo, threads):
    assert len({sent["MessageId"] for sent in threads.map(fifo.send, ["same"] * 10)}) == 1
    assert fifo.counts() == ONE_VISIBLE


def test_a_refused_send_does_not_use_up_its_deduplication_id(fifo):
    fifo.set(MaximumMessageSize=1024)
    with refused(INVALID_VALUE):
        fifo.send("x" * 1025, MessageDeduplicationId="d")
    _, failed = fifo.send_batch(fifo.message("x" * 1025, MessageDeduplicationId="d"))
    assert set(failed) == {"0"}
    fifo.send("valid", MessageDeduplicationId="d")
    assert bodies(fifo.drain()) == ["valid"]


def test_a_purge_clears_the_deduplication_window(fifo):
    fifo.send("again")
    fifo.call("purge_queue")
    fifo.send("again")
    assert bodies(fifo.drain()) == ["again"]


@pytest.mark.parametrize(("scope", "delivered"), [("queue", ["a1"]), ("messageGroup", ["a1", "b1"])])
def test_the_scope_decides_whether_groups_share_deduplication_ids(create_queue, scope, delivered):
    fifo = create_queue(fifo=True, DeduplicationScope=scope)
    for body in ("a1", "b1", "a2", "b2"):
        fifo.send(body, group=body[0], MessageDeduplicationId="d")
    assert bodies(fifo.drain()) == delivered


def test_widening_the_scope_does_not_catch_ids_used_before(create_queue):
    fifo = create_queue(fifo=True, DeduplicationScope="messageGroup")
    fifo.send("before", group="a", MessageDeduplicationId="d")
    fifo.set(DeduplicationScope="queue")
    fifo.send("after", group="b", MessageDeduplicationId="d")
    assert bodies(fifo.drain()) == ["before", "after"]


def test_order_survives_a_timeout(fifo):
    fifo.fill(numbered(10))
    assert bodies(fifo.receive_and_let_lapse(3)) == numbered(3)
    assert bodies(fifo.drain()) == numbered(10)


def test_a_receive_empties_one_group_before_it_takes_from_the_next(fifo):
    for body in ("a1", "b1", "a2", "c1", "b2", "a3"):
        fifo.send(body, group=body[0])
    assert bodies(fifo.receive(4)) == ["a1", "a2", "a3", "b1"]
    assert bodies(fifo.receive()) == ["c1"]


def test_a_group_stays_locked_until_all_that_was_received_is_deleted(fifo):
    fifo.fill(["first", "second", "third"])
    first, second = fifo.receive(2)
    assert fifo.receive() == []
    fifo.delete(first)
    assert fifo.receive() == []
    fifo.delete(second)
    assert bodies(fifo.receive()) == ["third"]


def test_a_locked_group_holds_back_new_messages_but_not_other_groups(fifo):
    fifo.send("a1", group="a")
    fifo.receive_one()
    fifo.send("a2", group="a")
    fifo.send("b1", group="b")
    assert bodies(fifo.receive()) == ["b1"]


@pytest.mark.parametrize("held", [0, 1, 2])
def test_a_group_gives_only_the_messages_ahead_of_one_in_flight(fifo, held):
    fifo.fill(numbered(3))
    messages = fifo.receive()
    del messages[held]
    fifo.batch("change_message_visibility_batch", handles(messages, VisibilityTimeout=1))
    eventually(lambda: fifo.counts()[1] == 1)
    assert bodies(fifo.receive()) == numbered(held)


def test_releasing_the_oldest_message_makes_it_alone_receivable(fifo):
    fifo.fill(["first", "second", "third"])
    first, _ = fifo.receive(2)
    fifo.change_visibility(first, 0)
    assert bodies(fifo.receive()) == ["first"]


def test_a_released_group_rejoins_behind_the_groups_that_waited(fifo):
    for body in ("a1", "a2", "b1", "b2", "c1"):
        fifo.send(body, group=body[0])
    assert bodies(fifo.receive(3, VisibilityTimeout=0)) == ["a1", "a2", "b1"]
    assert bodies(fifo.receive()) == ["c1", "a1", "a2", "b1", "b2"]


def test_an_emptied_group_can_be_used_again(fifo):
    for body in numbered(3):
        fifo.send(body)
        assert bodies(fifo.drain()) == [body]


def test_unlocking_a_group_wakes_a_long_poll(fifo, start_polls):
    fifo.fill(["first", "second"])
    first = fifo.receive_one()
    [poll] = start_polls(fifo)
    fifo.delete(first)
    assert bodies(poll.result()) == ["second"]


def test_a_deep_group_hides_no_other_group_and_drains_in_order(fifo):
    texts = numbered(3000)
    fifo.fill(texts, group="deep")
    fifo.send("behind", group="shallow")
    head = fifo.receive_one()
    assert bodies(fifo.drain()) == ["behind"]
    fifo.change_visibility(head, 0)
    assert bodies(fifo.drain()) == texts


def test_competing_consumers_see_each_group_in_order(fifo, threads):
    sent = {group: numbered(30, group) for group in "abcde"}
    seen = {group: [] for group in sent}
    for group, texts in sent.items():
        fifo.fill(texts, group)

    def consume(_):
        while messages := fifo.receive(3):
            for message in messages:
                seen[message["Attributes"]["MessageGroupId"]].append(message["Body"])
                fifo.delete(message)

    list(threads.map(consume, range(8)))
    assert seen == sent


def test_repeating_an_attempt_returns_the_same_messages_and_handles(fifo):
    fifo.fill(["a", "b"])
    first = fifo.receive(ReceiveRequestAttemptId="attempt")
    again = fifo.receive(ReceiveRequestAttemptId="attempt")
    assert bodies(again) == ["a", "b"]
    assert handles(again) == handles(first)
    assert fifo.receive(ReceiveRequestAttemptId="another") == []


def test_repeating_an_attempt_restarts_the_timeout(fifo):
    fifo.set(VisibilityTimeout=3)
    fifo.send()
    fifo.receive_one(ReceiveRequestAttemptId="attempt")
    time.sleep(1)
    with takes_at_least(3):
        fifo.receive_one(ReceiveRequestAttemptId="attempt")
        assert len(fifo.long_poll()) == 1


def test_an_attempt_is_a_fresh_receive_once_one_of_its_messages_is_deleted(fifo):
    fifo.fill(["a", "b"])
    deleted, _ = fifo.receive(ReceiveRequestAttemptId="attempt")
    fifo.delete(deleted)
    fifo.send("fresh", group="other")
    assert bodies(fifo.receive(ReceiveRequestAttemptId="attempt")) == ["fresh"]


def test_an_attempt_is_a_fresh_receive_once_a_timeout_is_changed(fifo):
    fifo.send()
    first = fifo.receive_one(ReceiveRequestAttemptId="attempt")
    fifo.change_visibility(first, 200)
    assert fifo.receive(ReceiveRequestAttemptId="attempt") == []
    fifo.change_visibility(first, 0)
    assert receive_count(fifo.receive_one(ReceiveRequestAttemptId="attempt")) == 2


def test_an_expired_handle_stays_expired_once_its_message_is_gone(fifo):
    fifo.send()
    lapsed = fifo.receive_one(VisibilityTimeout=0)
    fifo.delete(fifo.receive_one())
    with refused("InvalidParameterValue"):
        fifo.delete(lapsed)


def test_a_delete_can_be_repeated_within_an_extended_timeout(fifo):
    fifo.send()
    message = fifo.receive_one(VisibilityTimeout=2)
    fifo.change_visibility(message, 100)
    time.sleep(2.1)
    fifo.delete(message)
    fifo.delete(message)
    assert fifo.counts() == (0, 0, 0)
