"""The calls of Parameter Store."""

import json

import pytest
from parameters.helpers import fails, get, paged, put

from harness import REGION
from harness.functions import ACCOUNT, part_of


def arn(name, region=REGION):
    return f"arn:aws:ssm:{region}:{ACCOUNT}:parameter{name}"


def where(key, *values, **more):
    return {"Key": key, **({"Values": values} if values else {}), **more}


def test_a_parameter_is_overwritten_only_on_request_and_keeps_its_history(ssm, name):
    assert put(ssm, name, "a,b", Type="StringList", Description="Teas")["Version"] == 1
    with fails("ParameterAlreadyExists"):
        put(ssm, name)
    assert ssm.put_parameter(Name=name, Value="c", Overwrite=True)["Version"] == 2
    expected = {"Name": name, "Type": "StringList", "Value": "c", "Version": 2, "ARN": arn(name), "DataType": "text"}
    assert part_of(get(ssm, name), expected) == expected
    history = paged(ssm.get_parameter_history, "Parameters", Name=name, MaxResults=1)
    assert [(it["Value"], it["Description"]) for it in history] == [("a,b", "Teas"), ("c", "Teas")]


def test_a_name_of_one_level_is_the_same_with_and_without_its_slash(ssm, name):
    put(ssm, name[1:])
    assert [get(ssm, it)["Name"] for it in [name, name[1:], f" {name} ", arn(name)]] == [name, name[1:], name, name[1:]]
    assert ssm.delete_parameters(Names=[name, name[1:], f"{name}/none"])["InvalidParameters"] == [f"{name}/none"]
    with fails("ParameterNotFound"):
        ssm.delete_parameter(Name=name)


def test_each_region_has_its_own(server, ssm, name):
    put(ssm, name)
    other = server.client("ssm", region="eu-west-1")
    with fails("ParameterNotFound"):
        get(other, name)
    with fails("ValidationException"):
        get(other, arn(name))


def test_a_selector_picks_a_version_by_number_or_label(ssm, name):
    put(ssm, name, "old")
    put(ssm, name, "new", Overwrite=True)
    reply = ssm.label_parameter_version(Name=name, ParameterVersion=1, Labels=["live", "1st", "aws-own"])
    assert reply["InvalidLabels"] == ["1st", "aws-own"]
    assert part_of(get(ssm, f"{name}:live"), ["Value", "Selector"]) == {"Value": "old", "Selector": ":live"}
    reply = ssm.get_parameters(Names=[f"{arn(name)}:1", f"{name}:2", f"{name}:3", "missing"])
    assert sorted(it["Value"] for it in reply["Parameters"]) == ["new", "old"]
    assert reply["InvalidParameters"] == [f"{name}:3", "missing"]
    assert ssm.label_parameter_version(Name=name, Labels=["live"])["ParameterVersion"] == 2
    assert get(ssm, f"{name}:live")["Value"] == "new"
    with fails("ParameterVersionLabelLimitExceeded"):
        ssm.label_parameter_version(Name=name, Labels=list("abcdefghij"))
    reply = ssm.unlabel_parameter_version(Name=name, ParameterVersion=2, Labels=["live", "a"])
    assert (reply["RemovedLabels"], reply["InvalidLabels"]) == (["live"], ["a"])
    with fails("ParameterVersionNotFound"):
        get(ssm, f"{name}:live")


def test_the_oldest_of_a_hundred_versions_goes_unless_it_has_a_label(ssm, name):
    for number in range(101):
        put(ssm, name, str(number), Overwrite=True)
    assert [it["Version"] for it in paged(ssm.get_parameter_history, "Parameters", Name=name)] == list(range(2, 102))
    ssm.label_parameter_version(Name=name, ParameterVersion=2, Labels=["kept"])
    with fails("ParameterMaxVersionLimitExceeded"):
        put(ssm, name, Overwrite=True)
    assert get(ssm, f"{name}:kept")["Value"] == "1"


def test_the_tier_limits_the_size_and_never_goes_down(ssm, name):
    assert put(ssm, name, "é" * 2048, Tier="Intelligent-Tiering")["Tier"] == "Standard"
    assert put(ssm, name, "x" * 8192, Tier="Intelligent-Tiering", Overwrite=True)["Tier"] == "Advanced"
    with fails("ValidationException"):
        put(ssm, name, Tier="Standard", Overwrite=True)


def test_a_pattern_holds_for_later_values_too(ssm, name):
    put(ssm, name, "12", AllowedPattern=r"\d+")
    with fails("ParameterPatternMismatchException"):
        put(ssm, name, "12x", Overwrite=True)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        *[({"Name": it}, "ValidationException") for it in ["a/b", "/a//b", "/a/", "a b", "/AWS/x", "ssm1", "x" * 1000]],
        ({"Name": "/a" * 16}, "HierarchyLevelLimitExceededException"),
        *[({"Value": it}, "ValidationException") for it in ["", "é" * 2049, "{{ssm:other}}"]],
        ({"Value": "x" * 8193, "Tier": "Advanced"}, "ValidationException"),
        ({"Type": None}, "ValidationException"),
        ({"KeyId": "alias/own"}, "ValidationException"),
        ({"AllowedPattern": "("}, "InvalidAllowedPatternException"),
        ({"DataType": "aws:ec2:image"}, "ValidationException"),
        ({"Policies": "[{}]"}, "ValidationException"),
        ({"Overwrite": True, "Tags": [{"Key": "k", "Value": "v"}]}, "ValidationException"),
    ],
)
def test_a_wrong_put_is_refused(ssm, name, change, code):
    with fails(code):
        ssm.put_parameter(**{"Name": name, "Value": "tea", "Type": "String", **change})


