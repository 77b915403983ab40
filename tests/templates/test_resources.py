"""What each type of resource makes, and what references to it come to."""

import json

import pytest
from templates.helpers import ECHO, QUEUE, allowing, arn, att, changed, event, function, notes, ref, resource, role, sam

from harness.functions import PYTHON
from harness.server import REGION

SENDING = allowing("sqs:SendMessage", Resource="*")
ALARM = {
    "Namespace": "AWS/SQS",
    "MetricName": "ApproximateAgeOfOldestMessage",
    "Dimensions": [{"Name": "QueueName", "Value": "orders"}],
    "Statistic": "Maximum",
    "Period": 60,
    "EvaluationPeriods": 1,
    "Threshold": 600,
    "ComparisonOperator": "GreaterThanThreshold",
}
NEVER = {"ScheduleExpression": "rate(1 day)", "State": "DISABLED"}


def by(service, action):
    return allowing(action, Principal={"Service": f"{service}.amazonaws.com"}, Resource="*")


EVERY_TYPE = {
    "Queue": QUEUE,
    "Other": QUEUE,
    "Fifo": resource("SQS::Queue", FifoQueue=True),
    "QueuePolicy": resource("SQS::QueuePolicy", Queues=[ref("Queue")], PolicyDocument=by("sns", "sqs:SendMessage")),
    "OtherPolicy": resource("SQS::QueueInlinePolicy", Queue=ref("Other"), PolicyDocument=by("sns", "sqs:SendMessage")),
    "Topic": resource("SNS::Topic", DisplayName="News"),
    "TopicPolicy": resource("SNS::TopicPolicy", Topics=[ref("Topic")], PolicyDocument=by("events", "sns:Publish")),
    "Subscription": resource("SNS::Subscription", TopicArn=ref("Topic"), Protocol="sqs", Endpoint=att("Queue")),
    "Bucket": resource("S3::Bucket", LifecycleConfiguration={"Rules": [{"Status": "Enabled", "ExpirationInDays": 3}]}),
    "Role": role(ManagedPolicyArns=["arn:aws:iam::aws:policy/AmazonSQSFullAccess"]),
    "Timer": role("scheduler"),
    "Inline": resource("IAM::Policy", PolicyName="send", Roles=[ref("Role")], PolicyDocument=SENDING),
    "RolePolicy": resource("IAM::RolePolicy", PolicyName="too", RoleName=ref("Role"), PolicyDocument=SENDING),
    "Managed": resource("IAM::ManagedPolicy", Roles=[ref("Timer")], PolicyDocument=SENDING),
    "Function": resource(
        "Lambda::Function", Runtime=PYTHON, Handler="index.handler", Role=att("Role"), Code={"ZipFile": ECHO}
    ),
    "Version": resource("Lambda::Version", FunctionName=ref("Function")),
    "Alias": resource(
        "Lambda::Alias", Name="live", FunctionName=ref("Function"), FunctionVersion=att("Version", "Version")
    ),
    "Mapping": resource("Lambda::EventSourceMapping", EventSourceArn=att("Queue"), FunctionName=ref("Alias")),
    "Permission": resource(
        "Lambda::Permission",
        Action="lambda:InvokeFunction",
        FunctionName=ref("Function"),
        Principal="sns.amazonaws.com",
    ),
    "Async": resource(
        "Lambda::EventInvokeConfig", FunctionName=ref("Function"), Qualifier="$LATEST", MaximumRetryAttempts=1
    ),
    "Logs": resource("Logs::LogGroup"),
    "Alarm": resource("CloudWatch::Alarm", **ALARM, AlarmActions=[ref("Topic")]),
    "Rule": resource("Events::Rule", **NEVER, Targets=[{"Id": "a", "Arn": ref("Topic")}]),
    "Schedule": resource(
        "Scheduler::Schedule",
        **NEVER,
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"Arn": att("Queue"), "RoleArn": att("Timer"), "Input": "tick"},
    ),
}


