"""What the serverless transform makes of a function."""

import json
import zipfile

import pytest
from templates.helpers import QUEUE, att, changed, event, function, notes, ref, resource, role, sam

from harness.functions import archive

SENDER = """\
import os, boto3
def handler(event, context):
    try:
        sqs = boto3.client("sqs", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
        sqs.send_message(QueueUrl=event["to"], MessageBody="sent")
        return "allowed"
    except sqs.exceptions.ClientError:
        return "denied"
"""
FAILING = "def handler(event, context):\n    raise ValueError\n"


def variables(**them):
    return {"Environment": {"Variables": them}}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_globals_are_defaults_whose_maps_are_merged(stack):
    template = sam(
        Own=function(Timeout=9, **variables(BB="own", CC=3)),
        Plain=function(),
        Deaf={**function(), "IgnoreGlobals": "*"},
    )
    stack.deploy({**template, "Globals": {"Function": {"Timeout": 7, **variables(AA=True, BB="global")}}})
    own, plain, deaf = map(stack.configuration, ["Own", "Plain", "Deaf"])
    assert (own["Timeout"], own["Environment"]["Variables"]) == (9, {"AA": "true", "BB": "own", "CC": "3"})
    assert (plain["Timeout"], plain["Environment"]["Variables"]) == (7, {"AA": "true", "BB": "global"})
    assert deaf["Timeout"] == 3


@pytest.mark.parametrize(
    "permissions",
    [
        {"Properties": {"Policies": {"SQSSendMessagePolicy": {"QueueName": att("Ours", "QueueName")}}}},
        {"Connectors": {"Out": {"Properties": {"Destination": {"Id": "Ours"}, "Permissions": ["Write"]}}}},
    ],
    ids=["policy template", "connector"],
)
def test_a_function_may_send_to_the_queue_that_it_is_given_and_no_other(stack, permissions):
    sender = {**permissions, **function(InlineCode=SENDER, Timeout=30, **permissions.get("Properties", {}))}
    assert notes(stack.deploy(sam(Ours=QUEUE, Theirs=QUEUE, Send=sender))) == []
    assert [stack.invoke("Send", {"to": stack.queue(it).url}) for it in ("Ours", "Theirs")] == ["allowed", "denied"]


def test_a_connector_lets_a_topic_reach_a_queue_and_is_stored_for_a_table(stack):
    def connector(source, destination):
        ends = {"Source": {"Id": source}, "Destination": {"Id": destination}}
        return resource("Serverless::Connector", **ends, Permissions=["Write"])

    template = sam(
        {"Topic": ref("Topic")},
        Topic=resource("SNS::Topic", Subscription=[{"Protocol": "sqs", "Endpoint": att("Queue")}]),
        Queue=QUEUE,
        Table=resource("DynamoDB::Table"),
        Work=function(),
        Fan=connector("Topic", "Queue"),
        Store=connector("Work", "Table"),
    )
    summary = stack.deploy(template)
    stack.client("sns").publish(TopicArn=summary["outputs"]["Topic"], Message="news")
    assert stack.queue("Queue").take_json()["Message"] == "news"
    assert [note["about"] for note in summary["left_out"]] == ["Table"] and "StorePolicy" in changed(summary)


def test_a_failed_call_reaches_the_dead_letter_queue_and_the_destination_that_sam_supplies(stack):
    failing = function(
        InlineCode=FAILING,
        DeadLetterQueue={"Type": "SQS", "TargetArn": att("Dead")},
        EventInvokeConfig={"MaximumRetryAttempts": 0, "DestinationConfig": {"OnFailure": {"Type": "SQS"}}},
    )
    outputs = stack.deploy(sam({"Failures": ref("Fail.DestinationQueue")}, Dead=QUEUE, Fail=failing))["outputs"]
    stack.invoke("Fail", {"n": 1}, InvocationType="Event")
    assert stack.queue("Dead").take_json() == {"n": 1}
    assert stack.queue_at(outputs["Failures"]).take_json()["requestPayload"] == {"n": 1}


