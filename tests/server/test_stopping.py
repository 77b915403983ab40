import contextlib
import http.client
import json
import signal
import socket

import pytest
from server.helpers import connect
from sqs.helpers import Queue
from sqs.wire import json_headers


def open_poll(server, queue):
    """Starts a long poll, and returns once the server is at work on it. Gives the connection."""
    body = json.dumps({"QueueUrl": queue.url, "WaitTimeSeconds": 20}).encode()
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("POST", "/", body, {**json_headers("ReceiveMessage"), "Expect": "100-continue"})
    assert connection.sock.recv(1, socket.MSG_PEEK)
    return connection


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT], ids=lambda how: how.name)
def test_a_stop_answers_open_polls_with_no_messages_and_exits_cleanly(start_server, how):
    server = start_server("--dev")
    queue = Queue.create(server.client("sqs"), "q")
    polls = [open_poll(server, queue) for _ in range(10)]
    assert server.stop(how) == 0
    for poll in polls:
        with contextlib.closing(poll):
            reply = poll.getresponse()
            assert (reply.status, json.load(reply)) == (200, {})


def test_clients_that_never_finish_a_request_do_not_keep_the_server_alive(start_server):
    server = start_server("--dev")
    with connect(server), connect(server) as in_headers, connect(server) as in_body:
        in_headers.sendall(b"POST / HTTP/1.1\r\nHost: local")
        in_body.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\nAction=")
        assert server.request("GET", "/health", service=None)[0] == 200
        assert server.stop() == 0
