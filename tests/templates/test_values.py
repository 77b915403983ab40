"""Intrinsic functions, parameters, conditions, and the forms in which a file can be written."""

import json

import pytest
from templates.helpers import QUEUE, SAMPLES, att, changed, notes, ref, resource, sam

from harness.functions import ACCOUNT
from harness.server import REGION

VALUES = {
    "!Ref Name": "shop",
    "!Ref AWS::Region": REGION,
    "!Sub ${AWS::Partition} ${AWS::AccountId} ${AWS::URLSuffix}": f"aws {ACCOUNT} amazonaws.com",
    "!Sub ${Name}-${Queue.QueueName}-${!Literal}": "shop-known-${Literal}",
    "!Sub ['${Name}:${Other}', {Name: own, Other: !Ref Count}]": "own:3",
    "!GetAtt Queue.QueueName": "known",
    "!GetAtt [Queue, QueueName]": "known",
    "{'Fn::GetAtt': [Queue, QueueName]}": "known",
    "!Join ['-', [a, !Ref Count, !Ref AWS::NoValue, 7]]": "a-3-7",
    "!Join ['+', !Ref Colors]": "red+green",
    "!Select [1, !Split [',', 'a,b,c']]": "b",
    "!Select ['0', !GetAZs '']": f"{REGION}a",
    "!FindInMap [Sizes, !Ref Name, Memory]": "512",
    "!FindInMap [Sizes, other, Memory, DefaultValue: 128]": "128",
    "!Join ['', !FindInMap [Sizes, shop, Zones]]": "ab",
    "!If [IsShop, right, !Ref Unset]": "right",
    "!If [Both, wrong, right]": "right",
    "!If [Either, right, wrong]": "right",
    "!Base64 注文": "5rOo5paH",
    "{'Fn::Length': !Ref Colors}": "2",
    "{'Fn::ToJsonString': {name: !Ref Name, all: [1]}}": '{"name":"shop","all":[1]}',
    "012345678901": "012345678901",
    "123456789012": "123456789012",
    "2012-10-17": "2012-10-17",
    "1e3": "1e3",
}
YAML_1_1 = {
    **dict.fromkeys(["yes", "Yes", "YES", "on", "On", "ON"], "true"),
    **dict.fromkeys(["no", "No", "NO", "off", "Off", "OFF"], "false"),
    **{"0755": "493", "0x1F": "31", "0b101": "5", "1_000": "1000", "+5": "5", "-010": "-8", "12:30": "750"},
    **{"3.10": "3.1", "1.0": "1.0", ".5": "0.5", "1.": "1.0", "1.5e+3": "1500.0", "-1:30.5": "-90.5"},
    **{"'yes'": "yes", "!!str 3.10": "3.10", "!Sub on": "on"},
    **{text: text for text in ["y", "N", "yEs", "089", "0o17", "1.5e3", "12:60", "09:30", "1.2.3", "_1", "1.+5", "."]},
}
WITH_VALUES = """
Parameters:
  Name: {Type: String, Default: shop}
  Count: {Type: Number, Default: 3}
  Colors: {Type: CommaDelimitedList, Default: "red, green"}
  Unset: {Type: String}
Mappings:
  Sizes: {shop: {Memory: 512, Zones: [a, b]}}
Conditions:
  IsShop: !Equals [!Ref Name, shop]
  IsNotThree: !Not [!Equals [!Ref Count, 3]]
  Both: !And [!Condition IsShop, !Condition IsNotThree]
  Either: !Or [Condition: IsNotThree, Condition: IsShop]
Resources:
  Queue: {Type: AWS::SQS::Queue, Properties: {QueueName: known}}
Outputs:
"""


def with_parameter(**declared):
    return {**sam({"Value": ref("It")}, Queue=QUEUE), "Parameters": {"It": declared}}


def test_each_function_and_each_unquoted_scalar_comes_to_its_value(stack):
    outputs = "".join(f"  V{number}:\n    Value: {text}\n" for number, text in enumerate(VALUES))
    assert dict(zip(VALUES, stack.plan(WITH_VALUES + outputs)["outputs"].values())) == VALUES


def test_unquoted_scalars_are_read_as_yaml_1_1(stack):
    outputs = "".join(f"  V{number}:\n    Value: {text}\n" for number, text in enumerate(YAML_1_1))
    assert dict(zip(YAML_1_1, stack.plan(WITH_VALUES + outputs)["outputs"].values())) == YAML_1_1


