"""A mapping gives its function each record of a stream, in order, from where it was told to start."""

import json
import time

import pytest
from external.helpers import table_arn
from monitor.helpers import of_function, points
from streams.helpers import Stream, Table, batches, change, consume, described, handler, stream_arn, texts, to

from harness import REGION, eventually
from harness.functions import ROLE, Cloud, conflict, invalid, part_of, pause, policy, trusting

either = pytest.mark.parametrize("kind", [Stream, Table])


def test_a_kinesis_record_has_awss_form(cloud, stream):
    [number] = stream.put("héllo", key="a key")
    [record] = consume(cloud, stream).records(1)
    assert record["kinesis"].pop("approximateArrivalTimestamp") == pytest.approx(time.time(), abs=60)
    assert record == {
        "kinesis": {
            "kinesisSchemaVersion": "1.0",
            "partitionKey": "a key",
            "sequenceNumber": number,
            "data": "aMOpbGxv",
        },
        "eventSource": "aws:kinesis",
        "eventVersion": "1.0",
        "eventID": f"shardId-000000000000:{number}",
        "eventName": "aws:kinesis:record",
        "invokeIdentityArn": ROLE,
        "awsRegion": REGION,
        "eventSourceARN": stream.arn,
    }


def test_a_tables_record_has_its_images_and_our_arn(cloud):
    table = Table(cloud)
    function = consume(cloud, table)
    table.put("a", n={"N": "12345678901234567890.5"})
    table.put("a")
    first, second = function.records(2)
    assert [first["eventName"], second["eventName"], second["eventSourceARN"]] == ["INSERT", "MODIFY", table.arn]
    assert second["dynamodb"]["OldImage"] == {"id": {"S": "a"}, "n": {"N": "12345678901234567890.5"}}


def test_a_table_can_be_named_by_the_arn_that_its_streams_are_listed_under(cloud):
    table = Table(cloud)
    [listed] = cloud.server.client("dynamodbstreams").list_streams(TableName=table.name)["Streams"]
    table.arn = listed["StreamArn"]
    table.put("a")
    function = consume(cloud, table)
    assert texts(function, 1) == ["a"]
    table.arn = f"{table_arn(table.name)}/stream/latest"
    with conflict():
        cloud.map(table, function, StartingPosition="LATEST")


def test_a_mapping_has_awss_defaults_and_keeps_what_an_update_leaves_out(cloud, stream):
    function, queue = consume(cloud, stream), cloud.queue()
    expected = {
        "BatchSize": 100,
        "StartingPosition": "TRIM_HORIZON",
        "ParallelizationFactor": 1,
        "MaximumRetryAttempts": -1,
        "MaximumRecordAgeInSeconds": -1,
        "BisectBatchOnFunctionError": False,
        "TumblingWindowInSeconds": 0,
        "DestinationConfig": {"OnFailure": {}},
        "StateTransitionReason": "User action",
        "LastProcessingResult": "No records processed",
    }
    assert part_of(function.mapping, expected) == expected
    changes = {"MaximumRetryAttempts": 0, "MaximumRecordAgeInSeconds": 60, "BatchSize": 5000, **to(queue.arn)}
    change(function, **changes)
    assert part_of(change(function, ParallelizationFactor=3), changes) == changes
    assert change(function, MaximumRetryAttempts=-1)["MaximumRetryAttempts"] == -1
    stream.put("a")
    eventually(lambda: described(function)["LastProcessingResult"] == "OK")
    assert len(cloud.lambdas.list_event_source_mappings(EventSourceArn=stream.arn)["EventSourceMappings"]) == 1
    with conflict():
        cloud.map(stream, function, StartingPosition="LATEST")


