"""Creating, reading, changing and deleting functions, and what hangs on them."""

import base64
import hashlib
import json

import pytest

from harness.functions import (
    ACCOUNT,
    PYTHON,
    ROLE,
    archive,
    conflict,
    fields_of,
    function_arn,
    handler_files,
    invalid,
    not_found,
    out_of_bounds,
    part_of,
    status_of,
)

PERMISSION = {"StatementId": "topics", "Action": "lambda:InvokeFunction", "Principal": "sns.amazonaws.com"}


def test_a_new_function_has_aws_defaults(cloud):
    code = archive(handler_files())
    function = cloud.deploy(code, Timeout=None, Environment=None)
    expected = {
        "FunctionName": function.name,
        "FunctionArn": function.arn,
        "Runtime": PYTHON,
        "Role": ROLE,
        "Handler": "app.handler",
        "Version": "$LATEST",
        "CodeSize": len(code),
        "CodeSha256": base64.b64encode(hashlib.sha256(code).digest()).decode(),
        "Timeout": 3,
        "MemorySize": 128,
        "Description": "",
        "Architectures": ["x86_64"],
        "EphemeralStorage": {"Size": 512},
        "PackageType": "Zip",
        "TracingConfig": {"Mode": "PassThrough"},
        "LoggingConfig": {"LogFormat": "Text", "LogGroup": function.log_group},
        "SnapStart": {"ApplyOn": "None", "OptimizationStatus": "Off"},
    }
    assert part_of(function.created, expected) == expected
    assert part_of(function.api("get_function_configuration"), expected) == expected
    assert part_of(function.api("get_function")["Configuration"], expected) == expected


def test_a_function_is_pending_in_the_reply_and_active_at_the_next_read(cloud):
    function = cloud.function()
    assert (status_of(function.created), function.created["State"]) == (201, "Pending")
    read = function.api("get_function_configuration")
    assert (read["State"], read["LastUpdateStatus"]) == ("Active", "Successful")


def test_settings_given_at_creation_read_back(cloud):
    settings = {
        "Description": "Packs orders",
        "Timeout": 1800,
        "MemorySize": 1024,
        "EphemeralStorage": {"Size": 1024},
        "Environment": {"Variables": {"STAGE": "test"}},
    }
    assert part_of(cloud.function(**settings).api("get_function_configuration"), settings) == settings


@pytest.mark.parametrize(
    "waiter", ["function_exists", "function_active", "function_active_v2", "function_updated", "function_updated_v2"]
)
def test_waiters_are_satisfied(cloud, waiter):
    function = cloud.function()
    function.replace_code("return 2")
    cloud.lambdas.get_waiter(waiter).wait(FunctionName=function.name, WaiterConfig={"MaxAttempts": 1})
    assert function.result() == 2


def test_a_function_is_found_by_its_arn_whole_or_partial(cloud):
    function = cloud.function()
    for name in (function.arn, f"{ACCOUNT}:function:{function.name}"):
        assert function.api("get_function_configuration", FunctionName=name)["FunctionArn"] == function.arn


def test_a_name_that_is_taken_conflicts_and_leaves_the_function_alone(cloud):
    function = cloud.function("return 'first'")
    with conflict():
        cloud.function("return 'second'", FunctionName=function.name)
    assert function.result() == "first"


def test_a_function_belongs_to_its_region(cloud):
    function = cloud.function()
    with not_found():
        cloud.server.client("lambda", region="eu-west-1").get_function(FunctionName=function.name)


def test_functions_are_listed_in_pages(start_cloud):
    cloud = start_cloud()
    names = sorted(cloud.function().name for _ in range(5))
    pages = list(cloud.lambdas.get_paginator("list_functions").paginate(PaginationConfig={"PageSize": 2}))
    assert [len(page["Functions"]) for page in pages] == [2, 2, 1]
    assert sorted(each["FunctionName"] for page in pages for each in page["Functions"]) == names


def test_new_code_replaces_a_warm_process(cloud):
    function = cloud.function("return 'old'")
    assert function.result() == "old"
    updated = function.replace_code("return 'new'")
    assert updated["LastUpdateStatus"] == "InProgress"
    assert updated["CodeSha256"] != function.created["CodeSha256"]
    assert function.api("get_function_configuration")["LastUpdateStatus"] == "Successful"
    assert function.result() == "new"


def test_a_configuration_update_changes_only_what_it_names(cloud):
    function = cloud.function(Description="kept", Timeout=7)
    assert function.api("update_function_configuration", MemorySize=256)["LastUpdateStatus"] == "InProgress"
    expected = {"Description": "kept", "Timeout": 7, "MemorySize": 256, "LastUpdateStatus": "Successful"}
    assert part_of(function.api("get_function_configuration"), expected) == expected


