from harness.functions import refused


def fails(code):
    return refused(400, code)


def put(ssm, name, value="tea", **more):
    return ssm.put_parameter(Name=name, Value=value, **{"Type": "String", **more})


def get(ssm, name, **more):
    return ssm.get_parameter(Name=name, **more)["Parameter"]


def read(secrets, secret_id, **more):
    return secrets.get_secret_value(SecretId=secret_id, **more)["SecretString"]


def staged(secrets, secret_id):
    """The value at each stage."""
    versions = secrets.describe_secret(SecretId=secret_id)["VersionIdsToStages"]
    return {stage: read(secrets, secret_id, VersionId=it) for it, stages in versions.items() for stage in stages}


def paged(call, member, **parameters):
    reply = call(**parameters)
    rest = paged(call, member, **{**parameters, "NextToken": reply["NextToken"]}) if "NextToken" in reply else []
    return reply[member] + rest
