"""The replies and refusals that were recorded on AWS."""

import json
import re
import uuid

import pytest
from access.helpers import Key

from harness import REGION
from harness.functions import (
    ACCOUNT,
    ROLE,
    archive,
    fields_of,
    function_arn,
    handler_files,
    invalid,
    not_found,
    part_of,
    refused,
)

PERMISSION = {"StatementId": "topics", "Action": "lambda:InvokeFunction", "Principal": "sns.amazonaws.com"}
PATTERN = "Member must satisfy regular expression pattern: "
BY_NAME = ["get_function", "delete_function", "invoke"]
STATES = ["State", "StateReason", "StateReasonCode", "LastUpdateStatus", "LastUpdateStatusReasonCode"]
PENDING = dict(zip(STATES, ["Pending", "The function is being created.", "Creating", None, None], strict=True))


def arn_in(region, name="any", account=ACCOUNT):
    return f"arn:aws:lambda:{region}:{account}:function:{name}"


def call(cloud, operation, name, **parameters):
    if operation == "create_function":
        return cloud.function(FunctionName=name, **parameters)
    return getattr(cloud.lambdas, operation)(FunctionName=name, **parameters)


def violations(action, *arguments, **parameters):
    """Returns each broken constraint that a call is refused for, as the member and its rule."""
    with refused(400, "ValidationException") as caught:
        action(*arguments, **parameters)
    count, _, text = caught.value.response["Error"]["Message"].partition(" detected: ")
    found = [
        re.search(r" at '([\w.]+)' failed to satisfy constraint: (.*)", each).groups() for each in text.split("; ")
    ]
    assert count == ("1 validation error" if len(found) == 1 else f"{len(found)} validation errors")
    return [(member, "pattern" if rule.startswith(PATTERN) else rule) for member, rule in found]


def at_most(length):
    return f"Member must have length less than or equal to {length}"


def test_a_configuration_names_its_runtime_version(cloud):
    function = cloud.function()
    replies = [function.created, function.api("get_function")["Configuration"], function.api("publish_version")]
    [arn] = {reply["RuntimeVersionConfig"]["RuntimeVersionArn"] for reply in replies}
    assert re.fullmatch(f"arn:aws:lambda:{REGION}::runtime:[0-9a-f]{{64}}", arn)


def test_an_empty_environment_stays_in_every_reply(cloud):
    function = cloud.function(Environment={"Variables": {}})
    replies = [
        function.created,
        function.api("get_function_configuration"),
        function.api("update_function_configuration", Timeout=5),
        function.replace_code("return 2"),
        function.api("publish_version"),
    ]
    assert [reply["Environment"] for reply in replies] == [{"Variables": {}}] * 5
    assert "Environment" not in cloud.function(Environment=None).created


def test_the_revision_in_the_reply_to_a_change_is_not_the_one_that_is_read_later(cloud):
    function = cloud.function()
    for change in (
        lambda: function.created,
        lambda: function.replace_code("return 2"),
        lambda: function.api("update_function_configuration", Timeout=5),
    ):
        passing, read = change()["RevisionId"], function.api("get_function_configuration")["RevisionId"]
        assert passing != read
        assert function.api("get_function")["Configuration"]["RevisionId"] == read
        with refused(412, "PreconditionFailedException"):
            function.api("update_function_configuration", RevisionId=passing)
        function.api("update_function_configuration", RevisionId=read)


def test_listings_have_no_states(cloud):
    function = cloud.function(Publish=True)
    pages = cloud.lambdas.get_paginator("list_functions").paginate(FunctionVersion="ALL")
    listed = [each for page in pages for each in page["Functions"] if each["FunctionName"] == function.name]
    assert listed == function.api("list_versions_by_function")["Versions"]
    assert [each["FunctionArn"] for each in listed] == [f"{function.arn}:$LATEST", f"{function.arn}:1"]
    assert not any(set(each) & {*STATES, "RuntimeVersionConfig"} for each in listed)


