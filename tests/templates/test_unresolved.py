"""Values that a template takes from Parameter Store or Secrets Manager, and that are missing there."""

import pytest
from commands.helpers import Yukue
from templates.helpers import QUEUE, Stack, allowing, changed, function, notes, ref, resource, sam

SECRET = "{{resolve:secretsmanager:shop:SecretString:token}}"
STORED = {"Type": "AWS::SSM::Parameter::Value<String>", "Default": "/shop/name", "AllowedPattern": "/.*"}
KINDS = {
    "dynamic reference": (SECRET, f"{SECRET} can't be resolved"),
    "parameter": (ref("Stored"), "pass --parameter Stored=VALUE"),
}
USES = {
    "variable": lambda value: function(Environment={"Variables": {"TOKEN": {"Fn::Join": ["", ["x", value]]}}}),
    "number": lambda value: function(Timeout=value),
    "dead-letter queue": lambda value: function(DeadLetterQueue={"Type": "SQS", "TargetArn": value}),
    "name": lambda value: resource("SQS::Queue", QueueName=value),
    "webhook": lambda value: resource("SNS::Topic", Subscription=[{"Protocol": "https", "Endpoint": value}]),
}


def template(outputs=None, **resources):
    return {**sam(outputs, Queue=QUEUE, **resources), "Parameters": {"Stored": STORED}}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_value_that_something_here_would_get_is_refused(stack, kind, use):
    value, why = KINDS[kind]
    assert why in stack.refusal(template(User=USES[use](value)))


def test_a_condition_on_a_stored_value_is_refused(stack):
    conditional = template(Other={**QUEUE, "Condition": "IsShop"})
    conditional["Conditions"] = {"IsShop": {"Fn::Equals": [ref("Stored"), "shop"]}}
    assert "pass --parameter Stored=VALUE" in stack.refusal(conditional)
    assert "Other" in changed(stack.plan(conditional, "-p", "Stored=shop"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_value_that_nothing_here_uses_stops_no_deploy(stack, kind):
    value, _ = KINDS[kind]
    reads_table = allowing("dynamodb:GetItem", Resource={"Fn::Join": ["", ["arn:aws:dynamodb:::table/", value]]})
    unused = template(
        Table=resource("DynamoDB::Table", TableName=value),
        Java=function(Runtime="java21", Environment={"Variables": {"TOKEN": value}}),
        Work=function(VpcConfig={"SubnetIds": [value]}, Policies=[reads_table]),
        News=resource("SNS::Topic", Subscription=[{"Protocol": "email", "Endpoint": value}]),
    )
    assert {"Queue", "Work", "News"} <= changed(stack.deploy(unused))


def test_an_output_of_a_stored_value_is_left_out_until_it_is_given(stack):
    plan = stack.plan(template({"Name": ref("Stored")}))
    assert plan["outputs"] == {} and "pass --parameter Stored=VALUE" in notes(plan)[0]
    plan = stack.plan(template({"Name": ref("Stored")}), "-p", "Stored=given")
    assert (plan["outputs"], notes(plan)) == ({"Name": "given"}, [])


def test_the_value_of_a_parameter_resource_is_the_one_in_the_template(stack):
    setting = resource("SSM::Parameter", Name="/shop/mode", Type="String", Value="fast")
    outputs = {"Name": ref("Setting"), "Value": {"Fn::GetAtt": "Setting.Value"}}
    assert stack.plan(template(outputs, Setting=setting))["outputs"] == {"Name": "/shop/mode", "Value": "fast"}


def test_under_dev_each_stays_as_it_is_written_with_a_note(dev, tmp_path, unique):
    stack = Stack(Yukue(dev, tmp_path), unique("s"))
    plan = stack.plan(template({"Name": ref("Stored")}, Work=USES["variable"](SECRET)))
    assert plan["outputs"] == {"Name": "/shop/name"}
    parameter, variable = sorted(notes(plan))
    assert parameter.startswith("Stored: Its value is its path. Parameter Store lacks the value of Stored.")
    assert variable.startswith(f"Work: A reference in Environment stays as it is written. {SECRET} can't be resolved")
