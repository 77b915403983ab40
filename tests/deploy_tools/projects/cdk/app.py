"""Synthesizes one version of the app for each argument, into a folder of that name."""

import shutil
import sys
from pathlib import Path

import aws_cdk as cdk
from aws_cdk import aws_lambda as lambdas
from aws_cdk import aws_lambda_event_sources as sources
from aws_cdk import aws_logs as logs
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_s3_notifications as notifications
from aws_cdk import aws_secretsmanager as secrets
from aws_cdk import aws_sqs as sqs

for version in sys.argv[1:]:
    code = Path(shutil.copytree("worker", f"worker-{version}"), "app.py")
    code.write_text(code.read_text().replace("first", version))

    app = cdk.App(outdir=version, context={"aws:cdk:enable-asset-metadata": True, "aws:cdk:enable-path-metadata": True})
    stack = cdk.Stack(app, "shop")
    jobs, done = sqs.Queue(stack, "Jobs"), sqs.Queue(cdk.NestedStack(stack, "Results"), "Done")
    token = secrets.Secret(stack, "Token").secret_value.unsafe_unwrap()
    worker = lambdas.Function(
        stack,
        "Worker",
        runtime=lambdas.Runtime.PYTHON_3_13,
        handler="app.handler",
        code=lambdas.Code.from_asset(str(code.parent)),
        timeout=cdk.Duration.seconds(20),
        environment={"DONE": done.queue_url, "TOKEN": token},
        log_retention=logs.RetentionDays.ONE_WEEK,
    )
    worker.add_event_source(sources.SqsEventSource(jobs))
    done.grant_send_messages(worker)

    bucket = s3.Bucket(stack, "Files", auto_delete_objects=True, removal_policy=cdk.RemovalPolicy.DESTROY)
    bucket.add_object_created_notification(notifications.SqsDestination(uploads := sqs.Queue(stack, "Uploads")))
    if version == "failing":
        # Lambda finds only when the mapping is made that the role may not read this queue.
        worker.add_event_source_mapping("Reading", event_source_arn=uploads.queue_arn)

    outputs = {"JobsUrl": jobs.queue_url, "DoneUrl": done.queue_url, "UploadsUrl": uploads.queue_url}
    for name, value in {**outputs, "Bucket": bucket.bucket_name, "Function": worker.function_name}.items():
        cdk.CfnOutput(stack, f"{name}Output", key=name, value=value)
    app.synth()
