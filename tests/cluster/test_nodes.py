"""What three nodes do as one. `scripts/test --cluster` runs all the other tests against three nodes too."""

import contextlib
import json
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from itertools import cycle, permutations

import pytest
from access.helpers import allow
from botocore.exceptions import BotoCoreError, ClientError
from cluster.cable import Cable
from console.helpers import ConsoleClient
from events.helpers import Events
from monitor.helpers import VISIBLE, alarm_on, basic, of_queue
from server.helpers import printed, run
from sqs.helpers import EMPTY, NO_SUCH_QUEUE, Queue, bodies

from harness import BINARY, KEY_ID, SECRET, eventually
from harness.functions import MIB, ROLE, all_end, pause, policy, refused
from harness.nodes import overview, wait_until_spread
from harness.server import under_faketime


def through(nodes, name):
    return [Queue(node.client("sqs"), f"{node.url}/queue/us-east-1/000000000000/{name}") for node in nodes]


def users_key(iam):
    """The id and secret of a new user, `u`, who may do anything with queues."""
    iam.create_user(UserName="u")
    iam.put_user_policy(UserName="u", PolicyName="p", PolicyDocument=policy(allow("sqs:*")))
    key = iam.create_access_key(UserName="u")["AccessKey"]
    return key["AccessKeyId"], key["SecretAccessKey"]


def test_polls_and_handles_work_through_every_node(nodes):
    Queue.create(nodes[0].client("sqs"), "q")
    with ThreadPoolExecutor() as pool:
        for sender, receiver, deleter in permutations(through(nodes, "q")):
            poll = pool.submit(receiver.long_poll)
            sender.send("x" * MIB)
            [message] = poll.result()
            assert (len(message["Body"]), message["Attributes"]["ApproximateReceiveCount"]) == (MIB, "1")
            deleter.delete(message)
            assert sender.counts() == EMPTY


def test_a_change_through_one_node_is_seen_by_the_next_request_through_another(nodes):
    nodes[0].client("iam").create_user(UserName="u")
    nodes[1].client("iam").put_user_policy(UserName="u", PolicyName="p", PolicyDocument=policy(allow("sqs:*")))
    for maker, user, revoker in permutations(nodes):
        iam, sqs = revoker.client("iam"), revoker.client("sqs")
        key = maker.client("iam").create_access_key(UserName="u")["AccessKey"]
        own = user.client("sqs", key=(key["AccessKeyId"], key["SecretAccessKey"]))
        maker.client("sqs").create_queue(QueueName="q")
        [url] = own.list_queues()["QueueUrls"]
        sqs.delete_queue(QueueUrl=url)
        with refused(400, NO_SUCH_QUEUE):
            own.send_message(QueueUrl=url, MessageBody="x")
        iam.delete_access_key(UserName="u", AccessKeyId=key["AccessKeyId"])
        with refused(403):
            own.list_queues()


def test_a_node_that_was_frozen_does_not_answer_from_what_it_knew(nodes):
    iam, sleeper = nodes[0].client("iam"), nodes[1]
    key = users_key(iam)
    revoked, sqs = sleeper.client("sqs", key=key), sleeper.client("sqs")
    queues = [Queue.create(nodes[0].client("sqs"), f"q{n}") for n in range(12)]
    revoked.list_queues()

    sleeper.process.send_signal(signal.SIGSTOP)
    iam.delete_access_key(UserName="u", AccessKeyId=key[0])
    wait_until_spread([nodes[0], nodes[2]])
    for queue in queues:
        queue.send()
    with ThreadPoolExecutor(13) as pool:
        listing = pool.submit(revoked.list_queues)
        counts = [pool.submit(Queue(sqs, queue.url).counts) for queue in queues]
        threading.Timer(1, sleeper.process.send_signal, [signal.SIGCONT]).start()
        assert [it.result() for it in counts] == [(1, 0, 0)] * 12
        with refused(403):
            listing.result()