def test_a_default_of_yes_is_true_in_a_condition_and_as_a_key(stack):
    template = """
        Parameters: {Wanted: {Type: String, Default: yes, AllowedValues: [yes, no]}}
        Mappings: {Sizes: {yes: {Name: large}}}
        Conditions: {IsWanted: !Equals [!Ref Wanted, true]}
        Resources: {Queue: {Type: AWS::SQS::Queue}}
        Outputs: {Size: {Value: !If [IsWanted, !FindInMap [Sizes, !Ref Wanted, Name], none]}}
    """
    assert stack.plan(template)["outputs"] == {"Size": "large"}


def test_a_queues_ref_has_awss_path_in_the_servers_own_region(stack, server):
    template, path = sam({"Url": ref("Queue")}, Queue=QUEUE), f"{ACCOUNT}/{stack.named('Queue')}"
    assert stack.plan(template)["outputs"] == {"Url": f"{server.url}/{path}"}
    assert stack.plan(template, "--region", "eu-west-1")["outputs"] == {"Url": f"{server.url}/queue/eu-west-1/{path}"}


def test_a_stack_reads_the_exports_and_the_outputs_of_another(stack, yukue):
    shared = sam({"Plain": "read"}, Queue=QUEUE)
    shared["Outputs"]["Arn"] = {"Value": att("Queue"), "Export": {"Name": {"Fn::Sub": "${AWS::StackName}-arn"}}}
    outputs = {
        "Imported": {"Fn::ImportValue": stack.named("arn")},
        "Read": {"Fn::GetStackOutput": {"StackName": stack.name, "OutputName": "Plain"}},
        "Both": {"Fn::GetStackOutput": {"StackName": stack.name, "OutputName": "Arn"}},
    }
    reading = ["--dry-run", "--stack", stack.named("reader")]
    assert "Deploy that one first" in yukue.error_output("deploy", stack.write(sam(outputs, Queue=QUEUE)), *reading)
    stack.deploy(shared)
    found = yukue.json("deploy", stack.write(sam(outputs, Queue=QUEUE)), *reading)["outputs"]
    assert found == {"Imported": stack.queue("Queue").arn, "Read": "read", "Both": stack.queue("Queue").arn}


def test_a_condition_decides_on_a_resource_an_output_and_a_property(stack):
    template = """
        Parameters: {Stage: {Type: String, Default: dev}}
        Conditions: {IsProd: !Equals [!Ref Stage, prod]}
        Resources:
          Dead: {Type: AWS::SQS::Queue, Condition: IsProd}
          Work:
            Type: AWS::SQS::Queue
            Properties:
              RedrivePolicy: !If
                - IsProd
                - {deadLetterTargetArn: !GetAtt Dead.Arn, maxReceiveCount: 3}
                - !Ref AWS::NoValue
        Outputs: {Dead: {Condition: IsProd, Value: !Ref Dead}}
    """
    summary = stack.deploy(template)
    assert (changed(summary), summary["outputs"], "RedrivePolicy" in stack.attributes("Work")) == ({"Work"}, {}, False)
    assert list(stack.deploy(template, "--parameter", "Stage=prod")["outputs"]) == ["Dead"]
    assert json.loads(stack.attributes("Work")["RedrivePolicy"])["deadLetterTargetArn"] == stack.queue("Dead").arn


def test_a_parameter_overrides_its_default_and_may_hold_an_equals_sign(stack):
    assert stack.plan(with_parameter(Type="String", Default="x"), "-p", "It=a=b, c")["outputs"] == {"Value": "a=b, c"}


@pytest.mark.parametrize(
    "declared, options, why",
    [
        ({}, [], "It: It has no value. Pass --parameter It=VALUE."),
        ({"Default": "a"}, ["-p", "Other=1"], "Other: The template has no such parameter."),
        ({"AllowedValues": ["a", "b"]}, ["-p", "It=secret"], "must be one of a, b"),
        ({"Type": "Number"}, ["-p", "It=secret"], "must be a number"),
        ({"Type": "Number", "MaxValue": "5"}, ["-p", "It=6"], "MaxValue of 5"),
        ({"MinLength": 8}, ["-p", "It=secret"], "MinLength of 8"),
        ({"AllowedPattern": "sec|ret"}, ["-p", "It=secret"], "must match the AllowedPattern sec|ret"),
        (
            {"AllowedPattern": r"(?=.*\d)[\w-.]+", "ConstraintDescription": "Add a digit."},
            ["-p", "It=secret"],
            "a digit",
        ),
        ({"Type": "CommaDelimitedList", "AllowedPattern": "[a-c]"}, ["-p", "It=a,secret"], "AllowedPattern"),
    ],
)
def test_a_missing_or_wrong_parameter_is_refused_without_quoting_it(stack, declared, options, why):
    error_output = stack.refusal(with_parameter(**{"Type": "String", **declared}), *options)
    assert why in error_output and "secret" not in error_output


