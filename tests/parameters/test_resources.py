"""Parameters and secrets in templates."""

import json
import re

import pytest
from access.helpers import Account, allow
from parameters.helpers import fails, get, read, staged
from stacks.helpers import arn, document, function, queue, ref, resource, role

# Only Lambda finds, when the mapping is made, that the role may not read the queue.
FAILING = {
    "Powerless": role(),
    "Fresh": queue(),
    "Reader": function(Role=arn("Powerless")),
    "Reading": resource("Lambda::EventSourceMapping", FunctionName=arn("Reader"), EventSourceArn=arn("Fresh")),
}


def parameter(value="tea", **more):
    return resource("SSM::Parameter", **{"Type": "String", "Value": value, **more})


def secret(**properties):
    return resource("SecretsManager::Secret", **properties)


def generated(length=20, **more):
    settings = {"SecretStringTemplate": '{"user": "shop"}', "GenerateStringKey": "password"}
    return secret(GenerateSecretString={**settings, "PasswordLength": length, "ExcludePunctuation": "true"}, **more)


def test_a_parameter_gets_a_new_version_only_for_a_new_value(stack, ssm):
    name = stack["Mode"]
    stack.deploy({"Mode": parameter(Tags={"a": "1"})})
    assert stack.deploy({"Mode": parameter(Tags={"b": "2"}, Description="Tea")}) == {"parameter Mode": "update"}
    [only] = ssm.get_parameter_history(Name=name)["Parameters"]
    tags = ssm.list_tags_for_resource(ResourceType="Parameter", ResourceId=name)["TagList"]
    assert (only["Description"], tags) == ("Tea", [{"Key": "b", "Value": "2"}])
    stack.deploy({"Mode": parameter(5)})
    assert get(ssm, f"{name}:2")["Value"] == "5"
    assert "Nothing has changed." in stack.refusal({"Mode": parameter("x" * 5000, Tier="Advanced"), **FAILING})
    assert get(ssm, name)["Value"] == "5"
    stack.destroy()
    with fails("ParameterNotFound"):
        get(ssm, name)


def test_references_and_attributes_are_those_of_aws_and_the_same_at_each_deploy(stack, ssm, secrets, name):
    text = {"Fn::Sub": "${Mode} ${Mode.Type} ${Mode.Value} ${Mode.Arn} ${Key} ${Key.Id}"}
    resources = {"Mode": parameter(Name=f"{name}/mode"), "Key": generated(), "All": parameter(text)}
    stack.deploy(resources)
    key = secrets.describe_secret(SecretId=stack["Key"])["ARN"]
    expected = [f"{name}/mode", "String", "tea", get(ssm, f"{name}/mode")["ARN"], key, key]
    assert get(ssm, stack["All"])["Value"].split() == expected and stack.deploy(resources) == {}
    stack.destroy()
    with fails("ResourceNotFoundException"):
        secrets.describe_secret(SecretId=key)


def test_a_password_is_generated_again_only_when_its_settings_change(server, stack, secrets):
    stack.deploy({"Key": generated()})
    first = read(secrets, stack["Key"])
    assert re.fullmatch(r'{"user":"shop","password":"[A-Za-z0-9]{20}"}', first)
    stack.deploy({"Key": generated(Description="Key", KmsKeyId="alias/own", Tags=[{"Key": "a", "Value": "1"}])})
    assert staged(secrets, stack["Key"]) == {"AWSCURRENT": first}
    assert secrets.describe_secret(SecretId=stack["Key"])["KmsKeyId"] == "alias/own"
    stack.deploy({"Key": generated(30)})
    now = staged(secrets, stack["Key"])
    assert now["AWSPREVIOUS"] == first and len(json.loads(now["AWSCURRENT"])["password"]) == 30
    assert json.loads(first)["password"] not in server.leader.output


