"""What the server has acknowledged survives `kill -9`."""

import pytest
from sqs.helpers import (
    EMPTY,
    NO_SUCH_QUEUE,
    ONE_DELAYED,
    ONE_IN_FLIGHT,
    TRACE_HEADER,
    binary,
    bodies,
    handles,
    numbered,
    receive_count,
    refused,
    string,
    takes_at_least,
)


@pytest.fixture
def server(start_server):
    """Takes the place of the shared server, so that every other fixture uses one that may be killed."""
    return start_server()


def test_queues_keep_their_attributes_and_tags(server, sqs, create_pair, is_fifo):
    source, dead = create_pair(is_fifo, RedriveAllowPolicy={"redrivePermission": "allowAll"})
    source.set(VisibilityTimeout=77, KmsMasterKeyId="alias/key")
    source.call("tag_queue", Tags={"team": "billing"})
    source.call("add_permission", Label="partner", AWSAccountIds=["111122223333"], Actions=["SendMessage"])
    before = source.attributes(), dead.attributes()
    server.crash_and_restart()
    assert (source.attributes(), dead.attributes()) == before
    assert source.call("list_queue_tags") == {"Tags": {"team": "billing"}}
    assert dead.call("list_dead_letter_source_queues") == {"queueUrls": [source.url]}
    assert sqs.list_queues()["QueueUrls"] == sorted([source.url, dead.url])


def test_a_deleted_queue_stays_deleted_and_its_messages_with_it(server, sqs, queue):
    queue.send()
    queue.call("delete_queue")
    server.crash_and_restart()
    with refused(NO_SUCH_QUEUE):
        queue.receive()
    sqs.create_queue(QueueName=queue.name)
    assert queue.counts() == EMPTY


def test_a_message_keeps_everything_it_had(server, any_queue):
    attributes, trace = {"a": string("行方"), "b": binary(b"\0\xff")}, {"AWSTraceHeader": string(TRACE_HEADER)}
    any_queue.send("a\r\nb", group="tenant", MessageAttributes=attributes, MessageSystemAttributes=trace)
    before = any_queue.receive_one(VisibilityTimeout=0)
    server.crash_and_restart()
    after = any_queue.receive_one()
    assert after.pop("ReceiptHandle") != before.pop("ReceiptHandle")
    assert after == {**before, "Attributes": {**before["Attributes"], "ApproximateReceiveCount": "2"}}


def test_deleted_messages_stay_deleted_and_the_rest_keep_their_order(server, any_queue):
    texts = numbered(25)
    any_queue.fill(texts)
    any_queue.batch("delete_message_batch", handles(any_queue.receive(7)))
    server.crash_and_restart()
    assert bodies(any_queue.drain()) == texts[7:]


def test_a_message_in_flight_stays_hidden_and_its_handle_still_works(server, any_queue):
    any_queue.send()
    message = any_queue.receive_one()
    server.crash_and_restart()
    assert any_queue.counts() == ONE_IN_FLIGHT
    assert any_queue.receive() == []
    any_queue.delete(message)
    assert any_queue.counts() == EMPTY


def test_a_changed_timeout_still_runs_out(server, any_queue):
    any_queue.send()
    message = any_queue.receive_one()
    with takes_at_least(2):
        any_queue.change_visibility(message, 2)
        server.crash_and_restart()
        assert [receive_count(again) for again in any_queue.long_poll()] == [2]


def test_a_locked_group_stays_locked(server, fifo):
    fifo.fill(["first", "second"])
    first = fifo.receive_one()
    server.crash_and_restart()
    assert fifo.receive() == []
    fifo.delete(first)
    assert bodies(fifo.receive()) == ["second"]


def test_the_deduplication_window_survives_even_for_deleted_messages(server, fifo):
    deleted = fifo.send("deleted")
    fifo.drain()
    waiting = fifo.send("waiting")
    server.crash_and_restart()
    assert (fifo.send("deleted"), fifo.send("waiting")) == (deleted, waiting)
    assert bodies(fifo.drain()) == ["waiting"]


def test_an_emptied_queue_reuses_neither_sequence_numbers_nor_ids(server, fifo):
    before = fifo.send("before")
    fifo.drain()
    server.crash_and_restart()
    after = fifo.send("after")
    assert int(after["SequenceNumber"]) > int(before["SequenceNumber"])
    assert after["MessageId"] != before["MessageId"]


def test_an_attempt_can_be_repeated(server, fifo):
    fifo.fill(["a", "b"])
    before = fifo.receive(ReceiveRequestAttemptId="attempt")
    server.crash_and_restart()
    after = fifo.receive(ReceiveRequestAttemptId="attempt")
    assert bodies(after) == ["a", "b"]
    assert handles(after) == handles(before)


def test_delays_neither_end_early_nor_last_for_ever(server, create_queue, is_fifo):
    soon, late = create_queue(is_fifo, DelaySeconds=2), create_queue(is_fifo, DelaySeconds=900)
    late.send()
    with takes_at_least(2):
        soon.send("due")
        server.crash_and_restart()
        assert bodies(soon.long_poll()) == ["due"]
    assert late.counts() == ONE_DELAYED


def test_a_purge_is_not_undone(server, any_queue):
    any_queue.fill(["in flight", "visible"])
    any_queue.receive_one()
    any_queue.call("purge_queue")
    any_queue.send("later")
    server.crash_and_restart()
    any_queue.send("visible")
    assert any_queue.counts() == (2, 0, 0)
    assert bodies(any_queue.drain()) == ["later", "visible"]


def test_a_dead_letter_is_in_its_new_queue_only(server, create_pair, is_fifo):
    source, dead = create_pair(is_fifo)
    source.send()
    source.dead_letter_everything()
    server.crash_and_restart()
    assert source.counts() == EMPTY
    assert [message["Attributes"]["DeadLetterQueueSourceArn"] for message in dead.drain()] == [source.arn]


def test_a_deleted_dead_letter_returns_to_neither_queue(server, create_pair, is_fifo):
    source, dead = create_pair(is_fifo)
    source.send()
    source.dead_letter_everything()
    dead.delete(dead.receive_one())
    server.crash_and_restart()
    assert dead.receive(WaitTimeSeconds=1) == source.receive() == []
    assert source.counts() == dead.counts() == EMPTY


def test_a_move_task_resumes_and_neither_loses_nor_doubles_a_message(server, create_pair, is_fifo):
    source, dead = create_pair(is_fifo)
    texts = numbered(40)
    source.fill(texts)
    source.dead_letter_everything()
    dead.start_move(MaxNumberOfMessagesPerSecond=8)
    dead.wait_until_moving()
    consumed = source.long_poll(1)
    source.delete(consumed[0])
    server.crash_and_restart()

    task = dead.finished_move()
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", len(texts))
    assert bodies(consumed + source.drain()) == texts
    assert dead.counts() == EMPTY
