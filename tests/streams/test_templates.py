"""SAM's events for streams, and pipes from them."""

import json

import pytest
from delivery.helpers import about
from external.helpers import table
from stacks.helpers import DROP, Stack, arn, function, queue, ref, resource, role
from streams.helpers import kept_texts

from harness import eventually

POWERTOOLS = """
import os, uuid, boto3
from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.idempotency import DynamoDBPersistenceLayer, idempotent_function

@idempotent_function(data_keyword_argument="order", persistence_store=DynamoDBPersistenceLayer(os.environ["CALLS"]))
def store(order):
    item = {"id": {"S": str(uuid.uuid4())}, "price": {"N": str(order["price"])}}
    boto3.client("dynamodb").put_item(TableName=os.environ["ORDERS"], Item=item)

def announce(record):
    share = 100 / record.dynamodb.new_image["price"]
    boto3.client("sqs").send_message(QueueUrl=os.environ["SHARES"], MessageBody=str(share))

def on_click(event, context):
    handle = lambda record: store(order=record.kinesis.data_as_json())
    return process_partial_response(event, handle, BatchProcessor(EventType.KinesisDataStreams), context)

def on_change(event, context):
    return process_partial_response(event, announce, BatchProcessor(EventType.DynamoDBStreams), context)
"""
TABLE_STREAM = {"Fn::GetAtt": ["Orders", "StreamArn"]}
WITH_STREAM = table(StreamSpecification={"StreamViewType": "NEW_IMAGE"})
CLICKS = resource("Kinesis::Stream", ShardCount=1)


@pytest.fixture
def stack(app, tmp_path, unique):
    return Stack(app.server, tmp_path / unique("s"))


def reading(kind, stream, **properties):
    return {"In": {"Type": kind, "Properties": {"Stream": stream, "StartingPosition": "TRIM_HORIZON", **properties}}}


def test_powertools_idempotency_and_both_batch_processors_run_unmodified_from_one_template(app, stack):
    stack.save("code/app.py", POWERTOOLS)
    failures = {
        "FunctionResponseTypes": ["ReportBatchItemFailures"],
        "BisectBatchOnFunctionError": True,
        "MaximumRetryAttempts": 0,
        "DestinationConfig": {"OnFailure": {"Type": "SQS", "Destination": arn("Failures")}},
    }
    writes = [{"DynamoDBCrudPolicy": {"TableName": ref(name)}} for name in ("Calls", "Orders")]
    sends = [{"SQSSendMessagePolicy": {"QueueName": {"Fn::GetAtt": ["Shares", "QueueName"]}}}]
    resources = {
        "Clicks": CLICKS,
        "Orders": WITH_STREAM,
        "Calls": resource("Serverless::SimpleTable"),
        "Shares": queue(),
        "Failures": queue(),
        "Store": function(
            Handler="app.on_click", Policies=writes, Events=reading("Kinesis", arn("Clicks"), **failures)
        ),
        "Announce": function(
            Handler="app.on_change", Policies=sends, Events=reading("DynamoDB", TABLE_STREAM, **failures)
        ),
    }
    variables = {name.upper(): ref(name) for name in ("Calls", "Orders", "Shares")}
    stack.deploy(resources, "--strict", Globals={"Function": {"Environment": {"Variables": variables}}})
    for order in [{"price": 4}, {"price": 4}, {"item": "tea"}, {"price": 5}, {"price": 0}]:
        stack.client("kinesis").put_record(StreamName=stack["Clicks"], Data=json.dumps(order), PartitionKey="k")

    assert [message["Body"] for message in stack.queue("Shares").take(2, 90)] == ["25", "20"]
    reports = [json.loads(message["Body"]) for message in stack.queue("Failures").take(2)]
    assert sorted(name for it in reports for name in it if "Info" in name) == ["DDBStreamBatchInfo", "KinesisBatchInfo"]
    kept = {about(it)["error"].split(":")[0]: it for it in app.kept(2)}
    assert set(kept) == {"KeyError", "DivisionByZero"} and kept_texts([kept["KeyError"]]) == ['{"item": "tea"}']
    stack.destroy(DROP)
    assert stack.client("lambda").list_event_source_mappings()["EventSourceMappings"] == []


