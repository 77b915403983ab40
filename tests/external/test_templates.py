"""A template's tables and streams are made at their provider, and a deploy never drops their data."""

import pytest
from external.helpers import ITEM, keyed_by, table, table_arn
from stacks.helpers import DROP, Stack, arn, function, queue, ref, resource

from harness import REGION

IDEMPOTENT = """
import os, uuid
from aws_lambda_powertools.utilities.idempotency import DynamoDBPersistenceLayer, idempotent

@idempotent(persistence_store=DynamoDBPersistenceLayer(table_name=os.environ["TABLE"]))
def handler(event, context):
    return str(uuid.uuid4())
"""
MISSING = {"__type": "com.amazonaws#ResourceNotFoundException"}


def described(stack, name="Orders"):
    return stack.client("dynamodb").describe_table(TableName=stack[name])["Table"]


def test_powertools_idempotency_runs_unmodified_with_sams_policy(stack):
    stack.save("code/app.py", IDEMPOTENT)
    work = function(
        Environment={"Variables": {"TABLE": ref("Calls")}},
        Policies=[{"DynamoDBCrudPolicy": {"TableName": ref("Calls")}}],
    )
    stack.deploy({"Calls": resource("Serverless::SimpleTable"), "Work": work}, "--strict")
    first, again, other = (stack.call(Payload=payload) for payload in ['{"n": 1}', '{"n": 1}', '{"n": 2}'])
    assert isinstance(first, str) and first == again != other
    assert "holds 2 items" in stack.yukue.error_output("destroy", stack.name)
    assert stack.destroy(DROP)["table Calls"] == "remove"
    assert stack["Calls"] not in stack.client("dynamodb").list_tables()["TableNames"]


def test_a_table_is_updated_in_place_and_keeps_its_items(stack):
    dynamodb, name = stack.client("dynamodb"), stack["Orders"]
    stack.deploy({"Orders": table("id", "kind", Tags=[{"Key": "old", "Value": "1"}])})
    dynamodb.put_item(TableName=name, Item=ITEM)
    richer = table(
        "id",
        "day",
        BillingMode="PROVISIONED",
        ProvisionedThroughput={"ReadCapacityUnits": "3", "WriteCapacityUnits": 4},
        StreamSpecification={"StreamViewType": "KEYS_ONLY"},
        TimeToLiveSpecification={"AttributeName": "expires", "Enabled": "true"},
        Tags=[{"Key": "new", "Value": "2"}],
    )
    outputs = {"Arn": {"Value": arn("Orders")}, "Stream": {"Value": {"Fn::GetAtt": ["Orders", "StreamArn"]}}}
    summary = stack.yukue.json("deploy", stack.write({"Orders": richer}, Outputs=outputs), "--strict")
    now = described(stack)
    assert [it["IndexName"] for it in now["GlobalSecondaryIndexes"]] == ["by-day"]
    assert (now["ProvisionedThroughput"]["ReadCapacityUnits"], summary["outputs"]["Arn"]) == (3, table_arn(name))
    stream = stack.client("dynamodbstreams").describe_stream(StreamArn=summary["outputs"]["Stream"])
    assert stream["StreamDescription"]["StreamViewType"] == "KEYS_ONLY"
    assert dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"]["AttributeName"] == "expires"
    assert dynamodb.list_tags_of_resource(ResourceArn=table_arn(name))["Tags"] == [{"Key": "new", "Value": "2"}]
    assert stack.deploy({"Orders": richer}) == {}

    stack.deploy({"Orders": table()})
    assert not described(stack).get("GlobalSecondaryIndexes")
    assert dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"]["TimeToLiveStatus"] == "DISABLED"
    assert dynamodb.scan(TableName=name)["Items"] == [ITEM]


def test_new_keys_replace_only_a_table_that_is_empty(stack):
    stack.deploy({"Orders": table("first")})
    stack.deploy({"Orders": table("id")})
    stack.client("dynamodb").put_item(TableName=stack["Orders"], Item=ITEM)
    for changed in [{"Orders": table("other")}, {"Orders": table(TableName=stack["Renamed"])}, {"Jobs": queue()}]:
        assert f"table {stack['Orders']} holds 1 item." in stack.refusal(changed)
    wrong = table("other", AttributeDefinitions=keyed_by()["AttributeDefinitions"])
    assert "The key other is not in the AttributeDefinitions" in stack.refusal({"Orders": wrong}, DROP)
    assert stack.client("dynamodb").scan(TableName=stack["Orders"])["Items"] == [ITEM]
    assert "Give the new one another name" in stack.refusal({"Orders": table("other")}, DROP)
    stack.deploy({"Orders": table("other", TableName=stack["Renamed"])}, DROP)
    assert described(stack, "Renamed")["KeySchema"] == keyed_by("other")["KeySchema"]


