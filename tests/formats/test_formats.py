"""What every format version has stored still opens, whole. make.py wrote the archives, and shows what is in them."""

import itertools
import json
import re
import shutil
import signal
import subprocess
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
from cloudformation.helpers import Stack
from server.helpers import printed, run
from sqs.helpers import Queue, bodies
from streams.stand_in import KINESIS

from harness import BINARY, REPOSITORY, eventually
from harness.server import under_faketime

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"), key=lambda path: int(path.name.split(".")[0]))

pytestmark = pytest.mark.one_machine("they choose their stores themselves")


def unpacked(archive, folder):
    subprocess.run(["tar", "--extract", "--file", archive, "--directory", folder], check=True)
    return folder


def check_queues(server, facts):
    def queue(name):
        return Queue(sqs, sqs.get_queue_url(QueueName=name)["QueueUrl"])

    def trace(which):
        return json.loads(printed(run(BINARY, "trace", facts[which], "--json", **server.client_environment())))

    sqs = server.client("sqs", key=facts["key"])
    work, fifo, many, moved = map(queue, ["work", "ordered.fifo", "many", "moved"])
    assert work.counts() == (1, 1, 1) and work.call("list_queue_tags") == {"Tags": {"team": "shop"}}
    assert json.loads(work.attributes()["Policy"])["Statement"][0]["Sid"] == "l"
    work.call("delete_message", ReceiptHandle=facts["handle"])
    assert (bodies(work.drain()), work.counts()) == (["waiting"], (0, 0, 1))
    assert [event["event"] for event in trace("failed")["events"]] == ["sent", "failed", "dead_lettered"]
    assert trace("purged")["now"]["ending"]["how"] == "purged"
    failed = queue("dead").receive_one()
    assert (failed["MessageId"], failed["Attributes"]["MessageGroupId"]) == (facts["failed"], "tenant")
    assert [it.get("StringValue", it.get("BinaryValue")) for it in failed["MessageAttributes"].values()] == [b"\0", "é"]
    fifo.send("first")
    assert (fifo.counts(), bodies(fifo.receive(ReceiveRequestAttemptId="attempt"))) == ((1, 1, 0), ["first"])
    eventually(lambda: (many.counts(), moved.counts()) in [((3000, 0, 0), (0, 0, 0)), ((0, 0, 0), (3000, 0, 0))])
    if "thrown" in facts:
        assert "event['price']" in "".join(trace("thrown")["events"][1]["failure"]["stack"])
    # The store was written in 2100, but the host's clock is right now.
    work.send("new")
    assert abs(int(work.receive_one()["Attributes"]["SentTimestamp"]) / 1000 - time.time()) < 60
    return queue


def check_buses(server):
    events, sqs = map(server.client, ["events", "sqs"])
    assert "partner" in events.describe_event_bus(Name="shop")["Policy"]
    events.put_events(Entries=[{"EventBusName": "shop", "Source": "shop", "DetailType": "d", "Detail": '{"n": 1}'}])
    assert bodies(Queue(sqs, sqs.get_queue_url(QueueName="inbox")["QueueUrl"]).drain()) == ["order 1"]
    assert events.describe_connection(Name="c")["AuthParameters"] == {"BasicAuthParameters": {"Username": "me"}}
    assert events.describe_api_destination(Name="a")["ApiDestinationState"] == "ACTIVE"
    assert server.client("logs").describe_resource_policies()["resourcePolicies"][0]["policyName"] == "p"


def check_secrets(server):
    ssm, secrets = map(server.client, ["ssm", "secretsmanager"])
    assert ssm.get_parameter(Name="/shop/key:1", WithDecryption=True)["Parameter"]["Value"] == "secure"
    assert secrets.get_secret_value(SecretId="shop")["SecretBinary"] == b"\xff"
    assert len(secrets.get_secret_value(SecretId="stack-S")["SecretString"]) == 9


def check_feeders(server, facts):
    sqs, (topic, first) = server.client("sqs"), facts["fifo_topic"]
    again = server.client("sns").publish(TopicArn=topic, Message="m", MessageGroupId="g", MessageDeduplicationId="d")
    assert again["MessageId"] == first
    assert b"BEGIN CERTIFICATE" in server.request("GET", f"/{facts['certificate']}", service=None)[2]
    assert server.request("POST", f"/_execute-api/{facts['api']}/v1", b'{"n": 7}', service=None)[0] == 200
    target = sqs.get_queue_url(QueueName="pipe-target")["QueueUrl"]
    assert sqs.receive_message(QueueUrl=target, WaitTimeSeconds=20)["Messages"][0]["Body"] == "7"