def test_a_rolling_restart_fails_no_request_that_an_sdk_would_not_retry(nodes):
    queues = [Queue.create(nodes[0].client("sqs"), f"q{n}.fifo", FifoQueue=True) for n in range(6)]
    calls = [(node.client("sqs"), node.client("lambda")) for node in nodes]
    is_done = threading.Event()

    def retried(call):
        for clients in cycle(calls):
            try:
                return call(*clients)
            except ClientError as error:
                assert error.response["ResponseMetadata"]["HTTPStatusCode"] == 503
            except BotoCoreError:
                pass

    def produce(queue):
        sent = []
        while not is_done.wait(0.05):
            sent.append(str(len(sent)))
            retried(lambda sqs, _: Queue(sqs, queue.url).send(sent[-1], MessageDeduplicationId=sent[-1]))
            retried(lambda _, lambdas: lambdas.list_functions())
        return sent

    with ThreadPoolExecutor(6) as pool:
        producers = [pool.submit(produce, queue) for queue in queues]
        try:
            for node in nodes:
                assert node.stop() == 0
                assert "silent for too long" not in node.output
                node.start()
                wait_until_spread(nodes)
        finally:
            is_done.set()
        assert [it.result() for it in producers] == [bodies(queue.drain()) for queue in queues]


def test_a_fifo_topic_keeps_its_order_while_a_node_with_some_of_its_queues_is_down(nodes, cloud):
    topic, messages = Events(cloud).fifo_topic(), [f"{number:02}" for number in range(30)]
    queues = [Events(cloud).raw_queue(topic, fifo=True) for _ in range(8)]

    def is_published(message):
        with contextlib.suppress(ClientError):
            return topic.publish(message, MessageGroupId="g", MessageDeduplicationId=message)

    for message in messages:
        if message == "10":
            nodes[1].stop(signal.SIGKILL)
        eventually(lambda message=message: is_published(message), 60)
    wait_until_spread([nodes[0], nodes[2]])
    assert [[it["Body"] for it in queue.take(30)] for queue in queues] == [messages] * 8


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_the_leaders_work_carries_on_at_another_node(nodes, cloud, how):
    leader, other, front = nodes
    queue, ticks = cloud.queue(), cloud.queue()
    function = cloud.consume(queue)
    logged = function.logged("warm up")
    s3, alarms, scheduler = (front.client(name) for name in ("s3", "cloudwatch", "scheduler"))
    s3.create_bucket(Bucket="payloads")
    s3.put_object(Bucket="payloads", Key="k", Body=b"x" * 3 * MIB)
    alarms.put_metric_alarm(**alarm_on(of_queue(ticks, VISIBLE), "ticks"))
    scheduler.create_schedule(
        Name="once",
        ScheduleExpression=f"at({datetime.now(timezone.utc) + timedelta(seconds=3):%Y-%m-%dT%H:%M:%S})",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"Arn": ticks.arn, "RoleArn": ROLE},
    )
    pause()

    leader.process.send_signal(how)
    wait_until_spread([other, front])
    eventually(lambda: ticks.counts() == (1, 0))
    leader.process.send_signal(signal.SIGCONT)
    [sent] = queue.send("after")
    assert function.bodies(1) == ["after"]
    eventually(lambda: alarms.describe_alarms()["MetricAlarms"][0]["StateValue"] == "ALARM", seconds=40)
    assert ticks.counts() == (1, 0)
    assert function.bodies() == ["after"]
    assert any(logged in line for line in function.log_lines())
    assert other.client("s3").get_object(Bucket="payloads", Key="k")["Body"].read() == b"x" * 3 * MIB
    assert "Deleted" in printed(run(BINARY, "trace", sent["MessageId"], **other.client_environment()))


def test_a_leader_that_was_replaced_ends_its_handlers(nodes, cloud):
    function = cloud.function("hold()", Timeout=100)
    function.invoke_later()
    [call] = function.calls(1)
    nodes[0].process.send_signal(signal.SIGSTOP)
    wait_until_spread(nodes[1:])
    nodes[0].process.send_signal(signal.SIGCONT)
    all_end(call["pid"])


def test_one_nodes_wrong_clock_expires_no_dead_letter_on_another(group, database, new_node, tmp_path):
    (clock := tmp_path / "clock").write_text("+0")
    front = new_node(group, group.url(database), "a").start()
    wait_until_spread([front, new_node(group, group.url(database), "b", through=under_faketime(clock)).start()])
    sqs, pairs = front.client("sqs"), []
    for number in range(12):
        dead = Queue.create(sqs, f"dead-{number}")
        redrive = json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": 1})
        pairs.append((Queue.create(sqs, f"source-{number}", RedrivePolicy=redrive), dead))
    clock.write_text("-30d")
    for source, dead in pairs:
        source.send()
        source.dead_letter_everything()
        assert dead.counts() == (1, 0, 0)