def test_a_deploy_changes_a_mapping_and_its_function_in_place_and_keeps_its_checkpoint(app, stack):
    stack.save("code/app.py", "def handler(event, context): raise ValueError")
    bucket = {"OnFailure": {"Type": "S3", "Destination": arn("Failures")}}

    def deploy(alias=None, **properties):
        events = reading("Kinesis", arn("Clicks"), MaximumRetryAttempts=0, **properties)
        stack.deploy(
            {"Clicks": CLICKS, "Failures": resource("S3::Bucket"), "Work": function(Events=events, **(alias or {}))},
            "--strict",
        )
        [mapping] = stack.client("lambda").list_event_source_mappings()["EventSourceMappings"]
        return mapping

    first = deploy(BatchSize=7, ParallelizationFactor=2, DestinationConfig=bucket)
    name = first["DestinationConfig"]["OnFailure"]["Destination"].rpartition(":")[2]
    stack.client("kinesis").put_record(StreamName=stack["Clicks"], Data="a", PartitionKey="k")
    eventually(lambda: stack.client("s3").list_objects_v2(Bucket=name).get("Contents"))
    second = deploy({"AutoPublishAlias": "live"})
    assert second["FunctionArn"].endswith(":live")
    assert (second["UUID"], second["BatchSize"], second["ParallelizationFactor"]) == (first["UUID"], 100, 1)
    stack.client("kinesis").put_record(StreamName=stack["Clicks"], Data="b", PartitionKey="k")
    assert kept_texts(app.kept(2)) == ["a", "b"]


def test_a_wrong_mapping_is_refused_before_anything_is_made(stack):
    events = reading("DynamoDB", TABLE_STREAM, StartingPosition="AT_TIMESTAMP")
    assert "has no AT_TIMESTAMP" in stack.refusal({"Orders": WITH_STREAM, "Work": function(Events=events)})
    events = reading("DynamoDB", TABLE_STREAM, DestinationConfig={"OnFailure": {"Type": "SQS"}})
    assert "needs a Destination" in stack.refusal({"Orders": WITH_STREAM, "Work": function(Events=events)})
    assert stack["Orders"] not in stack.client("dynamodb").list_tables()["TableNames"]


def test_a_pipe_takes_a_tables_changes_to_a_queue_and_its_source_can_change(stack):
    trust = {
        "Statement": [{"Effect": "Allow", "Principal": {"Service": "pipes.amazonaws.com"}, "Action": "sts:AssumeRole"}]
    }
    may = role(AssumeRolePolicyDocument=trust, ManagedPolicyArns=["arn:aws:iam::aws:policy/AdministratorAccess"])

    def deploy(source, kind):
        parameters = {kind: {"StartingPosition": "LATEST", "BatchSize": "1"}}
        pipe = resource(
            "Pipes::Pipe", Source=source, SourceParameters=parameters, Target=arn("Out"), RoleArn=arn("Role")
        )
        stack.deploy({"Orders": WITH_STREAM, "Clicks": CLICKS, "Out": queue(), "Role": may, "Pipe": pipe}, "--strict")

    deploy(TABLE_STREAM, "DynamoDBStreamParameters")
    stack.client("dynamodb").put_item(TableName=stack["Orders"], Item={"id": {"S": "a"}})
    assert stack.queue("Out").take_json()["dynamodb"]["NewImage"] == {"id": {"S": "a"}}
    deploy(arn("Clicks"), "KinesisStreamParameters")
    stack.client("kinesis").put_record(StreamName=stack["Clicks"], Data="b", PartitionKey="k")
    assert stack.queue("Out").take_json()["data"] == "Yg=="
