"""Every way in, tried with no key and with a key that has no permissions.

The AWS operations come from botocore's models, and our own routes from the source. So one that is added to the server
is tried here, or fails a test until it is listed.
"""

import json
import re
import uuid
from types import SimpleNamespace

import pytest
from access.helpers import DENIALS, ROOT, Account, Key, allow, deny
from botocore import UNSIGNED, xform_name
from botocore.exceptions import ClientError
from console.helpers import CONSOLE, ConsoleClient, make_dead_letters, surround
from monitor.helpers import basic

from harness import KEY_ID, REGION, REPOSITORY, SECRET
from harness.functions import ACCOUNT, PYTHON, ROLE, Cloud, archive, handler_files, policy, trusting

SERVICES = [
    "sqs",
    "lambda",
    "logs",
    "cloudwatch",
    "sns",
    "events",
    "scheduler",
    "pipes",
    "s3",
    "iam",
    "sts",
    "ssm",
    "secretsmanager",
    "cloudformation",
    "ecr",
]
NO_KEY = {"MissingAuthenticationToken", "MissingAuthenticationTokenException", "AccessDenied", "403"}
NOT_IMPLEMENTED = {"InvalidAction", "UnknownOperationException", "NotImplemented"}

OPEN = {
    "sts:GetCallerIdentity": "It tells a key only whose it is, and no policy can forbid that on AWS either.",
    "sns:ConfirmSubscription": "Its token, which only the endpoint was sent, is the proof.",
    "ecr:DescribeRepositories": "There are none, whoever asks.",
    "/_yukue/console": "The link that it makes has the permissions of the key that asked.",
    "/health": "It says only that the server answers.",
    "new-queue": "The form is blank. Sending it is checked.",
}

# Where AWS's action is not named after the operation.
ACTIONS = {
    "sqs": {f"{name}Batch": name for name in ["SendMessage", "DeleteMessage", "ChangeMessageVisibility"]},
    "lambda": {"Invoke": "InvokeFunction", "GetLayerVersionByArn": "GetLayerVersion"},
    "sns": {"PublishBatch": "Publish"},
    "s3": {
        "CompleteMultipartUpload": "PutObject",
        "CreateMultipartUpload": "PutObject",
        "UploadPart": "PutObject",
        "DeleteObjects": "DeleteObject",
        "ListBuckets": "ListAllMyBuckets",
        "ListDirectoryBuckets": "ListAllMyBuckets",
        "ListObjects": "ListBucket",
        "ListObjectsV2": "ListBucket",
        "ListParts": "ListMultipartUploadParts",
        "ListMultipartUploads": "ListBucketMultipartUploads",
        "GetBucketLifecycle": "GetLifecycleConfiguration",
        "GetBucketLifecycleConfiguration": "GetLifecycleConfiguration",
        "PutBucketLifecycle": "PutLifecycleConfiguration",
        "PutBucketLifecycleConfiguration": "PutLifecycleConfiguration",
        "DeleteBucketLifecycle": "PutLifecycleConfiguration",
        "CopyObject": "GetObject",
        "UploadPartCopy": "GetObject",
        "GetBucketNotificationConfiguration": "GetBucketNotification",
        "PutBucketNotificationConfiguration": "PutBucketNotification",
        "ListObjectVersions": "ListBucketVersions",
        "DeleteBucketTagging": "PutBucketTagging",
        "GetBucketReplication": "GetReplicationConfiguration",
        "GetObjectLockConfiguration": "GetBucketObjectLockConfiguration",
        **{
            verb + operation: verb.replace("Delete", "Put") + action
            for verb in ["Get", "Put", "Delete"]
            for operation, action in {
                "BucketAccelerateConfiguration": "AccelerateConfiguration",
                "BucketCors": "BucketCORS",
                "BucketEncryption": "EncryptionConfiguration",
                "BucketOwnershipControls": "BucketOwnershipControls",
                "PublicAccessBlock": "BucketPublicAccessBlock",
            }.items()
        },
    },
}


