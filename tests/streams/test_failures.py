"""A record that fails blocks its shard until it is given up. It is then kept, to be traced and redriven."""

import json

import pytest
from commands.helpers import node_packages
from delivery.helpers import about
from streams.helpers import REPORTS, THROWS, Stream, Table, batches, change, consume, described, kept_texts, texts, to

from harness import eventually
from harness.functions import PARTIAL, part_of, pause


@pytest.fixture
def cloud(app):
    return app.cloud


def test_a_bad_record_blocks_its_shard_and_the_doctor_names_it(app, cloud, stream):
    _, number, _ = stream.put("a", "bad", "b")
    function = consume(cloud, stream, THROWS, BatchSize=1)
    found = eventually(lambda: "blocked_shard" in (found := app.yukue.findings()) and found)
    problem = found["blocked_shard"]["problem"]
    assert f"shardId-000000000000 of stream {stream.name} is blocked by record {number}." in problem
    assert "ValueError: no good" in problem and function.name in found["endless_stream_retries"]["problem"]
    assert described(function)["LastProcessingResult"] == "PROBLEM: Function call failed"
    assert "b" not in texts(function)
    function.release()
    eventually(lambda: texts(function)[-1] == "b")
    change(function, MaximumRetryAttempts=3)
    assert app.yukue.findings() == {} and app.kept(0) == []


def test_a_queue_gets_positions_in_awss_form_and_we_keep_the_records(app, cloud, stream):
    first, last, _ = stream.put("a", "bad", "b")
    queue = cloud.queue()
    function = consume(cloud, stream, THROWS, BatchSize=2, MaximumRetryAttempts=2, **to(queue.arn))
    assert batches(function, 4) == [["a", "bad"]] * 3 + [["b"]]
    report = queue.take_json()
    assert report["requestContext"] == {
        "requestId": function.calls()[2]["id"],
        "functionArn": function.arn,
        "condition": "RetryAttemptsExhausted",
        "approximateInvokeCount": 3,
    }
    assert report["responseContext"] == {"statusCode": 200, "executedVersion": "$LATEST", "functionError": "Unhandled"}
    positions = {"startSequenceNumber": first, "endSequenceNumber": last, "batchSize": 2, "streamArn": stream.arn}
    assert part_of(report["KinesisBatchInfo"], positions) == positions
    assert set(report) == {"requestContext", "responseContext", "version", "timestamp", "KinesisBatchInfo"}
    kept = app.kept(2)
    assert kept_texts(kept) == ["a", "bad"]
    expected = {"source": stream.arn, "target": function.arn, "error": "ValueError: no good"}
    assert part_of(about(kept[1]), expected) == expected


@pytest.mark.parametrize("kind", [Stream, Table])
def test_bisection_gives_up_the_bad_record_alone_and_spends_no_retry(app, cloud, kind):
    source = kind(cloud)
    source.put("a", "b", "bad", "c")
    function = consume(cloud, source, THROWS, BisectBatchOnFunctionError=True, MaximumRetryAttempts=1)
    assert batches(function, 6) == [["a", "b", "bad", "c"], ["a", "b"], ["bad", "c"], ["bad"], ["bad"], ["c"]]
    assert kept_texts(app.kept(1)) == ["bad"]


def test_a_report_retries_from_the_lowest_record_and_the_rest_is_given_up_with_it(app, cloud, stream):
    stream.put("a", "bad", "b")
    function = consume(cloud, stream, REPORTS, MaximumRetryAttempts=1, **PARTIAL)
    bad, bystander = app.kept(2)
    assert kept_texts([bad, bystander]) == ["bad", "b"]
    assert batches(function) == [["a", "bad", "b"], ["bad", "b"]]
    assert about(bad)["id"] in app.yukue("trace", bystander["id"])


def test_a_report_with_bisection_loses_no_good_record(app, cloud, stream):
    stream.put("a", "bad", "b")
    function = consume(cloud, stream, REPORTS, MaximumRetryAttempts=0, BisectBatchOnFunctionError=True, **PARTIAL)
    assert batches(function, 4) == [["a", "bad", "b"], ["bad", "b"], ["bad"], ["b"]]
    assert kept_texts(app.kept(1)) == ["bad"]


def test_a_report_that_names_no_record_fails_the_batch(app, cloud, stream):
    stream.put("a")
    consume(cloud, stream, 'return failures([records[0]["eventID"]])', MaximumRetryAttempts=0, **PARTIAL)
    assert "is a sequence number of this batch" in about(app.kept(1)[0])["error"]


def test_a_report_that_the_mapping_ignores_loses_nothing(app, cloud, stream):
    stream.put("a", "bad", "b")
    function = consume(cloud, stream, REPORTS)
    assert kept_texts(app.kept(1)) == ["bad"]
    assert "ignored_batch_item_failures" in app.yukue.findings() and len(function.calls()) == 1