def test_a_version_that_an_update_publishes_is_pending(cloud):
    assert part_of(cloud.function().replace_code("return 2", Publish=True), STATES) == PENDING


@pytest.mark.parametrize("operation", ["create_function", *BY_NAME, "get_function_configuration"])
def test_a_function_of_another_region_is_not_reachable(cloud, operation):
    with not_found(f"Functions from 'eu-west-1' are not reachable in this region ('{REGION}')"):
        call(cloud, operation, arn_in("eu-west-1"))


@pytest.mark.parametrize("operation", ["create_function", *BY_NAME])
@pytest.mark.parametrize(
    "name",
    [
        "invalid-account:function:any",
        "invalid:function:name",
        "has space",
        arn_in(REGION, account=""),
        arn_in("invalid-region"),
        arn_in(REGION, "any:$LATES"),
    ],
)
def test_a_malformed_name_breaks_the_pattern(cloud, operation, name):
    assert violations(call, cloud, operation, name) == [("functionName", "pattern")]


def test_a_region_of_any_name_reaches_its_own_functions_by_arn(cloud, unique):
    client, arn = cloud.server.client("lambda", region="local"), arn_in("local", unique("f"))
    code = {"ZipFile": archive(handler_files())}
    client.create_function(FunctionName=arn, Runtime="python3.13", Handler="app.handler", Role=ROLE, Code=code)
    assert client.get_function_configuration(FunctionName=arn)["FunctionArn"] == arn
    assert client.list_tags(Resource=arn)["Tags"] == {}
    client.delete_function(FunctionName=arn)


@pytest.mark.parametrize("operation", ["create_function", "delete_function"])
def test_a_name_with_two_faults_lists_both(cloud, operation):
    too_long = ("functionName", at_most(140))
    assert violations(call, cloud, operation, "a" * 141) == [too_long]
    for name in ("a " * 71, arn_in("invalid-region", "a" * 100)):
        assert violations(call, cloud, operation, name) == [("functionName", "pattern"), too_long]


def test_a_malformed_qualifier_or_role_breaks_its_constraint(cloud):
    assert violations(call, cloud, "get_function", "any", Qualifier="a" * 129) == [("qualifier", at_most(128))]
    assert violations(call, cloud, "get_function", "any", Qualifier="a!") == [("qualifier", "pattern")]
    assert violations(cloud.function, Role="r1") == [("role", "pattern")]


@pytest.mark.parametrize("operation", BY_NAME)
@pytest.mark.parametrize("name", ["a" * 65, f"arn:aws:lambda:{REGION}:{ACCOUNT}:function"])
def test_a_name_that_no_function_has_is_not_found(cloud, operation, name):
    with not_found():
        call(cloud, operation, name)


def test_a_new_function_has_a_name_of_at_most_64_characters_in_its_own_account(cloud):
    with invalid():
        cloud.function(FunctionName="a" * 65)
    with refused(403, "AccessDeniedException"):
        cloud.function(FunctionName=arn_in(REGION, account="111111111111"))


def test_latest_is_never_deleted(cloud, unique):
    for name in (unique(), cloud.function().name):
        with invalid("$LATEST version cannot be deleted without deleting the function."):
            cloud.lambdas.delete_function(FunctionName=name, Qualifier="$LATEST")


@pytest.mark.parametrize("runtime", ["non-existent-runtime", "PYTHON3.9"])
def test_an_unknown_runtime_gets_the_enum_rule_and_a_hint(cloud, runtime):
    function = cloud.function()
    for change in (cloud.function, lambda **settings: function.api("update_function_configuration", **settings)):
        with invalid() as caught:
            change(Runtime=runtime)
        reply = caught.value.response
        start = f"Value {runtime} at 'runtime' failed to satisfy constraint: Member must satisfy enum value set: ["
        assert reply["Error"]["Message"].startswith(start)
        assert "yukue runs python3.N" in reply["ResponseMetadata"]["HTTPHeaders"]["x-yukue-hint"]


