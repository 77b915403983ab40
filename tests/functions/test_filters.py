"""A filter passes some messages to the function and deletes the rest."""

import json

import pytest

from harness.functions import BRIEF, filters, invalid, out_of_bounds

ABSENT = object()

# A rule for the field "v", the values that pass it, and the values that don't.
RULES = {
    "any of": (["a", "b"], ["a", "b"], ["c", "A", None, ABSENT]),
    "number": ([300], [300, 300.0], ["300", 301]),
    "boolean": ([True], [True], [False, "true"]),
    "null": ([None], [None], ["", "null", ABSENT]),
    "empty string": ([""], [""], ["a", None, ABSENT]),
    "element of an array": (["a"], [["b", "a"]], [["b"], []]),
    "exists": ([{"exists": True}], ["a", 0], [ABSENT, {"inner": 1}, []]),
    "does not exist": ([{"exists": False}], [ABSENT], ["a", 0]),
    "prefix": ([{"prefix": "ab"}], ["ab", "abc"], ["cab", "AB", 7]),
    "suffix": ([{"suffix": ".png"}], ["a.png"], ["a.png.txt"]),
    "ignoring case": ([{"equals-ignore-case": "abc"}], ["ABC", "abc"], ["abcd"]),
    "wildcard": ([{"wildcard": "a*c*e"}], ["ace", "abcde"], ["abcd", "bace"]),
    "range": ([{"numeric": [">=", 100, "<", 200]}], [100, 199.5], [99, 200, "150"]),
    "IPv4 block": ([{"cidr": "10.0.0.0/24"}], ["10.0.0.0", "10.0.0.255"], ["10.0.1.0", "::1", "host", 10]),
    "IPv6 block": ([{"cidr": "2001:db8::/32"}], ["2001:DB8:0::1"], ["2001:db9::1", "10.0.0.1"]),
    "numeric equality": ([{"numeric": ["=", 300]}], [300, 300.0], [301, "300"]),
    "anything but": ([{"anything-but": ["x", "y"]}], ["z", None], ["x", "y", ABSENT]),
    "anything but a prefix": ([{"anything-but": {"prefix": "x"}}], ["ax"], ["xa"]),
    "anything but a suffix": ([{"anything-but": {"suffix": "x"}}], ["xa"], ["ax"]),
    "anything but a wildcard": ([{"anything-but": {"wildcard": "a*z"}}], ["abc"], ["abz"]),
    "value or operator": (["a", {"prefix": "b"}], ["a", "bc"], ["ab"]),
}

# Whole patterns, the bodies that pass them, and the bodies that don't.
PATTERNS = {
    "sibling keys": ([{"body": {"a": [1], "b": [2]}}], ['{"a": 1, "b": 2, "c": 3}'], ['{"a": 1}', '{"a": 1, "b": 3}']),
    "several filters": ([{"body": {"a": [1]}}, {"body": {"b": [2]}}], ['{"a": 1}', '{"b": 2}'], ['{"c": 3}']),
    "$or": ([{"body": {"$or": [{"a": [1]}, {"b": [2]}]}}], ['{"a": 1}', '{"b": 2}'], ['{"a": 2}']),
    "nesting": ([{"body": {"a": {"b": [1]}}}], ['{"a": {"b": 1}}'], ['{"a": 1}', '{"b": 1}']),
    "dotted key": ([{"body": {"a.b": [1]}}], ['{"a": {"b": 1}}'], ['{"a": {"b": 2}}']),
    "case of keys": ([{"body": {"a": [1]}}], ['{ "a" :1 }'], ['{"A": 1}']),
    "object rule on text": ([{"body": {"a": [1]}}], ['{"a": 1}'], ["plain text", '{"a": 1']),
    "string rule on text": ([{"body": ["x"]}], ["x"], ["y"]),
    "string rule on JSON": ([{"body": [{"prefix": "{"}]}], ["{ not JSON"], ['{"a": 1}']),
    "no rule on the body": ([{"attributes": {"ApproximateReceiveCount": ["1"]}}], ["text", '{"a": 1}'], []),
}


def assert_filters(cloud, patterns, passing, failing):
    queue = cloud.queue(*failing, *passing, attempts=1)
    function = cloud.consume(queue, **filters(*patterns))
    assert queue.dead_letters() == []
    assert sorted(function.bodies()) == sorted(passing)


