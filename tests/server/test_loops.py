"""A function that keeps triggering itself is stopped, as on AWS."""

import pytest

from harness.functions import BRIEF

# Each run sends the next number to the queue that it came from, up to 20.
COUNT_TO_TWENTY = """
for record in records:
    if int(record["body"]) < 20:
        sqs.send_message(QueueUrl=record["eventSourceARN"].split(":")[-1], MessageBody=str(int(record["body"]) + 1))
"""


@pytest.fixture
def queue(cloud):
    return cloud.queue(visibility=2 * BRIEF, attempts=1)


@pytest.fixture
def looping(cloud, queue):
    return cloud.consume(queue, COUNT_TO_TWENTY, init="import boto3; sqs = boto3.client('sqs')", reserved=1)


def up_to(last):
    return [str(number) for number in range(1, last + 1)]


def test_a_handler_that_sends_to_its_own_queue_stops_after_sixteen_runs(cloud, queue, looping):
    assert looping.api("get_function_recursion_config")["RecursiveLoop"] == "Terminate"
    queue.send("1")
    assert queue.dead_letters(1) == ["17"]
    assert looping.bodies() == up_to(16)
    assert "PutFunctionRecursionConfig" in cloud.server.output

    queue.send("20")
    assert looping.bodies(17)[-1] == "20"


def test_allowing_loops_lifts_the_limit(queue, looping):
    looping.api("put_function_recursion_config", RecursiveLoop="Allow")
    assert looping.api("get_function_recursion_config")["RecursiveLoop"] == "Allow"
    queue.send("1")
    assert looping.bodies(20) == up_to(20)
    assert queue.dead_letters() == []
