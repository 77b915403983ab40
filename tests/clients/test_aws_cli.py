import json

import pytest
from sqs.helpers import EMPTY, NO_SUCH_QUEUE, attributes_md5, bodies, numbered, redrive_policy, string


@pytest.fixture
def aws_sqs(server, run):
    return lambda *arguments, **options: run("aws", "--endpoint-url", server.url, "sqs", *arguments, **options)


@pytest.fixture
def cli(aws_sqs):
    """Runs `aws sqs` and parses what it prints."""
    return lambda *arguments: json.loads(aws_sqs(*arguments).stdout or "{}")


def test_the_cli_takes_a_message_through_its_whole_life(cli, unique):
    name, attributes = unique(), {"origin": string("cli")}
    queue = ["--queue-url", cli("create-queue", "--queue-name", name)["QueueUrl"]]
    sent = cli("send-message", *queue, "--message-body", "a & b", "--message-attributes", json.dumps(attributes))
    assert sent["MD5OfMessageAttributes"] == attributes_md5(attributes)

    [message] = cli("receive-message", *queue, "--message-attribute-names", "All")["Messages"]
    assert (message["MessageId"], message["Body"]) == (sent["MessageId"], "a & b")
    assert message["MessageAttributes"] == attributes

    cli("delete-message", *queue, "--receipt-handle", message["ReceiptHandle"])
    counts = cli("get-queue-attributes", *queue, "--attribute-names", "All")["Attributes"]
    assert counts["ApproximateNumberOfMessages"] == counts["ApproximateNumberOfMessagesNotVisible"] == "0"
    cli("delete-queue", *queue)
    assert cli("list-queues", "--queue-name-prefix", name) == {}


def test_the_cli_follows_the_pages_of_a_listing(server, cli, unique):
    prefix, sqs = unique(), server.client("sqs")
    urls = [sqs.create_queue(QueueName=name)["QueueUrl"] for name in numbered(5, prefix)]
    assert cli("list-queues", "--queue-name-prefix", prefix, "--page-size", "2") == {"QueueUrls": urls}


def test_the_cli_sends_dead_letters_back(cli, create_queue):
    dead = create_queue()
    source = create_queue(RedrivePolicy=redrive_policy(dead))
    source.send("second chance")
    source.dead_letter_everything()
    cli("start-message-move-task", "--source-arn", dead.arn)
    assert bodies(source.long_poll()) == ["second chance"]
    dead.finished_move()
    [task] = cli("list-message-move-tasks", "--source-arn", dead.arn)["Results"]
    assert (task["Status"], dead.counts()) == ("COMPLETED", EMPTY)


def test_the_cli_reports_a_missing_queue_by_its_code(aws_sqs, unique):
    assert NO_SUCH_QUEUE in aws_sqs("get-queue-url", "--queue-name", unique(), succeeds=False).stderr
