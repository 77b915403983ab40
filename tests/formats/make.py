"""Writes the archive of this format version, which every later version must open. Never write a released one again.

    PYTHONPATH=tests:scripts .venv/bin/python tests/formats/make.py

The server's clock says 2100. Whoever opens the archive has an earlier one, so no time passes for its timeouts.
"""

import json
import signal
import subprocess
import tarfile
import tempfile
from pathlib import Path

from sqs.helpers import Queue
from streams.stand_in import KINESIS, Provider

import postgres
from harness import BINARY, Server, eventually
from harness.functions import ROLE, archive, function_arn, policy, queue_arn, trusting
from harness.server import under_faketime
from harness.webhook import Webhook

HANDLER = "def handler(event, context):\n    print('logged', event)\n    return event\n"
THROWER = "def handler(event, context):\n    return event['price']\n"
TEMPLATE = """Resources:
  Q: {Type: AWS::SQS::Queue, Properties: {QueueName: stacked}}
  P: {Type: AWS::SSM::Parameter, Properties: {Type: String, Value: stacked}}
  S: {Type: AWS::SecretsManager::Secret, Properties: {GenerateSecretString: {PasswordLength: 9}}}
"""


def fill_buses(server, queue):
    events, on_bus = server.client("events"), {"EventBusName": "shop"}
    events.create_event_bus(Name="shop")
    events.put_permission(**on_bus, StatementId="partner", Action="events:PutEvents", Principal="111122223333")
    events.put_rule(**on_bus, Name="orders", EventPattern='{"source": ["shop"]}')
    transformer = {"InputPathsMap": {"n": "$.detail.n"}, "InputTemplate": "order <n>"}
    events.put_targets(
        **on_bus, Rule="orders", Targets=[{"Id": "t", "Arn": queue.arn, "InputTransformer": transformer}]
    )
    basic = {"BasicAuthParameters": {"Username": "me", "Password": "secret"}}
    arn = events.create_connection(Name="c", AuthorizationType="BASIC", AuthParameters=basic)["ConnectionArn"]
    events.create_api_destination(Name="a", ConnectionArn=arn, InvocationEndpoint="http://127.0.0.1/", HttpMethod="PUT")
    writing = {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "logs:*", "Resource": "*"}
    server.client("logs").put_resource_policy(policyName="p", policyDocument=policy(writing))