def test_wrong_settings_are_refused_with_their_cause(cloud, stream):
    function, table = handler(cloud), Table(cloud)
    for why, settings in [
        ("'startingPosition'", {"StartingPosition": None}),
        ("StartingPositionTimestamp goes with", {"StartingPosition": "AT_TIMESTAMP"}),
        ("StartingPositionTimestamp goes with", {"StartingPositionTimestamp": 1}),
        ("has no AT_TIMESTAMP", {"EventSourceArn": table.arn, "StartingPosition": "AT_TIMESTAMP"}),
        ("Stream not found", {"EventSourceArn": stream_arn("none")}),
        ("Stream not found", {"EventSourceArn": table_arn(table.name)}),
        ("Stream not found", {"EventSourceArn": f"{table_arn('none')}/stream/latest"}),
        ("at least 60", {"MaximumRecordAgeInSeconds": 59}),
        ("Unsupported ScalingConfig", {"ScalingConfig": {"MaximumConcurrency": 2}}),
        ("is invalid", to(cloud.queue(fifo=True).arn)),
        ("is invalid", to(cloud.queue().arn + "-gone")),
        ("is invalid", to(function.arn)),
    ]:
        given = {"EventSourceArn": stream.arn, "StartingPosition": "LATEST", **settings}
        with invalid() as caught:
            function.api("create_event_source_mapping", **{k: v for k, v in given.items() if v is not None})
        assert why in str(caught.value)


def test_the_role_must_be_allowed_to_read_and_reading_goes_on_once_it_is_again(cloud, stream, unique):
    name = unique()
    role = cloud.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trusting(Service="lambda.amazonaws.com"))
    function = handler(cloud)
    function.api("update_function_configuration", Role=role["Role"]["Arn"])

    def allow(resource):
        statement = {
            "Effect": "Allow",
            "Action": ["kinesis:Get*", "kinesis:DescribeStreamSummary"],
            "Resource": resource,
        }
        cloud.iam.put_role_policy(RoleName=name, PolicyName="p", PolicyDocument=policy(statement))

    allow(stream_arn("other"))
    with invalid() as caught:
        cloud.map(stream, function, StartingPosition="LATEST")
    assert "Cannot access stream" in str(caught.value)
    allow(stream.arn)
    function.mapping = cloud.map(stream, function, StartingPosition="LATEST")
    allow(stream_arn("other"))
    pause()
    stream.put("a")
    pause()
    assert texts(function) == [] and "Cannot access stream" in described(function)["LastProcessingResult"]
    allow(stream.arn)
    assert texts(function, 1) == ["a"]


@either
def test_latest_means_the_moment_of_creation_however_late_the_first_read_is(cloud, kind):
    source = kind(cloud)
    source.put("before")
    function = consume(cloud, source, StartingPosition="LATEST", Enabled=False)
    source.put("after")
    change(function, Enabled=True)
    assert texts(function, 1) == ["after"]


def test_a_start_at_a_time_skips_what_came_before(cloud, stream):
    stream.put("before")
    start = int(time.time()) + 1
    function = consume(cloud, stream, StartingPosition="AT_TIMESTAMP", StartingPositionTimestamp=start)
    eventually(lambda: time.time() > start)
    stream.put("after")
    assert texts(function, 1) == ["after"]
    assert described(function)["StartingPositionTimestamp"].timestamp() == start


@either
def test_a_pause_a_change_and_new_code_repeat_nothing_and_skip_nothing(cloud, kind):
    source = kind(cloud)
    source.put("a", "b", "c")
    function = consume(cloud, source, "hold()", BatchSize=2)
    function.calls(1)
    change(function, BatchSize=1)
    function.api("update_function_configuration", Description="changed")
    pause()
    assert batches(function) == [["a", "b"]]
    change(function, Enabled=False)
    function.release()
    source.put("d")
    pause()
    assert batches(function) == [["a", "b"]]
    change(function, Enabled=True)
    assert batches(function, 3) == [["a", "b"], ["c"], ["d"]]


def test_a_batch_waits_for_its_window_unless_it_is_full(cloud, stream):
    function = consume(cloud, stream, BatchSize=3, MaximumBatchingWindowInSeconds=300)
    stream.put("a")
    pause()
    stream.put("b", "c", "d")
    assert batches(function, 1) == [["a", "b", "c"]]
    change(function, MaximumBatchingWindowInSeconds=1)
    assert batches(function, 2)[1] == ["d"]


def test_large_records_are_batched_within_the_size_of_an_event(cloud, stream):
    large = [letter * 1_000_000 for letter in "abcdef"]
    stream.put(*large)
    function = consume(cloud, stream)
    assert texts(function, 6) == large
    assert [len(batch) for batch in batches(function)] == [4, 2]


