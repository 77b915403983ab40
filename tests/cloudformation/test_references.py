"""Values from Parameter Store and Secrets Manager."""

import json

import pytest
from access.helpers import Account, allow, deny
from cloudformation.helpers import FAILING, error_of, given, inline_function, template
from stacks.helpers import queue, ref, resource

HUSH = "correct horse battery"


def using(**variables):
    return {"Work": inline_function(Environment={"Variables": variables})}


@pytest.fixture
def stored(stack):
    """Puts a parameter and a secret under the stack's name, and returns references to them."""
    name, ssm = stack.name, stack.server.client("ssm")
    for value in ("old", "new"):
        ssm.put_parameter(Name=f"/{name}/mode", Type="String", Value=value, Overwrite=True)
    ssm.put_parameter(Name=f"/{name}/key", Type="SecureString", Value=HUSH)
    stack.server.client("secretsmanager").create_secret(Name=name, SecretString=json.dumps({"password": HUSH}))
    return {
        "MODE": f"{{{{resolve:ssm:/{name}/mode}}}}",
        "FIRST": f"is {{{{resolve:ssm:/{name}/mode:1}}}}!",
        "KEY": f"{{{{resolve:ssm-secure:/{name}/key}}}}",
        "PASSWORD": f"{{{{resolve:secretsmanager:{name}:SecretString:password}}}}",
    }


def test_dynamic_references_reach_a_function_and_secrets_reach_no_output(stack, stored):
    assert (
        stack.deploy(template(using(**stored), {"Mode": stored["MODE"], "Password": stored["PASSWORD"]}))
        == "CREATE_COMPLETE"
    )
    assert stack.variables() == {"MODE": "new", "FIRST": "is old!", "KEY": HUSH, "PASSWORD": HUSH}
    assert stack.outputs() == {"Mode": "new", "Password": stored["PASSWORD"]}


def test_a_secret_appears_in_no_error_event_plan_or_log(stack, stored, tmp_path):
    wrong = template({"Jobs": queue(DelaySeconds=stored["PASSWORD"]), "Work": inline_function(Runtime=stored["KEY"])})
    said = [error_of(stack.start, wrong)[1], stack.change_set(wrong)["StatusReason"]]
    url = {"Fn::Join": ["", ["https://127.0.0.1:1/", f"{{{{resolve:secretsmanager:{stack.name}-hook}}}}"]]}
    stack.server.client("secretsmanager").create_secret(Name=f"{stack.name}-hook", SecretString="correct-horse")
    resources = {
        "News": resource("SNS::Topic", Subscription=[{"Protocol": "https", "Endpoint": url}]),
        **using(**stored),
    }
    (file := tmp_path / "template.json").write_text(template(resources))
    said += [stack.yukue("deploy", file, "--stack", stack.name), stack.yukue("destroy", stack.name, "--dry-run")]
    assert "127.0.0.1:1/****" in said[-1]
    said += [str(stack.events()), str(stack.resources()), stack.server.output]
    assert not any("horse" in text for text in said)


def test_a_parameter_of_an_ssm_type_takes_a_path(stack, stored):
    declared = {"Mode": {"Type": "AWS::SSM::Parameter::Value<String>", "Default": "/nowhere"}}
    body, path = template(using(MODE=ref("Mode")), Parameters=declared), f"/{stack.name}/mode"
    assert "Parameter Store lacks the value of Mode" in error_of(stack.start, body)[1]
    stack.deploy(body, Parameters=given(Mode=path))
    assert stack.described()["Parameters"] == [{**given(Mode=path)[0], "ResolvedValue": "new"}]
    stack.server.client("ssm").put_parameter(Name=path, Value="newer", Overwrite=True)
    stack.deploy(body, Parameters=[{"ParameterKey": "Mode", "UsePreviousValue": True}])
    assert stack.variables() == {"MODE": "newer"}


