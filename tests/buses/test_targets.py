"""What each kind of target gets, and what becomes of an event that it refuses."""

import json

import pytest
from access.helpers import allow
from buses.helpers import Bus, role_for_rules
from delivery.helpers import about, events_of, nodes_of
from events.helpers import RULES, at, from_now, let_deliver, not_valid
from monitor.helpers import force, manual_alarm, metric, whole

from harness import REGION, eventually
from harness.functions import ACCOUNT, ROLE, policy, queue_arn


def test_each_rule_gets_the_events_that_it_matches_while_it_is_enabled(bus):
    large, every = bus.queue({"detail": {"total": [{"numeric": [">", 5]}]}}), bus.queue()
    bus.client.put_events(Entries=[bus.entry({"total": total}) for total in range(10)])
    assert (large.counts(), every.counts()) == ((4, 0), (10, 0))
    bus.api("disable_rule", Name=every.rule.name)
    bus.api("put_rule", Name=large.rule.name, EventPattern='{"detail": {"total": [0]}}')
    bus.client.put_events(Entries=[bus.entry({"total": total}) for total in range(10)])
    assert (large.counts(), every.counts()) == ((5, 0), (10, 0))


def test_a_target_gets_a_constant_a_part_or_a_filled_template(bus):
    template = '{"text": "For <name>", "items": <items>, "rule": <aws.events.rule-name>}'
    transformer = {"InputPathsMap": {"name": "$.detail.name", "items": "$.detail.items"}, "InputTemplate": template}
    constant, part = bus.queue(Input="7"), bus.queue(InputPath="$.detail.items[1]")
    filled = bus.queue(InputTransformer=transformer)
    bus.put({"name": 'A "B"', "items": [1, {"a": 2}]})
    assert (constant.take_json(), part.take_json()) == (7, {"a": 2})
    assert filled.take_json() == {"text": 'For A "B"', "items": [1, {"a": 2}], "rule": filled.rule.name}
    assert bus.api("list_targets_by_rule", Rule=filled.rule.name)["Targets"][0]["InputTransformer"] == transformer


def test_numbers_stay_as_they_were_written(bus):
    detail = '{"n":[12345678901234567890123,10.50]}'
    part = bus.queue(InputPath="$.detail")
    filled = bus.queue(InputTransformer={"InputPathsMap": {"n": "$.detail.n[1]"}, "InputTemplate": '["<n>", <n>]'})
    whole_event = bus.queue(InputTransformer={"InputTemplate": "[<aws.events.event.json>]"})
    bus.put(Detail=detail)
    assert [queue.take(1)[0]["Body"] for queue in (part, filled)] == [detail, '["10.50", 10.50]']
    assert whole_event.take(1)[0]["Body"].endswith(detail + "}]")


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ({"Input": "1", "InputPath": "$.detail"}, "Only one of"),
        ({"InputTransformer": {"InputTemplate": "<who>"}}, "invalid placeholder who"),
        ({"HttpParameters": {"PathParameterValues": ["a"]}}, "no API destination"),
        ({"Arn": f"arn:aws:sns:{REGION}:{ACCOUNT}:t.fifo"}, "can't be a FIFO topic"),
        ({"Arn": f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"}, "RoleArn is required"),
    ],
)
def test_a_target_that_cannot_work_is_refused(bus, target, reason):
    with not_valid(reason):
        bus.rule({"Arn": queue_arn("q"), **target})


def test_a_dead_letter_has_the_code_of_its_refusal(bus):
    (dead, config), closed = bus.dead_letters(), bus.cloud.queue()
    small = bus.queue(**config)
    bus.cloud.sqs.set_queue_attributes(QueueUrl=small.url, Attributes={"MaximumMessageSize": "1024"})
    bus.rule({"Arn": closed.arn, **config}, {"Arn": queue_arn("absent"), **config})
    bus.put({"a": "x" * 2000})
    told = [letter["MessageAttributes"] for letter in dead.take(3)]
    codes = {it["TARGET_ARN"]["StringValue"]: it["ERROR_CODE"]["StringValue"] for it in told}
    assert codes == {small.arn: "INVALID_PARAMETER", closed.arn: "NO_PERMISSIONS", queue_arn("absent"): "NO_RESOURCE"}


def test_a_fifo_queue_gets_each_event_in_order(bus):
    queue = bus.queue(fifo=True, SqsParameters={"MessageGroupId": "g"}, InputPath="$.detail.n")
    bus.client.put_events(Entries=[bus.entry({"n": n}) for n in [3, 1, 1, 2]])
    assert [message["Body"] for message in queue.take(4)] == list("3112")


def test_an_event_reaches_a_function_a_topic_and_a_log_group_and_outlasts_a_crash(app):
    bus, logs = Bus.create(app.cloud), app.server.client("logs")
    function, topic = app.cloud.function(), app.events.topic()
    let_deliver(function, RULES)
    as_rules = {"Principal": {"Service": RULES}}
    topic.api("set_topic_attributes", AttributeName="Policy", AttributeValue=policy(allow("sns:Publish", **as_rules)))
    queue, group = app.events.raw_queue(topic), f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:/aws/events/all"
    logs.create_log_group(logGroupName="/aws/events/all")
    bus.rule({"Arn": group})
    bus.put()
    assert "logs:PutLogEvents" in about(app.kept(1)[0])["error"]

    logs.put_resource_policy(policyName="p", policyDocument=policy(allow("logs:Put*", f"{group}:*", **as_rules)))
    bus.rule({"Arn": function.arn}, {"Arn": topic.arn})
    event_id = bus.put({"a": "x" * 200_000})
    app.server.crash_and_restart()
    [line] = logs.filter_log_events(logGroupName="/aws/events/all")["events"]
    assert json.loads(line["message"])["id"] == queue.take_json()["id"] == event_id
    assert function.calls(1)[0]["event"]["id"] == event_id
    assert bus.put() == queue.take_json()["id"]
    assert [it["policyName"] for it in logs.describe_resource_policies()["resourcePolicies"]] == ["p"]