def test_a_function_has_one_known_architecture(cloud):
    assert violations(cloud.function, Architectures=["x86_64", "arm64"]) == [("architectures", at_most(1))]
    with refused(400, "ValidationException") as caught:
        cloud.function(Architectures=["X86_64"])
    message = caught.value.response["Error"]["Message"]
    assert "Value '[X86_64]' at 'architectures'" in message and "enum value set: [x86_64, arm64]" in message


def test_variables_over_4_kb_are_quoted(cloud):
    variables = {"LARGE": "x" * 4085}
    with invalid(
        "Lambda was unable to configure your environment variables because the environment variables you have provided "
        f"exceeded the 4KB limit. String measured: {json.dumps(variables, separators=(',', ':'))}"
    ):
        cloud.function(Environment={"Variables": variables})


def test_a_zip_of_50_mib_is_too_large(cloud):
    with refused(413, "RequestEntityTooLargeException", message="Zipped size must be smaller than 52428800 bytes"):
        cloud.deploy(bytes(50 << 20))


def test_functions_are_listed_with_all_versions_or_with_none(cloud):
    rule = "Member must satisfy enum value set: [ALL]"
    assert violations(cloud.lambdas.list_functions, FunctionVersion="invalid") == [("functionVersion", rule)]


def test_a_missing_alias_is_worded_by_its_operation(cloud, unique):
    function, missing = cloud.function(), unique()
    with not_found(f"Alias not found: {function.arn}:none"):
        function.api("update_alias", Name="none", Description="new")
    with not_found(f"Cannot find alias arn: {function.arn}:none"):
        function.api("get_alias", Name="none")
    with not_found(f"Cannot find alias arn: {function.arn}:none"):
        function.api("add_permission", **PERMISSION, Qualifier="none")
    with not_found(f"Function not found: {function_arn(missing)}:1"):
        call(cloud, "create_alias", missing, Name="live", FunctionVersion="1")


def test_a_missing_policy_is_worded_by_its_operation(cloud, unique):
    function, missing = cloud.function(), unique()
    for name in (missing, f"{function.name}:42"):
        with not_found("The resource you requested does not exist."):
            call(cloud, "get_policy", name)
    with not_found(f"No policy found for: {function_arn(missing)}"):
        call(cloud, "remove_permission", missing, StatementId="topics")
    with not_found("No policy is associated with the given resource."):
        function.api("remove_permission", StatementId="topics")


def test_a_statement_id_has_no_period(cloud):
    permission = {**PERMISSION, "StatementId": "example.com"}
    assert violations(cloud.function().api, "add_permission", **permission) == [("statementId", "pattern")]


def test_the_asynchronous_settings_of_what_is_missing(cloud, unique):
    function, missing = cloud.function(), unique()
    for name, arn in ((missing, f"{function_arn(missing)}:$LATEST"), (f"{function.name}:none", f"{function.arn}:none")):
        for verb in ("get", "delete"):
            with not_found(f"The function {arn} doesn't have an EventInvokeConfig"):
                call(cloud, f"{verb}_function_event_invoke_config", name)
        for verb in ("put", "update"):
            with not_found("The function doesn't exist."):
                call(cloud, f"{verb}_function_event_invoke_config", name, MaximumRetryAttempts=1)
    with not_found("The function doesn't exist."):
        call(cloud, "list_function_event_invoke_configs", missing)
    with invalid("You must specify at least one of error handling or destination setting."):
        call(cloud, "put_function_event_invoke_config", missing)


