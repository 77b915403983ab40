"""Events that are accepted first and run later."""

import json
from datetime import datetime

import pytest
from events.helpers import Events

from harness import REGION
from harness.functions import ACCOUNT, MIB, ROLE, invalid, not_found, out_of_bounds, pause, refused

FAILS = "raise ValueError('bad')"
ORDER = {"order": 7}


def configure(function, success=None, failure=None, **settings):
    """Turns retries off, unless `settings` say otherwise, and sets the destinations."""
    targets = {"OnSuccess": success, "OnFailure": failure}
    destinations = {outcome: {"Destination": target.arn} for outcome, target in targets.items() if target}
    settings = {"MaximumRetryAttempts": 0, **({"DestinationConfig": destinations} if destinations else {}), **settings}
    return function.api("put_function_event_invoke_config", **settings)


def outcome_of(record):
    return record["requestContext"]["condition"], record["requestContext"]["approximateInvokeCount"]


@pytest.fixture
def topic_and_queue(cloud):
    """A topic, and a queue that gets its messages without an envelope."""
    events = Events(cloud)
    topic = events.topic()
    yield topic, events.raw_queue(topic)
    events.clean_up()


def test_an_event_is_accepted_before_it_has_run(cloud):
    function = cloud.function("hold()")
    reply = function.invoke_later(ORDER)
    assert (reply.status, reply.payload) == (202, b"")
    [call] = function.calls(1)
    assert (call["event"], call["id"]) == (ORDER, reply.request_id)


def test_an_event_for_a_missing_function_is_not_found(cloud, unique):
    with not_found():
        cloud.lambdas.invoke(FunctionName=unique(), InvocationType="Event")


def test_an_event_may_be_up_to_1_mb(cloud):
    function = cloud.function("pass")
    with refused(413):
        function.invoke_later("x" * MIB)
    function.invoke_later("x" * (MIB - 100))
    assert [len(call["event"]) for call in function.calls(1)] == [MIB - 100]


def test_an_event_may_hold_characters_that_a_message_may_not(cloud):
    function = cloud.function("pass")
    function.invoke_later(Payload='"\uffff"'.encode())
    assert function.calls(1)[0]["event"] == "\uffff"


def test_an_event_runs_the_version_it_was_sent_to(cloud):
    function, results = cloud.function("return 'one'", Publish=True), cloud.queue()
    function.replace_code("return 'two'")
    configure(function, success=results, Qualifier="1")
    function.invoke_later(Qualifier="1")
    record = results.take_json()
    assert (record["responsePayload"], record["responseContext"]["executedVersion"]) == ("one", "1")


def test_events_wait_for_a_slot_without_using_an_attempt(cloud):
    function, failed = cloud.function("hold()", reserved=1), cloud.queue()
    configure(function, failure=failed)
    for number in range(4):
        function.invoke_later(number)
    function.calls(1)
    pause()
    assert len(function.calls()) == 1
    function.release()
    assert sorted(call["event"] for call in function.calls(4, seconds=60)) == [0, 1, 2, 3]
    assert failed.counts() == (0, 0)


def test_waiting_events_do_not_show_up_as_a_queue(start_cloud):
    cloud = start_cloud()
    function = cloud.function("hold()")
    function.invoke_later()
    function.calls(1)
    assert "QueueUrls" not in cloud.sqs.list_queues()


def test_a_success_is_recorded_at_its_destination(cloud):
    function, done, failed = cloud.function("return {'packed': True}"), cloud.queue(), cloud.queue()
    configure(function, success=done, failure=failed)
    reply = function.invoke_later(ORDER)
    record = done.take_json()
    assert datetime.strptime(record.pop("timestamp"), "%Y-%m-%dT%H:%M:%S.%fZ")
    assert record == {
        "version": "1.0",
        "requestContext": {
            "requestId": reply.request_id,
            "functionArn": f"{function.arn}:$LATEST",
            "condition": "Success",
            "approximateInvokeCount": 1,
        },
        "requestPayload": ORDER,
        "responseContext": {"statusCode": 200, "executedVersion": "$LATEST"},
        "responsePayload": {"packed": True},
    }
    assert failed.counts() == (0, 0)


@pytest.mark.parametrize(
    ("body", "error_type"),
    [(FAILS, "ValueError"), ("hold()", "Sandbox.Timedout"), ("os._exit(1)", "Runtime.ExitError")],
)
def test_a_failure_is_recorded_at_its_destination(cloud, body, error_type):
    function, done, failed = cloud.function(body, Timeout=2), cloud.queue(), cloud.queue()
    configure(function, success=done, failure=failed)
    function.invoke_later(ORDER)
    record = failed.take_json()
    assert outcome_of(record) == ("RetriesExhausted", 1)
    assert record["responseContext"] == {"statusCode": 200, "executedVersion": "$LATEST", "functionError": "Unhandled"}
    assert (record["requestPayload"], record["responsePayload"]["errorType"]) == (ORDER, error_type)
    assert done.counts() == (0, 0)