def test_new_variables_replace_the_old_ones_in_a_warm_function(cloud):
    code = "import os\ndef handler(event, context): return [os.getenv('OLD'), os.getenv('NEW')]"
    function = cloud.deploy({"app.py": code}, variables={"OLD": "1"})
    assert function.result() == ["1", None]
    function.api("update_function_configuration", Environment={"Variables": {"NEW": "2"}})
    assert function.result() == [None, "2"]


def test_a_refused_update_changes_nothing(cloud):
    function = cloud.function(Description="before")
    with out_of_bounds():
        function.api("update_function_configuration", Description="after", Timeout=0)
    assert function.api("get_function_configuration")["Description"] == "before"


def test_a_deleted_function_is_gone_and_its_name_starts_afresh(cloud):
    function = cloud.function("return 'old'", Tags={"team": "a"}, reserved=1, Publish=True)
    function.success()
    assert status_of(function.api("delete_function")) == 204
    with not_found():
        function.api("get_function")
    again = cloud.function("return 'new'", FunctionName=function.name)
    assert again.result() == "new"
    assert not again.api("get_function").get("Tags")
    assert fields_of(again.api("get_function_concurrency")) == {}
    assert [each["Version"] for each in again.api("list_versions_by_function")["Versions"]] == ["$LATEST"]


@pytest.mark.parametrize(
    ("operation", "parameters"),
    [
        ("get_function", {}),
        ("get_function_configuration", {}),
        ("update_function_configuration", {"Timeout": 5}),
        ("update_function_code", {"ZipFile": archive(handler_files())}),
        ("delete_function", {}),
        ("publish_version", {}),
        ("put_function_concurrency", {"ReservedConcurrentExecutions": 1}),
        ("add_permission", PERMISSION),
    ],
)
def test_a_missing_function_is_not_found(cloud, unique, operation, parameters):
    with not_found():
        getattr(cloud.lambdas, operation)(FunctionName=unique(), **parameters)


@pytest.mark.parametrize(
    "settings",
    [
        {"Timeout": 0},
        {"Timeout": 1801},
        {"MemorySize": 127},
        {"Role": "not-an-arn"},
        {"Role": None},
        {"Handler": None},
        {"Runtime": None},
        {"Runtime": "cobol85"},
        {"FunctionName": "has space"},
        {"FunctionName": "../up"},
        {"FunctionName": "x" * 141},
    ],
    ids=lambda settings: str(settings)[:40],
)
def test_a_malformed_function_is_refused(cloud, settings):
    with out_of_bounds():
        cloud.function(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"Runtime": "java21"}, id="java"),
        pytest.param({"Layers": [f"arn:aws:lambda:us-east-1:{ACCOUNT}:layer:tools:1"]}, id="layers"),
        pytest.param({"Code": {"S3Bucket": "code", "S3Key": "app.zip"}}, id="code in S3"),
        pytest.param(
            {"PackageType": "Image", "Code": {"ImageUri": "localhost/app:1"}, "Runtime": None, "Handler": None},
            id="image",
        ),
        pytest.param({"variables": {"BIG": "x" * 4097}}, id="over 4 KB of variables"),
        pytest.param({"variables": {"AWS_REGION": "eu-west-1"}}, id="reserved region variable"),
        pytest.param({"variables": {"AWS_SECRET_ACCESS_KEY": "mine"}}, id="reserved key variable"),
    ],
)
def test_a_function_that_cannot_be_run_as_asked_is_refused_and_not_made(cloud, unique, settings):
    name = unique()
    with invalid():
        cloud.function(FunctionName=name, **settings)
    with not_found():
        cloud.lambdas.get_function(FunctionName=name)


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"FunctionName": 7}', b"\xff\xfe"])
def test_a_request_that_is_not_a_function_gets_an_error_code(server, body):
    status, headers, _ = server.request("POST", "/2015-03-31/functions", body, service="lambda")
    assert status == 400
    assert headers["x-amzn-ErrorType"]


def test_an_unsigned_request_cannot_run_a_function(cloud):
    function = cloud.function()
    status, _, _ = cloud.server.request(
        "POST", f"/2015-03-31/functions/{function.name}/invocations", b"{}", service=None
    )
    assert status == 403
    assert function.calls() == []


def test_tags_are_added_replaced_and_removed(cloud):
    function = cloud.function(Tags={"team": "a", "stage": "test"})
    cloud.lambdas.tag_resource(Resource=function.arn, Tags={"team": "b", "cost": "1", "owner": "me"})
    cloud.lambdas.untag_resource(Resource=function.arn, TagKeys=["stage", "owner"])
    assert cloud.lambdas.list_tags(Resource=function.arn)["Tags"] == {"team": "b", "cost": "1"}
    assert function.api("get_function")["Tags"] == {"team": "b", "cost": "1"}


def test_the_tags_of_a_missing_function_are_not_found(cloud, unique):
    with not_found():
        cloud.lambdas.list_tags(Resource=function_arn(unique()))


