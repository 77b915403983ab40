"""The condition keys that `PutRule` takes from a rule's pattern."""

import json

import pytest
from access.helpers import Account, allow, deny, is_allowed

PUT = "events:PutRule"
# Each letter names a pattern, by what it says of the member under test.
PATTERNS = {
    "a": lambda key: {key: ["a"]},
    "c": lambda key: {key: ["c"]},
    "B": lambda key: {key: ["b", "a"]},
    "C": lambda key: {key: ["c", "a"]},
    "p": lambda key: {key: [{"prefix": "a"}]},
    "o": lambda key: {"$or": [{key: ["a"]}, {"region": ["r"]}]},
    "-": lambda key: {"region": ["r"]},
}


@pytest.mark.parametrize("member", ["source", "detail-type"])
@pytest.mark.parametrize(
    ("effect", "operator", "values", "admitted"),
    [
        (allow, "StringEquals", ["a", "b"], "a"),
        (allow, "ForAllValues:StringEquals", ["a", "b"], "aB-"),
        (allow, "ForAnyValue:StringEquals", "a", "aBCo"),
        (allow, "Null", "false", "acBCpo"),
        (deny, "StringEquals", "a", "c-"),
        (deny, "ForAnyValue:StringNotEquals", ["a", "b"], "aB-"),
    ],
)
def test_a_condition_sees_every_value_of_the_pattern(bus, member, effect, operator, values, admitted):
    statement = effect(PUT, Condition={operator: {f"events:{member}": values}})
    put_rule = Account(bus.cloud).user(statement, *([allow(PUT)] if effect is deny else [])).client("events").put_rule

    def may_put(letter):
        return is_allowed(put_rule, Name="r", EventBusName=bus.name, EventPattern=json.dumps(PATTERNS[letter](member)))

    assert "".join(filter(may_put, PATTERNS)) == admitted
