"""Creating, reading, changing and deleting event source mappings."""

import uuid

import pytest

from harness import REGION
from harness.functions import (
    ACCOUNT,
    PARTIAL,
    conflict,
    fields_of,
    filters,
    invalid,
    not_found,
    out_of_bounds,
    part_of,
    pause,
    queue_arn,
    status_of,
)

NEEDS_WINDOW = "Maximum batch window in seconds must be greater than 0 if maximum batch size is greater than 10"
DESTINATION = {"DestinationConfig": {"OnSuccess": {"Destination": queue_arn("results")}}}
TUNED = {
    "BatchSize": 10_000,
    "MaximumBatchingWindowInSeconds": 300,
    "ScalingConfig": {"MaximumConcurrency": 1000},
    **PARTIAL,
    **filters({"body": {"kind": ["order"]}}),
}


@pytest.fixture
def queue(cloud):
    return cloud.queue()


@pytest.fixture
def function(cloud):
    return cloud.function()


def read(cloud, mapping):
    return cloud.lambdas.get_event_source_mapping(UUID=mapping["UUID"])


def update(cloud, mapping, **settings):
    return cloud.lambdas.update_event_source_mapping(UUID=mapping["UUID"], **settings)


def listed(cloud, **parameters):
    pages = cloud.lambdas.get_paginator("list_event_source_mappings").paginate(**parameters)
    return sorted(mapping["UUID"] for page in pages for mapping in page["EventSourceMappings"])


def test_a_plain_mapping_has_exactly_these_fields(cloud, queue, function):
    created = cloud.map(queue, function)
    expected = {
        "UUID": str(uuid.UUID(created["UUID"])),
        "BatchSize": 10,
        "MaximumBatchingWindowInSeconds": 0,
        "EventSourceArn": queue.arn,
        "FunctionArn": function.arn,
        "FunctionResponseTypes": [],
        "LastModified": created["LastModified"],
        "StateTransitionReason": "USER_INITIATED",
        "EventSourceMappingArn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:event-source-mapping:{created['UUID']}",
    }
    assert (status_of(created), fields_of(created)) == (202, {**expected, "State": "Creating"})
    assert fields_of(read(cloud, created)) == {**expected, "State": "Enabled"}


def test_settings_at_their_upper_limits_read_back(cloud, queue, function):
    assert part_of(read(cloud, cloud.map(queue, function, **TUNED)), TUNED) == TUNED


def test_an_update_changes_only_what_it_names(cloud, queue, function):
    mapping = cloud.map(queue, function, **TUNED)
    updated = update(cloud, mapping, BatchSize=50)
    assert (status_of(updated), updated["State"]) == (202, "Updating")
    expected = {**TUNED, "BatchSize": 50, "State": "Enabled"}
    assert part_of(read(cloud, mapping), expected) == expected


def test_empty_settings_clear_scaling_filters_and_response_types(cloud, queue, function):
    mapping = cloud.map(queue, function, **TUNED)
    update(cloud, mapping, ScalingConfig={}, FilterCriteria={}, FunctionResponseTypes=[])
    expected = {"ScalingConfig": None, "FilterCriteria": None, "FunctionResponseTypes": []}
    assert part_of(read(cloud, mapping), expected) == expected


def test_a_mapping_created_disabled_waits_to_be_enabled(cloud, queue, function):
    queue.send("waiting")
    mapping = cloud.map(queue, function, Enabled=False)
    assert mapping["State"] == "Disabled"
    pause()
    assert queue.counts() == (1, 0)
    assert update(cloud, mapping, Enabled=True)["State"] == "Enabling"
    assert read(cloud, mapping)["State"] == "Enabled"
    assert function.bodies(1) == ["waiting"]


