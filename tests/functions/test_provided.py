"""A zip's own `bootstrap` is served through the Runtime API, and nobody else is."""

import http.client
import json
import sys
import time

import pytest

from harness import BINARY
from harness.functions import BRIEF, PARTIAL, Executable

BOOTSTRAP = f"""#!{sys.executable}
import http.client, json, os, time

def call(method, path, body=None):
    connection = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    connection.request(method, "/2018-06-01/runtime" + path, body and json.dumps(body))
    response = connection.getresponse()
    return response.status, {{name.lower(): value for name, value in response.getheaders()}}, response.read()

if os.environ["_HANDLER"] == "broken":
    call("POST", "/init/error", {{"errorType": "Setup.Failed", "errorMessage": "no settings"}})
    raise SystemExit(1)

status = None
while True:
    _, headers, event = call("GET", "/invocation/next")
    event, request_id = json.loads(event), headers["lambda-runtime-aws-request-id"]
    seen = {{"event": event, "headers": headers, "status": status, "api": os.environ["AWS_LAMBDA_RUNTIME_API"]}}
    with open(os.environ["JOURNAL"], "a") as journal:
        print(json.dumps(seen), file=journal)
    while "hold" in event and not os.path.exists(os.environ["GATE"]):
        time.sleep(0.05)
    if "stray" in event:
        seen["status"] = call("POST", "/invocation/another-id/response", "stray")[0]
    outcome = "error" if "error" in event else "response"
    status = call("POST", f"/invocation/{{request_id}}/{{outcome}}", event.get("error", seen))[0]
"""


@pytest.fixture
def provided(cloud):
    def deploy(files=None, **settings):
        files = files or {"bootstrap": Executable(BOOTSTRAP)}
        return cloud.deploy(files, **{"Runtime": "provided.al2023", "Handler": "bootstrap", **settings})

    return deploy


def is_served(address, method, path, body=None):
    """Whether a function's runtime endpoint accepts a call from the test's own process."""
    assert address.startswith("127.0.0.1:")
    connection = http.client.HTTPConnection(address, timeout=10)
    try:
        connection.request(method, f"/2018-06-01/runtime{path}", body)
        return connection.getresponse().status < 400
    except ConnectionError:
        return False
    finally:
        connection.close()


@pytest.mark.parametrize("runtime", ["provided.al2", "provided.al2023"])
def test_the_next_invocation_comes_with_its_headers(provided, runtime):
    function = provided(Runtime=runtime)
    before = time.time()
    reply = function.success({"order": 7})
    headers = reply.body["headers"]
    assert reply.body["event"] == {"order": 7}
    assert headers["content-type"] == "application/json"
    assert headers["lambda-runtime-aws-request-id"] == reply.request_id
    assert headers["lambda-runtime-invoked-function-arn"] == function.arn
    assert before + 29 < int(headers["lambda-runtime-deadline-ms"]) / 1000 < time.time() + 31


def test_a_response_is_acknowledged_with_202(provided):
    function = provided()
    assert [function.result()["status"], function.result()["status"]] == [None, 202]


def test_an_error_is_acknowledged_and_reaches_the_caller(provided):
    function = provided()
    error = {"errorType": "Order.Unknown", "errorMessage": "no such order"}
    assert function.failure({"error": error}).body == error
    assert function.result()["status"] == 202


def test_an_init_error_reaches_the_caller(provided):
    error = provided(Handler="broken").failure().body
    assert (error["errorType"], error["errorMessage"]) == ("Setup.Failed", "no settings")


def test_a_response_to_another_request_is_refused(provided):
    assert 400 <= provided().result({"stray": True})["status"] < 500


def test_a_shell_bootstrap_may_leave_the_talking_to_its_children(provided):
    files = {"bootstrap": Executable("#!/bin/sh\n./client\nexit 1\n"), "client": Executable(BOOTSTRAP)}
    assert provided(files).result({"order": 7})["event"] == {"order": 7}


@pytest.mark.parametrize(
    ("status", "reason"),
    [(127, "Runtime exited with error: exit status 127"), (0, "Runtime exited without providing a reason")],
)
def test_a_bootstrap_that_exits_at_once_is_an_exit_error(provided, status, reason):
    reply = provided({"bootstrap": Executable(f"#!/bin/sh\necho giving up\nexit {status}\n")}).failure()
    assert reply.body == {
        "errorType": "Runtime.ExitError",
        "errorMessage": f"RequestId: {reply.request_id} Error: {reason}",
    }
    assert "giving up" in reply.log


def test_a_zip_without_a_bootstrap_fails_when_called(provided):
    assert provided({"readme": "nothing to run"}).failure().body["errorType"].startswith("Runtime.")


def test_another_process_cannot_ask_for_the_next_invocation(provided):
    function = provided()
    assert not is_served(function.result()["api"], "GET", "/invocation/next")
    assert function.result({"order": 7})["event"] == {"order": 7}


def test_another_process_cannot_answer_an_invocation(provided, background):
    function = provided()
    pending = background(function.result, {"hold": True})
    [call] = function.calls(1)
    path = f"/invocation/{call['headers']['lambda-runtime-aws-request-id']}/response"
    assert not is_served(call["api"], "POST", path, json.dumps("from outside"))
    function.release()
    assert pending.result()["event"] == {"hold": True}


def test_a_rust_handler_on_lambda_runtime_consumes_a_queue(cloud, provided):
    function = provided({"bootstrap": BINARY.with_name("rust-handler")}, Timeout=BRIEF, reserved=1)
    assert function.result({"Records": []}) == {"batchItemFailures": []}
    queue = cloud.queue("a", "fail", "b", visibility=BRIEF, attempts=1)
    cloud.map(queue, function, **PARTIAL)
    assert queue.dead_letters(1) == ["fail"]