@pytest.mark.parametrize(("body", "condition"), [("pass", "Success"), (FAILS, "RetriesExhausted")])
def test_a_destination_may_be_another_function(cloud, body, condition):
    function, follower = cloud.function(body), cloud.function()
    configure(function, success=follower, failure=follower)
    function.invoke_later(ORDER)
    [call] = follower.calls(1)
    assert (outcome_of(call["event"]), call["event"]["requestPayload"]) == ((condition, 1), ORDER)


@pytest.mark.parametrize(("body", "condition"), [("pass", "Success"), (FAILS, "RetriesExhausted")])
def test_a_destination_may_be_a_topic(cloud, topic_and_queue, body, condition):
    function, (topic, queue) = cloud.function(body), topic_and_queue
    configure(function, success=topic, failure=topic)
    function.invoke_later(ORDER)
    record = queue.take_json()
    assert (outcome_of(record), record["requestPayload"]) == ((condition, 1), ORDER)


def test_a_record_that_is_too_large_for_a_topic_loses_its_response(cloud, topic_and_queue):
    function, (topic, queue) = cloud.function("return 'x' * 300_000"), topic_and_queue
    configure(function, success=topic)
    function.invoke_later(ORDER)
    record = queue.take_json()
    assert record["requestPayload"] == ORDER and "responsePayload" not in record


def test_a_topic_may_take_the_dead_letters(cloud, topic_and_queue):
    topic, queue = topic_and_queue
    function = cloud.function(FAILS, DeadLetterConfig={"TargetArn": topic.arn})
    assert function.api("get_function_configuration")["DeadLetterConfig"] == {"TargetArn": topic.arn}
    configure(function)
    function.invoke_later(ORDER)
    [message] = queue.take(1)
    assert (json.loads(message["Body"]), message["MessageAttributes"]["ErrorMessage"]["StringValue"]) == (ORDER, "bad")


def test_a_synchronous_call_reaches_no_destination(cloud):
    function, done = cloud.function(), cloud.queue()
    configure(function, success=done)
    function.success("now")
    function.invoke_later("later")
    assert done.take_json()["requestPayload"] == "later"


def test_the_dead_letter_queue_gets_the_bare_event_and_the_error(cloud):
    dead = cloud.queue()
    function = cloud.function(FAILS, DeadLetterConfig={"TargetArn": dead.arn})
    assert function.api("get_function_configuration")["DeadLetterConfig"] == {"TargetArn": dead.arn}
    configure(function)
    reply = function.invoke_later(ORDER)
    [message] = dead.take(1)
    assert json.loads(message["Body"]) == ORDER
    assert message["MessageAttributes"] == {
        "RequestID": {"DataType": "String", "StringValue": reply.request_id},
        "ErrorCode": {"DataType": "Number", "StringValue": "200"},
        "ErrorMessage": {"DataType": "String", "StringValue": "bad"},
    }


def test_a_long_error_is_cut_for_the_dead_letter_queue_but_not_for_the_destination(cloud):
    dead, failed = cloud.queue(), cloud.queue()
    function = cloud.function("raise ValueError('行' * 2000)", DeadLetterConfig={"TargetArn": dead.arn})
    configure(function, failure=failed)
    function.invoke_later()
    cut = dead.take(1)[0]["MessageAttributes"]["ErrorMessage"]["StringValue"]
    assert 1000 - 3 < len(cut.encode()) <= 1024
    assert failed.take_json()["responsePayload"]["errorMessage"] == "行" * 2000


def test_with_no_slots_an_event_goes_straight_to_the_failure_destination(cloud):
    function, failed = cloud.function(reserved=0), cloud.queue()
    configure(function, failure=failed)
    function.invoke_later(ORDER)
    record = failed.take_json()
    assert outcome_of(record) == ("ZeroReservedConcurrency", 0)
    assert set(record) == {"version", "timestamp", "requestContext", "requestPayload"}
    assert function.calls() == []


def test_an_event_is_given_up_when_its_retry_would_come_too_late(cloud):
    function, failed = cloud.function(FAILS), cloud.queue()
    configure(function, failure=failed, MaximumRetryAttempts=2, MaximumEventAgeInSeconds=60)
    function.invoke_later()
    assert outcome_of(failed.take_json()) == ("EventAgeExceeded", 1)