def test_a_disabled_mapping_stops_receiving(cloud, queue, function):
    mapping = cloud.map(queue, function)
    queue.send("before")
    queue.drains()
    assert update(cloud, mapping, Enabled=False)["State"] == "Disabling"
    assert read(cloud, mapping)["State"] == "Disabled"
    queue.send("after")
    pause()
    assert (queue.counts(), function.bodies()) == ((1, 0), ["before"])


def test_a_deleted_mapping_is_gone_and_stops_receiving(cloud, queue, function):
    mapping = cloud.map(queue, function)
    deleted = cloud.lambdas.delete_event_source_mapping(UUID=mapping["UUID"])
    assert (status_of(deleted), deleted["State"]) == (202, "Deleting")
    with not_found():
        read(cloud, mapping)
    queue.send("after")
    pause()
    assert queue.counts() == (1, 0)


def test_a_batch_that_is_running_when_its_mapping_changes_is_still_deleted(cloud, queue):
    function = cloud.consume(queue, "hold()")
    queue.send("running")
    function.calls(1)
    update(cloud, function.mapping, Enabled=False)
    function.release()
    assert queue.drains()


def test_a_mapping_outlives_its_function_and_serves_the_next_of_that_name(cloud, queue, function):
    mapping = cloud.map(queue, function)
    function.api("delete_function")
    assert read(cloud, mapping)["State"] == "Enabled"
    again = cloud.function(FunctionName=function.name)
    queue.send("later")
    assert again.bodies(1) == ["later"]


def test_a_mapping_follows_an_alias_and_can_be_pointed_at_a_version(cloud, queue):
    function = cloud.function("return None", Publish=True)
    function.replace_code("raise ValueError('not ready')")
    function.api("create_alias", Name="live", FunctionVersion="1")
    mapping = cloud.map(queue, function, FunctionName=f"{function.arn}:live")
    assert mapping["FunctionArn"] == f"{function.arn}:live"
    queue.send("by alias")
    assert queue.drains()
    assert update(cloud, mapping, FunctionName=f"{function.name}:1")["FunctionArn"] == f"{function.arn}:1"
    queue.send("by version")
    assert queue.drains()


def test_a_mapping_can_be_pointed_at_another_function(cloud, queue, function):
    other = cloud.function()
    update(cloud, cloud.map(queue, function), FunctionName=other.name)
    queue.send("moved")
    assert (other.bodies(1), function.bodies()) == (["moved"], [])


def test_mappings_are_listed_by_function_and_by_queue(cloud, queue, function):
    both = cloud.map(queue, function)["UUID"]
    same_function = cloud.map(cloud.queue(), function)["UUID"]
    same_queue = cloud.map(queue, cloud.function())["UUID"]
    assert listed(cloud, FunctionName=function.name, PaginationConfig={"PageSize": 1}) == sorted([both, same_function])
    assert listed(cloud, EventSourceArn=queue.arn) == sorted([both, same_queue])
    assert listed(cloud, FunctionName=function.arn, EventSourceArn=queue.arn) == [both]


def test_a_mappings_tags_are_read_through_its_arn(cloud, queue, function):
    arn = cloud.map(queue, function, Tags={"team": "a", "stage": "test"})["EventSourceMappingArn"]
    cloud.lambdas.tag_resource(Resource=arn, Tags={"cost": "1"})
    cloud.lambdas.untag_resource(Resource=arn, TagKeys=["stage"])
    assert cloud.lambdas.list_tags(Resource=arn)["Tags"] == {"team": "a", "cost": "1"}


@pytest.mark.parametrize("verb", ["get", "update", "delete"])
def test_an_unknown_mapping_is_not_found(cloud, verb):
    with not_found("The resource you requested does not exist."):
        getattr(cloud.lambdas, f"{verb}_event_source_mapping")(UUID=str(uuid.uuid4()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (DESTINATION, "Unrecognized event source."),
        (
            {**DESTINATION, "EventSourceArn": queue_arn("absent")},
            "Unsupported DestinationConfig parameter for given event source mapping type.",
        ),
        ({"EventSourceArn": queue_arn("absent")}, "Function does not exist"),
    ],
)
def test_the_source_then_the_destination_then_the_function_is_checked(cloud, unique, settings, message):
    with invalid(message):
        cloud.lambdas.create_event_source_mapping(FunctionName=unique(), **settings)


