"""Each of real SQS's rough edges. That none loses a message is shown by the broker's model test."""

import pytest
from simulation.helpers import ONE_MACHINE, advance, bodies, delete, receive, reset, run, simulated, traced_events

from harness.functions import numbered, refused

pytestmark = ONE_MACHINE


def test_short_polls_miss_messages_that_later_polls_find(cloud, server):
    queue = simulated(cloud, "short-polls", *numbered(10))
    polls = [receive(queue) for _ in range(40)]
    assert 0 < len(polls[0]) < 10
    assert sorted(body for poll in polls for body in bodies(poll)) == numbered(10)
    for number, poll in enumerate(polls):
        for message in poll:
            assert traced_events(server, message["MessageId"]) == ["sent"] + ["missed_by_short_poll"] * (number > 0)


def test_a_poll_is_short_only_when_it_does_not_wait(cloud):
    queue = simulated(cloud, "short-polls", "only")

    def always_finds(**wait):
        return all(receive(queue, VisibilityTimeout=0, **wait) for _ in range(30))

    assert (always_finds(), always_finds(WaitTimeSeconds=0), always_finds(WaitTimeSeconds=1)) == (False, False, True)
    cloud.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={"ReceiveMessageWaitTimeSeconds": "1"})
    assert (always_finds(), always_finds(WaitTimeSeconds=0)) == (True, False)


def test_a_delete_can_miss_one_copy_which_costs_no_attempt(cloud, server):
    queue = simulated(cloud, "duplicates=1", "twice", attempts=1)
    delete(queue, *(first := receive(queue)))
    assert receive(queue) == []
    advance(server, "60s")
    delete(queue, *(second := receive(queue)))
    assert [it["MessageId"] for it in second] == [first[0]["MessageId"]]
    assert (queue.counts(), queue.dead.counts()) == ((0, 0), (0, 0))
    assert traced_events(server, first[0]["MessageId"]) == ["sent", "delete_missed_a_copy"]
    traced = run("trace", first[0]["MessageId"], environment=server.client_environment())
    assert "Simulated: its delete succeeded but missed a copy" in traced.stdout


def test_about_two_deletes_in_a_hundred_miss_by_default(cloud):
    queue = simulated(cloud, "duplicates")
    for _ in range(100):
        cloud.sqs.send_message_batch(QueueUrl=queue.url, Entries=[{"Id": n, "MessageBody": n} for n in numbered(10)])
        entries = [{"Id": it["Body"], "ReceiptHandle": it["ReceiptHandle"]} for it in receive(queue)]
        assert len(cloud.sqs.delete_message_batch(QueueUrl=queue.url, Entries=entries)["Successful"]) == 10
    assert 10 <= sum(queue.counts()) <= 30


def test_only_the_newest_handle_deletes(cloud, server):
    queue = simulated(cloud, "duplicates", "x")
    [old] = receive(queue)
    advance(server, "60s")
    [new] = receive(queue)
    delete(queue, old)
    assert queue.counts() == (0, 1)
    delete(queue, new)
    assert queue.counts() == (0, 0)
    assert traced_events(server, old["MessageId"]) == ["sent", "failed", "old_handle_ignored"]


@pytest.mark.parametrize(("fifo", "most", "times"), [(False, 10, 3), (False, 2, 2), (False, 1, 1), (True, 10, 1)])
def test_without_a_visibility_timeout_each_copy_is_delivered(cloud, server, fifo, most, times):
    queue = simulated(cloud, "duplicates", "x", fifo=fifo, visibility=0)
    messages = receive(queue, most)
    assert (bodies(messages), len({it["ReceiptHandle"] for it in messages})) == (["x"] * times, times)
    assert ("every_copy_delivered" in traced_events(server, messages[0]["MessageId"])) == (times > 1)