@pytest.mark.timeout(180)
def test_a_failed_event_is_retried_after_a_minute_under_the_same_id(cloud):
    function, failed = cloud.function(FAILS), cloud.queue()
    configure(function, failure=failed, MaximumRetryAttempts=1)
    reply = function.invoke_later()
    first, second = function.calls(2, seconds=120)
    assert first["id"] == second["id"] == reply.request_id
    assert second["time"] - first["time"] > 59
    assert first["pid"] == second["pid"], "the retry finds the process warm"
    assert outcome_of(failed.take_json()) == ("RetriesExhausted", 2)


def test_accepted_events_survive_a_crash(start_cloud):
    cloud = start_cloud()
    function, ended = cloud.function("hold()", reserved=1, Timeout=10), cloud.queue()
    configure(function, success=ended, failure=ended)
    accepted = {function.invoke_later("interrupted").request_id: "interrupted"}
    function.calls(1)
    accepted.update({function.invoke_later(number).request_id: number for number in range(3)})
    cloud.server.crash_and_restart()
    function.release()
    records = [json.loads(message["Body"]) for message in ended.take(4, seconds=90)]
    assert {record["requestContext"]["requestId"]: record["requestPayload"] for record in records} == accepted
    assert {call["id"] for call in function.calls()} == set(accepted)


def test_put_replaces_the_configuration_and_update_merges_it(cloud):
    function = cloud.function()

    def stored():
        read = function.api("get_function_event_invoke_config")
        return read.get("MaximumRetryAttempts"), read.get("MaximumEventAgeInSeconds")

    assert configure(function)["FunctionArn"] == f"{function.arn}:$LATEST"
    function.api("update_function_event_invoke_config", MaximumEventAgeInSeconds=90)
    assert stored() == (0, 90)
    function.api("put_function_event_invoke_config", MaximumEventAgeInSeconds=21_600)
    assert stored() == (None, 21_600)


def test_the_configuration_is_listed_and_deleted(cloud):
    function, failed = cloud.function(), cloud.queue()
    configure(function, failure=failed)
    [listed] = function.api("list_function_event_invoke_configs")["FunctionEventInvokeConfigs"]
    assert listed["DestinationConfig"]["OnFailure"] == {"Destination": failed.arn}
    function.api("delete_function_event_invoke_config")
    with not_found():
        function.api("get_function_event_invoke_config")


@pytest.mark.parametrize(
    "settings",
    [
        {"MaximumRetryAttempts": -1},
        {"MaximumRetryAttempts": 3},
        {"MaximumEventAgeInSeconds": 59},
        {"MaximumEventAgeInSeconds": 21_601},
    ],
    ids=str,
)
def test_limits_out_of_range_are_refused(cloud, settings):
    with out_of_bounds():
        configure(cloud.function(), **settings)


def test_an_empty_configuration_is_refused(cloud):
    with invalid("You must specify at least one of error handling or destination setting."):
        cloud.function().api("put_function_event_invoke_config")


def test_a_function_is_not_its_own_destination(cloud):
    function = cloud.function()
    with invalid("You can't specify the function as a destination for itself."):
        configure(function, success=function)


def test_a_destination_that_cannot_take_events_is_invalid(cloud):
    shown = f"DestinationConfig(onSuccess=null, onFailure=OnFailure(destination={ROLE}))"
    with invalid(f"The provided destination config {shown} is invalid."):
        configure(cloud.function(), DestinationConfig={"OnFailure": {"Destination": ROLE}})


@pytest.mark.parametrize(
    "arn", [f"arn:aws:sns:{REGION}:{ACCOUNT}:missing", f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/missing"]
)
def test_missing_topics_and_event_buses_are_refused_as_destinations(cloud, arn):
    with invalid():
        configure(cloud.function(), DestinationConfig={"OnSuccess": {"Destination": arn}})


def test_a_fifo_queue_is_refused_as_a_dead_letter_queue(cloud):
    with invalid():
        cloud.function(DeadLetterConfig={"TargetArn": cloud.queue(fifo=True).arn})


def test_a_failed_event_of_the_largest_size_still_reaches_its_failure_targets(cloud):
    dead, failed, event = cloud.queue(), cloud.queue(), "x" * (MIB - 20)
    function = cloud.function("raise ValueError('bad')", DeadLetterConfig={"TargetArn": dead.arn})
    configure(function, failure=failed)
    request_id = function.invoke_later(event).request_id
    assert dead.take_json() == event
    assert failed.take_json()["requestContext"]["requestId"] == request_id