def check_streams(server, provider):
    provider.put("read", "new")
    assert (
        json.loads(Queue.create(server.client("sqs"), "streamed").receive_one(WaitTimeSeconds=20)["Body"])["data"]
        == "bmV3"
    )
    [mapping] = server.client("lambda").list_event_source_mappings(EventSourceArn=KINESIS.arn)["EventSourceMappings"]
    assert (mapping["StartingPosition"], mapping["MaximumRetryAttempts"]) == ("LATEST", 2)


def check_services(server, queue):
    lambdas, s3, watch = map(server.client, ["lambda", "s3", "cloudwatch"])
    assert lambdas.invoke(FunctionName="echo:live", Payload=b"1")["Payload"].read() == b"1"
    assert lambdas.get_function_event_invoke_config(FunctionName="echo")["MaximumRetryAttempts"] == 1
    assert "events.amazonaws.com" in lambdas.get_policy(FunctionName="echo")["Policy"]
    queue("stacked").send()
    queue("stacked").wait_for_counts((0, 0, 0))
    logs = server.client("logs")
    assert logs.filter_log_events(logGroupName="/aws/lambda/echo", filterPattern='"long ago"')["events"]
    assert logs.describe_log_groups()["logGroups"][0]["retentionInDays"] == 7
    server.client("sns").publish(TopicArn=server.client("sns").list_topics()["Topics"][0]["TopicArn"], Message="news")
    assert queue("inbox").receive_one(WaitTimeSeconds=20)["Body"] == "news"
    assert server.client("scheduler").get_schedule(Name="s")["State"] == "ENABLED"
    assert server.client("events").list_targets_by_rule(Rule="r")["Targets"][0]["Id"] == "t"
    assert watch.describe_alarms()["MetricAlarms"][0]["Threshold"] == 100
    days = {
        "StartTime": datetime(2100, 5, 31, tzinfo=timezone.utc),
        "EndTime": datetime(2100, 6, 2, tzinfo=timezone.utc),
    }
    sales = watch.get_metric_statistics(Namespace="shop", MetricName="sales", **days, Period=3600, Statistics=["Sum"])
    assert [point["Sum"] for point in sales["Datapoints"]] == [7]
    stored = s3.get_object(Bucket="bucket", Key="key")
    assert (stored["Body"].read(), stored["Metadata"]) == (b"content", {"by": "me"})
    [upload] = s3.list_multipart_uploads(Bucket="bucket")["Uploads"]
    assert s3.list_parts(Bucket="bucket", Key="parts", UploadId=upload["UploadId"])["Parts"][0]["Size"] == 4
    update_and_destroy_the_stack(server, queue)


def update_and_destroy_the_stack(server, queue):
    stack = Stack(server, "stack")
    assert stack.resources()["Q"]["ResourceType"] == "AWS::SQS::Queue"
    stack.id = stack.described()["StackId"]
    slower = "Resources: {Q: {Type: AWS::SQS::Queue, Properties: {QueueName: stacked, DelaySeconds: 9}}}"
    changes = {
        it["LogicalResourceId"]: it["Action"]
        for it in (it["ResourceChange"] for it in stack.change_set(slower)["Changes"])
    }
    assert changes["Q"] == "Modify" and stack.deploy(slower) == "UPDATE_COMPLETE"
    assert queue("stacked").call("get_queue_attributes", AttributeNames=["DelaySeconds"])["Attributes"] == {
        "DelaySeconds": "9"
    }
    printed(run(BINARY, "destroy", "stack", **server.client_environment()))
    assert stack.status() == "DELETE_COMPLETE"


def check_change_sets(server):
    stacks = server.client("cloudformation")
    [deleted] = stacks.list_stacks(StackStatusFilter=["DELETE_COMPLETE"])["StackSummaries"]
    assert Stack(server, deleted["StackId"]).statuses("deleted")[-1] == "DELETE_COMPLETE"
    assert stacks.describe_change_set(StackName="reviewed", ChangeSetName="first")["ExecutionStatus"] == "AVAILABLE"