@pytest.fixture(scope="module")
def scene(new_server, tmp_path_factory):
    """One of everything, on a closed server of its own, and a user who may do nothing."""
    server = new_server().start()
    cloud = Cloud(server, tmp_path_factory.mktemp("routes"), lambda prefix: f"{prefix}-{uuid.uuid4().hex[:12]}")
    it = SimpleNamespace(server=server, cloud=cloud, queue=cloud.queue(attempts=1), function=cloud.function())
    it.dead_ids = make_dead_letters(cloud, it.queue, "confidential", "confidential too")
    peek = json.dumps({"queue": it.queue.dead.name}).encode()
    it.dead_seq = json.loads(server.request("POST", "/_yukue/peek", peek, service="yukue")[2])["messages"][0]["seq"]
    it.queue.send("confidential")
    it.handle = cloud.sqs.receive_message(QueueUrl=it.queue.url)["Messages"][0]["ReceiptHandle"]
    it.task = cloud.sqs.start_message_move_task(SourceArn=cloud.queue(attempts=1).dead.arn)["TaskHandle"]
    it.around = surround(cloud, it.queue, it.function, "confidential")
    it.mapping = cloud.map(it.queue, it.function, Enabled=False)["UUID"]
    it.function.logged()
    it.topic = f"arn:aws:sns:{REGION}:{ACCOUNT}:{it.around.topic}"
    it.subscription = server.client("sns").list_subscriptions()["Subscriptions"][0]["SubscriptionArn"]
    it.rule = server.client("events").put_rule(Name=it.around.schedule, ScheduleExpression="rate(9 days)")["RuleArn"]
    it.upload = server.client("s3").create_multipart_upload(Bucket=it.around.bucket, Key="key:confidential")["UploadId"]
    it.policy = cloud.iam.create_policy(PolicyName="all", PolicyDocument=policy(allow("*")))["Policy"]["Arn"]
    it.user = Account(cloud).user()
    yield it
    assert server.stop() == 0


