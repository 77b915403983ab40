"""Calling a function and waiting for its answer."""

import base64
import json
import re

import pytest

from harness.functions import MIB, function_arn, not_found, out_of_bounds, refused


@pytest.mark.parametrize("event", [{"text": "行方\n", "list": [1, 2.5, None]}, [1], "text", 7, False], ids=repr)
def test_any_json_value_goes_in_and_comes_back(cloud, event):
    reply = cloud.function().invoke(event)
    assert (reply.status, reply.error, reply.version, reply.body) == (200, None, "$LATEST", event)


def test_no_payload_is_an_empty_object(cloud):
    assert cloud.function().result(Payload=b"") == {}


def test_each_call_has_its_own_request_id(cloud):
    function = cloud.function("return context.aws_request_id")
    first, second = function.success(), function.success()
    assert first.request_id == first.body != second.body == second.request_id


def test_the_log_tail_frames_the_handlers_output(cloud):
    reply = cloud.function("print('packing')", MemorySize=256).success()
    start, printed, end, report = reply.log.splitlines()
    assert start == f"START RequestId: {reply.request_id} Version: $LATEST"
    assert printed == "packing"
    assert end == f"END RequestId: {reply.request_id}"
    assert re.fullmatch(
        rf"REPORT RequestId: {reply.request_id}\tDuration: \d+\.\d\d ms\tBilled Duration: \d+ ms\t"
        r"Memory Size: 256 MB\tMax Memory Used: \d+ MB\tInit Duration: \d+\.\d\d ms\t",
        report,
    )


def test_a_warm_calls_tail_holds_only_its_own_lines(cloud):
    function = cloud.function("print('order', event)")
    function.success("000")
    for number in range(1, 20):
        log = function.success(number).log
        assert re.findall(r"^order (.*)$", log, re.MULTILINE) == [str(number)]
        assert "Init Duration" not in log


def test_the_tail_is_the_last_4_kb(cloud):
    log = cloud.function("for number in range(2000): print('line', number)").success().log
    assert 3500 < len(log) <= 4096
    assert "line 1999\nEND RequestId" in log


def test_the_tail_comes_only_when_asked_for(cloud):
    assert cloud.function("print('packing')").invoke().log == ""


def test_the_client_context_reaches_the_handler(cloud):
    encoded = base64.b64encode(json.dumps({"custom": {"device": "till"}}).encode()).decode()
    assert cloud.function("return context.client_context.custom").result(ClientContext=encoded) == {"device": "till"}


def test_a_dry_run_runs_nothing(cloud):
    function = cloud.function()
    assert function.invoke("dry", InvocationType="DryRun").status == 204
    function.success("real")
    assert [call["event"] for call in function.calls()] == ["real"]


def test_an_unknown_invocation_type_is_refused(cloud):
    with out_of_bounds():
        cloud.function().invoke(InvocationType="Whenever")


def test_a_missing_function_is_not_found(cloud, unique):
    name = unique()
    with not_found(f"Function not found: {function_arn(name)}:$LATEST"):
        cloud.lambdas.invoke(FunctionName=name)


@pytest.mark.parametrize("qualifier", ["9", "live"])
def test_a_missing_version_or_alias_is_not_found(cloud, qualifier):
    with not_found():
        cloud.function().invoke(Qualifier=qualifier)


@pytest.mark.parametrize("kind", ["RequestResponse", "Event"])
@pytest.mark.parametrize("payload", [b"{not json", b'"\xff"'])
def test_a_payload_that_is_not_json_is_refused(cloud, kind, payload):
    with refused(400, "InvalidRequestContentException"):
        cloud.function().invoke(Payload=payload, InvocationType=kind)


def test_a_payload_just_under_6_mb_makes_the_round_trip(cloud):
    text = "x" * (6 * MIB - 100)
    assert len(cloud.function().result(text)) == len(text)


def test_a_payload_over_6_mb_is_too_large(cloud):
    with refused(413, "RequestEntityTooLargeException", "RequestTooLargeException"):
        cloud.function().invoke("x" * 6 * MIB)


def test_a_result_over_6_mb_is_a_function_error_and_the_next_call_works(cloud):
    function = cloud.function("return 'x' * event")
    assert function.failure(6 * MIB + 200).body == {
        "errorType": "Function.ResponseSizeTooLarge",
        "errorMessage": "Response payload size exceeded maximum allowed payload size (6291556 bytes).",
    }
    assert function.result(1) == "x"


@pytest.mark.parametrize("slots", [0, 2])
def test_a_call_past_reserved_concurrency_is_throttled(cloud, background, slots):
    function = cloud.function("hold()", reserved=slots)
    pending = [background(function.invoke) for _ in range(slots)]
    function.calls(slots)
    with refused(429, "TooManyRequestsException", message="Rate Exceeded.") as caught:
        function.invoke()
    assert caught.value.response["Reason"] == "ReservedFunctionConcurrentInvocationLimitExceeded"
    function.release()
    assert [each.result().error for each in pending] == [None] * slots


@pytest.mark.parametrize("ending", ["pass", "raise ValueError", "os._exit(1)", "hold()"])
def test_a_slot_is_free_again_however_its_call_ended(cloud, ending):
    function = cloud.function(f"if event == 'first': {ending}", reserved=1, Timeout=2)
    function.invoke("first")
    assert function.invoke("second").error is None