def test_a_bucket_gets_the_whole_event_and_a_topic_the_positions(app, cloud, unique):
    s3, bucket, table, queue = app.server.client("s3"), unique(), Table(cloud), cloud.queue()
    s3.create_bucket(Bucket=bucket)
    topic = app.events.topic()
    topic.subscribe(queue, RawMessageDelivery="true")
    table.put("bad")
    function = consume(cloud, table, THROWS, MaximumRetryAttempts=0, **to(f"arn:aws:s3:::{bucket}"))
    consume(cloud, table, THROWS, MaximumRetryAttempts=0, **to(topic.arn))
    [entry] = eventually(lambda: s3.list_objects_v2(Bucket=bucket).get("Contents"))
    report = json.load(s3.get_object(Bucket=bucket, Key=entry["Key"])["Body"])
    assert entry["Key"].startswith(
        f"aws/lambda/{function.mapping['UUID']}/{report['DDBStreamBatchInfo']['shardId']}/20"
    )
    assert json.loads(report["payload"]) == function.calls()[0]["event"]
    positions = queue.take_json()
    assert positions["DDBStreamBatchInfo"] == report["DDBStreamBatchInfo"] and "payload" not in positions


def test_a_destination_that_is_gone_blocks_nothing_and_its_report_is_kept(app, cloud, stream):
    queue = cloud.queue()
    function = consume(cloud, stream, THROWS, BatchSize=1, MaximumRetryAttempts=0, **to(queue.arn))
    cloud.sqs.delete_queue(QueueUrl=queue.url)
    stream.put("bad", "a")
    assert texts(function, 2) == ["bad", "a"]
    assert [about(it)["target"] for it in app.kept(2)] == [function.arn, queue.arn]


@pytest.mark.parametrize("body", [THROWS, REPORTS], ids=["thrown", "reported"])
def test_a_kept_record_is_traced_replayed_and_redriven(app, cloud, stream, body):
    stream.put("bad")
    function = consume(cloud, stream, body, MaximumRetryAttempts=0, **PARTIAL)
    [kept] = app.kept(1)
    record_id = about(kept)["id"]
    assert app.ends_as(record_id, "undelivered")["kind"] == "stream_record"
    assert f"stream {stream.name}" in app.yukue("trace", kept["id"])
    assert json.loads(app.yukue("replay", record_id, "--event")) == function.calls()[0]["event"]
    assert app.yukue.run("replay", kept["id"]).returncode == 1

    assert app.yukue.run("redrive", "yukue.undelivered", "--try", "1").returncode == 1
    [again] = app.kept(1)
    assert about(again)["id"] == record_id and again["id"] != kept["id"]
    function.release()
    app.yukue("replay", again["id"])
    app.redrive("--try", "1")
    app.ends_as(record_id, "delivered")
    assert app.kept(0) == [] and texts(function) == ["bad"] * 5


def test_a_redrive_waits_for_no_mapping_that_is_gone_and_finds_its_successor(app, cloud, stream):
    stream.put(*["bad"] * 3)
    function = consume(cloud, stream, THROWS, MaximumRetryAttempts=0)
    numbers = [it["kinesis"]["sequenceNumber"] for it in function.records(3)]
    app.kept(3)
    cloud.lambdas.delete_event_source_mapping(UUID=function.mapping["UUID"])
    app.redrive()
    eventually(lambda: ["does not read" in about(it)["error"] for it in app.kept(3)] == [True] * 3)
    function.release()
    cloud.map(stream, function, StartingPosition="LATEST")
    app.redrive()
    assert [it["kinesis"]["sequenceNumber"] for it in function.records(6)[3:]] == numbers
    pause()
    assert app.kept(0) == []


def test_a_record_of_a_mebibyte_is_kept_whole(app, cloud, stream):
    large = "x" * (2**20 - 10)
    stream.put(large)
    function = consume(cloud, stream, "assert is_fixed()", MaximumRetryAttempts=0)
    assert kept_texts(app.kept(1)) == [large]
    function.release()
    app.redrive()
    assert texts(function, 2) == [large] * 2


@pytest.mark.parametrize(("kind", "event_type"), [(Stream, "KinesisDataStreams"), (Table, "DynamoDBStreams")])
def test_an_error_that_nodes_batch_processor_catches_is_kept_with_its_record(app, cloud, kind, event_type):
    code = f"""
    import {{ BatchProcessor, EventType, processPartialResponse }} from "@aws-lambda-powertools/batch";
    const processor = new BatchProcessor(EventType.{event_type});
    export const handler = (event) => processPartialResponse(event, handle, processor);
    async function handle() {{ throw new RangeError("far"); }}
    """
    function, source = cloud.deploy({"app.mjs": code, **node_packages()}, Runtime="nodejs22.x"), kind(cloud)
    source.put("a")
    cloud.map(source, function, StartingPosition="TRIM_HORIZON", MaximumRetryAttempts=0, **PARTIAL)
    assert about(app.kept(1)[0])["error"] == "RangeError: far"


def test_a_full_batch_is_kept_in_its_order(app, cloud, stream):
    numbers = list(map(str, range(2000)))
    for at in range(0, 2000, 500):
        stream.api("put_records", Records=[{"Data": it, "PartitionKey": "k"} for it in numbers[at : at + 500]])
    consume(cloud, stream, "raise ValueError", BatchSize=2000, MaximumRetryAttempts=0)
    kept = app.kept(2000, seconds=60)
    assert kept_texts(kept) == numbers
    assert app.ends_as(about(kept[-1])["id"], "undelivered")