def members(scene, service):
    """Values by member name, or by `Operation.Member` for one that an operation gets though it is not required."""
    queue, function, around = scene.queue, scene.function, scene.around
    tags, alarm_arn = [{"Key": "k", "Value": "v"}], f"arn:aws:cloudwatch:{REGION}:{ACCOUNT}:alarm:{around.alarm}"
    metric = {"Namespace": "Shop", "MetricName": "Sales"}
    watching = {"Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1, "Threshold": 1}
    watching["ComparisonOperator"] = "GreaterThanThreshold"
    rule = {"ID": "r", "Status": "Enabled", "Prefix": "", "Expiration": {"Days": 1}}
    code = archive(handler_files())
    return {
        "sqs": {
            "QueueUrl": queue.url,
            "QueueName": queue.name,
            "SourceArn": queue.dead.arn,
            "TaskHandle": scene.task,
            "ReceiptHandle": scene.handle,
            "AWSAccountIds": [ACCOUNT],
            "Actions": ["SendMessage"],
            "Attributes": {"DelaySeconds": "1"},
            "Tags": {"k": "v"},
            "SendMessageBatch.Entries": [{"Id": "a", "MessageBody": "planted"}],
            "DeleteMessageBatch.Entries": [{"Id": "a", "ReceiptHandle": scene.handle}],
            "ChangeMessageVisibilityBatch.Entries": [
                {"Id": "a", "ReceiptHandle": scene.handle, "VisibilityTimeout": 0}
            ],
        },
        "lambda": {
            "FunctionName": function.name,
            "Resource": function.arn,
            "UUID": scene.mapping,
            "Role": ROLE,
            "Code": {"ZipFile": code},
            "CreateFunction.Runtime": PYTHON,
            "CreateFunction.Handler": "app.handler",
            "UpdateFunctionCode.ZipFile": code,
            "CreateEventSourceMapping.EventSourceArn": queue.arn,
            "FunctionVersion": "$LATEST",
            "Action": "lambda:InvokeFunction",
            "AddLayerVersionPermission.Action": "lambda:GetLayerVersion",
            "Content": {"ZipFile": code},
            "Arn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:layer:name:1",
            "Principal": ACCOUNT,
            "Tags": {"k": "v"},
        },
        "logs": {
            "logGroupName": function.log_group,
            "resourceArn": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:{function.log_group}",
            "tags": {"k": "v"},
            **{
                f"{operation}.logGroupName": function.log_group
                for operation in ["GetLogEvents", "FilterLogEvents", "DescribeLogStreams"]
            },
        },
        "cloudwatch": {
            **metric,
            "AlarmName": around.alarm,
            "AlarmNames": [around.alarm],
            "DeleteAlarms.AlarmNames": [around.alarm],
            "ResourceARN": alarm_arn,
            "Period": 60,
            **{f"PutMetricAlarm.{name}": it for name, it in {**metric, **watching}.items()},
            "EndTime": 3600,
            "GetMetricStatistics.Statistics": ["Sum"],
            "MetricDataQueries": [{"Id": "a", "MetricStat": {"Metric": metric, "Period": 60, "Stat": "Sum"}}],
            "PutMetricData.MetricData": [{"MetricName": "Sales", "Value": 1}],
            "Tags": tags,
        },
        "sns": {
            "TopicArn": scene.topic,
            "ResourceArn": scene.topic,
            "Publish.TopicArn": scene.topic,
            "SubscriptionArn": scene.subscription,
            "Name": around.topic,
            "Protocol": "sqs",
            "Subscribe.Endpoint": queue.arn,
            "AttributeName": "DisplayName",
            "Tags": tags,
        },
        "events": {
            "Name": around.schedule,
            "Rule": around.schedule,
            "ResourceARN": scene.rule,
            "PutRule.ScheduleExpression": "rate(2 days)",
            "Targets": [{"Id": "a", "Arn": queue.arn}],
            "ConnectionArn": f"arn:aws:events:{REGION}:{ACCOUNT}:connection/name/id",
            "Tags": tags,
        },
        "scheduler": {
            "Name": around.schedule,
            "ScheduleExpression": "rate(2 days)",
            "Target": {"Arn": queue.arn, "RoleArn": ROLE},
            "ResourceArn": f"arn:aws:scheduler:{REGION}:{ACCOUNT}:schedule-group/default",
        },
        "pipes": {
            "Source": queue.arn,
            "Target": function.arn,
            "RoleArn": ROLE,
            "resourceArn": f"arn:aws:pipes:{REGION}:{ACCOUNT}:pipe/name",
            "tags": {"k": "v"},
        },
        "s3": {
            "Bucket": around.bucket,
            "Key": "key:confidential",
            "UploadId": scene.upload,
            "CopySource": f"{around.bucket}/key:confidential",
            "RenameSource": f"{around.bucket}/key:confidential",
            "CompleteMultipartUpload.MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": '"a"'}]},
            "PutBucketLifecycle.LifecycleConfiguration": {"Rules": [rule]},
            "PutBucketLifecycleConfiguration.LifecycleConfiguration": {"Rules": [rule]},
        },
        "iam": {
            "UserName": scene.user.name,
            "RoleName": "x",
            "PolicyArn": scene.policy,
            "AccessKeyId": scene.user.id,
            "VersionId": "v1",
            "PolicyDocument": policy(allow("*")),
            "AssumeRolePolicyDocument": trusting(AWS=ACCOUNT),
            "Tags": tags,
        },
        "sts": {"RoleArn": ROLE},
        "cloudformation": {
            f"{operation}.StackName": "planted"
            for operation in [
                "DeleteChangeSet",
                "DescribeChangeSet",
                "DescribeStackResources",
                "ExecuteChangeSet",
                "GetTemplate",
            ]
        },
        "ecr": {},
        "ssm": {"Path": "/shop", "ResourceType": "Parameter"},
        "secretsmanager": {"ResourcePolicy": policy(allow("*", Principal="*")), "Tags": tags},
    }[service]


def example(shape):
    """The least that fits a shape."""
    if shape.type_name == "structure":
        names = list(shape.members)[:1] if shape.is_tagged_union else shape.required_members
        return {name: example(shape.members[name]) for name in names}
    if shape.type_name == "list":
        return [example(shape.member)]
    if shape.type_name == "string":
        return shape.enum[0] if shape.enum else "name"
    return {"map": {}, "blob": b"{}", "boolean": True}.get(shape.type_name, 1)


def input_for(operation, known):
    shape = operation.input_shape
    required = (
        {name: known.get(name) or example(shape.members[name]) for name in shape.required_members} if shape else {}
    )
    prefix = f"{operation.name}."
    return {**required, **{name.removeprefix(prefix): it for name, it in known.items() if name.startswith(prefix)}}


def client_of(scene, service, key=(KEY_ID, SECRET), **config):
    """Some operations would go to a host of their own, so each request's address is checked before it is sent."""
    options = {"parameter_validation": False, "inject_host_prefix": False, "s3": {"addressing_style": "path"}}
    client = scene.server.client(service, key=key, **options, **config)

    def stays_here(request, **_):
        assert re.match(re.escape(scene.server.url) + "(/|$)", request.url), request.url

    client.meta.events.register("before-send", stays_here)
    return client