def test_a_topics_event_reaches_the_alias_with_the_permissions_that_sam_gives(stack):
    listener = function(
        AutoPublishAlias="live",
        Events={"News": event("SNS", Topic=ref("Topic"))},
        EventInvokeConfig={"DestinationConfig": {"OnSuccess": {"Type": "SQS", "Destination": att("Heard")}}},
    )
    template = sam({"Topic": ref("Topic")}, Topic=resource("SNS::Topic"), Heard=QUEUE, Listen=listener)
    stack.client("sns").publish(TopicArn=stack.deploy(template)["outputs"]["Topic"], Message="news")
    heard = stack.queue("Heard").take_json()
    assert heard["requestPayload"]["Records"][0]["Sns"]["Message"] == "news"
    assert heard["responseContext"]["executedVersion"] == "1"


def test_the_settings_of_a_queues_event_are_those_of_its_mapping(stack):
    settings = {
        "BatchSize": 50,
        "MaximumBatchingWindowInSeconds": 2,
        "FunctionResponseTypes": ["ReportBatchItemFailures"],
        "FilterCriteria": {"Filters": [{"Pattern": json.dumps({"body": {"kind": ["a"]}})}]},
        "ScalingConfig": {"MaximumConcurrency": 4},
    }
    events = {"In": event("SQS", Queue=att("Queue"), Enabled=False, **settings)}
    uuid = stack.deploy(sam({"Id": ref("WorkIn")}, Queue=QUEUE, Work=function(Events=events)))["outputs"]["Id"]
    mapping = stack.client("lambda").get_event_source_mapping(UUID=uuid)
    assert {name: mapping[name] for name in [*settings, "State"]} == {**settings, "State": "Disabled"}


def test_a_function_with_a_role_gets_none_unless_a_condition_takes_that_away(stack):
    maybe = {"Fn::If": ["Never", att("Given"), ref("AWS::NoValue")]}
    template = sam(Given=role(), Has=function(Role=att("Given")), Lacks=function(Role=maybe))
    plan = stack.plan({**template, "Conditions": {"Never": {"Fn::Equals": [1, 2]}}})
    assert changed(plan) == {"Given", "Has", "Lacks", "LacksRole"}


def test_names_that_sam_leaves_free_can_be_used(stack):
    upload = event("S3", Bucket=ref("AppBucket"), Events="s3:ObjectCreated:*")
    events = {"Api": event("Api", Path="/", Method="get"), "Bucket": upload}
    app = function(AutoPublishAlias=ref("AppVersion"), Events=events)
    outputs = {"Number": att("App.Version", "Version"), "Stage": ref("AppApiProdStage"), "Alias": ref("AppAliasblue")}
    template = sam(
        outputs, App=app, AppApi=resource("Serverless::Api", StageName="Prod"), AppBucket=resource("S3::Bucket")
    )
    plan = stack.plan({**template, "Parameters": {"AppVersion": {"Type": "String", "Default": "blue"}}})
    assert plan["outputs"]["Number"] == "1" and plan["outputs"]["Alias"].endswith("-App:blue")


def test_code_can_be_a_zip_or_an_object_in_a_bucket(stack, tmp_path):
    (tmp_path / "code.zip").write_bytes(archive({"index.py": "def handler(event, context):\n    return 'zipped'"}))
    bucket = stack.deploy(sam({"Name": ref("Code")}, Code=resource("S3::Bucket")))["outputs"]["Name"]
    stack.client("s3").put_object(Bucket=bucket, Key="a/b.zip", Body=(tmp_path / "code.zip").read_bytes())
    places = {"Local": "code.zip", "Uri": f"s3://{bucket}/a/b.zip", "Parts": {"Bucket": bucket, "Key": "a/b.zip"}}
    functions = {name: function(InlineCode=None, CodeUri=place) for name, place in places.items()}
    stack.deploy(sam(Code=resource("S3::Bucket"), **functions))
    assert [stack.invoke(name) for name in places] == ["zipped"] * 3


