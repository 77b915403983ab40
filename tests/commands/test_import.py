"""`yukue import` drains a queue of another server. Here that is a second yukue, behind a proxy that can misbehave."""

import contextlib
import http.client
import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from commands.helpers import ATTRIBUTES, Yukue
from sqs.helpers import EMPTY, Queue, bodies, numbered, redrive_policy

from harness import KEY_ID, SECRET, eventually

SOURCE_KEY = {"YUKUE_IMPORT_ACCESS_KEY_ID": KEY_ID, "YUKUE_IMPORT_SECRET_ACCESS_KEY": SECRET}
TRACE = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=0"


@pytest.fixture
def other(start_server):
    return start_server("--dev")


@pytest.fixture
def queues(server, other, unique):
    """Makes a source and a target of one name. The target gets the attributes."""

    def make(suffix="", **attributes):
        name, kind = unique("q") + suffix, {"FifoQueue": "true"} if suffix else {}
        source = Queue.create(other.client("sqs"), name, **kind)
        return source, Queue.create(server.client("sqs"), name, **kind, **attributes)

    return make


@contextlib.contextmanager
def proxy(source, other, intercept):
    """Yields the source's URL behind a proxy. `intercept` can answer an operation with a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            answer = intercept(self.headers["X-Amz-Target"].removeprefix("AmazonSQS."), self.headers)
            if not answer:
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", other.port)) as connection:
                    connection.request("POST", "/", body, dict(self.headers))
                    reply = connection.getresponse()
                    answer = reply.status, reply.read()
            with contextlib.suppress(OSError):
                self.send_response(answer[0])
                self.send_header("Content-Length", str(len(answer[1])))
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(answer[1])

        def log_message(self, *_):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 64

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}{source.path}"
        finally:
            listener.shutdown()


def test_messages_move_with_their_attributes_and_are_not_delayed_again(yukue, queues):
    source, target = queues(DelaySeconds=900)
    source.fill(numbered(205))
    for letter in "abc":
        source.send(letter * (1 << 20))
    header = {"AWSTraceHeader": {"DataType": "String", "StringValue": TRACE}}
    source.send("注文", "tenant", MessageAttributes=ATTRIBUTES, MessageSystemAttributes=header)
    assert yukue("import", source.url) == f"Imported 209 messages into {target.name}.\n"
    moved = {it["Body"]: it for it in target.drain()}
    assert set(moved) == {*numbered(205), "注文", *(letter * (1 << 20) for letter in "abc")}
    assert moved["注文"]["MessageAttributes"] == ATTRIBUTES
    assert [moved["注文"]["Attributes"][name] for name in ["MessageGroupId", "AWSTraceHeader"]] == ["tenant", TRACE]
    assert (source.counts(), yukue.json("import", source.url)) == (EMPTY, {"imported": 0})


def test_each_group_keeps_its_order_and_messages_that_once_shared_a_deduplication_id_both_arrive(yukue, other, queues):
    source, target = queues(".fifo")
    source.send("first", "g0", MessageDeduplicationId="same")
    Yukue(other, yukue.directory)("clock", "advance", "6m")
    source.send("second", "g0", MessageDeduplicationId="same")
    for n in range(120):
        source.send(str(n), f"g{n % 4}", MessageDeduplicationId=str(n))
    assert yukue.json("import", source.url) == {"imported": 122}
    moved = target.drain()
    groups = [bodies(it for it in moved if it["Attributes"]["MessageGroupId"] == f"g{n}") for n in range(4)]
    assert groups == [["first", "second"] * (n == 0) + list(map(str, range(n, 120, 4))) for n in range(4)]


@pytest.mark.parametrize(("suffix", "expected"), [("", ["a", "c", "d"]), (".fifo", ["a", "d"])])
def test_a_refused_message_stays_at_the_source_and_none_of_its_group_passes_it(yukue, queues, suffix, expected):
    source, target = queues(suffix, MaximumMessageSize=1024)
    ids = [
        source.send(body, group, **({"MessageDeduplicationId": body[0]} if suffix else {}))["MessageId"]
        for body, group in [("a", "g"), ("b" * 2000, "g"), ("c", "g"), ("d", "h")]
    ]
    error = yukue.error_output("import", source.url)
    assert f"imported {len(expected)} messages" in error and f"{ids[1]}: " in error and "1024" in error
    assert (sorted(bodies(target.drain())), sum(source.counts())) == (expected, 4 - len(expected))


def test_a_failure_warns_of_the_sources_redrive_policy(yukue, queues):
    (source, _), (dead, _) = queues(MaximumMessageSize=1024), queues()
    source.send("a" * 2000)
    source.set(RedrivePolicy=redrive_policy(dead))
    assert "Remove the source's RedrivePolicy" in yukue.error_output("import", source.url)


def test_nothing_is_deleted_that_our_server_has_not_acknowledged(start_server, other, tmp_path):
    ours = start_server()
    source, target = (Queue.create(it.client("sqs"), "orders") for it in [other, ours])
    source.fill(numbered(30))

    def kill_ours(operation, _):
        if operation == "ReceiveMessage":
            ours.process.kill()
            ours.process.wait()

    with proxy(source, other, kill_ours) as url:
        assert "imported 0 messages" in Yukue(ours, tmp_path).error_output("import", url)
    assert sum(source.counts()) == 30
    Yukue(other, tmp_path)("clock", "advance", "1m")
    assert Yukue(ours.start(), tmp_path).json("import", source.url) == {"imported": 30}
    assert sorted(bodies(target.drain())) == sorted(numbered(30))


@pytest.mark.parametrize(("how", "suffix"), [(signal.SIGINT, ""), (signal.SIGKILL, ".fifo")])
def test_an_import_that_is_stopped_before_a_delete_goes_on_with_no_repeat(yukue, other, queues, how, suffix):
    source, target = queues(suffix)
    for body in numbered(50):
        source.send(body, **({"MessageDeduplicationId": body} if suffix else {}))
    is_deleting, is_signalled = threading.Event(), threading.Event()

    def hold_deletes(operation, _):
        if operation == "DeleteMessageBatch":
            is_deleting.set()
            is_signalled.wait(30)
            return (500, b"{}") if how == signal.SIGKILL else None

    with proxy(source, other, hold_deletes) as url:
        running = yukue.start("import", url, "--connections", 1)
        assert is_deleting.wait(30)
        running.send_signal(how)
        is_signalled.set()
        errors = running.communicate(timeout=60)[1].decode()
    assert how == signal.SIGKILL or "interrupted" in errors
    assert 0 < sum(target.counts()) < 50
    Yukue(other, yukue.directory)("clock", "advance", "1m")
    yukue("import", source.url)
    moved = bodies(target.drain())
    assert (moved == numbered(50)) if suffix else (sorted(moved) == sorted(numbered(50)))


def test_it_waits_for_what_is_hidden_there_and_says_what_it_has_left(yukue, queues):
    source, target = queues()
    source.send("soon", DelaySeconds=3)
    assert yukue.json("import", source.url) == {"imported": 1}
    source.send("late", DelaySeconds=900)
    assert "1 message still in flight or delayed" in yukue.error_output("import", source.url, "--wait", 0)
    assert bodies(target.drain()) == ["soon"]


def test_the_source_gets_its_own_key_and_region_and_never_our_key(yukue, other, queues):
    (source, _), seen = queues(), []
    with proxy(source, other, lambda _, headers: seen.append(headers)) as url:
        yukue("import", url, "--connections", 1)
        assert all("Credential=test/" in it["Authorization"] for it in seen)
        key = {"YUKUE_IMPORT_ACCESS_KEY_ID": "theirs", "YUKUE_IMPORT_SESSION_TOKEN": "token"}
        assert "does not exist" in yukue.error_output("import", url, "--source-region", "eu-west-1", variables=key)
    assert "Credential=theirs/" in seen[-1]["Authorization"] and "/eu-west-1/sqs/" in seen[-1]["Authorization"]
    assert seen[-1]["X-Amz-Security-Token"] == "token"


def test_a_queue_is_not_imported_into_itself(yukue, queues):
    _, target = queues(".fifo")
    for body in numbered(25):
        target.send(body, MessageDeduplicationId=body)
    assert "the very queue" in yukue.error_output("import", target.url, variables=SOURCE_KEY)
    eventually(lambda: target.counts() == (25, 0, 0))
    assert bodies(target.drain()) == numbered(25)


def test_what_is_wrong_is_named_before_any_message_is_received(yukue, other, queues):
    (source, _), (_, ordered) = queues(), queues(".fifo")
    source.send()
    assert "expected a queue's URL" in yukue.error_output("import", source.name, status=2)
    assert "no queue" in yukue.error_output("import", source.url, "--to", "missing")
    assert "needs groups and an order" in yukue.error_output("import", source.url, "--to", ordered.name)
    assert "Check the address" in yukue.error_output("import", f"http://127.0.0.1:1{source.path}")
    for answer in [(400, b"<ErrorResponse/>"), (200, b"<html>")]:
        with proxy(source, other, lambda *_, answer=answer: answer) as url:
            assert "does not answer in SQS's JSON protocol" in yukue.error_output("import", url)
    assert source.counts() == (1, 0, 0)


def test_a_delete_that_the_source_refuses_stops_the_import(yukue, other, queues):
    source, target = queues()
    source.fill(numbered(30))
    refusal = 200, json.dumps({"Failed": [{"Id": "0", "Code": "InternalError", "SenderFault": False}]}).encode()
    with proxy(source, other, lambda operation, _: refusal if operation == "DeleteMessageBatch" else None) as url:
        assert "has refused a delete: InternalError" in yukue.error_output("import", url, "--connections", 1)
    assert (sum(source.counts()), sum(target.counts())) == (30, 10)