def test_a_secret_of_the_same_stack_is_generated_first_and_then_kept(stack):
    secret = resource(
        "SecretsManager::Secret", GenerateSecretString={"SecretStringTemplate": "{}", "GenerateStringKey": "key"}
    )
    resources = {"Secret": secret, **using(KEY={"Fn::Sub": "{{resolve:secretsmanager:${Secret}:SecretString:key}}"})}
    assert stack.deploy(body := template(resources, {"Arn": ref("Secret")})) == "CREATE_COMPLETE"
    value = stack.server.client("secretsmanager").get_secret_value(SecretId=stack.outputs()["Arn"])["SecretString"]
    assert stack.variables() == {"KEY": json.loads(value)["key"]}
    assert error_of(stack.start, body)[1] == "No updates are to be performed."
    secret["Properties"]["GenerateSecretString"]["PasswordLength"] = 10
    assert stack.deploy(template({**resources, **FAILING})) == "UPDATE_ROLLBACK_COMPLETE"
    assert stack.variables() == {"KEY": json.loads(value)["key"]}
    assert stack.deploy(template(resources)) == "UPDATE_COMPLETE" and len(stack.variables()["KEY"]) == 10


def test_a_reference_is_read_with_the_callers_permissions(stack, stored, new_stack, cloud):
    user = Account(cloud).user().hold_to(allow("*"), deny("secretsmanager:GetSecretValue"))
    theirs = new_stack(key=(user.id, user.secret))
    assert (
        "not authorized to perform: secretsmanager:GetSecretValue"
        in error_of(theirs.start, template(using(**stored)))[1]
    )


def test_under_dev_a_missing_reference_is_an_event_and_no_failure(new_stack, dev):
    stack = new_stack(dev)
    assert stack.deploy(template(using(KEY="{{resolve:ssm:/nowhere}}"))) == "CREATE_COMPLETE"
    assert "Parameter Store has no such parameter" in stack.reasons("Work")


@pytest.mark.parametrize(
    ("made", "telling"),
    [
        ({"Fn::Select": [1, {"Fn::Split": [":", ref("Login")]}]}, "horse"),
        ({"Fn::Base64": ref("Login")}, "YW5uOmhvcnNl"),
    ],
    ids=["a part", "an encoding"],
)
def test_what_is_made_of_a_secret_is_secret_too(stack, made, telling):
    body = template({"Work": inline_function(Runtime=made)}, Parameters={"Login": {"Type": "String", "NoEcho": True}})
    reason = stack.change_set(body, Parameters=given(Login="ann:horse"))["StatusReason"]
    assert "****" in reason and telling not in reason


def test_a_name_that_comes_from_a_secret_is_not_in_the_audit_log(stack):
    stack.server.client("secretsmanager").create_secret(Name=stack.name, SecretString=f"{stack.name}-stapler")
    stack.deploy(template({"Jobs": queue(QueueName=f"{{{{resolve:secretsmanager:{stack.name}}}}}")}))
    assert stack.queues() == {"stapler"} and "stapler" not in stack.server.output


def test_a_change_set_deploys_the_parameters_value_that_was_reviewed(stack, stored):
    path = f"/{stack.name}/mode"
    declared = {"Mode": {"Type": "AWS::SSM::Parameter::Value<String>", "Default": path}}
    made = stack.change_set(template(using(MODE=ref("Mode")), Parameters=declared))
    stack.server.client("ssm").put_parameter(Name=path, Value="newer", Overwrite=True)
    stack.api.execute_change_set(ChangeSetName=made["ChangeSetId"])
    assert stack.wait() == "CREATE_COMPLETE" and stack.variables() == {"MODE": "new"}


@pytest.mark.parametrize(
    "value",
    [
        {"Fn::Sub": "{{resolve:secretsmanager:${Database.MasterUserSecret.SecretArn}:SecretString:password}}"},
        "{{resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64}}",
    ],
    ids=["a database's secret", "a public parameter"],
)
def test_a_reference_to_what_yukue_lacks_does_not_stop_the_stack(new_stack, server, dev, value):
    body = template({"Database": resource("RDS::DBInstance"), "Jobs": queue(), **using(VALUE=value)})
    for stack in (new_stack(server), new_stack(dev)):
        assert stack.deploy(body) == "CREATE_COMPLETE" and stack.queues() == {"Jobs"}
        assert stack.reasons("Work").strip()