def test_a_filter_sees_kinesis_data_as_json_and_a_tables_images(cloud, stream):
    patterns = [{"data": {"n": [{"numeric": [">", 1]}]}}, {"partitionKey": ["vip"]}]
    stream.put('{"n": 1}', "no JSON", '{"n": 2}')
    stream.put("plain", key="vip")
    filters = {"Filters": [{"Pattern": json.dumps(it)} for it in patterns]}
    assert texts(consume(cloud, stream, FilterCriteria=filters), 2) == ['{"n": 2}', "plain"]
    table = Table(cloud)
    table.put("a", "b")
    pattern = json.dumps({"eventName": ["INSERT"], "dynamodb": {"NewImage": {"id": {"S": ["b"]}}}})
    assert texts(consume(cloud, table, FilterCriteria={"Filters": [{"Pattern": pattern}]}), 1) == ["b"]


def test_parents_come_first_through_a_split_and_a_merge(cloud, stream):
    def put(round_):
        for key in "abcdef":
            stream.put(f"{round_}{key}", key=key)

    put(0)
    stream.split(0)
    put(1)
    function = consume(cloud, stream, "time.sleep(0.1)", BatchSize=1)
    stream.merge(1, 2)
    put(2)
    assert [text[0] for text in texts(function, 18)] == list("0" * 6 + "1" * 6 + "2" * 6)
    assert len({record["eventID"].partition(":")[0] for record in function.records()}) == 4


def test_motos_closed_shard_ends_although_it_has_a_next_iterator(start_server, moto, tmp_path, unique):
    cloud = Cloud(start_server("--service", f"kinesis={moto}"), tmp_path, unique)
    stream = Stream(cloud)
    stream.put("a")
    function = consume(cloud, stream)
    stream.split(0)
    stream.put("b")
    assert texts(function, 2) == ["a", "b"]


def test_keys_run_side_by_side_and_each_stays_in_order(cloud, stream):
    for round_ in range(3):
        for key in "abcdefgh":
            stream.put(f"{key}{round_}", key=key)
    function = consume(cloud, stream, 'if text(records[0]) == "a0": hold()', BatchSize=1, ParallelizationFactor=10)
    eventually(lambda: "a0" in texts(function) and any(text.endswith("2") for text in texts(function)))
    assert "a1" not in texts(function)
    change(function, ParallelizationFactor=3)
    function.release()
    assert sorted(texts(function, 24), key=lambda text: text[0]) == [
        f"{key}{n}" for key in "abcdefgh" for n in range(3)
    ]


def test_a_table_that_is_made_again_is_read_from_its_start(cloud):
    table = Table(cloud)
    table.put("a", "b")
    function = consume(cloud, table)
    texts(function, 2)
    table.client.delete_table(TableName=table.name)
    Table(cloud, table.name).put("c")
    assert texts(function, 3) == ["a", "b", "c"]


def test_a_function_without_concurrency_holds_the_stream_at_no_cost_to_its_records(cloud, stream):
    function = consume(cloud, stream, MaximumRetryAttempts=0)
    function.reserve(0)
    stream.put("a")
    eventually(lambda: "reserved concurrency of 0" in described(function)["LastProcessingResult"])
    function.reserve(1)
    assert texts(function, 1) == ["a"]


def test_iterator_age_is_that_of_the_last_record(cloud, stream):
    stream.put("a")
    pause()
    function = consume(cloud, stream)
    cloudwatch = cloud.server.client("cloudwatch")
    [point] = eventually(lambda: points(cloudwatch, of_function(function, "IteratorAge")), 40)
    assert 1000 <= point["Maximum"] < 60_000 and point["Unit"] == "Milliseconds"


def test_a_backlog_whose_page_is_too_large_is_read_in_smaller_ones(cloud, stream):
    large = [f"{number:02}" * 500_000 for number in range(26)]
    stream.put(*large)
    function = consume(cloud, stream)
    function.calls(7, seconds=90)
    assert texts(function, 26) == large


def test_a_stream_that_is_made_again_at_once_is_read_from_its_start(cloud, stream):
    function = consume(cloud, stream)
    stream.put("a", "b")
    texts(function, 2)
    stream.api("delete_stream")
    Stream(cloud, name=stream.name).put(*"cdef")
    assert texts(function, 6) == list("abcdef")
