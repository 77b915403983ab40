"""EventBridge Scheduler. When a cron expression runs is tested in Rust, where the clock is an argument."""

from datetime import timedelta, timezone

import pytest
from events.helpers import FAR_OFF, at, bodies, from_now, hint_of, not_valid, stamp

from harness import REGION, eventually
from harness.functions import ACCOUNT, ROLE, fields_of, not_found, pause, queue_arn, refused

TIME = {"Input": "<aws.scheduler.scheduled-time>"}


def schedule_arn(name):
    return f"arn:aws:scheduler:{REGION}:{ACCOUNT}:schedule/default/{name}"


def test_a_rate_runs_at_once_and_sends_a_scheduled_event(cloud, events):
    queue = cloud.queue()
    name = events.schedule("rate(1 hour)", queue)
    event = queue.take_json()
    assert event.pop("id") and event.pop("time")
    assert event == {
        "version": "0",
        "detail-type": "Scheduled Event",
        "source": "aws.scheduler",
        "account": ACCOUNT,
        "region": REGION,
        "resources": [schedule_arn(name)],
        "detail": "{}",
    }


def test_a_function_gets_the_input_with_the_context_filled_in(cloud, events):
    function, moment = cloud.function(), from_now(1)
    template = '{"at": "<aws.scheduler.scheduled-time>", "by": "<aws.scheduler.schedule-arn>"}'
    name = events.schedule(at(moment), function, {"Input": template})
    [call] = function.calls(1)
    assert call["event"] == {"at": stamp(moment), "by": schedule_arn(name)}
    assert call["time"] >= moment.timestamp()


def test_a_rate_waits_for_its_start_date(cloud, events):
    queue, start = cloud.queue(), from_now(3)
    events.schedule("rate(1 day)", queue, TIME, StartDate=start)
    assert bodies(queue, 1) == [stamp(start)]


def test_a_time_is_read_in_the_zone_of_the_schedule(cloud, events):
    queue, moment = cloud.queue(), from_now(1)
    local = moment.astimezone(timezone(timedelta(hours=5, minutes=30)))
    events.schedule(at(local), queue, TIME, ScheduleExpressionTimezone="Asia/Kolkata")
    assert bodies(queue, 1) == [stamp(moment)]


def test_a_schedule_may_delete_itself_after_its_last_run(cloud, events):
    queue = cloud.queue()
    name = events.schedule(at(from_now(0)), queue, {"Input": "once"}, ActionAfterCompletion="DELETE")
    assert bodies(queue, 1) == ["once"]
    eventually(lambda: events.scheduler.list_schedules(NamePrefix=name)["Schedules"] == [])


def test_nothing_runs_that_is_disabled_deleted_moved_or_past_its_end(cloud, events):
    queue, moment = cloud.queue(), from_now(3)
    events.scheduler.delete_schedule(Name=events.schedule(at(moment), queue))
    events.schedule(FAR_OFF, queue, operation="update_schedule", Name=events.schedule(at(moment), queue))
    events.schedule("rate(1 minute)", queue, State="DISABLED")
    events.schedule("rate(1 minute)", queue, EndDate=from_now(-60))
    events.schedule(at(moment + timedelta(seconds=1)), queue, {"Input": "only this"})
    assert bodies(queue, 1) == ["only this"]


def test_enabling_starts_a_rate_and_a_change_of_input_does_not_run_it_again(cloud, events):
    queue = cloud.queue()
    name = events.schedule("rate(1 hour)", queue, {"Input": "disabled"}, State="DISABLED")
    events.schedule("rate(1 hour)", queue, {"Input": "enabled"}, "update_schedule", Name=name)
    assert bodies(queue, 1) == ["enabled"]
    events.schedule("rate(1 hour)", queue, {"Input": "edited"}, "update_schedule", Name=name)
    pause()
    assert queue.counts() == (0, 0)


def test_a_fifo_queue_gets_the_run_in_its_message_group(cloud, events):
    queue = cloud.queue(fifo=True)
    events.schedule("rate(1 hour)", queue, {"SqsParameters": {"MessageGroupId": "ticks"}})
    reply = cloud.sqs.receive_message(QueueUrl=queue.url, AttributeNames=["All"], WaitTimeSeconds=20)
    assert reply["Messages"][0]["Attributes"]["MessageGroupId"] == "ticks"


def test_a_topic_may_be_the_target(events, topic):
    queue = events.raw_queue(topic)
    events.schedule("rate(1 hour)", topic, {"Input": "tick"})
    assert bodies(queue, 1) == ["tick"]


def test_a_run_for_a_missing_target_goes_to_the_dead_letter_queue(cloud, events):
    gone, dead = cloud.queue(), cloud.queue()
    cloud.sqs.delete_queue(QueueUrl=gone.url)
    name = events.schedule("rate(1 hour)", gone, {"Input": "tick", "DeadLetterConfig": {"Arn": dead.arn}})
    [letter] = dead.take(1)
    attributes = {key: value["StringValue"] for key, value in letter["MessageAttributes"].items()}
    assert "does not exist" in attributes.pop("ERROR_MESSAGE")
    assert (letter["Body"], attributes) == ("tick", {"SCHEDULE_ARN": schedule_arn(name), "TARGET_ARN": gone.arn})


