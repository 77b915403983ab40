"""The calls of a service that yukue lacks are authorized, signed again and passed to its provider."""

import subprocess

import pytest
from access.helpers import Account, allow, denied, deny
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from external.helpers import ITEM, keyed_by, table_arn

from harness import BINARY, KEY_ID, REGION, SECRET, clean_environment
from harness.functions import ACCOUNT, Cloud, refused

KEY = {"id": ITEM["id"]}
JSON = {"Content-Type": "application/x-amz-json-1.0"}


@pytest.fixture
def tables(server, unique):
    """Two tables, each with an item and a stream."""
    names, dynamodb = [unique("mine"), unique("other")], server.client("dynamodb")
    for name in names:
        stream = {"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"}
        dynamodb.create_table(TableName=name, **keyed_by("id", "kind"), StreamSpecification=stream)
        dynamodb.put_item(TableName=name, Item=ITEM)
    return names


def test_clients_see_our_account_in_arns_and_their_items_as_they_are(server, tables):
    dynamodb, name = server.client("dynamodb"), tables[0]
    described = dynamodb.describe_table(TableName=name)["Table"]
    assert described["TableArn"] == table_arn(name)
    assert described["LatestStreamArn"] == table_arn(name) + "/stream/latest"
    batch = dynamodb.batch_get_item(RequestItems={table_arn(name): {"Keys": [KEY]}})
    assert batch["Responses"] == {table_arn(name): [ITEM]}
    assert [it["Address"] for it in dynamodb.describe_endpoints()["Endpoints"]] == [f"127.0.0.1:{server.port}"]
    dynamodb.tag_resource(ResourceArn=table_arn(name), Tags=[{"Key": "a", "Value": "b"}])
    assert dynamodb.list_tags_of_resource(ResourceArn=table_arn(name))["Tags"] == [{"Key": "a", "Value": "b"}]
    assert dynamodb.get_item(TableName=name, Key=KEY)["Item"] == ITEM
    with refused(400, "ConditionalCheckFailedException"):
        dynamodb.put_item(TableName=name, Item=ITEM, ConditionExpression="attribute_not_exists(id)")
    with refused(400, "ValidationException"):
        dynamodb.list_tags_of_resource(ResourceArn=table_arn(name).replace(ACCOUNT, "123456789012"))


def test_a_policy_holds_for_each_table_that_a_call_names(cloud, tables):
    mine, other = tables
    dynamodb = Account(cloud).user(allow("dynamodb:*", table_arn(mine)), deny("dynamodb:DeleteItem")).client("dynamodb")

    def put(name):
        return {"Put": {"TableName": name, "Item": ITEM}}

    dynamodb.transact_write_items(TransactItems=[put(mine)])
    assert dynamodb.batch_get_item(RequestItems={mine: {"Keys": [KEY]}})["Responses"] == {mine: [ITEM]}
    deletion = {"Delete": {"TableName": mine, "Key": KEY}}
    for action, call in [
        ("GetItem", lambda: dynamodb.get_item(TableName=other, Key=KEY)),
        ("GetItem", lambda: dynamodb.get_item(TableName=table_arn(other), Key=KEY)),
        ("BatchGetItem", lambda: dynamodb.batch_get_item(RequestItems={it: {"Keys": [KEY]} for it in tables})),
        ("PutItem", lambda: dynamodb.transact_write_items(TransactItems=[put(mine), put(other)])),
        ("DeleteItem", lambda: dynamodb.transact_write_items(TransactItems=[deletion])),
        ("Scan", lambda: dynamodb.scan(TableName=mine, IndexName="by-kind")),
        ("PartiQLSelect", lambda: dynamodb.execute_statement(Statement=f'SELECT * FROM "{other}"')),
        ("ListTables", dynamodb.list_tables),
    ]:
        with denied(f"dynamodb:{action}"):
            call()