def fill_queues(server):
    sqs = server.client("sqs")
    dead = Queue.create(sqs, "dead")
    work = Queue.create(sqs, "work", RedrivePolicy=json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": 1}))
    work.call("tag_queue", Tags={"team": "shop"})
    work.call("add_permission", Label="l", AWSAccountIds=["000000000000"], Actions=["SendMessage"])
    attributes = {
        "text": {"DataType": "String", "StringValue": "é"},
        "bytes": {"DataType": "Binary", "BinaryValue": b"\0"},
    }
    failed = work.send("failed", group="tenant", MessageAttributes=attributes)["MessageId"]
    work.receive(VisibilityTimeout=0)
    work.receive()
    purged = work.send("purged")["MessageId"]
    work.call("purge_queue")
    work.send("held")
    handle = work.receive_one(VisibilityTimeout=43200)["ReceiptHandle"]
    work.send("delayed", DelaySeconds=900)
    # This forces a checkpoint of all of the above, so that only what follows is in a log.
    for _ in range(9):
        work.send("x" * 1_000_000)
        work.drain()
    work.send("waiting")
    fifo = Queue.create(sqs, "ordered.fifo", FifoQueue="true", ContentBasedDeduplication="true")
    fifo.fill(["first", "second"])
    fifo.receive_one(ReceiveRequestAttemptId="attempt", VisibilityTimeout=43200)
    many = Queue.create(sqs, "many")
    Queue.create(sqs, "moved", RedrivePolicy=json.dumps({"deadLetterTargetArn": many.arn, "maxReceiveCount": 9}))
    many.fill([str(number) for number in range(3000)])
    return {"failed": failed, "purged": purged, "handle": handle}


def fill_services(server, folder):
    iam, lambdas, sns, s3 = map(server.client, ["iam", "lambda", "sns", "s3"])
    everything = policy({"Effect": "Allow", "Action": "*", "Resource": "*"})
    services = [f"{name}.amazonaws.com" for name in ("lambda", "scheduler", "pipes", "apigateway")]
    iam.create_role(RoleName="x", AssumeRolePolicyDocument=trusting(Service=services))
    iam.attach_role_policy(
        RoleName="x", PolicyArn=iam.create_policy(PolicyName="all", PolicyDocument=everything)["Policy"]["Arn"]
    )
    iam.create_user(UserName="shop")
    iam.delete_user(UserName="shop")
    iam.create_user(UserName="shop")
    iam.put_user_policy(UserName="shop", PolicyName="own", PolicyDocument=everything)
    key = iam.create_access_key(UserName="shop")["AccessKey"]

    function = {"FunctionName": "echo"}
    code = {"Code": {"ZipFile": archive({"app.py": HANDLER})}, "Handler": "app.handler", "Runtime": "python3.12"}
    lambdas.create_function(**function, **code, Role=ROLE, Publish=True)
    layer = {"LayerName": "rates", "Content": {"ZipFile": archive({"python/rates.py": "RATE = 2"})}}
    lambdas.publish_layer_version(**layer)
    lambdas.create_alias(**function, Name="live", FunctionVersion="1")
    lambdas.put_function_event_invoke_config(**function, MaximumRetryAttempts=1)
    lambdas.add_permission(
        **function, StatementId="s", Action="lambda:InvokeFunction", Principal="events.amazonaws.com"
    )
    lambdas.invoke(**function, Payload=b'"long ago"')
    server.client("logs").put_retention_policy(logGroupName="/aws/lambda/echo", retentionInDays=7)
    (folder / "template.yaml").write_text(TEMPLATE)
    command(server, "deploy", folder / "template.yaml", "--stack", "stack")
    lambdas.create_event_source_mapping(**function, EventSourceArn=queue_arn("stacked"))
    stacks, topic = server.client("cloudformation"), "Resources: {T: {Type: AWS::SNS::Topic}}"
    for name in ["deleted", "reviewed"]:
        stacks.create_change_set(StackName=name, ChangeSetName="first", ChangeSetType="CREATE", TemplateBody=topic)
    command(server, "destroy", "deleted")

    failing = Queue.create(server.client("sqs"), "failing", VisibilityTimeout=43200)
    lambdas.create_function(
        FunctionName="thrower", **{**code, "Code": {"ZipFile": archive({"app.py": THROWER})}}, Role=ROLE
    )
    lambdas.create_event_source_mapping(FunctionName="thrower", EventSourceArn=failing.arn)
    thrown = failing.send()["MessageId"]
    trace = json.dumps({"id": thrown}).encode()
    eventually(lambda: b"KeyError" in server.request("POST", "/_yukue/trace", trace, service=None)[2])

    topic, inbox = sns.create_topic(Name="news")["TopicArn"], Queue.create(server.client("sqs"), "inbox")
    inbox.set(Policy=policy({"Effect": "Allow", "Principal": "*", "Action": "sqs:SendMessage", "Resource": "*"}))
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=inbox.arn, Attributes={"RawMessageDelivery": "true"})
    target = {"Arn": function_arn("echo"), "RoleArn": ROLE}
    yearly = "cron(0 0 1 1 ? *)"
    server.client("scheduler").create_schedule(
        Name="s", ScheduleExpression=yearly, Target=target, FlexibleTimeWindow={"Mode": "OFF"}
    )
    server.client("scheduler").create_schedule_group(Name="g", Tags=[{"Key": "k", "Value": "v"}])
    server.client("events").put_rule(Name="r", ScheduleExpression=yearly)
    server.client("events").put_targets(Rule="r", Targets=[{"Id": "t", "Arn": function_arn("echo")}])
    watch, metric = server.client("cloudwatch"), {"Namespace": "shop", "MetricName": "sales"}
    watch.put_metric_data(Namespace="shop", MetricData=[{"MetricName": "sales", "Value": 7}])
    rule = {"Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1, "ComparisonOperator": "GreaterThanThreshold"}
    watch.put_metric_alarm(AlarmName="alarm", **metric, **rule, Threshold=100, OKActions=[])

    fill_buses(server, inbox)
    server.client("ssm").put_parameter(Name="/shop/key", Type="SecureString", Value="secure")
    server.client("secretsmanager").create_secret(Name="shop", SecretBinary=b"\xff")

    s3.create_bucket(Bucket="bucket")
    s3.put_object(Bucket="bucket", Key="key", Body=b"content", Metadata={"by": "me"})
    upload = {"Bucket": "bucket", "Key": "parts"}
    s3.upload_part(**upload, UploadId=s3.create_multipart_upload(**upload)["UploadId"], PartNumber=1, Body=b"part")
    # The first filing of the metrics is due a minute after a start.
    eventually(lambda: b"metrics/archive/" in (server.data_dir / "blobs.redb").read_bytes(), 100)
    return {
        "thrown": thrown,
        "has_secrets": True,
        "has_buses": True,
        "has_change_sets": True,
        "key": [key["AccessKeyId"], key["SecretAccessKey"]],
    }


def fill_feeders(server):
    sqs, sns = map(server.client, ["sqs", "sns"])
    source, target = Queue.create(sqs, "piped"), Queue.create(sqs, "pipe-target")
    server.client("pipes").create_pipe(
        Name="p", RoleArn=ROLE, Source=source.arn, Target=target.arn, TargetParameters={"InputTemplate": "<$.body.n>"}
    )
    topic = sns.create_topic(Name="ordered.fifo", Attributes={"FifoTopic": "true"})["TopicArn"]
    first = sns.publish(TopicArn=topic, Message="m", MessageGroupId="g", MessageDeduplicationId="d")["MessageId"]
    with Webhook() as webhook:
        signed = sns.create_topic(Name="signed")["TopicArn"]
        sns.subscribe(TopicArn=signed, Protocol="http", Endpoint=webhook.url)
        certificate = webhook.confirmation_requests(1)[0].json["SigningCertURL"].rpartition("/")[2]
        sns.delete_topic(TopicArn=signed)
    apis = server.client("apigatewayv2")
    api = apis.create_api(Name="front", ProtocolType="HTTP")["ApiId"]
    sending = {"IntegrationType": "AWS_PROXY", "IntegrationSubtype": "SQS-SendMessage", "PayloadFormatVersion": "1.0"}
    parameters = {"QueueUrl": source.url, "MessageBody": "$request.body"}
    made = apis.create_integration(ApiId=api, CredentialsArn=ROLE, RequestParameters=parameters, **sending)
    apis.create_route(ApiId=api, RouteKey="POST /", Target=f"integrations/{made['IntegrationId']}")
    apis.create_stage(ApiId=api, StageName="v1", DeploymentId=apis.create_deployment(ApiId=api)["DeploymentId"])
    return {"fifo_topic": [topic, first], "certificate": certificate, "api": api}


def fill_streams(server, provider):
    provider.put("read")
    target = Queue.create(server.client("sqs"), "streamed")
    source = {"KinesisStreamParameters": {"StartingPosition": "TRIM_HORIZON"}}
    server.client("pipes").create_pipe(
        Name="k", RoleArn=ROLE, Source=KINESIS.arn, SourceParameters=source, Target=target.arn
    )
    target.delete(target.receive_one(WaitTimeSeconds=20))
    server.client("lambda").create_event_source_mapping(
        FunctionName="echo",
        EventSourceArn=KINESIS.arn,
        StartingPosition="LATEST",
        MaximumRetryAttempts=2,
        Enabled=False,
    )


def command(server, *arguments, **variables):
    subprocess.run([BINARY, *arguments], env={**server.client_environment(), **variables}, check=True)


def write(folder):
    (folder / "clock").write_text("@2100-06-01 00:00:00")
    provider = Provider()
    flags = ("--dev", "--service", f"kinesis={provider.url}")
    server = Server(folder, *flags, environment={}, through=under_faketime(folder / "clock")).start()
    try:
        facts = {**fill_queues(server), **fill_services(server, folder), **fill_feeders(server)}
        facts["has_streams"] = True
        fill_streams(server, provider)
        server.stop()
        command(server.start(), "backup", folder / "backup")
        # The archive has moves under way, and logs as a crash leaves them.
        server.client("sqs").start_message_move_task(SourceArn=queue_arn("many"), DestinationArn=queue_arn("moved"))
    finally:
        server.stop(signal.SIGKILL)
    (folder / "facts.json").write_text(json.dumps(facts))
    with postgres.running() as group:
        database = group.new_database()
        command(
            server,
            "restore",
            folder / "backup",
            "--store",
            group.url(database),
            "--copies",
            "1",
            PGPASSWORD=group.password,
        )
        dump = group.primary.run("pg_dump", "--inserts", "--no-owner", database)
        (folder / "postgres.sql").write_text(
            "".join(f"{line}\n" for line in dump.splitlines() if not line.startswith("\\"))
        )

    version = json.loads((server.data_dir / "format.json").read_text())["format"]
    stored = [
        path
        for pattern in ("*.redb", "*.packs", "*.log", "*.mark", "format.json")
        for path in sorted(server.data_dir.glob(pattern))
    ]
    with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz"), "w:xz") as packed:
        for path in [*stored, folder / "backup", folder / "postgres.sql", folder / "facts.json"]:
            packed.add(path, path.relative_to(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write(Path(temporary))
