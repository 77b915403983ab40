"""Whole projects, as they would be deployed to AWS, run their queue part on a closed server."""

import json
import subprocess
import sys

from templates.helpers import SAMPLES, allowing, arn, att, changed, notes, ref, resource, role

from harness import clean_environment
from harness.functions import PYTHON, archive


def test_a_sam_application_ships_an_order_and_sets_a_poison_one_aside(stack):
    summary = stack.deploy(SAMPLES / "shop", "-p", "Attempts=1")
    assert summary["outputs"]["Worker"] == arn("lambda", f"function:{stack.named('Worker')}:live")
    left_out = {note["about"] for note in summary["left_out"]}
    assert {"Orders", "Key", "Ledger"} <= left_out and "FrontApi" not in left_out
    assert not [note for note in notes(summary) if "Layer" in note]

    stack.invoke("Worker", {"Records": []}, Qualifier="live")
    assert stack.invoke("Front", {"id": "a", "amount": 10}) == {"statusCode": 202}
    assert stack.queue("Shipped").take_json() == {"total": 15}
    stack.invoke("Front", {"amount": 7})
    assert stack.queue("Dead").take_json() == {"amount": 7}
    assert stack.plan(SAMPLES / "shop")["changes"] == []


def test_what_sam_generates_has_the_logical_ids_that_sam_gives_it(stack):
    ids = {name for name in changed(stack.plan(SAMPLES / "shop")) if name.startswith("Report")}
    assert ids == {
        *["Report", "ReportRole", "Report.Version", "ReportAliaslive"],
        *["ReportEventInvokeConfig", "ReportEventInvokeConfigOnSuccessTopic"],
        *["ReportNightly", "ReportNightlyPermission", "ReportNightlyQueue", "ReportNightlyQueuePolicy"],
        *["ReportWeekly", "ReportWeeklyRole", "ReportNotice", "ReportNoticePermission"],
        *["ReportBuffered", "ReportBufferedQueue", "ReportBufferedQueuePolicy", "ReportBufferedEventSourceMapping"],
        *["ReportUploadPermission", "ReportBus", "ReportBusPermission"],
    }


def test_plain_cloudformation_in_json_runs_its_fifo_pipeline(stack):
    outputs = stack.deploy(SAMPLES / "plain.json")["outputs"]
    stack.queue_at(outputs["Payments"]).send("first")
    assert [message["Body"] for message in stack.queue("Paid").take(1)] == ["first"]
    assert outputs["Partner"] == "012345678901 in Zürich"


def test_real_cdk_output_runs_its_pipeline_and_sets_a_poison_message_aside(stack, yukue, tmp_path):
    # Unpacking the library takes longer than all the rest, so that is kept beside it.
    quiet = clean_environment(CDK_DISABLE_CLI_TELEMETRY="true", JSII_RUNTIME_PACKAGE_CACHE_ROOT=f"{sys.prefix}/jsii")
    synth = [sys.executable, "app.py", stack.name, tmp_path / "cdk.out"]
    subprocess.run(synth, cwd=SAMPLES / "cdk", env=quiet, check=True, timeout=110)
    assert "short_visibility_timeout" in yukue("doctor", "cdk.out", "--json")

    base, app = map(json.loads, yukue("deploy", "cdk.out", "--json", "-p", "Attempts=2").splitlines())
    assert (base["stack"], app["stack"]) == (f"{stack.name}-base", f"{stack.name}-app")
    assert any("It demands TLS" in note for note in notes(app))
    for body in ("17", "poison"):
        stack.client("sns").publish(TopicArn=app["outputs"]["Topic"], Message=body)
    assert stack.queue_at(base["outputs"]["DoneUrl"]).take(1)[0]["Body"] == "order 17"
    assert stack.queue_at(base["outputs"]["DeadUrl"]).take(1, 40)[0]["Body"] == "poison"

    for one in (["cdk.out", "--stack", app["stack"]], ["cdk.out/App.template.json"]):
        assert (plan := yukue.json("deploy", *one, "--dry-run"))["stack"] == app["stack"] and plan["changes"] == []
    assert f"It has: {base['stack']}, {app['stack']}" in yukue.error_output("deploy", "cdk.out", "--stack", "other")
    for summary in (app, base):
        yukue("destroy", summary["stack"], "--drop-messages")


def test_what_the_serverless_framework_packages_finds_its_zip(stack, yukue, tmp_path):
    folder = tmp_path / stack.name / ".serverless"
    folder.mkdir(parents=True)
    (folder / "jobs.zip").write_bytes(archive({"jobs.py": "def run(event, context):\n    return 'packaged'"}))
    bucket = ref("ServerlessDeploymentBucket")
    permissions = allowing(
        ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"], Resource=[att("Jobs")]
    )
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": att("ServerlessDeploymentBucket")}
    only_tls = {"Statement": [{**denial, "Condition": {"Bool": {"aws:SecureTransport": False}}}]}
    resources = {
        "ServerlessDeploymentBucket": resource("S3::Bucket"),
        "ServerlessDeploymentBucketPolicy": resource("S3::BucketPolicy", Bucket=bucket, PolicyDocument=only_tls),
        "RunLogGroup": resource("Logs::LogGroup", LogGroupName=f"/aws/lambda/{stack.named('run')}"),
        "IamRoleLambdaExecution": role(Path="/", Policies=[{"PolicyName": "jobs-dev", "PolicyDocument": permissions}]),
        "RunLambdaFunction": resource(
            "Lambda::Function",
            FunctionName=stack.named("run"),
            Code={"S3Bucket": bucket, "S3Key": "serverless/jobs/dev/1700000000000-2023-11-14T22:13:20.000Z/jobs.zip"},
            Handler="jobs.run",
            Runtime=PYTHON,
            Role=att("IamRoleLambdaExecution"),
        ),
        "RunLambdaVersionAbc": {
            **resource("Lambda::Version", FunctionName=ref("RunLambdaFunction"), CodeSha256="abc="),
            "DeletionPolicy": "Retain",
        },
        "RunEventSourceMappingSQSJobs": resource(
            "Lambda::EventSourceMapping", EventSourceArn=att("Jobs"), FunctionName=att("RunLambdaFunction")
        ),
        "Jobs": resource("SQS::Queue"),
    }
    (folder / "cloudformation-template-update-stack.json").write_text(json.dumps({"Resources": resources}))
    assert yukue.json("deploy", folder)["stack"] == stack.name
    stack.is_deployed = True
    assert stack.invoke("run") == "packaged"
    stack.queue("Jobs").send("job")
    stack.queue("Jobs").drains()