def test_a_node_that_cannot_run_the_services_leaves_them_to_the_next(nodes):
    (nodes[1].data_dir / "yukue-work").write_text("in the way")
    assert nodes[0].stop() == 0
    assert nodes[1].process.wait(timeout=60) == 1
    assert "cannot prepare" in nodes[1].output
    assert nodes[2].client("lambda").list_functions()["Functions"] == []


def test_a_poll_at_a_node_that_is_cut_off_gives_a_revoked_key_nothing(group, database, new_node):
    cable = Cable([group.primary.port])
    owner, front = (
        new_node(group, group.url(database), "a").start(),
        new_node(group, group.url(database, cable.ports), "b").start(),
    )
    iam, queues = owner.client("iam"), [Queue.create(owner.client("sqs"), f"q{n}") for n in range(8)]
    key = users_key(iam)
    revoked = front.client("sqs", key=key)
    with ThreadPoolExecutor(8) as pool:
        polls = [pool.submit(Queue(revoked, queue.url).receive, WaitTimeSeconds=10) for queue in queues]
        pause()
        cable.is_whole.clear()
        iam.delete_access_key(UserName="u", AccessKeyId=key[0])
        for queue in queues:
            queue.send()
        pause()
        cable.is_whole.set()
        assert [poll.exception().response["ResponseMetadata"]["HTTPStatusCode"] in (403, 503) for poll in polls] == [
            True
        ] * 8
    assert [queue.long_poll()[0]["Attributes"]["ApproximateReceiveCount"] for queue in queues] == ["1"] * 8
    cable.close()


def test_a_move_task_carries_on_when_every_other_node_dies(nodes):
    sqs = nodes[2].client("sqs")
    pairs = [(Queue.create(sqs, f"dead{n}"), Queue.create(sqs, f"q{n}")) for n in range(4)]
    texts = [f"{n:02}" for n in range(40)]
    for dead, queue in pairs:
        queue.set(RedrivePolicy=json.dumps({"deadLetterTargetArn": dead.arn}))
        dead.fill(texts)
    for dead, queue in pairs:
        sqs.start_message_move_task(SourceArn=dead.arn, DestinationArn=queue.arn, MaxNumberOfMessagesPerSecond=10)
    for node in nodes[:2]:
        node.process.kill()
    wait_until_spread(nodes[2:])
    for dead, queue in pairs:
        dead.wait_for_counts(EMPTY)
        assert sorted(bodies(queue.drain())) == texts


def test_the_link_lets_in_no_one_without_the_stores_certificate(nodes):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection(("127.0.0.1", nodes[0].port), timeout=30) as plain:
        plain.sendall(b"\0")
        with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"), context.wrap_socket(plain) as link:
            link.recv(1)
    for path in ("/relay", "/commands/peek/0"):
        assert nodes[0].request("POST", path, service=None)[0] == 403


def test_the_greeting_the_console_and_the_doctor_tell_the_copies(nodes):
    copies = "2 copies: the primary and a synchronous standby"
    assert copies in nodes[2].output
    doctor = run(BINARY, "doctor", **nodes[2].client_environment())
    assert (doctor.stderr, printed(doctor)) == (f"An acknowledgement means {copies}.\n", "No problems found.\n")
    key = basic(f"{KEY_ID}:{SECRET}")
    assert "yukue_copies 2" in nodes[1].request("GET", "/metrics", headers=key, service=None)[2].decode()
    Queue.create(nodes[0].client("sqs"), "orders")
    http_client = ConsoleClient(nodes[1]).sign_in()
    page = http_client.get("/_console/cluster").text
    assert f"3 nodes in 3 zones. An acknowledgement means {copies}." in page
    assert all(f"127.0.0.1:{node.port}" in page for node in nodes) and "orders" in page
    assert copies in http_client.get("/_console/doctor").text
    assert [(node_status["zone"], node_status["is_lead"]) for node_status in overview(nodes[1])["nodes"]] == [
        ("a", True),
        ("b", False),
        ("c", False),
    ]
