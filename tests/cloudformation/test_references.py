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
