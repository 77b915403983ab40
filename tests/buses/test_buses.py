"""Buses, their policies, and what PutEvents takes."""

import json
from datetime import datetime, timezone

import pytest
from access.helpers import Account, allow, denied, deny
from buses.helpers import FROM_SHOP, Bus
from commands.helpers import Yukue
from events.helpers import FAR_OFF, not_valid, refused_for

from harness import REGION
from harness.functions import ACCOUNT, Cloud, policy, refused


def test_a_bus_is_described_listed_updated_tagged_and_deleted(cloud):
    bus = Bus.create(cloud)
    client = bus.client
    with refused(400, "ResourceAlreadyExistsException"):
        client.create_event_bus(Name=bus.name)
    client.update_event_bus(Name=bus.name, Description="Orders")
    client.tag_resource(ResourceARN=bus.arn, Tags=[{"Key": "team", "Value": "shop"}])
    assert client.describe_event_bus(Name=bus.arn)["Description"] == "Orders"
    assert client.list_tags_for_resource(ResourceARN=bus.arn)["Tags"] == [{"Key": "team", "Value": "shop"}]
    assert [it["Arn"] for it in client.list_event_buses(NamePrefix=bus.name)["EventBuses"]] == [bus.arn]
    assert "default" in [it["Name"] for it in client.list_event_buses(NamePrefix="def")["EventBuses"]]
    bus.rule()
    with not_valid("it has rules"):
        client.delete_event_bus(Name=bus.name)
    bus.delete()
    with refused(400, "ResourceNotFoundException"):
        bus.rule()
    with not_valid("Cannot delete event bus default"):
        client.delete_event_bus(Name="default")


def test_a_rule_belongs_to_its_bus(bus):
    queue = bus.queue()
    name = queue.rule.name
    assert queue.rule.arn == f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{bus.name}/{name}"
    described = bus.api("describe_rule", Name=name)
    assert (json.loads(described["EventPattern"]), described["EventBusName"]) == (FROM_SHOP, bus.name)
    assert "ScheduleExpression" not in described
    assert bus.api("list_rule_names_by_target", TargetArn=queue.arn)["RuleNames"] == [name]
    assert bus.client.list_tags_for_resource(ResourceARN=queue.rule.arn)["Tags"] == []
    assert bus.client.list_rules(NamePrefix=name)["Rules"] == []
    with not_valid("only on the default event bus"):
        bus.api("put_rule", Name="tick", ScheduleExpression=FAR_OFF)


def test_a_target_gets_awss_envelope_with_the_detail_as_it_was_written(bus):
    queue, detail = bus.queue(), '{"total": 12345678901234567890.10}'
    at = datetime(2030, 1, 2, 3, 4, 5, tzinfo=timezone.utc)
    event_id = bus.put(Detail=detail, Resources=["r"], Time=at, TraceHeader="Root=1-abc", EventBusName=bus.arn)
    [message] = queue.sqs.receive_message(QueueUrl=queue.url, MessageSystemAttributeNames=["All"])["Messages"]
    assert detail in message["Body"] and message["Attributes"]["AWSTraceHeader"] == "Root=1-abc"
    assert json.loads(message["Body"]) == {
        "version": "0",
        "id": event_id,
        "detail-type": "order",
        "source": "shop",
        "account": ACCOUNT,
        "time": "2030-01-02T03:04:05Z",
        "region": REGION,
        "resources": ["r"],
        "detail": json.loads(detail),
    }


def test_a_bad_entry_fails_alone(bus):
    queue = bus.queue()
    cases = [
        ({"Source": None}, "InvalidArgument"),
        ({"DetailType": "x" * 129}, "InvalidArgument"),
        ({"Detail": None}, "InvalidArgument"),
        ({}, None),
        ({"Detail": "{"}, "MalformedDetail"),
        ({"Detail": "[]"}, "MalformedDetail"),
        ({"Source": "aws.s3"}, "NotAuthorizedForSourceException"),
    ]
    reply = bus.client.put_events(Entries=[bus.entry(**members) for members, _ in cases])
    assert [entry.get("ErrorCode") for entry in reply["Entries"]] == [code for _, code in cases]
    assert (reply["FailedEntryCount"], queue.take_json()["id"]) == (6, reply["Entries"][3]["EventId"])