def outcome(client, operation, parameters):
    """The error's code and message, or "answered"."""
    try:
        reply = getattr(client, xform_name(operation))(**parameters)
    except ClientError as error:
        return error.response["Error"]["Code"], error.response["Error"].get("Message", "")
    if operation == "DeleteObjects" and not reply.get("Deleted"):
        return reply["Errors"][0]["Code"], reply["Errors"][0]["Message"]
    return "answered", ""


def wrong_answers(scene, service):
    root, known = client_of(scene, service), members(scene, service)
    unsigned = client_of(scene, service, signature_version=UNSIGNED)
    user = client_of(scene, service, (scene.user.id, scene.user.secret))
    model, denials = root.meta.service_model, 0
    for name in model.operation_names:
        parameters = input_for(model.operation_model(name), known)
        code, message = outcome(unsigned, name, parameters)
        if code not in NO_KEY and f"{service}:{name}" != "sns:ConfirmSubscription":
            yield f"{name} without a key: {code} {message}"
        code, message = outcome(user, name, parameters)
        action = f"{service}:{ACTIONS.get(service, {}).get(name, name)}"
        is_denied = code in DENIALS and f"{scene.user.arn} is not authorized to perform: {action} on" in message
        if is_denied or (name.startswith("Head") and code == "403"):
            denials += 1
        elif code in NOT_IMPLEMENTED or code in NO_KEY:
            if (for_root := outcome(root, name, parameters))[0] != code:
                yield f"{name} without permissions: {code} {message}, but for the root key: {for_root}"
        elif f"{service}:{name}" not in OPEN:
            yield f"{name} without permissions: {code} {message}"
    if not denials and service != "ecr":
        yield "No operation got as far as a denial."


def source(path):
    return (REPOSITORY / "crates" / path).read_text()


def own_operations(scene):
    queue, task = scene.queue.dead.name, str(uuid.uuid4())
    deploying = {"deployment": {"stack": "planted", "source": {"text": "Resources: {Q: {Type: AWS::SQS::Queue}}"}}}
    return {
        "queues": ({}, "sqs:ListQueues"),
        "cluster": ({}, "sqs:ListQueues"),
        "doctor": ({}, "lambda:ListEventSourceMappings"),
        "peek": ({"queue": queue}, "sqs:ReceiveMessage"),
        "failures": ({"queue": queue}, "sqs:ReceiveMessage"),
        "trace": ({"id": scene.dead_ids[0]}, "sqs:ReceiveMessage"),
        "redrive": ({"queue": queue, "redrive": {"dry_run": True}}, "sqs:StartMessageMoveTask"),
        "redrive-progress": ({"queue": queue, "id": task}, "sqs:ListMessageMoveTasks"),
        "replay": ({"id": scene.dead_ids[0], "only_event": True}, "sqs:ReceiveMessage"),
        "redrive-verdicts": ({"ids": scene.dead_ids}, "sqs:ReceiveMessage"),
        "redrive-cancel": ({"queue": queue, "id": task}, "sqs:CancelMessageMoveTask"),
        "stacks": ({}, "cloudformation:ListStacks"),
        "stack-plan": (deploying, "cloudformation:CreateChangeSet"),
        "stack-code": ({}, "cloudformation:CreateChangeSet"),
        "stack-deploy": (deploying, "cloudformation:ExecuteChangeSet"),
        "load-handlers": ({"stack": "planted"}, "cloudformation:ExecuteChangeSet"),
        "stack-progress": (deploying, "cloudformation:DescribeStackEvents"),
        "advance-clock": ({"by": "1s"}, "yukue:AdvanceClock"),
        "backup": ({}, "yukue:GetBackup"),
        "reset": ({}, "yukue:Reset"),
        "console": ({}, None),
    }


def routes_in(function):
    """The paths that a function of the console's router matches, with `*` for each variable."""
    body = re.search(rf"pub async fn {function}\(.*?\n}}\n", source("console/src/pages/mod.rs"), re.DOTALL)[0]
    routes, outer = set(), []
    for indent, pattern in re.findall(r"^( {8,})([\[(\"].*?) =>", body, re.MULTILINE):
        assert "|" not in pattern, "Give each route an arm of its own."
        inside = re.search(r"\[(.*?)\]", pattern) or re.search(r'(".*?")', pattern)
        parts = [part.strip('"') if '"' in part else "*" for part in inside[1].split(", ") if part]
        if len(indent) > 8:
            routes.add("/".join(outer + parts))
        elif re.search(r"(rest @ \.\.|tab)\]", pattern):
            outer = parts[:-1]
        else:
            routes.add("/".join(parts))
    assert len(routes) > 10
    return routes