def test_neither_an_empty_index_nor_tags_at_creation_pass_a_deny(server, cloud, tables, unique):
    user = Account(cloud).user(allow("dynamodb:*"), deny("dynamodb:*", table_arn(tables[0])), deny("dynamodb:Tag*"))
    dynamodb = server.client("dynamodb", key=(user.id, user.secret), parameter_validation=False)
    with denied("dynamodb:Scan"):
        dynamodb.scan(TableName=tables[0], IndexName="")
    with denied("dynamodb:TagResource"):
        dynamodb.create_table(TableName=unique(), **keyed_by(), Tags=[{"Key": "a", "Value": "b"}])


def test_a_statement_whose_table_is_not_read_meets_every_deny_of_its_action(cloud, tables):
    mine, other = tables
    user = Account(cloud).user(allow("dynamodb:*"), deny("dynamodb:PartiQLDelete", table_arn(other)))
    assert user.client("dynamodb").execute_statement(Statement=f'SELECT * FROM "{mine}"')["Items"] == [ITEM]
    with denied("dynamodb:PartiQLDelete"):
        user.client("dynamodb").execute_statement(Statement=f"delete FROM \"{other}\" WHERE id = 'a'")


def test_records_are_read_only_by_who_may_read_their_stream(server, cloud, unique):
    kinesis, iterators = server.client("kinesis"), {}
    arns = [f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/{unique(it)}" for it in ("mine", "other")]
    for arn in arns:
        name = arn.rpartition("/")[2]
        kinesis.create_stream(StreamName=name, ShardCount=1)
        shard = kinesis.put_record(StreamARN=arn, Data=b"tea", PartitionKey="k")["ShardId"]
        start = {"ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"}
        iterators[arn] = kinesis.get_shard_iterator(StreamName=name, **start)["ShardIterator"]
    mine, other = iterators.values()
    reader = Account(cloud).user(allow("kinesis:GetRecords", arns[0])).client("kinesis")
    page = reader.get_records(ShardIterator=mine)
    assert [it["Data"] for it in page["Records"]] == [b"tea"]
    assert reader.get_records(ShardIterator=page["NextShardIterator"])["Records"] == []
    bare = other.split("|", 2)[2]
    for iterator in [other, bare, "|".join([*mine.split("|")[:2], bare])]:
        with denied("kinesis:GetRecords"):
            reader.get_records(ShardIterator=iterator, StreamARN=arns[0])


def test_a_tables_stream_is_one_resource_under_both_of_its_arns(cloud, tables):
    latest = table_arn(tables[0]) + "/stream/latest"
    streams = Account(cloud).user(allow("dynamodb:*", latest)).client("dynamodbstreams")
    described = streams.describe_stream(StreamArn=latest)["StreamDescription"]
    arn, [shard] = described["StreamArn"], described["Shards"]
    kept_out = Account(cloud).user(allow("dynamodb:*"), deny("dynamodb:*", latest)).client("dynamodbstreams")
    with denied("dynamodb:DescribeStream"):
        kept_out.describe_stream(StreamArn=arn)
    start = streams.get_shard_iterator(StreamArn=arn, ShardId=shard["ShardId"], ShardIteratorType="TRIM_HORIZON")
    [record] = streams.get_records(ShardIterator=start["ShardIterator"])["Records"]
    assert record["dynamodb"]["NewImage"] == ITEM


def test_the_provider_gets_its_own_key_which_no_handler_sees(start_server, stand_in, tmp_path, unique):
    keys = {"YUKUE_ACCESS_KEY_ID": KEY_ID, "YUKUE_SECRET_ACCESS_KEY": SECRET}
    keys.update(YUKUE_DYNAMODB_ACCESS_KEY_ID="theirs", YUKUE_DYNAMODB_SECRET_ACCESS_KEY="hush-hush")
    server = start_server("--dev", "--service", f"dynamodb={stand_in.url}", environment=keys)
    headers = {**JSON, "X-Amz-Target": "DynamoDB_20120810.Scan", "Cookie": "c=d"}
    status, replied, _ = server.request("POST", "/", b'{"TableName": "a", "TableName": "b"}', headers, service=None)
    [seen] = stand_in.requests
    assert (status, seen.body, seen.headers["Cookie"], replied.get("Set-Cookie")) == (
        200,
        b'{"TableName":"b"}',
        None,
        None,
    )

    signed = seen.headers["Authorization"].split("SignedHeaders=")[1].split(",")[0].split(";")
    request = AWSRequest("POST", f"{stand_in.url}/", {name: seen.headers[name] for name in signed}, seen.body)
    request.context["timestamp"] = seen.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("theirs", "hush-hush"), "dynamodb", REGION)
    signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    assert "Credential=theirs/" in seen.headers["Authorization"] and seen.headers["Authorization"].endswith(signature)

    function = Cloud(server, tmp_path, unique).function("return dict(os.environ)")
    assert "hush-hush" not in function.success({}).payload.decode() + server.output


