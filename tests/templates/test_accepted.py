"""What AWS's tools accept in a template is accepted here."""

import pytest
from commands.helpers import Yukue
from templates.helpers import QUEUE, Stack, allowing, arn, att, function, notes, ref, resource, role, sam

from harness.functions import ACCOUNT

A_QUEUE = "Resources: {Queue: {Type: AWS::SQS::Queue}}\n"


def sub(text):
    return {"Fn::Sub": text}


def test_yaml_is_read_as_leniently_as_by_pyyaml(stack):
    template = A_QUEUE + (
        "Outputs:\n"
        "  Dash: {Value: !Join [-, [é, -]]}# note\n"
        "  Comment:\n    Value: 'a'# note\n"
        '  Tab:\n    Value: "a\n\tb"\n'
        '  Pair: {Value: "\\u00e9\\ud83c\\udf63"}\n'
        "  Text:\n    Value: |\n      [-, 'a'# note]\n"
    )
    expected = {"Dash": "é--", "Comment": "a", "Tab": "a b", "Pair": "é🍣", "Text": "[-, 'a'# note]\n"}
    assert stack.plan(template)["outputs"] == expected


def test_a_mistake_after_a_lenient_form_is_refused_at_its_own_line(stack):
    template = A_QUEUE + "Outputs:\n  A:\n    Value: !Join [-, [a,\nb]]\n  B: c: d\n"
    assert "template.yaml:6: This is neither YAML nor JSON" in stack.refusal(template)


@pytest.mark.parametrize(
    "lines",
    [
        "  Queue:\u00a0\n    Type: AWS::SQS::Queue",
        "  Queue\u00a0:\n    Type: AWS::SQS::Queue",
        "  Queue: \u00a0\n    Type: AWS::SQS::Queue",
        "\u00a0 Queue: {Type: AWS::SQS::Queue}",
        "  Queue:\u00a0{}",
    ],
    ids=ascii,
)
def test_a_no_break_space_in_the_place_of_a_space_is_named(stack, lines):
    assert "template.yaml:2: This line has a no-break space" in stack.refusal(f"Resources:\n{lines}\n")


def test_a_no_break_space_in_a_value_is_kept(stack):
    assert stack.plan(A_QUEUE + "Outputs:\n  A:\n    Value: Note:\u00a0a")["outputs"] == {"A": "Note:\u00a0a"}


@pytest.mark.parametrize("spelled", [float, lambda number: f"{number}.0"], ids=["number", "text"])
def test_a_whole_number_may_have_a_point(stack, spelled):
    queue = resource("SQS::Queue", MessageRetentionPeriod=spelled(1209600))
    topic = resource("SNS::Topic", MaximumMessageSize=spelled(2048))
    work = function(Timeout=spelled(9), ReservedConcurrentExecutions=spelled(2))
    stack.deploy(sam(Queue=queue, Topic=topic, Work=work))
    assert stack.attributes("Queue")["MessageRetentionPeriod"] == "1209600"
    assert stack.configuration("Work")["Timeout"] == 9


def test_a_fraction_is_no_whole_number(stack):
    assert "Timeout is not valid" in stack.refusal(sam(Work=function(Timeout=9.5)))
    assert "DelaySeconds" in stack.refusal(sam(Queue=resource("SQS::Queue", DelaySeconds=9.5)))


def subnets(*arguments):
    return sam({"Subnets": {"Fn::Join": [" ", {"Fn::Cidr": list(arguments)}]}}, Queue=QUEUE)


def test_a_block_is_cut_into_subnets(stack):
    for arguments, expected in [
        (("192.168.0.0/24", 3, "5"), "192.168.0.0/27 192.168.0.32/27 192.168.0.64/27"),
        (("2001:db8::/56", "2", 64), "2001:db8::/64 2001:db8:0:1::/64"),
    ]:
        assert stack.plan(subnets(*arguments))["outputs"] == {"Subnets": expected}


def test_subnets_that_do_not_fit_are_refused(stack):
    for arguments, why in [
        (("10.0.0.0/24", 3, 7), "only 2 subnets"),
        (("10.0.0.0/24", 1, 9), "at most 8 bits"),
        (("10.0.0.0/8", 257, 8), "1 to 256 subnets"),
        (("10.0.0.0", 1, 8), "needs a block"),
    ]:
        assert why in stack.refusal(subnets(*arguments))