@pytest.mark.parametrize("name", RULES)
def test_a_rule_passes_only_the_values_it_describes(cloud, name):
    def bodies(values):
        return [json.dumps({"other": 1} if value is ABSENT else {"v": value}) for value in values]

    rule, passing, failing = RULES[name]
    assert_filters(cloud, [{"body": {"v": rule}}], bodies(passing), bodies(failing))


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_passes_only_the_bodies_it_describes(cloud, name):
    assert_filters(cloud, *PATTERNS[name])


def test_a_pattern_can_look_at_message_attributes(cloud):
    queue = cloud.queue("bare")
    for kind in ("order", "refund"):
        queue.send(kind, MessageAttributes={"Kind": {"DataType": "String", "StringValue": kind}})
    function = cloud.consume(queue, **filters({"messageAttributes": {"Kind": {"stringValue": ["order"]}}}))
    queue.drains()
    assert function.bodies() == ["order"]


def test_the_function_is_not_called_when_nothing_passes(cloud):
    queue = cloud.queue("a", "b")
    function = cloud.consume(queue, **filters({"body": ["c"]}))
    queue.drains()
    assert function.calls() == []


def test_a_filtered_message_is_deleted_even_though_its_batch_fails(cloud):
    queue = cloud.queue("dropped", "poison", visibility=BRIEF, attempts=1)
    cloud.consume(queue, "raise ValueError", **filters({"body": ["poison"]}))
    assert queue.dead_letters(1) == ["poison"]


def test_a_filtered_message_does_not_block_its_fifo_group(cloud):
    queue = cloud.queue("dropped", "a", "dropped", "b", fifo=True)
    function = cloud.consume(queue, BatchSize=1, **filters({"body": ["a", "b"]}))
    queue.drains()
    assert function.bodies() == ["a", "b"]


def test_a_new_filter_applies_to_the_next_message(cloud):
    queue = cloud.queue()
    function = cloud.consume(queue, **filters({"body": ["a"]}))
    cloud.lambdas.update_event_source_mapping(UUID=function.mapping["UUID"], **filters({"body": ["b"]}))
    queue.send("a", "b")
    queue.drains()
    assert function.bodies() == ["b"]


@pytest.mark.parametrize(
    "pattern",
    [
        "not JSON",
        '["a"]',
        '{"body": "a"}',
        '{"body": []}',
        '{"body": [{"resembles": "a"}]}',
        '{"body": [{"PREFIX": "a"}]}',
        '{"body": [{"prefix": 7}]}',
        '{"body": [{"numeric": [">", "seven"]}]}',
        '{"body": [{"numeric": [">"]}]}',
    ],
)
def test_a_malformed_pattern_is_refused(cloud, pattern):
    with invalid("Invalid filter pattern definition."):
        cloud.map(cloud.queue(), cloud.function(), **filters(pattern))


@pytest.mark.parametrize(
    "patterns", [[{"body": [str(n)]} for n in range(11)], [{"body": ["x" * 4096]}]], ids=["too many", "too long"]
)
def test_filters_past_their_limits_are_refused(cloud, patterns):
    with out_of_bounds():
        cloud.map(cloud.queue(), cloud.function(), **filters(*patterns))


@pytest.mark.parametrize("rest", [r'"\ud83d"', "1e999", "[" * 130 + "]" * 130], ids=["half an emoji", "huge", "deep"])
def test_json_that_cannot_be_looked_into_is_delivered_and_not_deleted(cloud, rest):
    body = f'{{"t": "x", "rest": {rest}}}'
    assert cloud.consume(cloud.queue(body), **filters({"body": {"t": ["x"]}})).bodies(1) == [body]


def test_a_body_with_pythons_nan_or_infinity_is_delivered_and_not_deleted(cloud):
    wanted = [f'{{"t": "x", "note": "\\"NaN\\\\", "rest": {rest}}}' for rest in ("NaN", "Infinity", "[-Infinity]")]
    queue = cloud.queue(*wanted, '{"t": "x", "rest": nonsense}')
    function = cloud.consume(queue, **filters({"body": {"t": ["x"]}}))
    queue.drains()
    assert sorted(function.bodies()) == sorted(wanted)