def test_any_other_service_needs_its_actions_on_all_resources(start_server, stand_in, tmp_path, unique):
    server = start_server("--service", f"states={stand_in.url},schemas={stand_in.url}")
    account, machine = Account(Cloud(server, tmp_path, unique)), f"arn:aws:states:{REGION}:{ACCOUNT}:stateMachine:m"
    stand_in.answers["StartExecution"] = lambda given: {"executionArn": given["stateMachineArn"] + ":1"}
    starter = account.user(allow("states:Start*")).client("stepfunctions")
    started = starter.start_execution(stateMachineArn=machine, input='"?a=1&Action=go"')
    assert started["executionArn"] == machine + ":1"
    with denied("states:StartExecution"):
        account.user(allow("states:*", machine)).client("stepfunctions").start_execution(stateMachineArn=machine)
    account.user(allow("schemas:*")).client("schemas").list_registries(Limit=3)
    with denied("schemas:*"):
        account.user(allow("schemas:*"), deny("schemas:DeleteRegistry")).client("schemas").list_registries()
    assert [it.path for it in stand_in.requests] == ["/", "/v1/registries?limit=3"]


@pytest.mark.parametrize(
    ("service", "path", "target"),
    [("kinesis", "/", "DynamoDB_20120810.DeleteTable"), ("dynamodb", "/reset", "DynamoDB_20120810.ListTables")],
)
def test_a_call_reaches_only_the_service_that_it_is_signed_for(server, service, path, target):
    status, _, body = server.request("POST", path, b"{}", {**JSON, "X-Amz-Target": target}, service)
    assert status == 400 and f"no call of {service}" in body.decode()


def test_a_provider_that_is_missing_down_or_ourselves_is_named(start_server):
    first = start_server("--dev")
    with refused(400) as caught:
        first.client("dynamodb").list_tables()
    assert "`moto_server -p 5000`, and pass `--service dynamodb=http://127.0.0.1:5000`" in str(caught.value)
    first.stop()
    first.flags += ("--service", f"dynamodb={first.url}", "--service", "kinesis=http://127.0.0.1:1")
    first.start()
    with refused(400) as caught:
        first.client("dynamodb").list_tables()
    assert "is a yukue server" in str(caught.value)
    with refused(500) as caught:
        first.client("kinesis").list_streams()
    assert "The server for kinesis at http://127.0.0.1:1/ does not answer" in str(caught.value)


@pytest.mark.parametrize(
    ("flag", "why"),
    [
        ("dynamodb", "takes NAME=URL"),
        ("DynamoDB=http://127.0.0.1:1", "such as dynamodb"),
        ("sqs=http://127.0.0.1:1", "provides sqs itself"),
        ("dynamodb=127.0.0.1:1", "only a scheme, a host and a port"),
        ("dynamodb=http://a:b@127.0.0.1:1", "only a scheme, a host and a port"),
        ("kms=http://127.0.0.1:1,kms=http://127.0.0.1:2", "twice"),
    ],
)
def test_a_wrong_flag_is_refused_before_anything_is_stored(tmp_path, flag, why):
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--service", flag]
    done = subprocess.run(command, cwd=tmp_path, env=clean_environment(), capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and why in done.stderr and not list(tmp_path.iterdir())
