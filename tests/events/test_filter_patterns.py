"""Which filter policies and which patterns of a mapping are refused, and in what words."""

import pytest
from events.helpers import hint_of, invalid_parameter, invalid_parameter_saying

from harness.functions import filters, invalid, queue_arn

TOO_COMPLEX = "Filter policy is too complex"


def values(count):
    return [f"v{index}" for index in range(count)]


def numeric(*terms):
    return {"a": [{"numeric": list(terms)}]}


@pytest.fixture
def subscription(topic):
    return topic.subscribe_to("sqs", queue_arn("q"), FilterPolicyScope="MessageBody")


@pytest.mark.parametrize(
    ("policy", "fault"),
    [
        ({"a": values(151)}, TOO_COMPLEX),
        ({"a": values(100), "b": values(51)}, TOO_COMPLEX),
        ({"$or": [{"a": values(76)}, {"b": values(76)}]}, TOO_COMPLEX),
        ({"a": values(2), "$or": [{"b": values(40)}, {"c": values(40)}]}, TOO_COMPLEX),
        ({"a": {"b": {"c": values(4)}}, "d": {"e": values(3)}, "f": values(3)}, TOO_COMPLEX),
        ({key: ["x"] for key in "abcdef"}, "Filter policy can not have more than 5 keys"),
        (numeric(">=", 1, ">", 2), "Bad numeric range operator: >"),
        (numeric(">", 3, "<", 1), "Bottom must be less than top"),
        (numeric("<", 100, ">", 10), "Too many elements in numeric expression"),
        (numeric(">=", "seven"), "Value of >= must be numeric"),
        ({"a": [{"cidr": "10.0.0.1"}]}, "Malformed CIDR, one '/' required"),
        ({"a": [{"cidr": "10.0.0/8"}]}, "Nonstandard IP address: 10.0.0"),
        ({"a": [{"cidr": "10.0.0.1/32"}]}, "IPv4 mask bits must be < 32"),
        (numeric("~", 7), "Unrecognized numeric range operator: ~"),
        ({"a": [{"anything-but": {"suffix": "x"}}]}, "Unsupported anything-but pattern: suffix"),
        ({"a": [{"exists": "no"}]}, "exists match pattern must be either true or false."),
        ({"a": "b"}, '"a" must be an object or an array'),
        ({"a": []}, "Empty arrays are not allowed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_filter_policy_is_refused_in_the_words_of_aws(topic, subscription, policy, fault):
    with invalid_parameter_saying(f"FilterPolicy: {fault}"):
        topic.set_on_subscription(subscription, FilterPolicy=policy)
    with invalid_parameter_saying(f"Attributes Reason: FilterPolicy: {fault}"):
        topic.subscribe_to("sqs", queue_arn("other"), FilterPolicy=policy, FilterPolicyScope="MessageBody")


@pytest.mark.parametrize(
    "policy",
    [
        {"a": values(150)},
        {"$or": [{"a": values(75)}, {"b": values(75)}]},
        {"a": {"b": {"c": values(4)}}, "d": {"e": values(3)}, "f": values(2)},
        {key: ["x"] for key in "abcde"},
        {"$or": [{key: ["x"]} for key in "abcdef"]},
    ],
)
def test_a_filter_policy_at_the_limits_is_accepted(topic, subscription, policy):
    topic.set_on_subscription(subscription, FilterPolicy=policy)


def test_a_filter_policy_must_be_json(topic, subscription):
    with invalid_parameter("Invalid parameter: FilterPolicy: failed to parse JSON."):
        topic.set_on_subscription(subscription, FilterPolicy="{")


def test_the_scope_is_reported_only_with_a_policy(topic, subscription):
    assert "FilterPolicyScope" not in topic.subscription_attributes(subscription)
    topic.set_on_subscription(subscription, FilterPolicy={"a": {"b": ["c"]}})
    assert topic.subscription_attributes(subscription)["FilterPolicyScope"] == "MessageBody"


def test_a_bad_scope_and_a_nested_policy_on_attributes_are_refused(topic, subscription):
    message = "FilterPolicyScope: Invalid value [Subject]. Please use either MessageBody or MessageAttributes"
    with invalid_parameter_saying(message):
        topic.set_on_subscription(subscription, FilterPolicyScope="Subject")
    with invalid_parameter_saying("Filter policy scope MessageAttributes does not support nested filter policy"):
        topic.set_on_subscription(subscription, FilterPolicy={"a": {"b": ["c"]}}, FilterPolicyScope="MessageAttributes")


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("null", "not an object"),
        ("no JSON", "failed to parse JSON"),
        ({"body": "a"}, '"body" must be an object or an array'),
        ({"body": [{"anything-but": {"prefix": ""}}]}, "Null prefix/suffix not allowed"),
        ({"body": [{"anything-but": {"suffix": ""}}]}, "Null prefix/suffix not allowed"),
        ({"body": [{"numeric": [">", 0, ">", 0]}]}, "Bad numeric range operator: >"),
        ({"body": [{"wildcard": "a**b"}]}, "Consecutive wildcard characters"),
        ({"body": [{"wildcard": "*:*:*:*:*:event-bus/*"}]}, "Rule is too complex"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_pattern_of_a_mapping_has_its_reason_in_the_hint(cloud, pattern, reason):
    with invalid("Invalid filter pattern definition.") as caught:
        cloud.map(cloud.queue(), cloud.function(), **filters(pattern))
    assert reason in hint_of(caught)


def test_a_mappings_filter_needs_a_pattern(cloud):
    with invalid("Invalid filter pattern definition."):
        cloud.map(cloud.queue(), cloud.function(), FilterCriteria={"Filters": [{}]})
