"""The calls of Secrets Manager."""

import re
import string
from datetime import timedelta

import pytest
from parameters.helpers import fails, paged, read, staged
from simulation.helpers import ONE_MACHINE, advance

from harness import REGION
from harness.functions import ACCOUNT

TOKEN = "t" * 32


def test_a_secret_is_found_by_its_name_and_by_its_whole_or_partial_arn(server, secrets, name):
    name += "-Secret"
    arn = secrets.create_secret(Name=name, SecretString="thé")["ARN"]
    assert re.fullmatch(f"arn:aws:secretsmanager:{REGION}:{ACCOUNT}:secret:{name}-[A-Za-z0-9]{{6}}", arn)
    assert [read(secrets, it) for it in [name, arn, arn[:-7]]] == ["thé"] * 3
    other = server.client("secretsmanager", region="eu-west-1")
    for client, wrong in [(secrets, arn[:-6] + "000000"), (secrets, arn.replace(ACCOUNT, "1" * 12)), (other, arn)]:
        with fails("ResourceNotFoundException"):
            read(client, wrong)


def test_a_secret_can_start_without_a_value_and_can_be_binary(secrets, name):
    assert "VersionId" not in secrets.create_secret(Name=name)
    with fails("ResourceNotFoundException"):
        read(secrets, name)
    reply = secrets.put_secret_value(SecretId=name, SecretBinary=b"\0\xff", VersionStages=["own"])
    assert reply["VersionStages"] == ["AWSCURRENT", "own"]
    reply = secrets.get_secret_value(SecretId=name)
    assert reply["SecretBinary"] == b"\0\xff" and "SecretString" not in reply


def test_a_call_can_be_repeated_with_its_token_but_not_with_another_value(secrets, name):
    first = {"ClientRequestToken": TOKEN, "SecretString": "first"}
    assert secrets.create_secret(Name=name, **first)["ARN"] == secrets.create_secret(Name=name, **first)["ARN"]
    with fails("ResourceExistsException"):
        secrets.create_secret(Name=name, SecretString="first")
    secrets.update_secret(SecretId=name, SecretString="second")
    assert secrets.put_secret_value(SecretId=name, **first)["VersionStages"] == ["AWSPREVIOUS"]
    with fails("ResourceExistsException"):
        secrets.put_secret_value(SecretId=name, ClientRequestToken=TOKEN, SecretString="other")


def test_stages_move_as_in_a_rotation(secrets, name):
    old = secrets.create_secret(Name=name, SecretString="old")["VersionId"]
    new = secrets.put_secret_value(SecretId=name, SecretString="new", VersionStages=["AWSPENDING"])["VersionId"]
    assert staged(secrets, name) == {"AWSCURRENT": "old", "AWSPENDING": "new"}
    current = {"SecretId": name, "VersionStage": "AWSCURRENT"}
    for wrong in [{"MoveToVersionId": new}, {"RemoveFromVersionId": old}, {"RemoveFromVersionId": new}, {}]:
        with fails("InvalidParameterException"):
            secrets.update_secret_version_stage(**current, **wrong)
    secrets.update_secret_version_stage(**current, MoveToVersionId=new, RemoveFromVersionId=old)
    secrets.update_secret_version_stage(SecretId=name, VersionStage="AWSPENDING", RemoveFromVersionId=new)
    assert staged(secrets, name) == {"AWSCURRENT": "new", "AWSPREVIOUS": "old"}
    with fails("InvalidRequestException"):
        read(secrets, name, VersionId=old, VersionStage="AWSCURRENT")
    with fails("LimitExceededException"):
        secrets.put_secret_value(SecretId=name, SecretString="x", VersionStages=list(string.ascii_letters[:19]))


@pytest.mark.parametrize(("size", "kept"), [(1, 100), (65536, 16)])
def test_the_oldest_versions_without_a_stage_go(secrets, name, size, kept):
    secrets.create_secret(Name=name)
    ids = [secrets.put_secret_value(SecretId=name, SecretString="k" * size, VersionStages=["kept"])["VersionId"]]
    ids += [secrets.put_secret_value(SecretId=name, SecretString="x" * size)["VersionId"] for _ in range(kept)]
    listed = paged(secrets.list_secret_version_ids, "Versions", SecretId=name, IncludeDeprecated=True, MaxResults=60)
    assert sorted(it["VersionId"] for it in listed) == sorted([ids[0], *ids[2:]])
    assert len(secrets.list_secret_version_ids(SecretId=name)["Versions"]) == 3


def test_settings_and_tags_change_without_a_new_version(secrets, name):
    secrets.create_secret(Name=name, SecretString="tea", KmsKeyId="alias/own", Tags=[{"Key": "a", "Value": "1"}])
    assert "VersionId" not in secrets.update_secret(SecretId=name, Description="Tea")
    secrets.tag_resource(SecretId=name, Tags=[{"Key": "b", "Value": "2"}])
    secrets.untag_resource(SecretId=name, TagKeys=["a"])
    it = secrets.describe_secret(SecretId=name)
    assert (it["Description"], it["KmsKeyId"], it["Tags"]) == ("Tea", "alias/own", [{"Key": "b", "Value": "2"}])
    assert staged(secrets, name) == {"AWSCURRENT": "tea"}