@pytest.mark.parametrize("kind", ["data directory", "backup", "PostgreSQL"])
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_it_opens_whole(archive, kind, new_server, provider, tmp_path, request):
    folder, server = unpacked(archive, tmp_path), new_server("--service", f"kinesis={provider.url}")
    if kind == "data directory":
        shutil.copytree(folder / "data", server.data_dir)
    elif kind == "backup":
        printed(run(BINARY, "restore", folder / "backup", "--data-dir", server.data_dir))
    else:
        group = request.getfixturevalue("group")
        database, dump = group.new_database(), shutil.copy(folder / "postgres.sql", group.folder / archive.name)
        group.primary.run("psql", "--single-transaction", "--set", "ON_ERROR_STOP=1", "--file", dump, database)
        server.flags += ("--store", group.url(database))
        server.environment["PGPASSWORD"] = group.password
    try:
        facts = json.loads((folder / "facts.json").read_text())
        server.start()
        if "has_secrets" in facts:
            check_secrets(server)
        if "has_buses" in facts:
            check_buses(server)
        if "has_change_sets" in facts:
            check_change_sets(server)
        if "has_streams" in facts:
            check_streams(server, provider)
        if "fifo_topic" in facts:
            check_feeders(server, facts)
        check_services(server, check_queues(server, facts))
    finally:
        server.stop()


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_its_messages_are_there_after_a_year_of_downtime(archive, new_server, tmp_path):
    (clock := tmp_path / "clock").write_text("@2101-06-01 00:00:00")
    server = new_server("--dev", through=under_faketime(clock))
    shutil.copytree(unpacked(archive, tmp_path) / "data", server.data_dir)
    try:
        server.start().crash_and_restart()
        work, dead = (Queue.create(server.client("sqs"), name) for name in ("work", "dead"))
        assert (bodies(work.drain()), bodies(dead.drain())) == (["delayed", "waiting"], ["failed", "held"])
    finally:
        server.stop()


def test_an_upgrade_survives_a_kill_before_each_of_its_syncs_and_renames(new_server, disk_library, tmp_path):
    folder = unpacked(ARCHIVES[0], tmp_path)
    facts, formats_left = json.loads((folder / "facts.json").read_text()), set()
    for step in itertools.count(1):
        (tmp_path / "kill").write_text("." * step)
        server = new_server(through=("env", f"LD_PRELOAD={disk_library}", f"DISK_FAULTS={tmp_path}"))
        shutil.copytree(folder / "data", server.data_dir)
        try:
            server.launch()
            eventually(lambda it=server: it.process.poll() is not None or "listening" in it.output, seconds=40)
            assert server.stop(signal.SIGKILL) == -signal.SIGKILL
            if "listening" in server.output:
                break
            formats_left.add(json.loads((server.data_dir / "format.json").read_text())["format"])
            server.through = ()
            check_queues(server.start(), facts)
        finally:
            server.stop(signal.SIGKILL)
        shutil.rmtree(server.data_dir)
    assert formats_left == {1, 2}


@pytest.mark.parametrize(("contents", "left"), [("", []), ("mine", ["mine"])])
def test_the_reserve_file_of_format_1_is_taken_over_unless_it_is_a_users_file(new_server, tmp_path, contents, left):
    server = new_server()
    shutil.copytree(unpacked(ARCHIVES[0], tmp_path) / "data", server.data_dir)
    (server.data_dir / "ballast").write_text(contents)
    server.start()
    eventually((server.data_dir / "yukue-ballast").exists)
    server.stop()
    assert [file.read_text() for file in server.data_dir.glob("ballast")] == left


def test_the_newest_archive_is_of_this_format_and_has_every_kind_of_definition(tmp_path):
    source = "".join(path.read_text() for path in REPOSITORY.glob("crates/**/src/**/*.rs"))
    assert ARCHIVES[-1].name == re.search(r"const FORMAT: u32 = (\d+)", source)[1] + ".tar.xz"
    kinds, backup = (
        re.findall(r'Table\S*::open\(&?node, "(.*?)"', source),
        (unpacked(ARCHIVES[-1], tmp_path) / "backup").read_bytes(),
    )
    assert len(kinds) > 10 and [kind for kind in kinds if f"{kind}/".encode() not in backup] == []
