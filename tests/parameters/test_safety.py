"""Who can read a value, where it never shows, and that it is not lost."""

import json

import pytest
from access.helpers import Account, allow, denied, deny, is_allowed
from botocore.exceptions import ClientError
from parameters.helpers import fails, get, put, read, staged

from harness import REGION
from harness.functions import ACCOUNT, policy


def test_a_policy_opens_only_the_parameters_that_it_names(cloud, ssm, name):
    put(ssm, f"{name}/open")
    put(ssm, f"{name}-closed")
    own = Account(cloud).user(allow("ssm:Get*", f"arn:aws:ssm:*:*:parameter{name}/*")).client("ssm")
    assert get(own, f"{name}/open:1")["Value"] == "tea"
    assert len(own.get_parameters_by_path(Path=f"{name}/")["Parameters"]) == 1
    with denied("ssm:GetParameters"):
        own.get_parameters(Names=[f"{name}/open", f"{name}-closed"])
    with denied("ssm:GetParametersByPath"):
        own.get_parameters_by_path(Path="/", Recursive=True)


def test_a_batch_and_the_reserved_path_need_the_permission_for_the_secret(cloud, secrets, name):
    for each in ["open", "closed"]:
        secrets.create_secret(Name=f"{name}/{each}", SecretString=each)
    named = [f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:{name}/{it}-??????" for it in ["open", "missing"]]
    user = Account(cloud).user(allow(["ssm:*", "secretsmanager:Batch*"]), allow("secretsmanager:GetSecretValue", named))
    ids = [f"{name}/{each}" for each in ["open", "closed", "missing"]]
    reply = user.client("secretsmanager").batch_get_secret_value(SecretIdList=ids)
    assert [it["SecretString"] for it in reply["SecretValues"]] == ["open"]
    assert [it["ErrorCode"] for it in reply["Errors"]] == ["AccessDeniedException", "ResourceNotFoundException"]
    with denied("secretsmanager:GetSecretValue"):
        user.client("ssm").get_parameters(Names=[f"/aws/reference/secretsmanager/{ids[1]}"], WithDecryption=True)


def test_a_secrets_own_policy_allows_and_denies_and_the_root_key_can_mend_it(cloud, secrets, name):
    user, it = Account(cloud).user(), {"SecretId": secrets.create_secret(Name=name, SecretString="tea")["ARN"]}
    granting = policy(allow("secretsmanager:GetSecretValue", Principal={"AWS": user.arn}))
    secrets.put_resource_policy(**it, ResourcePolicy=granting, BlockPublicPolicy=True)
    assert json.loads(secrets.get_resource_policy(**it)["ResourcePolicy"]) == json.loads(granting)
    assert read(user.client("secretsmanager"), name) == "tea"
    secrets.put_resource_policy(**it, ResourcePolicy=policy(deny("*", Principal="*")))
    assert not is_allowed(secrets.get_secret_value, **it)
    secrets.delete_resource_policy(**it)
    assert read(secrets, name) == "tea" and not is_allowed(user.client("secretsmanager").get_secret_value, **it)
    with fails("PublicPolicyException"):
        secrets.put_resource_policy(**it, ResourcePolicy=policy(allow("*", Principal="*")), BlockPublicPolicy=True)
    with fails("MalformedPolicyDocumentException"):
        secrets.put_resource_policy(**it, ResourcePolicy=policy(allow("*")))


def test_no_value_is_in_an_error_or_in_the_servers_output(server, ssm, secrets, name):
    value = "hunter2"
    put(ssm, name, value, Type="SecureString")
    token = secrets.create_secret(Name=name, SecretString=value)["VersionId"]
    for wrong in [
        lambda: put(ssm, name, value),
        lambda: put(ssm, name, value * 999, Overwrite=True),
        lambda: put(ssm, name, value, Overwrite=True, AllowedPattern="x"),
        lambda: put(ssm, name, [value]),
        lambda: secrets.put_secret_value(SecretId=name, SecretString=value * 9999),
        lambda: secrets.put_secret_value(SecretId=name, SecretBinary=value * 9999),
        lambda: secrets.put_secret_value(SecretId=name, SecretString=value * 2, ClientRequestToken=token),
    ]:
        with pytest.raises(ClientError) as caught:
            wrong()
        assert value not in str(caught.value.response)
    assert f"secret:{name}" in server.leader.output and value not in server.leader.output


def test_values_labels_and_stages_survive_a_kill(start_server):
    server = start_server()
    ssm, secrets = server.client("ssm"), server.client("secretsmanager")
    put(ssm, "key", "old", Type="SecureString")
    ssm.label_parameter_version(Name="key", Labels=["live"])
    put(ssm, "key", "new", Overwrite=True)
    arn = secrets.create_secret(Name="key", SecretString="old")["ARN"]
    secrets.put_secret_value(SecretId=arn, SecretString="new")
    server.crash_and_restart()
    assert [get(server.client("ssm"), it, WithDecryption=True)["Value"] for it in ["key:live", "key"]] == ["old", "new"]
    assert staged(server.client("secretsmanager"), arn) == {"AWSPREVIOUS": "old", "AWSCURRENT": "new"}
