"""Bad requests get an error in their protocol's shape, change nothing, and leave the server as it was."""

import itertools
import json
import socket

import pytest
from server.helpers import FUNCTIONS, assert_still_works, connect, logs_headers, raw_status, unsigned
from sqs.helpers import EMPTY, MEBIBYTE, Queue
from sqs.wire import FORM_HEADERS, json_headers, xml_error

from harness.functions import filters, refused

DEEP = 100_000
ENDPOINTS = {
    "sqs": ("/", json_headers("CreateQueue")),
    "lambda": (FUNCTIONS, {}),
    "logs": ("/", logs_headers("FilterLogEvents")),
}
NOT_AN_INPUT = {
    "cut short": b'{"QueueName": "q',
    "trailing text": b'{"QueueName": "q"} and more',
    "not utf-8": b'{"QueueName": "\xff", "FunctionName": "\xff", "logGroupName": "\xff"}',
    "zeros": bytes(100),
    "null": b"null",
    "a number": b"1e999",
    "a list": b"[]",
    "deep lists": b"[" * DEEP + b"]" * DEEP,
    "deep objects": b'{"a":' * DEEP + b"1" + b"}" * DEEP,
    "deep and unclosed": b'{"Attributes":' + b"[" * DEEP,
}


@pytest.fixture(autouse=True)
def servers_stay_well(server, dev, unique):
    yield
    assert_still_works(server, unique())
    assert_still_works(dev, unique())


@pytest.fixture
def queue(dev, unique):
    return Queue.create(dev.client("sqs"), unique())


def json_error(reply):
    """Returns the status and the name of an error that has a message, in either JSON protocol."""
    status, headers, body = reply
    error = json.loads(body)
    assert headers["x-amzn-RequestId"]
    assert error.get("message") or error["Message"]
    return status, headers["x-amzn-ErrorType"] or error["__type"].partition("#")[2]


@pytest.mark.parametrize("service", ENDPOINTS)
def test_a_body_that_is_no_json_object_is_refused(server, service):
    path, headers = ENDPOINTS[service]
    for name, body in NOT_AN_INPUT.items():
        status, error = json_error(server.request("POST", path, body, headers, service))
        assert status == 400 and error, name


def test_deep_nesting_inside_a_string_that_holds_json_is_refused(cloud):
    deep, queue, function = "[" * 2000 + "]" * 2000, cloud.queue(), cloud.function()
    for attribute in ("Policy", "RedrivePolicy", "RedriveAllowPolicy"):
        with refused(400):
            cloud.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={attribute: deep})
    with refused(400):
        cloud.map(queue, function, **filters('{"a":' * 600 + "[1]" + "}" * 600))


def test_deep_nesting_in_a_form_is_refused(dev):
    form = b"Action=CreateQueue&" + b"Attribute.1." * DEEP + b"Name=x"
    assert xml_error(dev.request("POST", "/", form, FORM_HEADERS))[0] == 400


@pytest.mark.parametrize(
    "members",
    [
        {"MessageBody": 1},
        {"MessageBody": ["a"]},
        {"MessageBody": None},
        {"QueueUrl": {}},
        {"DelaySeconds": "soon"},
        {"DelaySeconds": 0.5},
        {"DelaySeconds": -1},
        {"DelaySeconds": 2**32},
        {"DelaySeconds": 2**64},
        {"MessageAttributes": "a"},
        {"MessageAttributes": {"a": "b"}},
        {"MessageAttributes": {"a": {"DataType": "Binary", "BinaryValue": "not base64!"}}},
    ],
    ids=str,
)
def test_a_member_of_the_wrong_type_or_range_is_refused_and_nothing_is_sent(dev, queue, members):
    status, reply = unsigned(dev, "SendMessage", **{"QueueUrl": queue.url, "MessageBody": "hello", **members})
    assert (status, set(reply)) == (400, {"__type", "message"})
    assert queue.counts() == EMPTY


@pytest.mark.parametrize(
    "members", [{"Timeout": "long"}, {"Timeout": -1}, {"Environment": {"Variables": {"A": 1}}}], ids=str
)
def test_one_bad_member_keeps_a_whole_update_from_a_function(cloud, members):
    function = cloud.function()
    revision = function.api("get_function_configuration")["RevisionId"]
    body = json.dumps({"Description": "changed", **members}).encode()
    reply = cloud.server.request("PUT", f"{FUNCTIONS}/{function.name}/configuration", body, service="lambda")
    assert json_error(reply)[0] == 400
    assert function.api("get_function_configuration")["RevisionId"] == revision