def test_a_function_imports_from_its_local_layers_of_which_the_later_counts(stack, tmp_path):
    files = {
        "code/index.js": "exports.handler = async () => ['own', 'both', 'first'].map((name) => require(name));",
        "code/node_modules/own.js": "module.exports = 'function';",
        "first/nodejs/node_modules/first.js": "module.exports = 'first';",
        "first/nodejs/node_modules/both.js": "module.exports = 'first';",
        "second/nodejs/node_modules/both.js": "module.exports = 'second';",
        "second/nodejs/node_modules/own.js": "module.exports = 'second';",
    }
    write(tmp_path, files)
    layers = [ref("First"), "arn:aws:lambda:us-east-1:123456789012:layer:other:7", ref("Second")]
    template = sam(
        First=resource("Serverless::LayerVersion", ContentUri="first"),
        Second=resource("Lambda::LayerVersion", Content="second"),
        Work=function(Runtime="nodejs22.x", InlineCode=None, CodeUri="code", Layers=layers, Timeout=30),
    )
    [note] = notes(stack.deploy(template))
    assert note.startswith(f"Work: The layer {layers[1]} is not here, and is left out.") and "--layer" in note
    assert stack.invoke("Work") == ["function", "second", "first"]


@pytest.mark.parametrize("name", ["./python/rates.py", "python\\rates.py"], ids=["from tar", "from PowerShell"])
@pytest.mark.parametrize("padding", [0, 70_000])
def test_a_layers_zip_is_read_however_it_is_written(stack, tmp_path, name, padding):
    entry = zipfile.ZipInfo(name)
    entry.create_system = 0
    with zipfile.ZipFile(tmp_path / "layer.zip", "w") as layer:
        layer.writestr(entry, "RATE = 2")
    with (tmp_path / "layer.zip").open("ab") as file:
        file.write(bytes(padding))
    write(tmp_path, {"code/index.py": "import rates\nhandler = lambda *_: rates.RATE"})
    work = function(InlineCode=None, CodeUri="code", Layers=[ref("Layer")])
    stack.deploy(sam(Work=work, Layer=resource("Serverless::LayerVersion", ContentUri="layer.zip")))
    assert stack.invoke("Work") == 2


def test_a_changed_layer_gets_a_new_version_and_an_unchanged_one_keeps_its_own(stack, tmp_path):
    work = function(InlineCode="import rates\nhandler = lambda *_: rates.RATE", Layers=[ref("Layer")])
    template = sam({"Arn": ref("Layer")}, Work=work, Layer=resource("Serverless::LayerVersion", ContentUri="layer"))
    for rate, version in [(2, 1), (2, 1), (3, 2)]:
        write(tmp_path, {"layer/python/rates.py": f"RATE = {rate}"})
        assert stack.deploy(template)["outputs"]["Arn"].endswith(f":layer:{stack.named('Layer')}:{version}")
        assert stack.invoke("Work") == rate
    listed = stack.client("lambda").list_layer_versions(LayerName=stack.named("Layer"))["LayerVersions"]
    assert [it["Version"] for it in listed] == [2]


def test_a_deploy_says_at_once_what_would_fail_on_the_first_message(stack, tmp_path):
    write(tmp_path, {"typed/index.ts": "export const handler = async (event: unknown) => event;"})
    template = sam(
        Fine=function(),
        Missing=function(InlineCode="import not_bundled"),
        Broken=function(InlineCode="def handler(:"),
        Typed=function(Runtime="nodejs22.x", InlineCode=None, CodeUri="typed"),
        Future=function(Runtime="python3.99"),
    )
    findings = stack.deploy(template)["findings"]

    def fixes(name, severity):
        about_it = [it for it in findings if stack.named(name) in it["problem"] and it["severity"] == severity]
        return " ".join(it["fix"] for it in about_it)

    assert fixes("Fine", "serious") == ""
    assert "pip install not_bundled" in fixes("Missing", "serious")
    assert "Correct that line" in fixes("Broken", "serious")
    assert "TypeScript that has not been built" in fixes("Typed", "serious")
    assert "uv python install 3.99" in fixes("Future", "warning")
    assert "not_bundled" in stack.yukue(*stack.command(template))