def test_every_type_is_made_and_its_references_are_those_of_what_was_made(stack, server):
    names = """Queue Queue.Arn Queue.QueueName Queue.QueueUrl Fifo.QueueName Topic Topic.TopicArn Topic.TopicName
        Subscription Bucket Bucket.Arn Role Role.Arn Managed Managed.PolicyArn Function Function.Arn Version
        Version.Version Alias Alias.AliasArn Mapping Mapping.Id Mapping.EventSourceMappingArn Logs Logs.Arn Alarm
        Alarm.Arn Rule Rule.Arn Rule.RuleName Schedule Schedule.Arn""".split()  # noqa: SIM905
    summary = stack.deploy(sam({it.replace(".", ""): {"Fn::Sub": f"${{{it}}}"} for it in names}, **EVERY_TYPE))
    client, named = stack.client, stack.named
    lambdas, iam, role_name = client("lambda"), client("iam"), named(f"Role-{REGION}")
    queue, topic, bucket = stack.queue("Queue"), arn("sns", named("Topic")), named(f"bucket-{REGION}")
    [subscription] = client("sns").list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    [mapping] = lambdas.list_event_source_mappings(EventSourceArn=queue.arn)["EventSourceMappings"]
    [managed] = iam.list_attached_role_policies(RoleName=named(f"Timer-{REGION}"))["AttachedPolicies"]
    [alarm] = client("cloudwatch").describe_alarms(AlarmNames=[named("Alarm")])["MetricAlarms"]
    alias = lambdas.get_alias(FunctionName=named("Function"), Name="live")
    assert summary["outputs"] == {
        **dict.fromkeys(["Queue", "QueueQueueUrl"], queue.url.replace(server.url, server.leader.url)),
        **dict.fromkeys(["Topic", "TopicTopicArn"], topic),
        **dict.fromkeys(["Managed", "ManagedPolicyArn"], managed["PolicyArn"]),
        **dict.fromkeys(["Alias", "AliasAliasArn"], alias["AliasArn"]),
        **dict.fromkeys(["Mapping", "MappingId"], mapping["UUID"]),
        **{name: named(name) for name in ["Function", "Logs", "Alarm", "Rule", "Schedule"]},
        "QueueArn": queue.arn,
        "QueueQueueName": queue.name,
        "FifoQueueName": named("Fifo.fifo"),
        "TopicTopicName": named("Topic"),
        "Subscription": subscription["SubscriptionArn"],
        "Bucket": bucket,
        "BucketArn": f"arn:aws:s3:::{bucket}",
        "Role": role_name,
        "RoleArn": iam.get_role(RoleName=role_name)["Role"]["Arn"],
        "FunctionArn": stack.configuration("Function")["FunctionArn"],
        "Version": arn("lambda", f"function:{named('Function')}:1"),
        "VersionVersion": alias["FunctionVersion"],
        "MappingEventSourceMappingArn": mapping["EventSourceMappingArn"],
        "LogsArn": arn("logs", f"log-group:{named('Logs')}:*"),
        "AlarmArn": alarm["AlarmArn"],
        "RuleArn": client("events").describe_rule(Name=named("Rule"))["Arn"],
        "RuleRuleName": named("Rule"),
        "ScheduleArn": client("scheduler").get_schedule(Name=named("Schedule"))["Arn"],
    }
    assert (mapping["FunctionArn"], alarm["AlarmActions"], notes(summary)) == (alias["AliasArn"], [topic], [])
    assert iam.list_role_policies(RoleName=role_name)["PolicyNames"] == ["send", "too"]
    assert all("sns.amazonaws.com" in stack.attributes(name)["Policy"] for name in ["Queue", "Other"])
    assert "sns.amazonaws.com" in lambdas.get_policy(FunctionName=named("Function"))["Policy"]
    assert "events.amazonaws.com" in client("sns").get_topic_attributes(TopicArn=topic)["Attributes"]["Policy"]
    assert lambdas.get_function_event_invoke_config(FunctionName=named("Function"))["MaximumRetryAttempts"] == 1
    assert client("s3").get_bucket_lifecycle_configuration(Bucket=bucket)["Rules"][0]["Expiration"] == {"Days": 3}