def test_a_schedule_is_read_back_as_it_was_written_and_can_be_written_back(cloud, events):
    queue = cloud.queue()
    target = {"Input": "x", "RetryPolicy": {"MaximumRetryAttempts": 2, "MaximumEventAgeInSeconds": 60}}
    settings = {
        "Description": "Nightly",
        "ScheduleExpressionTimezone": "Europe/Berlin",
        "StartDate": from_now(3600),
        "EndDate": from_now(7200),
        "FlexibleTimeWindow": {"Mode": "FLEXIBLE", "MaximumWindowInMinutes": 15},
        "State": "DISABLED",
        "ActionAfterCompletion": "DELETE",
        "GroupName": "default",
    }
    name = events.schedule("cron(0 3 ? * MON-FRI *)", queue, target, **settings)
    read = fields_of(events.scheduler.get_schedule(Name=name, GroupName="default"))
    assert read.pop("CreationDate") == read.pop("LastModificationDate")
    assert read.pop("Arn") == schedule_arn(name) == events.scheduler.update_schedule(**read)["ScheduleArn"]
    assert read == {
        "Name": name,
        "ScheduleExpression": "cron(0 3 ? * MON-FRI *)",
        "Target": {"Arn": queue.arn, "RoleArn": ROLE, **target},
        **settings,
    }


def test_schedules_are_listed_by_prefix_and_state_in_pages(cloud, events, unique):
    queue, prefix = cloud.queue(), unique()
    for suffix, state in [("a", "ENABLED"), ("b", "DISABLED"), ("c", "ENABLED")]:
        events.schedule(FAR_OFF, queue, Name=prefix + suffix, State=state)

    def pages(**parameters):
        replies = events.scheduler.get_paginator("list_schedules").paginate(NamePrefix=prefix, **parameters)
        return [[schedule["Name"][-1] for schedule in reply["Schedules"]] for reply in replies]

    assert pages(PaginationConfig={"PageSize": 2}) == [["a", "b"], ["c"]]
    assert pages(State="DISABLED") == [["b"]]


def test_a_name_is_taken_once_but_a_repeated_request_is_no_conflict(cloud, events):
    queue = cloud.queue()
    name = events.schedule(FAR_OFF, queue, ClientToken="first")
    events.schedule(FAR_OFF, queue, Name=name, ClientToken="first")
    with refused(409, "ConflictException"):
        events.schedule(FAR_OFF, queue, Name=name, ClientToken="second")


def test_a_missing_schedule_is_not_found(cloud, events, unique):
    for operation in (events.scheduler.get_schedule, events.scheduler.delete_schedule):
        with not_found():
            operation(Name=unique())
    with not_found():
        events.schedule(FAR_OFF, cloud.queue(), operation="update_schedule")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"ScheduleExpression": "rate(10 seconds)"}, "Invalid Schedule Expression"),
        ({"ScheduleExpression": "cron(0 3 * * *)"}, "Invalid Schedule Expression"),
        ({"ScheduleExpression": "at(2030-02-30T00:00:00)"}, "Invalid Schedule Expression"),
        ({"ScheduleExpressionTimezone": "Mars/Olympus"}, "Invalid timezone"),
        ({"StartDate": "2031-01-01", "EndDate": "2030-01-01"}, "StartDate must come before"),
        ({"FlexibleTimeWindow": {"Mode": "FLEXIBLE"}}, "MaximumWindowInMinutes"),
        ({"State": "PAUSED"}, "ENABLED, DISABLED"),
        ({"KmsKeyArn": f"arn:aws:kms:{REGION}:{ACCOUNT}:key/k"}, "KmsKeyArn"),
        ({"Target": {"Arn": queue_arn("q")}}, "Value null at 'target.roleArn'"),
        ({"target": {"Arn": "arn:aws:scheduler:::aws-sdk:sqs:sendMessage"}}, "must be a queue, function, topic or bus"),
        ({"target": {"Arn": queue_arn("q.fifo")}}, "MessageGroupId"),
        ({"target": {"Arn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:f", "Input": "{"}}, "JSON for a function"),
        ({"target": {"DeadLetterConfig": {"Arn": queue_arn("q.fifo")}}}, "target.deadLetterConfig.arn"),
        ({"target": {"DeadLetterConfig": {"Arn": queue_arn("q").replace(ACCOUNT, "1" * 12)}}}, "standard queue"),
        ({"target": {"RetryPolicy": {"MaximumEventAgeInSeconds": 59}}}, "greater than or equal to 60"),
        ({"target": {"KinesisParameters": {"PartitionKey": "k"}}}, "KinesisParameters"),
    ],
)
def test_a_schedule_that_cannot_run_is_refused_with_the_reason(cloud, events, unique, settings, reason):
    name = unique()
    with not_valid(reason):
        events.schedule(FAR_OFF, cloud.queue(), **{"Name": name, **settings})
    with not_found():
        events.scheduler.get_schedule(Name=name)


def test_a_name_has_at_most_64_characters(cloud, events):
    with not_valid("at 'name' failed to satisfy constraint: Member must have length less than or equal to 64"):
        events.schedule(FAR_OFF, cloud.queue(), Name="n" * 65)


@pytest.mark.parametrize(
    "expression",
    ["cron(0 1 * * * *)", "cron(71 8 1 * ? *)", "cron()", "rate(10 years)", "rate(-10 minutes)", "at(2021-12-31)"],
)
def test_an_invalid_expression_is_refused_in_the_words_of_aws(cloud, events, expression):
    with refused(400, "ValidationException", message=f"Invalid Schedule Expression {expression}.") as caught:
        events.schedule(expression, cloud.queue())
    assert "rate(5 minutes)" in hint_of(caught)