def test_the_queue_must_exist(cloud, unique, function):
    with invalid(
        "Error occurred while ReceiveMessage. SQS Error Code: AWS.SimpleQueueService.NonExistentQueue. "
        "SQS Error Message: The specified queue does not exist."
    ):
        function.api("create_event_source_mapping", EventSourceArn=queue_arn(unique()))


def test_a_stream_needs_a_starting_position(cloud, function):
    with invalid():
        function.api("create_event_source_mapping", EventSourceArn=f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/clicks")


def test_the_visibility_timeout_must_cover_the_functions_timeout(cloud):
    function = cloud.function(Timeout=60)
    with invalid("Queue visibility timeout: 30 seconds is less than Function timeout: 60 seconds"):
        cloud.map(cloud.queue(visibility=30), function)
    assert cloud.map(cloud.queue(visibility=60), function)["State"] == "Creating"


@pytest.mark.parametrize(
    ("fifo", "settings", "message"),
    [
        (False, {"BatchSize": 11}, NEEDS_WINDOW),
        (False, {"StartingPosition": "LATEST"}, "StartingPosition is not valid for SQS event sources."),
        (True, {"MaximumBatchingWindowInSeconds": 1}, "Batching window is not supported for FIFO queues"),
        (True, {"BatchSize": 11}, None),
    ],
)
def test_settings_that_do_not_suit_the_queue_are_refused(cloud, function, fifo, settings, message):
    with invalid(message):
        cloud.map(cloud.queue(fifo=fifo), function, **settings)
    assert listed(cloud, FunctionName=function.name) == []


def test_a_fifo_queue_accepts_a_window_of_zero(cloud, function):
    assert cloud.map(cloud.queue(fifo=True), function, MaximumBatchingWindowInSeconds=0)["State"] == "Creating"


@pytest.mark.parametrize(
    "settings",
    [
        {"BatchSize": 0},
        {"BatchSize": 10_001, "MaximumBatchingWindowInSeconds": 1},
        {"MaximumBatchingWindowInSeconds": -1},
        {"MaximumBatchingWindowInSeconds": 301},
        {"ScalingConfig": {"MaximumConcurrency": 1}},
        {"ScalingConfig": {"MaximumConcurrency": 1001}},
        {"FunctionResponseTypes": ["ReportEverything"]},
        {"ScalingConfig": {"MaximumConcurrency": 2}, "ProvisionedPollerConfig": {"MinimumPollers": 2}},
    ],
    ids=str,
)
def test_settings_out_of_range_are_refused_at_creation_and_at_update(cloud, queue, function, settings):
    with out_of_bounds():
        cloud.map(queue, function, **settings)
    mapping = cloud.map(queue, function)
    with out_of_bounds():
        update(cloud, mapping, **settings)
    assert fields_of(read(cloud, mapping)) == {**fields_of(mapping), "State": "Enabled"}


def test_an_update_is_checked_together_with_the_settings_it_keeps(cloud, queue, function):
    mapping = cloud.map(queue, function, BatchSize=20, MaximumBatchingWindowInSeconds=1)
    with invalid(NEEDS_WINDOW):
        update(cloud, mapping, MaximumBatchingWindowInSeconds=0)


def test_a_queue_is_mapped_to_a_function_only_once(cloud, queue, function):
    first = cloud.map(queue, function)
    with conflict(
        f'An event source mapping with SQS arn (" {queue.arn} ") and function (" {function.name} ") already exists. '
        f"Please update or delete the existing mapping with UUID {first['UUID']}"
    ):
        cloud.map(queue, function)