@pytest.mark.parametrize("kind", [generated, lambda length, **more: secret(SecretString="x" * length, **more)])
def test_a_value_put_by_hand_outlasts_other_changes_and_a_rollback(stack, secrets, kind):
    stack.deploy({"Key": kind(20)})
    secrets.put_secret_value(SecretId=stack["Key"], SecretString="by hand")
    before = staged(secrets, stack["Key"])
    assert "Nothing has changed." in stack.refusal({"Key": kind(30), **FAILING})
    assert staged(secrets, stack["Key"]) == before
    stack.deploy({"Key": kind(20, Description="Key")})
    assert staged(secrets, stack["Key"]) == before
    stack.deploy({"Key": kind(30)})
    assert staged(secrets, stack["Key"])["AWSPREVIOUS"] == "by hand"


def test_a_secret_that_was_made_again_by_hand_keeps_its_arn_and_its_value(stack, ssm, secrets):
    resources = {"Key": generated(), "Arn": parameter(ref("Key"))}
    stack.deploy(resources)
    secrets.delete_secret(SecretId=stack["Key"], ForceDeleteWithoutRecovery=True)
    secrets.create_secret(Name=stack["Key"], SecretString="by hand")
    stack.deploy(resources)
    assert read(secrets, get(ssm, stack["Arn"])["Value"]) == "by hand"


def test_a_resource_policy_is_set_and_removed(stack, cloud, secrets):
    user, resources = Account(cloud).user(), {"Key": secret(SecretString="tea")}
    granting = document(allow("secretsmanager:GetSecretValue", Principal={"AWS": user.arn}))
    attached = resource("SecretsManager::ResourcePolicy", SecretId=ref("Key"), ResourcePolicy=granting)
    stack.deploy({**resources, "Policy": attached})
    assert read(user.client("secretsmanager"), stack["Key"]) == "tea"
    assert stack.deploy(resources) == {"policy of secret Key": "remove"}
    assert "ResourcePolicy" not in secrets.get_resource_policy(SecretId=stack["Key"])


def test_sams_policy_templates_let_a_function_read(stack, name):
    code = """import boto3
def handler(event, context):
    values = [boto3.client("ssm").get_parameter(Name=it)["Parameter"]["Value"] for it in event[1:]]
    return [boto3.client("secretsmanager").get_secret_value(SecretId=event[0])["SecretString"], *values]
"""
    stack.save("code/app.py", code)
    policies = [
        {"AWSSecretsManagerGetSecretValuePolicy": {"SecretArn": ref("Key")}},
        {"SSMParameterReadPolicy": {"ParameterName": ref("Plain")}},
        {"SSMParameterWithSlashPrefixReadPolicy": {"ParameterName": ref("Path")}},
    ]
    values = {"Key": secret(SecretString="a"), "Plain": parameter("b"), "Path": parameter("c", Name=f"{name}/c")}
    stack.deploy({**values, "Work": function(Policies=policies, MemorySize=512)})
    assert stack.call(Payload=json.dumps([stack["Key"], stack["Plain"], f"{name}/c"])) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        (parameter(Type="SecureString"), "String or StringList"),
        (parameter(Name="a/b"), "fully qualified"),
        (parameter("hunter2", AllowedPattern=r"\d+"), "allowedPattern"),
        (generated(SecretString="hunter2"), "not both"),
        (generated(2), "too short"),
        (secret(SecretString="hunter2" * 9999), "65536 bytes"),
        (secret(GenerateSecretString={"Length": 5}), "Length"),
        (secret(GenerateSecretString={"GenerateStringKey": "k"}), "SecretStringTemplate"),
        (secret(GenerateSecretString={"GenerateStringKey": "k", "SecretStringTemplate": '"hunter2"'}), "JSON object"),
    ],
)
def test_a_wrong_resource_is_refused_in_the_plan_without_its_value(stack, wrong, named):
    refusal = stack.refusal({"Wrong": wrong}, "--dry-run")
    assert named in refusal and "hunter2" not in refusal