@pytest.mark.parametrize("most", [1, 10])
def test_order_is_mostly_as_sent_and_each_message_that_is_passed_is_marked(cloud, server, most):
    queue = simulated(cloud, "reordering", *numbered(80))
    messages = [message for _ in range(80 // most) for message in receive(queue, most)]
    order = bodies(messages)
    passed = {body for n, body in enumerate(order) if any(sooner > body for sooner in order[:n])}
    assert sorted(order) == numbered(80) and 0 < len(passed) < 20
    assert {it["Body"] for it in messages if "overtaken" in traced_events(server, it["MessageId"])} == passed


def test_a_fifo_queue_keeps_its_promises(cloud):
    queue = simulated(cloud, "all duplicates=1 reordering=1", *numbered(30), fifo=True)
    assert queue.counts() == (30, 0)
    for batch in range(3):
        delete(queue, *(messages := receive(queue)))
        assert bodies(messages) == numbered(30)[batch * 10 :][:10]
    assert queue.counts() == (0, 0)


def test_the_counts_trail(cloud, server):
    queue = simulated(cloud, "lag=100", "a", "b", visibility=600)
    assert queue.counts() == (0, 0)
    advance(server, "50s")
    receive(queue, 1)
    advance(server, "51s")
    assert queue.counts() == (2, 0)
    advance(server, "50s")
    assert queue.counts() == (1, 1)


@pytest.mark.parametrize("fifo", [False, True])
def test_purges_and_deleted_names_have_cooldowns(cloud, server, fifo):
    queue, sqs = simulated(cloud, "cooldowns", fifo=fifo), cloud.sqs
    again = {"QueueName": queue.name, "Attributes": {"FifoQueue": "true"} if fifo else {}}
    sqs.purge_queue(QueueUrl=queue.url)
    queue.send("kept")
    text = f"Only one PurgeQueue operation on {queue.name} is allowed every 60 seconds."
    with refused(403, "AWS.SimpleQueueService.PurgeQueueInProgress", message=text):
        sqs.purge_queue(QueueUrl=queue.url)
    assert queue.counts() == (1, 0)
    advance(server, "60s")
    sqs.purge_queue(QueueUrl=queue.url)
    sqs.delete_queue(QueueUrl=queue.url)
    with refused(400, "AWS.SimpleQueueService.QueueDeletedRecently"):
        sqs.create_queue(**again)
    advance(server, "60s")
    sqs.create_queue(**again)


def test_at_the_limit_in_flight_a_short_poll_is_refused_and_a_long_one_waits(cloud):
    queue = simulated(cloud, "quotas=0.0001", *numbered(20))
    held = receive(queue) + receive(queue)
    assert len(held) == 12
    with refused(403, "OverLimit"):
        receive(queue)
    assert receive(queue, WaitTimeSeconds=1) == []
    delete(queue, held[0])
    assert len(receive(queue)) == 1


def test_a_fifo_queue_at_its_limit_in_flight_gives_nothing_and_no_error(cloud, server):
    queue = simulated(cloud, "none", fifo=True)
    for group in "ab":
        queue.send(group, group=group)
    cloud.sqs.tag_queue(QueueUrl=queue.url, Tags={"yukue:simulate": "quotas=0.00001"})
    assert bodies(receive(queue)) == ["a"]
    advance(server, "1s")
    assert receive(queue) == []


def test_a_fifo_queue_throttles_each_action_and_a_standard_one_none(cloud, server):
    queue = simulated(cloud, "quotas=0.003", fifo=True)
    with refused(403, "RequestThrottled"):
        queue.send(*numbered(20))
    assert 0 < len(receive(queue)) < 20
    advance(server, "1s")
    queue.send("again")
    simulated(cloud, "quotas=0.003", *numbered(20))


def test_a_mapping_gets_duplicates_and_loses_nothing(cloud, server):
    queue = simulated(cloud, "all lag=0 duplicates=0.5 reordering=0.5", *numbered(30))
    function = cloud.consume(queue)
    advance(server, "5m")
    seen = function.bodies()
    assert sorted(set(seen)) == numbered(30) and 35 < len(seen) < 55 and queue.counts() == (0, 0)
    assert list(dict.fromkeys(seen)) != numbered(30)


def history(server):
    sqs = server.client("sqs")
    url, polls = sqs.create_queue(QueueName="q", tags={"yukue:simulate": "duplicates=0.3"})["QueueUrl"], []
    for body in numbered(30):
        sqs.send_message(QueueUrl=url, MessageBody=body)
    for _ in range(12):
        polls.append(sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", []))
        for message in polls[-1]:
            sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        advance(server, "40s")
    return [bodies(poll) for poll in polls]


def test_the_printed_seed_repeats_a_run_and_so_does_a_reset(start_server):
    first = start_server("--dev", "--simulate")
    seed = int(first.output.partition("--seed ")[2].split()[0])
    polls = history(first)
    assert history(start_server("--dev", "--simulate", "--seed", str(seed))) == polls
    assert history(start_server("--dev", "--simulate", "--seed", str(seed + 1))) != polls
    reset(first)
    assert history(first) == polls