def test_a_listing_is_filtered_and_sorted(secrets, name):
    secrets.create_secret(Name=f"{name}/b", Description="Green tea")
    secrets.create_secret(Name=f"{name}/a", Tags=[{"Key": "team", "Value": "shop"}])
    secrets.create_secret(Name=f"{name}/ab")

    def names(key="name", *values, **more):
        filters = [{"Key": "name", "Values": [name]}, {"Key": key, "Values": values or [name]}]
        found = paged(secrets.list_secrets, "SecretList", Filters=filters, MaxResults=1, **more)
        return [it["Name"].removeprefix(f"{name}/") for it in found]

    assert (names()[0], names(SortBy="name", SortOrder="desc")) == ("b", ["b", "ab", "a"])
    assert names("description", "GREEN") == names("all", "tea gr") == names("name", f"!{name}/a") == ["b"]
    assert names("tag-key", "te") == names("tag-value", "shop", "other") == ["a"]
    secrets.delete_secret(SecretId=f"{name}/b")
    assert (names(), names(IncludePlannedDeletion=True)) == (["a", "ab"], ["b", "a", "ab"])


def test_a_batch_reports_each_secret_that_it_cannot_read(secrets, name):
    for letter in "ab":
        secrets.create_secret(Name=f"{name}/{letter}", SecretString=letter)
    reply = secrets.batch_get_secret_value(SecretIdList=[f"{name}/a", name])
    assert [it["SecretString"] for it in reply["SecretValues"]] == ["a"]
    assert [(it["SecretId"], it["ErrorCode"]) for it in reply["Errors"]] == [(name, "ResourceNotFoundException")]
    found = paged(
        secrets.batch_get_secret_value, "SecretValues", Filters=[{"Key": "name", "Values": [name]}], MaxResults=1
    )
    assert [it["SecretString"] for it in found] == ["a", "b"]


def test_a_deleted_secret_holds_its_name_and_can_be_restored_unless_forced(secrets, name):
    arn = secrets.create_secret(Name=name, SecretString="tea")["ARN"]
    for wrong in [{"RecoveryWindowInDays": 6}, {"RecoveryWindowInDays": 7, "ForceDeleteWithoutRecovery": True}]:
        with fails("InvalidParameterException"):
            secrets.delete_secret(SecretId=name, **wrong)
    due = secrets.delete_secret(SecretId=name)["DeletionDate"]
    assert due - secrets.describe_secret(SecretId=name)["DeletedDate"] == timedelta(days=30)
    with fails("InvalidRequestException"):
        read(secrets, name)
    with fails("InvalidRequestException"):
        secrets.create_secret(Name=name)
    secrets.restore_secret(SecretId=name)
    assert read(secrets, name) == "tea"
    for _ in range(2):
        secrets.delete_secret(SecretId=name, ForceDeleteWithoutRecovery=True)
    assert secrets.create_secret(Name=name)["ARN"] != arn


@ONE_MACHINE
def test_a_deleted_secret_is_gone_when_its_window_ends(start_server):
    server = start_server("--dev")
    secrets = server.client("secretsmanager")
    secrets.create_secret(Name="shop", SecretString="tea")
    secrets.delete_secret(SecretId="shop", RecoveryWindowInDays=7)
    advance(server, "6d 23h")
    assert "DeletedDate" in secrets.describe_secret(SecretId="shop")
    advance(server, "1h")
    with fails("ResourceNotFoundException"):
        secrets.restore_secret(SecretId="shop")
    secrets.create_secret(Name="shop")


def test_a_password_follows_its_rules(secrets):
    def password(**rules):
        return secrets.get_random_password(**rules)["RandomPassword"]

    assert len(password()) == 32 and password() != password()
    types = [string.ascii_lowercase, string.ascii_uppercase, string.digits, string.punctuation]
    assert set(password(PasswordLength=4096)) == set("".join(types))
    for short in (password(PasswordLength=4) for _ in range(10)):
        assert all(set(short) & set(characters) for characters in types)
    digits = {"ExcludeLowercase": True, "ExcludeUppercase": True, "ExcludePunctuation": True}
    assert set(password(**digits, PasswordLength=999, ExcludeCharacters="01234", IncludeSpace=True)) == set("56789 ")
    assert len(password(PasswordLength=1, RequireEachIncludedType=False)) == 1
    for wrong in [{"PasswordLength": 3}, {**digits, "ExcludeNumbers": True}, {"ExcludeCharacters": string.digits}]:
        with fails("InvalidParameterException"):
            password(**wrong)


def test_wrong_input_rotation_and_replication_are_refused(secrets, name):
    with fails("ValidationException"):
        secrets.create_secret(Name="a b")
    for wrong in [{"SecretString": "a", "SecretBinary": b"a"}, {"SecretString": "é" * 32769}]:
        with fails("InvalidParameterException"):
            secrets.create_secret(Name=name, **wrong)
    with fails("InvalidParameterException") as caught:
        secrets.create_secret(Name=name, AddReplicaRegions=[{"Region": "eu-west-1"}])
    assert "AddReplicaRegions" in str(caught.value)
    with fails("UnknownOperationException") as caught:
        secrets.rotate_secret(SecretId=name)
    assert "RotateSecret" in caught.value.response["Error"]["Message"]