def address(scene, route):
    around, kind = scene.around, route.split("/")[0]
    names = {"queues": scene.queue.dead.name, "functions": scene.function.name, "topics": around.topic}
    values = iter([around.bucket] if kind == "buckets" else [REGION, names.get(kind), str(scene.dead_seq)])
    return f"{CONSOLE}/" + re.sub(r"\*", lambda _: next(values), route)


def forms(scene):
    """What each form can be sent with."""
    queue, dead, function, around = scene.queue, scene.queue.dead, scene.function, scene.around
    alarm, code = {"region": REGION, "name": around.alarm}, {"code": "b = 1", "handler": "a.b", "timeout": "3"}

    def each(*actions, **fields):
        return [{"action": action, **fields} for action in actions]

    return {
        "alarm": each("tell", "mute", "unmute", "delete", target=scene.topic, **alarm),
        "topics": each("create", name="planted"),
        "topics/*/*": each(
            *["subscribe", "unsubscribe", "publish", "delete"],
            endpoint=dead.arn,
            subscription=scene.subscription,
            message="planted",
            confirm=around.topic,
        ),
        "schedules": [
            *each("pause", "resume", kind="Schedule", region=REGION, name=around.schedule),
            *each("pause", "resume", kind="Rule", region=REGION, name=around.schedule),
        ],
        "new-queue": [{"name": "planted"}],
        "new-function": [{"name": "planted", "runtime": PYTHON, **code}],
        "queues/*/*/failures": each("cancel", task=str(uuid.uuid4())),
        "queues/*/*/metrics": each("alarm"),
        "queues/*/*/redrive": [{}],
        "queues/*/*/send": [{"body": "planted"}],
        "queues/*/*/settings": each("save", "purge", "delete", confirm=dead.name, visibility="1"),
        "functions/*/*": each("add", "pause", "resume", "report", "remove", queue=dead.name, mapping=scene.mapping),
        "functions/*/*/test": [{"event": "{}"}],
        "functions/*/*/role": each("grant", "remove", queue=queue.name, policy="own"),
        "functions/*/*/code": each("deploy", "save", "delete", file="a.py", confirm=function.name, **code),
    }


@pytest.mark.parametrize("service", SERVICES)
def test_every_aws_operation_is_denied_or_not_implemented(scene, service):
    wrong = list(wrong_answers(scene, service))
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("service", [service for service in SERVICES if service != "ecr"])
def test_a_statement_that_names_only_one_service_allows_and_denies(scene, service):
    account = Account(scene.cloud)
    user, known = account.user(), members(scene, service)
    client = client_of(scene, service, (user.id, user.secret))
    model = client.meta.service_model
    reading = [name for name in model.operation_names if name.startswith(("List", "Get"))]
    calls = [(name, input_for(model.operation_model(name), known)) for name in reading]
    if service == "sts":
        calls = [("AssumeRole", {"RoleArn": account.role(trust=trusting(AWS=ROOT)).arn, "RoleSessionName": "shift"})]

    def denied_action(call):
        found = re.search(r"not authorized to perform: (\S+)", str(outcome(client, *call)[1]))
        return found and found[1]

    call = next(filter(denied_action, calls))
    action = denied_action(call)
    user.hold_to(allow(action))
    assert not denied_action(call)
    user.hold_to(allow("*"), deny(action))
    assert denied_action(call) == action


def test_every_service_of_the_server_is_among_those_tried():
    text = "".join(path.read_text() for path in REPOSITORY.glob("crates/services/*/src/**/*.rs"))
    # A custom resource's answer has a token for its proof, which the tests of those resources try.
    # A function URL, an API and a load balancer have the permissions that their owners give them. The tests in
    # `http_api` try those, and every management call of API Gateway.
    own = ["yukue", "custom-resources", "function-urls", "apigateway", "execute-api", "load-balancers"]
    assert set(re.findall(r'Api::(?:new|of_model)\(\s*"(.*?)"', text)) == {*SERVICES, *own}


