"""Powertools' parameters utility runs unmodified, under a function's role."""

from access.helpers import Account, allow
from parameters.helpers import get, put, read

CODE = """
from aws_lambda_powertools.utilities import parameters

def handler(path, context):
    parameters.set_parameter(f"{path}/set", "by the handler", overwrite=True)
    parameters.set_secret(f"{path}/new", "first")
    parameters.set_secret(f"{path}/new", {"second": 2})
    try:
        refusal = parameters.get_parameter("/other")
    except parameters.GetParameterError as error:
        refusal = str(error)
    return refusal, [
        parameters.get_parameter(f"{path}/json", transform="json"),
        parameters.get_parameters(f"{path}/", decrypt=True),
        parameters.get_parameters_by_name({f"{path}/set": {}, f"{path}/deep/key": {"decrypt": True}}),
        parameters.get_secret(f"{path}/old"),
    ]
"""


def test_a_handler_reads_and_writes_what_its_role_allows(cloud, ssm, secrets, name):
    put(ssm, f"{name}/json", '{"a": {"b": 1}}')
    put(ssm, f"{name}/deep/key", "secure", Type="SecureString")
    secrets.create_secret(Name=f"{name}/old", SecretString="secret")
    role = Account(cloud).role(
        allow("ssm:*", f"arn:aws:ssm:*:*:parameter{name}/*"),
        allow("secretsmanager:*", f"arn:aws:secretsmanager:*:*:secret:{name}/*"),
    )
    refusal, values = cloud.deploy({"app.py": CODE}, Role=role.arn, MemorySize=512).result(name)
    assert "is not authorized to perform: ssm:GetParameter" in refusal
    assert values == [
        {"a": {"b": 1}},
        {"json": '{"a": {"b": 1}}', "deep/key": "secure", "set": "by the handler"},
        {f"{name}/set": "by the handler", f"{name}/deep/key": "secure"},
        "secret",
    ]
    assert (get(ssm, f"{name}/set")["Version"], read(secrets, f"{name}/new")) == (1, '{"second": 2}')