def test_a_secure_string_is_opaque_unless_decryption_is_asked_for(ssm, name):
    put(ssm, f"{name}/key", "hunter2", Type="SecureString", KeyId="alias/own")

    def values(**more):
        replies = [
            ssm.get_parameters(Names=[f"{name}/key"], **more),
            ssm.get_parameters_by_path(Path=name, **more),
            ssm.get_parameter_history(Name=f"{name}/key", **more),
        ]
        return {get(ssm, f"{name}/key", **more)["Value"], *(reply["Parameters"][0]["Value"] for reply in replies)}

    [opaque] = values()
    assert "hunter2" not in opaque and values(WithDecryption=True) == {"hunter2"}
    assert ssm.describe_parameters(ParameterFilters=[where("Path", name)])["Parameters"][0]["KeyId"] == "alias/own"


@pytest.fixture
def tree(ssm, name):
    put(ssm, f"{name}/a", "first", Tags=[{"Key": "team", "Value": "tea"}])
    ssm.label_parameter_version(Name=f"{name}/a", Labels=["live"])
    put(ssm, f"{name}/a", "second", Overwrite=True)
    put(ssm, f"{name}/b", "secure", Type="SecureString")
    put(ssm, f"{name}/deep/c", "deep", Tier="Advanced")
    put(ssm, f"{name}-beside/d", "beside")
    return name


def test_a_path_gives_what_is_below_it(ssm, tree):
    def values(path=tree, **more):
        found = paged(ssm.get_parameters_by_path, "Parameters", Path=path, WithDecryption=True, MaxResults=1, **more)
        return [it["Value"] for it in found]

    assert values() == values(f"{tree}/") == ["second", "secure"]
    assert values(Recursive=True) == ["second", "secure", "deep"]
    assert values(ParameterFilters=[where("Type", "SecureString")]) == ["secure"]
    assert values(ParameterFilters=[where("Label", "live")]) == ["first"]
    with fails("InvalidFilterKey"):
        values(ParameterFilters=[where("Name", "a")])
    with fails("ValidationException"):
        values(tree[1:])
    with fails("InvalidNextToken"):
        values(NextToken="x")


def test_descriptions_are_filtered(ssm, tree):
    def names(*filters):
        filters = [where("Name", tree, Option="BeginsWith"), *filters]
        found = paged(ssm.describe_parameters, "Parameters", ParameterFilters=filters, MaxResults=3)
        return "".join(sorted(it["Name"][-1] for it in found))

    assert names() == "abcd"
    assert names(where("Name", f"{tree}/a", f"{tree}/deep")) == "a"
    assert names(where("Name", "deep", Option="Contains")) == names(where("Tier", "Advanced")) == "c"
    assert (names(where("Path", tree)), names(where("Path", tree, Option="Recursive"))) == ("ab", "abc")
    assert names(where("tag:team")) == names(where("tag:team", "tea")) == "a"
    assert names(where("KeyId", "alias/aws/ssm"), where("DataType", "text")) == "b"
    assert len(ssm.describe_parameters(Filters=[where("Name", f"{tree}/")])["Parameters"]) == 3
    with fails("InvalidFilterOption"):
        names(where("Type", "String", Option="Contains"))


def test_tags_are_added_and_removed(ssm, name):
    it = {"ResourceType": "Parameter", "ResourceId": name}
    with fails("InvalidResourceId"):
        ssm.list_tags_for_resource(**it)
    put(ssm, name, Tags=[{"Key": "a", "Value": "1"}])
    ssm.add_tags_to_resource(**it, Tags=[{"Key": "b", "Value": "2"}])
    ssm.remove_tags_from_resource(**it, TagKeys=["a"])
    assert ssm.list_tags_for_resource(**it)["TagList"] == [{"Key": "b", "Value": "2"}]
    with fails("InvalidResourceType"):
        ssm.list_tags_for_resource(ResourceType="Document", ResourceId=name)


def test_a_secret_is_read_through_the_reserved_path(ssm, secrets, unique):
    secret = secrets.create_secret(Name=unique("shop/a+b"), SecretString="old")
    secrets.put_secret_value(SecretId=secret["ARN"], SecretString="new")
    path = f"/aws/reference/secretsmanager/{secret['Name']}"
    found = get(ssm, path, WithDecryption=True)
    assert (found["Value"], found["Type"], found["ARN"]) == ("new", "SecureString", secret["ARN"])
    assert json.loads(found["SourceResult"])["versionStages"] == ["AWSCURRENT"]
    for selector in ["AWSPREVIOUS", secret["VersionId"]]:
        assert get(ssm, f"{path}:{selector}", WithDecryption=True)["Value"] == "old"
    with fails("ValidationException"):
        get(ssm, path)
    with fails("ParameterNotFound"):
        get(ssm, f"{path}x", WithDecryption=True)