def test_a_call_has_up_to_ten_entries_and_one_mebibyte(bus):
    with not_valid("less than or equal to 10"):
        bus.client.put_events(Entries=[bus.entry()] * 11)
    with not_valid("over the limit"):
        bus.client.put_events(Entries=[bus.entry({"a": "x" * 600_000})] * 2)


def test_an_event_for_a_missing_bus_waits_until_the_bus_is_there(start_server, tmp_path, unique):
    server = start_server()
    bus, yukue = Bus(Cloud(server, tmp_path, unique), "later"), Yukue(server, tmp_path)
    event_id = bus.put({"total": 3})
    assert "later does not exist" in yukue("trace", event_id)
    bus.client.create_event_bus(Name="later")
    queue = bus.queue()
    yukue("redrive", "yukue.undelivered")
    assert queue.take_json()["detail"] == {"total": 3}


def test_a_pattern_is_tested_and_a_bad_one_is_refused(bus):
    event = {"id": "1", "account": ACCOUNT, "source": "shop", "time": "t", "region": REGION, "detail-type": "order"}

    def matches(pattern, event=event):
        return bus.client.test_event_pattern(EventPattern=json.dumps(pattern), Event=json.dumps(event))["Result"]

    assert matches({"source": [{"prefix": "sh"}]}) and not matches({"detail": {"total": [{"exists": True}]}})
    with not_valid("Parameter Event is not valid"):
        matches(FROM_SHOP, {"source": "shop"})
    for pattern in [{}, {"source": "shop"}, {"source": [{"near": "shop"}]}]:
        with refused(400, "InvalidEventPatternException"):
            bus.rule(pattern=pattern)


def test_a_buss_policy_lets_a_user_in_by_the_events_source(bus):
    user = Account(bus.cloud).user()

    def put(source):
        return user.client("events").put_events(Entries=[bus.entry(Source=source)])["FailedEntryCount"]

    with denied("events:PutEvents"):
        put("shop")
    of_shop = {"StringEquals": {"events:source": "shop"}}
    statement = allow("events:PutEvents", bus.arn, Sid="shop", Principal={"AWS": user.arn}, Condition=of_shop)
    bus.api("put_permission", Policy=policy(statement))
    assert put("shop") == 0
    with denied("events:PutEvents"):
        put("bank")
    user.hold_to(allow("events:PutEvents"))
    bus.api("put_permission", Policy=policy(deny("events:*", bus.arn, Principal="*")))
    with denied("events:PutEvents"):
        put("shop")
    bus.api("remove_permission", RemoveAllPermissions=True)
    assert put("bank") == 0


def test_statements_are_added_and_removed_one_by_one(bus):
    for name in "ab":
        bus.api("put_permission", StatementId=name, Action="events:PutEvents", Principal="111122223333")
    bus.api("remove_permission", StatementId="a")
    [statement] = json.loads(bus.client.describe_event_bus(Name=bus.name)["Policy"])["Statement"]
    assert (statement["Sid"], statement["Principal"]) == ("b", {"AWS": "arn:aws:iam::111122223333:root"})
    with refused(400, "ResourceNotFoundException"):
        bus.api("remove_permission", StatementId="a")


@pytest.mark.parametrize("operation", ["ListArchives", "ListReplays", "ListEventSources", "ListEndpoints"])
def test_what_is_missing_is_refused_by_name(bus, operation):
    with refused_for(operation, "UnknownOperationException"):
        bus.client._make_api_call(operation, {})