@pytest.mark.parametrize(
    "prefix", ["", "function:", f"{ACCOUNT}:function:", f"us-east-1:{ACCOUNT}:function:", arn("lambda", "function:")]
)
def test_a_function_is_named_in_any_form(stack, prefix):
    name, live = sub(prefix + "${Work}"), sub(prefix + "${Work}:live")
    template = sam(
        Work=function(Policies=["AWSLambdaSQSQueueExecutionRole"]),
        Queue=QUEUE,
        Version=resource("Lambda::Version", FunctionName=name),
        Alias=resource("Lambda::Alias", FunctionName=name, Name="live", FunctionVersion=att("Version", "Version")),
        Mapping=resource("Lambda::EventSourceMapping", FunctionName=live, EventSourceArn=att("Queue")),
        Grant=resource("Lambda::Permission", FunctionName=live, Action="lambda:InvokeFunction", Principal=ACCOUNT),
        Calls=resource("Lambda::EventInvokeConfig", FunctionName=name, Qualifier="live", MaximumRetryAttempts=1),
    )
    assert notes(stack.deploy(template)) == []
    lambdas, alias = stack.client("lambda"), arn("lambda", f"function:{stack.named('Work')}:live")
    assert len(lambdas.list_event_source_mappings(FunctionName=alias)["EventSourceMappings"]) == 1
    assert alias in lambdas.get_policy(FunctionName=alias)["Policy"]
    assert lambdas.get_function_event_invoke_config(FunctionName=alias)["MaximumRetryAttempts"] == 1


def test_other_resources_are_named_in_each_of_their_forms(stack, tmp_path):
    (tmp_path / "layer").mkdir()
    (tmp_path / "layer" / "file").write_text("")
    to_alias = {"Targets": [{"Id": "live", "Arn": ref("Work.Alias")}], "ScheduleExpression": "rate(1 day)"}
    sending = allowing("sqs:SendMessage", Principal={"AWS": att("Role")}, Resource="*")
    alarm = {"Namespace": "Shop", "MetricName": "Sales", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
    template = sam(
        Policy=resource("IAM::ManagedPolicy", Path="/a/b/", PolicyDocument=allowing("sqs:*", Resource="*")),
        Role=role(Path="/service-role/", ManagedPolicyArns=[ref("Policy")]),
        Layer=resource("Serverless::LayerVersion", LayerName=arn("lambda", f"layer:{stack.name}"), ContentUri="layer"),
        Shared=resource("Lambda::LayerVersionPermission", LayerVersionArn=ref("Layer"), Action="a", Principal="*"),
        Work=function(Role=att("Role"), Layers=[ref("Layer")], AutoPublishAlias="live"),
        Queue=QUEUE,
        ByName=resource("SQS::QueuePolicy", Queues=[att("Queue", "QueueName")], PolicyDocument=sending),
        Topic=resource("SNS::Topic", Subscription=[{"Protocol": "lambda", "Endpoint": ref("Work.Version")}]),
        OnName=resource("Events::Rule", EventBusName="default", **to_alias),
        OnArn=resource("Events::Rule", EventBusName=arn("events", "event-bus/default"), **to_alias),
        Alarm=resource(
            "CloudWatch::Alarm",
            **alarm,
            Threshold=1,
            ComparisonOperator="LessThanThreshold",
            AlarmActions=[ref("Work.Alias")],
        ),
        Both=resource("CloudWatch::CompositeAlarm", AlarmRule=sub('ALARM(${Alarm}) OR OK("${Alarm.Arn}")')),
    )
    assert notes(stack.deploy(template)) == []
    [layer] = stack.configuration("Work")["Layers"]
    [target] = stack.client("events").list_targets_by_rule(Rule=stack.named("OnArn"))["Targets"]
    assert layer["Arn"].endswith(f":layer:{stack.name}:1") and target["Arn"].endswith(":live")


def test_a_key_is_stored_and_has_no_note_under_dev(dev, tmp_path, unique):
    stack, key = Stack(Yukue(dev, tmp_path), unique("s")), arn("kms", "key/1234")
    assert notes(stack.deploy(sam(Work=function(KmsKeyArn=key), Logs=resource("Logs::LogGroup", KmsKeyId=key)))) == []
    assert stack.configuration("Work")["KMSKeyArn"] == key


def test_a_version_has_provisioned_concurrency_until_the_template_drops_it(stack):
    for count, expected in [(1, [1]), (0, [])]:
        config = {"ProvisionedConcurrentExecutions": count}
        version = resource("Lambda::Version", FunctionName=ref("Work"), ProvisionedConcurrencyConfig=config)
        summary = stack.deploy(sam({"Number": att("Version", "Version")}, Work=function(), Version=version))
        listed = stack.client("lambda").list_provisioned_concurrency_configs(FunctionName=stack.named("Work"))
        found = [it["RequestedProvisionedConcurrentExecutions"] for it in listed["ProvisionedConcurrencyConfigs"]]
        assert (summary["outputs"], notes(summary), found) == ({"Number": "1"}, [], expected)


def test_the_hook_of_a_gradual_deployment_may_refer_back_to_its_function(stack):
    gradual = {"Type": "AllAtOnce", "Hooks": {"PreTraffic": ref("Hook")}}
    template = sam(
        Api=function(AutoPublishAlias="live", DeploymentPreference=gradual),
        Hook=function(Policies=[{"LambdaInvokePolicy": {"FunctionName": ref("Api")}}]),
    )
    assert notes(stack.plan(template)) == ["Api: DeploymentPreference is left out."]