def test_a_version_keeps_its_code_and_settings(cloud):
    function = cloud.function("return ['one', os.environ['AWS_LAMBDA_FUNCTION_VERSION']]", MemorySize=256)
    published = function.api("publish_version")
    assert (status_of(published), published["Version"], published["FunctionArn"]) == (201, "1", f"{function.arn}:1")
    function.replace_code("return 'two'")
    function.api("update_function_configuration", MemorySize=512)
    reply = function.success(Qualifier="1")
    assert (reply.body, reply.version) == (["one", "1"], "1")
    assert function.api("get_function_configuration", Qualifier="1")["MemorySize"] == 256
    assert function.result() == "two"


def test_a_version_is_published_only_when_something_changed(cloud):
    function = cloud.function(Publish=True)
    assert function.created["Version"] == "1"
    assert function.api("publish_version")["Version"] == "1"
    assert function.replace_code("return 2", Publish=True)["Version"] == "2"
    assert [each["Version"] for each in function.api("list_versions_by_function")["Versions"]] == ["$LATEST", "1", "2"]


def test_deleting_a_version_leaves_the_function_and_never_frees_its_number(cloud):
    function = cloud.function("return 1", Publish=True)
    function.api("delete_function", Qualifier="1")
    with not_found():
        function.invoke(Qualifier="1")
    assert function.result() == 1
    assert function.replace_code("return 2", Publish=True)["Version"] == "2"


def test_an_alias_runs_the_version_it_points_at(cloud):
    function = cloud.function("return context.invoked_function_arn", Publish=True)
    function.replace_code("return 'two'", Publish=True)
    alias = function.api("create_alias", Name="live", FunctionVersion="1")
    assert (status_of(alias), alias["AliasArn"]) == (201, f"{function.arn}:live")
    reply = function.success(Qualifier="live")
    assert (reply.body, reply.version) == (alias["AliasArn"], "1")
    function.api("update_alias", Name="live", FunctionVersion="2")
    assert function.result(FunctionName=alias["AliasArn"]) == "two"


def test_aliases_are_read_listed_and_deleted(cloud):
    function = cloud.function(Publish=True)
    function.api("create_alias", Name="live", FunctionVersion="1", Description="In use")
    function.api("create_alias", Name="next", FunctionVersion="$LATEST")
    expected = {"Name": "live", "FunctionVersion": "1", "Description": "In use"}
    assert part_of(function.api("get_alias", Name="live"), expected) == expected
    function.api("delete_alias", Name="live")
    assert [alias["Name"] for alias in function.api("list_aliases")["Aliases"]] == ["next"]
    with not_found():
        function.api("get_alias", Name="live")


def test_an_alias_needs_a_free_name_and_a_real_version(cloud):
    function = cloud.function(Publish=True)
    function.api("create_alias", Name="live", FunctionVersion="1")
    with conflict():
        function.api("create_alias", Name="live", FunctionVersion="1")
    with not_found():
        function.api("create_alias", Name="next", FunctionVersion="9")


def test_a_permission_becomes_a_statement_of_the_policy(cloud):
    function = cloud.function()
    source = f"arn:aws:sns:us-east-1:{ACCOUNT}:news"
    added = function.api("add_permission", **PERMISSION, SourceArn=source)
    statement = {
        "Sid": "topics",
        "Effect": "Allow",
        "Principal": {"Service": "sns.amazonaws.com"},
        "Action": "lambda:InvokeFunction",
        "Resource": function.arn,
        "Condition": {"ArnLike": {"AWS:SourceArn": source}},
    }
    assert (status_of(added), json.loads(added["Statement"])) == (201, statement)
    assert json.loads(function.api("get_policy")["Policy"])["Statement"] == [statement]


def test_a_statement_id_is_used_once_and_removed_once(cloud):
    function = cloud.function()
    function.api("add_permission", **PERMISSION)
    with conflict():
        function.api("add_permission", **PERMISSION)
    assert status_of(function.api("remove_permission", StatementId="topics")) == 204
    with not_found():
        function.api("remove_permission", StatementId="topics")
    with not_found():
        function.api("get_policy")


@pytest.mark.parametrize("slots", [0, 5])
def test_reserved_concurrency_is_set_read_and_removed(cloud, slots):
    function = cloud.function()
    reserved = {"ReservedConcurrentExecutions": slots}
    assert fields_of(function.api("get_function_concurrency")) == {}
    assert fields_of(function.reserve(slots)) == reserved
    assert fields_of(function.api("get_function_concurrency")) == reserved
    assert function.api("get_function")["Concurrency"] == reserved
    function.api("delete_function_concurrency")
    assert fields_of(function.api("get_function_concurrency")) == {}


def test_negative_reserved_concurrency_is_refused(cloud):
    function = cloud.function()
    with out_of_bounds():
        function.reserve(-1)