def test_every_setting_of_a_queue_arrives(stack):
    settings = {
        "ContentBasedDeduplication": True,
        "DeduplicationScope": "messageGroup",
        "DelaySeconds": 4,
        "FifoQueue": True,
        "FifoThroughputLimit": "perMessageGroupId",
        "KmsDataKeyReusePeriodSeconds": 600,
        "KmsMasterKeyId": "alias/aws/sqs",
        "MaximumMessageSize": 2048,
        "MessageRetentionPeriod": 120,
        "ReceiveMessageWaitTimeSeconds": 20,
        "RedriveAllowPolicy": {"redrivePermission": "denyAll"},
        "VisibilityTimeout": 45,
    }
    tags = [{"Key": "cost", "Value": 7}]
    stack.deploy(sam(Q=resource("SQS::Queue", **settings, QueueName=stack.named("own.fifo"), Tags=tags)))
    found = stack.attributes("own.fifo")
    read = {name: found[name] if isinstance(it, str) else json.loads(found[name]) for name, it in settings.items()}
    assert read == settings
    assert stack.client("sqs").list_queue_tags(QueueUrl=stack.queue("own.fifo").url)["Tags"] == {"cost": "7"}


def test_a_name_that_would_be_too_long_is_shortened_and_stays_distinct(stack):
    ids = ["A" * 200 + end for end in "12"]
    plan = stack.plan(sam({it: att(it, "QueueName") for it in ids}, **dict.fromkeys(ids, QUEUE)))
    assert len({name for name in plan["outputs"].values() if len(name) <= 80}) == 2


@pytest.mark.parametrize(
    "logical_id, names",
    [
        ("Function", "CodeSigningConfigArn DurableConfig FileSystemConfigs KmsKeyArn TenancyConfig"),
        ("Version", "FunctionScalingConfig"),
        ("Logs", "DataProtectionPolicy DeletionProtectionEnabled KmsKeyId"),
        ("Topic", "DataProtectionPolicy DeliveryStatusLogging"),
        ("Bucket", "InventoryConfigurations ObjectLockEnabled ReplicationConfiguration"),
        ("Alarm", "EvaluationWindow"),
        ("Schedule", "KmsKeyArn"),
    ],
)
def test_a_feature_that_yukue_lacks_is_noted_and_needs_no_value(stack, logical_id, names):
    plan = stack.plan(with_settings(ref("Unset"), {logical_id: names}))
    assert sorted(notes(plan)) == sorted(f"{logical_id}: {name} is left out." for name in names.split())


def with_settings(value, names_by_id):
    resources = dict(EVERY_TYPE)
    for logical_id, names in names_by_id.items():
        properties = {**resources[logical_id].get("Properties", {}), **dict.fromkeys(names.split(), value)}
        resources[logical_id] = {**resources[logical_id], "Properties": properties}
    return {**sam(**resources), "Parameters": {"Unset": {"Type": "String"}}}


def test_a_setting_that_cannot_matter_here_has_no_note_and_needs_no_value(stack):
    names = {
        "Function": "CapacityProviderConfig ImageConfig RuntimeManagementConfig SnapStart VpcConfig",
        "Version": "CodeSha256 RuntimePolicy",
        "Mapping": "LoggingConfig",
        "Logs": "FieldIndexPolicies LogGroupClass",
    }
    assert notes(stack.plan(with_settings(ref("Unset"), names))) == []


@pytest.mark.parametrize("off", [False, "false", [], ref("AWS::NoValue")], ids=str)
def test_a_feature_that_is_turned_off_has_no_note(stack, off):
    names = {"Function": "FileSystemConfigs", "Topic": "ContentBasedDeduplication", "Logs": "DeletionProtectionEnabled"}
    assert notes(stack.plan(with_settings(off, names))) == []


