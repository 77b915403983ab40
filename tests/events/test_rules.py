"""EventBridge's scheduled rules. Their runs are tested in Rust, on a clock that need not wait for a minute."""

import pytest
from events.helpers import FAR_OFF, not_valid

from harness import REGION
from harness.functions import ACCOUNT, fields_of, queue_arn, refused


def rule_arn(name):
    return f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{name}"


def targets_of(events, rule):
    return events.rules.list_targets_by_rule(Rule=rule)["Targets"]


def test_a_rule_is_described_listed_and_replaced(events):
    name = events.rule("rate(5 minutes)", Description="Often", EventBusName="default")
    described = {"Name": name, "Arn": rule_arn(name), "State": "ENABLED", "EventBusName": "default"}
    read = fields_of(events.rules.describe_rule(Name=name))
    assert read == {**described, "ScheduleExpression": "rate(5 minutes)", "Description": "Often", "CreatedBy": ACCOUNT}
    assert events.rules.put_rule(Name=name, ScheduleExpression=FAR_OFF)["RuleArn"] == rule_arn(name)
    assert events.rules.list_rules(NamePrefix=name)["Rules"] == [{**described, "ScheduleExpression": FAR_OFF}]


def test_a_rule_is_disabled_and_enabled(events):
    name = events.rule(FAR_OFF)
    for change, state in [(events.rules.disable_rule, "DISABLED"), (events.rules.enable_rule, "ENABLED")]:
        change(Name=name)
        assert events.rules.describe_rule(Name=name)["State"] == state


def test_a_target_is_replaced_by_its_id_and_outlasts_a_change_of_the_rule(cloud, events):
    name, queue = events.rule(FAR_OFF), cloud.queue()
    events.add_target(name, queue, Input="1")
    events.add_target(name, queue, Input="2")
    events.rules.put_rule(Name=name, ScheduleExpression="rate(1 day)")
    assert targets_of(events, name) == [{"Id": queue.name, "Arn": queue.arn, "Input": "2"}]


def test_a_rule_is_deleted_only_once_it_has_no_targets(cloud, events):
    name, queue = events.rule(FAR_OFF), cloud.queue()
    events.add_target(name, queue)
    with not_valid("since it has targets"):
        events.rules.delete_rule(Name=name)
    events.rules.remove_targets(Rule=name, Ids=[queue.name])
    events.rules.delete_rule(Name=name)
    with refused(400, "ResourceNotFoundException"):
        events.rules.describe_rule(Name=name)


def test_a_rule_has_tags(events):
    arn = rule_arn(events.rule(FAR_OFF, Tags=[{"Key": "a", "Value": "1"}]))
    events.rules.tag_resource(ResourceARN=arn, Tags=[{"Key": "b", "Value": "2"}])
    events.rules.untag_resource(ResourceARN=arn, TagKeys=["a"])
    assert events.rules.list_tags_for_resource(ResourceARN=arn)["Tags"] == [{"Key": "b", "Value": "2"}]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"ScheduleExpression": "rate(1 minutes)"}, "Parameter ScheduleExpression is not valid."),
        ({"ScheduleExpression": "at(2030-01-01T00:00:00)"}, "Parameter ScheduleExpression is not valid."),
        ({}, "Parameter(s) EventPattern or ScheduleExpression must be specified."),
    ],
)
def test_a_rule_that_cannot_run_is_refused_with_the_reason(events, unique, settings, reason):
    with not_valid(reason):
        events.rules.put_rule(Name=unique(), **settings)


@pytest.mark.parametrize(
    ("targets", "reason"),
    [
        ([{"Input": "not json"}], "JSON"),
        ([{"InputPath": "detail"}], "JSON path"),
        ([{}, {"Arn": f"arn:aws:states:{REGION}:{ACCOUNT}:stateMachine:m"}], "must be a queue, function, topic"),
        ([{"Input": f'"{"x" * 8191}"'}], "less than or equal to 8192"),
        ([{"RetryPolicy": {"MaximumRetryAttempts": 186}}], "less than or equal to 185"),
    ],
)
def test_one_bad_target_refuses_them_all(events, targets, reason):
    name = events.rule(FAR_OFF)
    targets = [{"Id": str(index), "Arn": queue_arn("q"), **target} for index, target in enumerate(targets)]
    with not_valid(reason):
        events.rules.put_targets(Rule=name, Targets=targets)
    assert targets_of(events, name) == []


def numbered_targets(count):
    return [{"Id": str(index), "Arn": queue_arn("q")} for index in range(count)]


def test_a_rule_has_at_most_five_targets(events):
    name = events.rule(FAR_OFF)
    with refused(400, "LimitExceededException", message="The requested resource exceeds the maximum number allowed."):
        events.rules.put_targets(Rule=name, Targets=numbered_targets(6))
    assert targets_of(events, name) == []


def test_targets_are_listed_in_pages(events):
    name = events.rule(FAR_OFF)
    events.rules.put_targets(Rule=name, Targets=numbered_targets(5))
    first = events.rules.list_targets_by_rule(Rule=name, Limit=3)
    rest = fields_of(events.rules.list_targets_by_rule(Rule=name, Limit=3, NextToken=first["NextToken"]))
    assert (first["Targets"], rest) == (numbered_targets(3), {"Targets": numbered_targets(5)[3:]})


def test_the_rules_that_have_a_target_are_listed_in_pages(cloud, events):
    queue, other = cloud.queue(), cloud.queue()
    names = sorted(events.rule(FAR_OFF) for _ in range(3))
    for name in names:
        events.add_target(name, queue)
    events.add_target(events.rule(FAR_OFF), other)
    events.schedule(FAR_OFF, queue)
    pages = events.rules.get_paginator("list_rule_names_by_target").paginate(
        TargetArn=queue.arn, PaginationConfig={"PageSize": 2}
    )
    assert [page["RuleNames"] for page in pages] == [names[:2], names[2:]]
    assert fields_of(events.rules.list_rule_names_by_target(TargetArn=queue_arn("absent"))) == {"RuleNames": []}


def test_another_event_bus_does_not_exist(events):
    with refused(400, "ResourceNotFoundException", message="Event bus shop does not exist."):
        events.rules.list_rules(EventBusName="shop")