def test_asynchronous_settings_are_updated_only_once_they_exist(cloud):
    function = cloud.function(Publish=True)
    function.api("create_alias", Name="live", FunctionVersion="1")
    for qualifier in ("$LATEST", "live"):
        with not_found(f"The function {function.arn}:{qualifier} doesn't have an EventInvokeConfig"):
            function.api("update_function_event_invoke_config", Qualifier=qualifier, MaximumRetryAttempts=1)


def test_a_destination_is_an_arn_of_a_service_that_takes_events(cloud):
    function = cloud.function()

    def deliver_to(arn):
        function.api("put_function_event_invoke_config", DestinationConfig={"OnSuccess": {"Destination": arn}})

    malformed = f"arn:aws:_-/!lambda:{REGION}:{ACCOUNT}:function:other"
    assert violations(deliver_to, malformed) == [("destinationConfig.onSuccess.destination", "pattern")]
    shown = f"DestinationConfig(onSuccess=OnSuccess(destination={ROLE}), onFailure=null)"
    with invalid(f"The provided destination config {shown} is invalid."):
        deliver_to(ROLE)


def test_each_destination_record_has_a_sender_of_its_own(cloud):
    function, results = cloud.function(), cloud.queue()
    function.api("put_function_event_invoke_config", DestinationConfig={"OnSuccess": {"Destination": results.arn}})
    senders = []
    for _ in range(2):
        function.invoke_later()
        reply = cloud.sqs.receive_message(QueueUrl=results.url, WaitTimeSeconds=20, AttributeNames=["SenderId"])
        senders.append(reply["Messages"][0]["Attributes"]["SenderId"])
    assert senders[0] != senders[1]
    assert all(re.fullmatch(r"\w+:awslambda_\d+_\d+", sender) for sender in senders)


def test_the_session_of_a_function_with_one_letter_has_a_longer_name(cloud):
    names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
    key_id, secret, token = cloud.function(f"return [os.environ[name] for name in {names}]", FunctionName="n").result()
    identity = Key(cloud.server, key_id, secret, token).client("sts").get_caller_identity()
    assert identity["Arn"] == f"arn:aws:sts::{ACCOUNT}:assumed-role/x/n@lambda_function"


def test_a_change_of_tags_names_at_least_one(cloud):
    function = cloud.function()
    with invalid():
        cloud.lambdas.tag_resource(Resource=function.arn, Tags={})
    with refused(400, "ValidationException") as caught:
        cloud.lambdas.untag_resource(Resource=function.arn, TagKeys=[])
    assert caught.value.response["Error"]["Message"] == (
        "1 validation error detected: Value null at 'tagKeys' failed to satisfy constraint: Member must not be null"
    )


def test_the_tags_of_a_malformed_or_missing_resource(cloud):
    mapping = f"arn:aws:lambda:{REGION}:{ACCOUNT}:event-source-mapping:{uuid.uuid4()}"
    for arn in ("arn:aws:something", f"{mapping}:alias", arn_in("invalid-region")):
        assert violations(cloud.lambdas.list_tags, Resource=arn) == [("resource", "pattern")]
    with not_found(f"Event source mapping not found: {mapping}"):
        cloud.lambdas.list_tags(Resource=mapping)


def test_a_stream_without_a_provider_is_refused_with_what_to_start(cloud):
    arn = f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/clicks"
    how = (
        "Start one, such as `moto_server -p 5000`, and pass `--service kinesis=http://127.0.0.1:5000` to `yukue serve`"
    )
    with invalid(f"This needs kinesis, and no server provides it. {how}."):
        cloud.function().api("create_event_source_mapping", EventSourceArn=arn, StartingPosition="LATEST")


def test_a_reservation_leaves_the_unreserved_minimum(cloud):
    function = cloud.function()
    assert fields_of(function.reserve(900)) == {"ReservedConcurrentExecutions": 900}
    for count in (901, 1000, 1001):
        with invalid(
            "Specified ReservedConcurrentExecutions for function decreases account's UnreservedConcurrentExecution "
            "below its minimum value of [100]."
        ):
            function.reserve(count)