@pytest.mark.parametrize(
    ("service", "path", "headers", "named"),
    [
        ("sqs", "/", json_headers("Juggle"), "Juggle"),
        ("logs", "/", logs_headers("Juggle"), "Juggle"),
        ("lambda", "/2015-03-31/juggle", {}, "juggle"),
        ("dynamodb", "/", {"X-Amz-Target": "DynamoDB_20120810.ListTables"}, "dynamodb"),
    ],
)
def test_an_unknown_operation_or_service_is_named(server, service, path, headers, named):
    reply = server.request("POST", path, b"{}", headers, service)
    assert json_error(reply) == (400, "UnknownOperationException")
    assert named in reply[2].decode()


@pytest.mark.parametrize(
    ("service", "operation", "code"),
    [
        ("rds", "describe_db_instances", "InvalidAction"),
        ("route53", "list_hosted_zones", "InvalidAction"),
        ("schemas", "list_registries", "UnknownOperationException"),
    ],
)
def test_an_sdk_can_read_the_refusal_of_an_unknown_service(server, service, operation, code):
    how = f"Start one and pass `--service {service}=http://127.0.0.1:5000` to `yukue serve`"
    with refused(
        400, code, message=f"yukue does not implement the service '{service}', and no server provides it. {how}."
    ):
        getattr(server.client(service), operation)()


@pytest.mark.parametrize("chunked", [False, True], ids=["with a length", "chunked"])
def test_an_oversized_request_is_refused_and_nothing_is_sent(dev, queue, chunked):
    body = json.dumps({"QueueUrl": queue.url, "MessageBody": "small"}).encode() + b" " * (9 * MEBIBYTE)
    reply = dev.request("POST", "/", iter([body]) if chunked else body, json_headers("SendMessage"), service=None)
    assert json_error(reply) == (413, "RequestEntityTooLargeException")
    assert queue.counts() == EMPTY


def test_an_absurd_length_is_refused_without_waiting_for_the_body(dev):
    assert raw_status(dev, b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999999999\r\n\r\n") == 413


def test_a_request_that_breaks_off_is_not_carried_out(dev, queue):
    form = f"Action=SendMessage&QueueUrl={queue.name}&MessageBody=the+first+half".encode()
    with connect(dev) as connection, connection.makefile("rb") as reply:
        connection.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n" + form)
        connection.shutdown(socket.SHUT_WR)
        assert b"200 OK" not in reply.read()
    assert queue.counts() == EMPTY


@pytest.mark.parametrize("method", ["GET", "POST", "DELETE", "BREW"])
def test_odd_paths_are_refused(server, dev, method):
    tails = ["", "/", "//", "/%", "/%00", "/%ff%fe", "/../../format.json", "/%2e%2e%2f", "/:::::::", "/" + "a" * 20_000]
    heads = ["/x", "/queue", "/queue/us-east-1/000000000000", "/_yukue", "/2015-03-31/tags", f"{FUNCTIONS}/x"]
    for head, tail, query in itertools.product(heads, tails, ["", "?%", "?&&=&", "?Action=%ff", "?Action=PurgeQueue"]):
        for target in (server, dev):
            assert 400 <= target.request(method, head + tail + query, service=None)[0] < 500, head + tail + query


def test_odd_headers_are_never_a_server_error(server, dev):
    names = ["Authorization", "Host", "Origin", "Referer", "Content-Type", "Accept", "X-Amz-Date", "X-Amz-Target"]
    names += ["X-Amz-Security-Token", "X-Amz-Content-Sha256", "X-Amzn-Trace-Id", "Content-Encoding"]
    scope = "AWS4-HMAC-SHA256 Credential=k/{}/{}/sqs/aws4_request, SignedHeaders={}, Signature=00"
    values = ["", ".", "\xff\xfe", "a" * 20_000, "[", "99999999T999999Z", "AWS4-HMAC-SHA256", "AWS4-HMAC-SHA256 ,,=/"]
    values += [scope.format("", "", ""), scope.format("20300101", "../x", "host"), scope.format("1", "a", ";;")]
    for name, value, target in itertools.product(names, values, (server, dev)):
        signed = target.signed_headers("POST", "/", b"{}", json_headers("ListQueues"))
        status, _, _ = target.request("POST", "/", b"{}", {**signed, name: value}, service=None)
        assert status < 500, (name, value)


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"hello\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03",
        b"GET / HTTP/9.9\r\n\r\n",
        b"POST / HTTP/1.0\r\n\r\n",
        b"OPTIONS * HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n",
        b"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nnot a size\r\n",
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 500 + b"\r\n",
    ],
    ids=["text", "tls", "version", "no host", "star", "negative length", "two lengths", "bad chunk", "many headers"],
)
def test_broken_http_is_refused(dev, request_bytes):
    assert 400 <= raw_status(dev, request_bytes) < 500