def test_a_type_that_does_not_run_is_listed_and_its_names_resolve(stack):
    outputs = {
        "Table": ref("Table"),
        "TableArn": att("Table"),
        "Simple": att("Simple"),
        "Machine": ref("Machine"),
        "MachineName": {"Fn::Select": [6, {"Fn::Split": [":", ref("Machine")]}]},
        "Servers": {"Fn::Join": [",", att("Zone", "NameServers")]},
        "Custom": att("Custom", "Answer"),
    }
    left_out = {
        "Table": resource("DynamoDB::Table", TableName="orders"),
        "Simple": resource("Serverless::SimpleTable"),
        "Machine": resource("Serverless::StateMachine"),
        "Zone": resource("Route53::HostedZone", Name="example.com"),
        "Custom": {"Type": "Custom::Thing"},
    }
    plan = stack.plan(sam(outputs, Queue=QUEUE, **left_out))
    how = (
        "Start one, such as `moto_server -p 5000`, and pass `--service dynamodb=http://127.0.0.1:5000` to `yukue serve`"
    )
    why = dict.fromkeys(["Table", "Simple"], f", as it needs dynamodb, and no server provides it. {how}")
    why["Custom"] = ", as its ServiceToken is no function that runs here"
    assert notes(plan) == [f"{name}: {it['Type']} is left out{why.get(name, '')}." for name, it in left_out.items()]
    assert changed(plan) == {"Queue"}
    assert plan["outputs"] == {
        "Table": "orders",
        "TableArn": arn("dynamodb", "table/orders"),
        "Simple": arn("dynamodb", f"table/{stack.named('Simple')}"),
        "Machine": arn("states", f"stateMachine:{stack.named('Machine')}"),
        "MachineName": stack.named("Machine"),
        "Servers": "example.com",
        "Custom": stack.named("Custom"),
    }


@pytest.mark.parametrize("kind", [{"Runtime": "java21"}, {"Runtime": "dotnet8"}, {"PackageType": "Image"}])
def test_a_function_that_cannot_run_takes_its_alias_and_its_triggers_with_it(stack, kind):
    events = {"In": event("SQS", Queue=att("Queue")), "News": event("SNS", Topic=ref("Topic"))}
    other = function(**kind, AutoPublishAlias="live", Events=events, EventInvokeConfig={"MaximumRetryAttempts": 0})
    plan = stack.plan(sam({"Alias": ref("Other.Alias")}, Queue=QUEUE, Topic=resource("SNS::Topic"), Other=other))
    assert changed(plan) == {"Queue", "Topic", "OtherRole"}
    assert plan["outputs"]["Alias"] == arn("lambda", f"function:{stack.named('Other')}:live")


def test_what_leads_to_something_left_out_deploys_without_it(stack):
    resources = {
        "Scaling": resource("ApplicationAutoScaling::ScalingPolicy"),
        "Group": resource("ElasticLoadBalancingV2::TargetGroup"),
        "Machine": resource("StepFunctions::StateMachine"),
        "Alarm": resource("CloudWatch::Alarm", **ALARM, AlarmActions=[ref("Scaling")]),
        "Rule": resource("Events::Rule", **NEVER, Targets=[{"Id": "flow", "Arn": ref("Machine")}]),
        "Work": function(Policies=[allowing("elasticloadbalancing:RegisterTargets", Resource=ref("Group"))]),
        "Permission": resource(
            "Lambda::Permission",
            Action="lambda:InvokeFunction",
            FunctionName=ref("Work"),
            Principal="elasticloadbalancing.amazonaws.com",
            SourceArn=ref("Group"),
        ),
    }
    summary = stack.deploy(sam(**resources))
    assert changed(summary) == {"Alarm", "Rule", "Work", "WorkRole"}
    assert {"Alarm", "Rule", "Permission"} <= {note["about"] for note in summary["left_out"]}


