"""A pipe reads a stream by the same rules as a mapping."""

import json

import pytest
from botocore.exceptions import ClientError
from delivery.helpers import about
from streams.helpers import REPORTS, Stream, Table, batches, handler, kept_texts, stream_arn, text_of, texts

from harness import eventually
from harness.functions import ROLE, pause


def pipe(cloud, source_arn, target, filters=(), template=None, **parameters):
    kind = "KinesisStreamParameters" if ":kinesis:" in source_arn else "DynamoDBStreamParameters"
    given = {kind: {"StartingPosition": "TRIM_HORIZON", **parameters}}
    given["FilterCriteria"] = {"Filters": [{"Pattern": json.dumps(it)} for it in filters]}
    more = {"TargetParameters": {"InputTemplate": template}} if template else {}
    pipes, name = cloud.server.client("pipes"), cloud.unique("p")
    return pipes.create_pipe(
        Name=name, Source=source_arn, Target=target.arn, RoleArn=ROLE, SourceParameters=given, **more
    )


def test_kinesis_data_is_json_for_filters_and_templates(cloud, stream):
    stream.put('{"n": 1}', '{"n": 2}')
    queue = cloud.queue()
    pipe(cloud, stream.arn, queue, [{"data": {"n": [2]}}], '{"n": <$.data.n>, "key": "<$.partitionKey>"}')
    assert queue.take_json() == {"n": 2, "key": "k"}


def test_a_tables_changes_reach_a_queue_from_the_pipes_creation_on_and_once_across_a_change(cloud):
    table, queue, pipes = Table(cloud), cloud.queue(), cloud.server.client("pipes")
    table.put("before")
    name = pipe(cloud, table.arn, queue, StartingPosition="LATEST")["Name"]
    table.put("a")
    assert queue.take_json()["dynamodb"]["Keys"] == {"id": {"S": "a"}}
    pipes.update_pipe(Name=name, RoleArn=ROLE, SourceParameters={"DynamoDBStreamParameters": {"BatchSize": 3}})
    table.put("b")
    assert queue.take_json()["dynamodb"]["Keys"] == {"id": {"S": "b"}}
    parameters = pipes.describe_pipe(Name=name)["SourceParameters"]
    assert parameters == {"DynamoDBStreamParameters": {"BatchSize": 3, "StartingPosition": "LATEST"}}
    pipes.delete_pipe(Name=name)


def test_a_stream_that_is_missing_is_refused(cloud):
    with pytest.raises(ClientError, match="Stream not found"):
        pipe(cloud, stream_arn("none"), cloud.queue())


def test_what_a_pipe_gives_up_is_reported_kept_and_redriven_through_the_pipe(app):
    cloud = app.cloud
    stream, function, dead = Stream(cloud), handler(cloud, REPORTS), cloud.queue()
    _, number, _ = stream.put("a", "bad", "b")
    failures = {"MaximumRetryAttempts": 0, "OnPartialBatchItemFailure": "AUTOMATIC_BISECT"}
    created = pipe(cloud, stream.arn, function, DeadLetterConfig={"Arn": dead.arn}, **failures)
    assert batches(function, 4) == [["a", "bad", "b"], ["bad", "b"], ["bad"], ["b"]]
    assert function.calls()[0]["event"][1]["sequenceNumber"] == number
    report = dead.take_json()
    assert report["context"] == {"partnerResourceArn": created["Arn"], "condition": "RetryAttemptsExhausted"}
    assert report["KinesisBatchInfo"]["startSequenceNumber"] == number
    [kept] = app.kept(1)
    assert (kept_texts([kept]), about(kept)["target"]) == (["bad"], created["Arn"])
    assert json.loads(app.yukue("replay", kept["id"], "--event")) == function.calls()[2]["event"]
    function.release()
    app.redrive("--try", "1")
    assert texts(function)[-1] == "bad" and app.kept(0) == []


def test_a_target_that_is_missing_blocks_the_shard_until_it_is_back(app):
    cloud = app.cloud
    table, queue = Table(cloud), cloud.queue()
    name = pipe(cloud, table.arn, queue)["Name"]
    cloud.sqs.delete_queue(QueueUrl=queue.url)
    table.put("a")
    found = eventually(lambda: "blocked_shard" in (found := app.yukue.findings()) and found)
    assert all(f"pipe {name}" in found[code]["problem"] for code in ("blocked_shard", "endless_stream_retries"))
    other = cloud.queue()
    app.server.client("pipes").update_pipe(Name=name, RoleArn=ROLE, Target=other.arn)
    assert other.take_json()["eventName"] == "INSERT"


def test_a_record_that_the_target_has_taken_is_not_kept_with_one_that_it_refuses(app):
    stream, queue = Stream(app.cloud), app.cloud.queue()
    stream.put("x" * 1_000_000, key="a")
    stream.put("good", key="b")
    pipe(app.cloud, stream.arn, queue, MaximumRetryAttempts=0)
    assert text_of(queue.take_json()) == "good"
    pause()
    assert [len(text) for text in kept_texts(app.kept(1))] == [1_000_000]