def test_every_operation_of_our_own_api_is_denied(scene):
    operations = own_operations(scene)
    declared = re.findall(r'"(.*?)"(?: =>|;)', source("services/admin/src/api/model.rs"))
    assert set(declared) == set(operations)
    for name, (fields, action) in operations.items():
        status, _, body = scene.server.request("POST", f"/_yukue/{name}", json.dumps(fields).encode(), service=None)
        assert (status, b"Missing Authentication" in body.title()) == (403, True), name
        if f"/_yukue/{name}" not in OPEN:
            status, text = scene.user.own_api(name, **fields)
            assert status == 403 and f"not authorized to perform: {action} on" in text, (name, text)


def test_destroying_a_stack_is_denied_and_so_is_asking_what_that_would_do(scene):
    for name in ["stack-plan", "stack-deploy"]:
        status, text = scene.user.own_api(name, deployment={"stack": "planted"})
        assert status == 403 and "not authorized to perform: cloudformation:DeleteStack on" in text, text


def test_the_console_link_of_a_user_has_only_that_users_permissions(scene):
    http_client = ConsoleClient(scene.server)
    assert http_client.get(json.loads(scene.user.own_api("console")[1])).status == 303
    assert f"{scene.user.arn} is not authorized" in http_client.get("/").text


def test_the_plain_paths_are_health_which_is_open_and_metrics_which_is_not(scene):
    assert set(re.findall(r'"(/.*?)" if', source("server/src/request.rs"))) == {
        "/health",
        "/_localstack/health",
        "/metrics",
    }

    def status(path, key=None):
        headers = key and basic(f"{key.id}:{key.secret}")
        return scene.server.request("GET", path, headers=headers, service=None)[0]

    root = Key(scene.server, KEY_ID, SECRET)
    assert [status("/health"), *(status("/metrics", key) for key in [None, scene.user, root])] == [200, 401, 403, 200]


def test_the_link_to_a_functions_code_opens_that_alone(scene):
    link = scene.function.api("get_function")["Code"]["Location"].removeprefix(scene.server.url)
    other = link.replace(scene.function.name, scene.cloud.function().name)
    paths = [link, link.partition("?")[0], other]
    assert [scene.server.request("GET", path, service=None)[0] for path in paths] == [200, 403, 403]


def test_every_page_of_the_console_is_denied(scene):
    unsigned, user, root = (
        ConsoleClient(scene.server),
        scene.user.console_client(),
        ConsoleClient(scene.server).sign_in(),
    )
    query = {"region": REGION, "name": scene.around.alarm, "id": scene.dead_ids[0]}
    for route in routes_in("show"):
        for_root, unknown, answer = (it.get(address(scene, route), **query) for it in [root, unsigned, user])
        assert for_root.status == 200, route
        assert unknown.status == 403 and "Sign in" in unknown.text, route
        assert route in OPEN or (answer.status == 403 and "is not authorized" in answer.text), route
        assert scene.queue.name not in answer.source and "confidential too" not in answer.source, route


def test_every_form_of_the_console_is_denied_and_changes_nothing(scene):
    user, listed, logged = scene.user.console_client(), forms(scene), len(scene.server.output)
    assert set(listed) == routes_in("act")
    token = user.token()
    for route, variants in listed.items():
        for fields in variants:
            unknown, answer = (
                it.post(address(scene, route), token=token, **fields) for it in [ConsoleClient(scene.server), user]
            )
            assert unknown.status == 403 and "Sign in" in unknown.text, (route, fields)
            assert answer.status == 403 and "is not authorized" in answer.text, (route, fields, answer.text)
    assert "change:" not in scene.server.output[logged:]


def test_a_key_that_may_only_look_sees_every_page_and_can_send_no_form(scene):
    looking = ["Get*", "List*", "Describe*", "Filter*"]
    actions = [f"{service}:{verb}" for service in SERVICES for verb in looking]
    user = Account(scene.cloud).user(allow([*actions, "sqs:ReceiveMessage"])).console_client()
    query = {"region": REGION, "name": scene.around.alarm, "id": scene.dead_ids[0]}
    pages = {route: user.get(address(scene, route), **query).status for route in routes_in("show")}
    assert {route for route, status in pages.items() if status != 200} <= {"queues/*/*/redrive"}
    token, logged = user.token(), len(scene.server.output)
    for route, variants in forms(scene).items():
        for fields in variants:
            answer = user.post(address(scene, route), token=token, **fields)
            assert answer.status == 403 and "is not authorized" in answer.text, (route, fields, answer.text)
    assert "change:" not in scene.server.output[logged:]