def test_a_refused_event_goes_to_the_dead_letter_queue_or_is_kept_for_a_redrive(app):
    bus, closed = Bus.create(app.cloud), app.cloud.queue()
    dead, config = bus.dead_letters()
    rule = bus.rule({"Arn": closed.arn, **config}, {"Arn": closed.arn})
    event_id = bus.put()
    [letter], [kept] = dead.take(1), app.kept(1)
    assert json.loads(letter["Body"])["id"] == about(kept)["id"] == event_id
    assert letter["MessageAttributes"]["RULE_ARN"]["StringValue"] == about(kept)["source"] == rule.arn
    tree = app.ends_as(event_id, "undelivered")
    assert (tree["kind"], tree["of"]) == ("bus_event", bus.arn)
    let_deliver(closed, RULES)
    app.redrive()
    assert closed.take_json()["id"] == event_id


def test_an_event_crosses_to_one_other_bus_and_no_further(app):
    first, second = Bus.create(app.cloud), Bus.create(app.cloud)
    role = role_for_rules(app.cloud, "events:PutEvents")
    first.rule({"Arn": second.arn, "RoleArn": role})
    second.rule({"Arn": first.arn, "RoleArn": role})
    queue = second.queue()
    event_id = first.put()
    assert queue.arn in [node["of"] for node in nodes_of(app.yukue.trace(event_id))]
    assert queue.take_json()["id"] == event_id and "further bus" in about(app.kept(1)[0])["error"]


def test_under_dev_a_trace_names_the_bus_the_rule_and_the_queue(dev_app):
    bus = Bus.create(dev_app.cloud)
    queue = bus.queue()
    event_id = bus.put()
    tree = dev_app.yukue.trace(event_id)
    assert [event["event"] for event in tree["events"]] == ["published", "triggered", "queued"]
    assert events_of(tree, "triggered")[0]["by"] == queue.rule.arn
    [message] = queue.take(1)
    assert dev_app.yukue.trace(message["MessageId"])["caused_by"][0]["id"] == event_id
    assert "No rule sent it anywhere" in dev_app.yukue("trace", bus.put(Source="bank"))


def test_a_bus_is_a_functions_destination_and_a_schedules_target(bus):
    results, ticks = bus.queue({"source": ["lambda"]}), bus.queue()
    function = bus.cloud.function()
    function.api("put_function_event_invoke_config", DestinationConfig={"OnSuccess": {"Destination": bus.arn}})
    function.invoke_later({"n": 1})
    result = results.take_json()
    assert result["detail-type"] == "Lambda Function Invocation Result - Success"
    assert result["detail"]["responsePayload"] == {"n": 1}

    names = {"Source": "shop", "DetailType": "tick"}
    bus.cloud.server.client("scheduler").create_schedule(
        Name=bus.name,
        ScheduleExpression=at(from_now(-5)),
        FlexibleTimeWindow={"Mode": "OFF"},
        ActionAfterCompletion="DELETE",
        Target={"Arn": bus.arn, "RoleArn": ROLE, "Input": '{"n": 2}', "EventBridgeParameters": names},
    )
    tick = ticks.take_json()
    assert (tick["detail-type"], tick["detail"]) == ("tick", {"n": 2})


def test_the_default_bus_hears_of_objects_and_alarms(app):
    bus, s3, watch = Bus(app.cloud), app.server.client("s3"), app.server.client("cloudwatch")
    objects, alarms = bus.queue({"source": ["aws.s3"]}), bus.queue({"source": ["aws.cloudwatch"]})
    s3.create_bucket(Bucket="files")
    s3.put_bucket_notification_configuration(Bucket="files", NotificationConfiguration={"EventBridgeConfiguration": {}})
    s3.put_object(Bucket="files", Key="a", Body=b"abc")
    created = objects.take_json()
    assert (created["detail-type"], created["resources"]) == ("Object Created", ["arn:aws:s3:::files"])
    assert (created["detail"]["object"]["size"], created["detail"]["reason"]) == (3, "PutObject")
    s3.delete_object(Bucket="files", Key="a")
    assert objects.take_json()["detail"]["deletion-type"] == "Permanently Deleted"

    watch.put_metric_alarm(**manual_alarm("late"))
    force(watch, "late", "ALARM")
    changed = json.loads(alarms.take(1)[0]["Body"])
    assert (changed["detail-type"], changed["detail"]["alarmName"]) == ("CloudWatch Alarm State Change", "late")


def test_a_rules_metrics_are_under_its_buss_name(bus):
    queue, watch = bus.queue(), bus.cloud.server.client("cloudwatch")
    bus.client.put_events(Entries=[bus.entry(), bus.entry(), bus.entry(Source="bank")])
    for name in ["MatchedEvents", "Invocations"]:
        series = metric("AWS/Events", name, EventBusName=bus.name, RuleName=queue.rule.name)
        assert eventually(lambda series=series: whole(watch, series), 30)["Sum"] == 2