def test_an_alarm_that_could_never_get_data_is_left_out_and_says_why(stack):
    summary = stack.deploy(
        sam(Jobs=resource("SQS::Queue"), Deaf=resource("CloudWatch::Alarm", **{**ALARM, "Namespace": "AWS/DynamoDB"}))
    )
    [note] = notes(summary)
    assert "is left out, as the alarm would never get data: yukue has no metrics in AWS/DynamoDB" in note
    assert changed(summary) == {"Jobs"}


def test_an_alarm_takes_a_list_of_metrics(stack):
    errors = {"Namespace": "AWS/Lambda", "MetricName": "Errors"}
    errors["Dimensions"] = [{"Name": "FunctionName", "Value": ref("Work")}]
    metrics = [
        {"Id": "errors", "MetricStat": {"Metric": errors, "Period": "60", "Stat": "Sum"}, "ReturnData": "false"},
        {"Id": "filled", "Expression": "FILL(errors, 0)", "Label": "Errors"},
    ]
    rule = {"EvaluationPeriods": 1, "Threshold": 0, "ComparisonOperator": "GreaterThanThreshold"}
    assert notes(stack.deploy(sam(Work=function(), Math=resource("CloudWatch::Alarm", Metrics=metrics, **rule)))) == []
    [alarm] = stack.client("cloudwatch").describe_alarms(AlarmNames=[stack.named("Math")])["MetricAlarms"]
    assert alarm["Metrics"][0]["MetricStat"]["Metric"]["Dimensions"][0]["Value"] == stack.named("Work")
    assert [query["ReturnData"] for query in alarm["Metrics"]] == [False, True]


def test_a_condition_that_cannot_be_evaluated_never_grants_more(stack):
    def template(effect):
        tagged = {"StringEquals": {"aws:ResourceTag/team": "shop"}}
        statement = {"Effect": effect, "Action": "sqs:*", "Resource": "*", "Condition": tagged}
        return sam(Queue=QUEUE, Work=function(Policies=[{"Statement": [statement]}]))

    assert "aws:ResourceTag/team" in stack.refusal(template("Deny"))
    [note] = notes(stack.deploy(template("Allow")))
    assert note.startswith("Work: A statement that allows is left out")


def test_a_role_for_people_who_sign_in_elsewhere_does_not_stop_the_deploy(stack):
    trust = allowing(
        "sts:AssumeRoleWithWebIdentity",
        Principal={"Federated": "cognito-identity.amazonaws.com"},
        Condition={"ForAnyValue:StringLike": {"cognito-identity.amazonaws.com:amr": "authenticated"}},
    )
    assert "Queue" in changed(
        stack.deploy(sam(Queue=QUEUE, Users=resource("IAM::Role", AssumeRolePolicyDocument=trust)))
    )


@pytest.mark.parametrize(
    ("wrong", "member"),
    [
        (role(MaxSessionDuration=60), "'maxSessionDuration'"),
        (role(Tags=[{"Key": "team", "Value": "a*b"}]), "'tags.1.member.value'"),
        (resource("IAM::ManagedPolicy", Path="a", PolicyDocument=SENDING), "'path'"),
        (resource("Logs::LogGroup", LogGroupName="a:b"), "'logGroupName'"),
        (resource("CloudWatch::Alarm", **ALARM, Unit="Cups"), "'unit'"),
    ],
)
def test_roles_log_groups_and_alarms_are_held_to_the_models_of_their_apis(stack, wrong, member):
    assert member in stack.refusal(sam(Wrong=wrong))


def test_a_policy_in_a_template_may_have_any_character(stack, server, unique):
    name = unique()
    document = allowing("s3:GetObject", Resource="arn:aws:s3:::shop/注文/🍵")
    stack.deploy(sam(Role=role(RoleName=name, Policies=[{"PolicyName": "read", "PolicyDocument": document}])))
    stored = server.client("iam").get_role_policy(RoleName=name, PolicyName="read")
    assert stored["PolicyDocument"]["Statement"] == document["Statement"]
