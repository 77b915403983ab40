import datetime
import email.utils
import time

import botocore
import pytest
from sqs.helpers import EMPTY, bodies, refused
from sqs.wire import json_headers, xml_error, xml_texts

from harness import KEY_ID, SECRET

# A presigned URL carries its parameters in the query string, which only the Query protocol does.
query_only = pytest.mark.parametrize("protocol", ["query"])


@pytest.fixture
def presign(server, sqs, queue):
    """Makes the path and query of a presigned GET on `queue`."""

    def make(operation, seconds=100, **members):
        url = sqs.generate_presigned_url(operation, {"QueueUrl": queue.url, **members}, seconds, "GET")
        return url.removeprefix(server.url)

    return make


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"signature_version": botocore.UNSIGNED}, "MissingAuthenticationToken"),
        ({"key": ("unknown-key", SECRET)}, "InvalidClientTokenId"),
        ({"key": (KEY_ID, "wrong-secret")}, "SignatureDoesNotMatch"),
    ],
    ids=["unsigned", "unknown key", "wrong secret"],
)
def test_a_send_without_a_good_signature_is_refused(connect, queue, options, code):
    with refused(code, status=403):
        connect(**options).send_message(QueueUrl=queue.url, MessageBody="hello")
    assert queue.counts() == EMPTY


@pytest.mark.parametrize("direction", [-1, 1], ids=["slow", "fast"])
def test_the_clock_of_a_client_may_be_fifteen_minutes_off(queue, monkeypatch, direction):
    def skew(minutes):
        then = datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(minutes=direction * minutes)
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)

    skew(14)
    assert queue.counts() == EMPTY
    skew(16)
    with refused("RequestExpired"):
        queue.counts()


@query_only
def test_presigned_urls_send_and_receive_without_a_key(server, presign):
    assert server.request("GET", presign("send_message", MessageBody="a+b é"), service=None)[0] == 200
    _, _, body = server.request("GET", presign("receive_message"), service=None)
    assert xml_texts(body, "Body") == ["a+b é"]


@query_only
def test_a_presigned_url_is_good_only_for_the_parameters_that_were_signed(server, queue, presign):
    path = presign("send_message", MessageBody="signed")
    edited = path.replace("MessageBody=signed", "MessageBody=edited")
    assert xml_error(server.request("GET", edited, service=None)) == (403, "SignatureDoesNotMatch")
    server.request("GET", path, service=None)
    assert bodies(queue.receive()) == ["signed"]


@query_only
def test_a_presigned_url_expires(server, queue, presign):
    path = presign("send_message", seconds=1, MessageBody="too late")
    time.sleep(2.5)
    assert xml_error(server.request("GET", path, service=None)) == (400, "RequestExpired")
    assert queue.counts() == EMPTY


def test_a_request_may_be_dated_by_its_date_header(server):
    headers = server.signed_headers(
        "POST", "/", b"{}", {**json_headers("ListQueues"), "Date": email.utils.formatdate()}
    )
    assert "X-Amz-Date" not in headers
    assert server.request("POST", "/", b"{}", headers, service=None)[0] == 200