def test_a_value_that_matches_its_pattern_is_taken_and_a_pattern_that_cannot_be_read_is_noted(stack):
    plan = stack.plan(with_parameter(Type="String", Default="a-1.b", AllowedPattern=r"^(?=.*\d)[\w-.]+$"))
    assert (plan["outputs"], notes(plan)) == ({"Value": "a-1.b"}, [])
    [note] = notes(stack.plan(with_parameter(Type="String", Default="a", AllowedPattern=r"\p{javaLowerCase}")))
    assert "not checked" in note


def test_parameters_that_break_a_rule_are_refused(stack):
    template = """
        Parameters:
          Stage: {Type: String, Default: dev}
          Zones: {Type: CommaDelimitedList, Default: "a,x"}
          Subnets: {Type: List<AWS::EC2::Subnet::Id>}
          Bootstrap: {Type: AWS::SSM::Parameter::Value<String>, Default: /version}
        Rules:
          RealZones:
            RuleCondition: !Equals [!Ref Stage, prod]
            Assertions:
              - {Assert: {"Fn::EachMemberIn": [!Ref Zones, [a, b]]}, AssertDescription: Use zones a and b.}
          NotCheckable:
            Assertions:
              - Assert: !Equals [!Ref Bootstrap, 6]
              - Assert: {"Fn::EachMemberEquals": [!Ref Subnets, one]}
              - Assert: {"Fn::Contains": [{"Fn::RefAll": AWS::EC2::VPC::Id}, vpc-1]}
        Resources: {Queue: {Type: AWS::SQS::Queue}}
    """
    assert changed(stack.plan(template)) == changed(stack.plan(template, "-p", "Stage=prod", "-p", "Zones=b,a"))
    error_output = stack.refusal(template, "-p", "Stage=prod")
    assert "template.yaml:7: RealZones: The parameters break this rule. Use zones a and b." in error_output


def test_anchors_and_merge_keys_are_written_out(stack):
    stack.deploy("""
        Resources:
          First:
            Type: &queue AWS::SQS::Queue
            Properties: &usual {DelaySeconds: 5, VisibilityTimeout: 50}
          Second:
            Type: *queue
            Properties:
              VisibilityTimeout: 70
              <<: *usual
    """)
    assert [stack.attributes("Second")[name] for name in ("DelaySeconds", "VisibilityTimeout")] == ["5", "70"]


def test_brackets_and_quotes_may_go_on_without_indentation_as_on_aws(stack):
    template = """
        Outputs:
          Joined:
            Value: !Join ["-", [
            "a",
          "b"
            ]]
          Quoted:
            Value: '{
              "a": 1
            }'
        Resources: {Queue: {Type: AWS::SQS::Queue}}
    """
    assert stack.plan(template)["outputs"] == {"Joined": "a-b", "Quoted": '{ "a": 1 }'}


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "tabs": lambda text: json.dumps(json.loads(text), indent="\t", separators=(",", ":\t")).encode(),
    "one line": lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_means_the_same_however_it_was_saved(stack, tmp_path, form):
    (tmp_path / "saved.json").write_bytes(FORMS[form]((SAMPLES / "plain.json").read_text(encoding="utf-8")))
    assert stack.plan(tmp_path / "saved.json") == stack.plan(SAMPLES / "plain.json")


def test_an_emoji_that_json_has_escaped_is_read(stack):
    assert stack.plan(sam({"Dish": "🍣"}, Queue=resource("SQS::Queue")))["outputs"] == {"Dish": "🍣"}


def test_the_last_of_a_key_that_is_given_twice_counts(stack):
    plan = stack.plan("Resources:\n  A: {Type: AWS::SQS::Queue}\nOutputs:\n  X: {Value: one}\n  X: {Value: two}")
    assert plan["outputs"] == {"X": "two"}
    assert [(it["line"], it["text"]) for it in plan["left_out"]] == [(5, "X is given twice. The last one counts.")]