def test_a_stack_does_not_take_over_a_table_that_was_made_by_hand(stack):
    stack.client("dynamodb").create_table(TableName=stack["Orders"], **keyed_by("own"))
    assert f"table {stack['Orders']}" in stack.refusal({"Orders": table()})
    assert described(stack)["KeySchema"] == keyed_by("own")["KeySchema"]


def test_a_global_table_is_one_table_in_its_stacks_region(stack):
    replicas = [{"Region": REGION}, {"Region": "eu-west-1"}]
    file = stack.write({"Orders": resource("DynamoDB::GlobalTable", **keyed_by(), Replicas=replicas)})
    [note] = stack.yukue.json("deploy", file)["left_out"]
    assert "replicas in other regions" in note["text"] and described(stack)["TableStatus"] == "ACTIVE"


def test_a_stream_is_resized_and_keeps_its_records(stack):
    kinesis, name = stack.client("kinesis"), stack["Clicks"]
    stack.deploy({"Clicks": resource("Kinesis::Stream", ShardCount=1)}, "--strict")
    kinesis.put_record(StreamName=name, Data=b"tea", PartitionKey="k")
    larger = resource("Kinesis::Stream", ShardCount=2, RetentionPeriodHours=48, Tags=[{"Key": "a", "Value": "b"}])
    assert stack.deploy({"Clicks": larger}) == {"stream Clicks": "update"}
    summary = kinesis.describe_stream_summary(StreamName=name)["StreamDescriptionSummary"]
    assert (summary["OpenShardCount"], summary["RetentionPeriodHours"]) == (2, 48)
    assert kinesis.list_tags_for_stream(StreamName=name)["Tags"] == [{"Key": "a", "Value": "b"}]
    assert "holds 1 record." in stack.yukue.error_output("destroy", stack.name)
    assert stack.destroy(DROP) == {"stream Clicks": "remove"}


def test_data_behind_empty_pages_is_found(start_server, stand_in, tmp_path):
    """AWS can give pages with nothing in them before the end of a scan and of a shard, which emulators never do."""
    made, old = {}, {"ApproximateArrivalTimestamp": 1e9}
    stream = {"StreamStatus": "ACTIVE", "OpenShardCount": 4, "RetentionPeriodHours": 48}
    stand_in.answers = {
        "CreateTable": lambda given: made.setdefault("Table", {**given, "TableStatus": "ACTIVE"}),
        "DescribeTable": lambda _: made if "Table" in made else MISSING,
        "Scan": lambda given: {"Count": 1} if "ExclusiveStartKey" in given else {"Count": 0, "LastEvaluatedKey": ITEM},
        "CreateStream": lambda _: made.setdefault("StreamDescriptionSummary", stream),
        "DescribeStreamSummary": lambda _: made if "StreamDescriptionSummary" in made else MISSING,
        "ListShards": lambda given: {"Shards": [{"ShardId": "s"}]} if "NextToken" in given else {"NextToken": "t"},
        "GetShardIterator": lambda _: {"ShardIterator": "0"},
        "GetRecords": lambda given: {
            "Records": [old] * ((page := int(given["ShardIterator"])) == 9),
            "NextShardIterator": str(page + 1),
            "MillisBehindLatest": max(9 - page, 0),
        },
    }
    server = start_server("--service", f"dynamodb={stand_in.url},kinesis={stand_in.url}")
    stack = Stack(server, tmp_path / "paged")
    both = {"Orders": table(), "Clicks": resource("Kinesis::Stream", RetentionPeriodHours=48)}
    stack.deploy(both)
    assert "holds 1 item." in stack.refusal({"Clicks": both["Clicks"]})
    assert "holds 1 record." in stack.refusal({"Orders": both["Orders"]})
    assert "older than its new retention" in stack.refusal({**both, "Clicks": resource("Kinesis::Stream")})


@pytest.mark.one_machine("it restarts its server with other flags")
def test_without_its_provider_a_table_is_left_out_or_else_kept(start_server, moto, tmp_path, unique):
    server = start_server()
    stack, usual = Stack(server, tmp_path / unique("s")), server.flags
    resources = {"Orders": table(), "Jobs": queue()}
    [note] = stack.yukue.json("deploy", stack.write(resources))["left_out"]
    assert "pass `--service dynamodb=http://127.0.0.1:5000` to `yukue serve`" in note["text"]

    server.flags = (*usual, "--service", f"dynamodb={moto}")
    server.crash_and_restart()
    assert stack.deploy(resources) == {"table Orders": "create"}
    server.flags = usual
    server.crash_and_restart()
    assert "--service dynamodb=" in stack.refusal(resources)
    assert "--service dynamodb=" in stack.yukue.error_output("destroy", stack.name)
    assert stack.queues() == {"Jobs"}
