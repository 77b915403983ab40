"""`yukue bench` against the server, and against stand-ins that misbehave."""

import http.server
import json
import subprocess
import threading

import pytest
from events.helpers import Events
from http_api.apis import HttpApi, role_that_may

from harness import BINARY


def bench(environment, *flags):
    command = [BINARY, "bench", "--json", "--seconds", "1", "--connections", "4", *flags]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    return done, json.loads(done.stdout or "null")


@pytest.mark.parametrize(
    "flags",
    [
        ["--workload", "batch", "--backlog", "55"],
        ["--workload", "single"],
        ["--workload", "fifo"],
        ["--workload", "latency"],
        ["--queues", "7"],
        ["--body-bytes", "1048576"],
        ["--workload", "fifo", "--groups", "20000", "--backlog", "300"],
        ["--workload", "fifo", "--groups", "20000", "--backlog", "300", "--random-groups"],
        ["--text", "quotes", "--attributes", "10"],
        ["--text", "escaped-japanese", "--workload", "single"],
        ["--protocol", "query", "--text", "japanese", "--attributes", "2", "--workload", "fifo"],
        ["--protocol", "query", "--workload", "single"],
    ],
    ids=" ".join,
)
def test_a_run_accounts_for_every_message_and_leaves_no_queue(start_server, flags):
    server = start_server()
    done, report = bench(server.client_environment(), *flags)
    assert done.returncode == 0, done.stderr
    assert report["sent"] > 0
    assert [report[fault] for fault in ("lost", "duplicated", "altered", "out_of_order", "errors")] == [0] * 5
    assert "QueueUrls" not in server.client("sqs").list_queues()


@pytest.mark.parametrize(("workload", "raw"), [("batch", "true"), ("batch", "false"), ("single", "false")])
def test_a_run_can_go_through_a_topic(cloud, workload, raw):
    events, queue = Events(cloud), cloud.queue(visibility=600)
    topic = events.topic()
    topic.subscribe(queue, RawMessageDelivery=raw)
    flags = ["--workload", workload, "--queue", queue.name, "--topic", topic.arn]
    done, report = bench(cloud.server.client_environment(), *flags)
    events.clean_up()
    assert done.returncode == 0, done.stderr
    assert report["sent"] > 0 and (report["lost"], report["altered"]) == (0, 0)


@pytest.mark.parametrize("workload", ["batch", "latency"])
def test_a_run_can_go_through_an_api(cloud, workload):
    api, queue = HttpApi(cloud), cloud.queue(visibility=600)
    role = role_that_may(cloud, "sqs:SendMessage")
    api.to_action("POST /jobs", "SQS-SendMessage", role, QueueUrl=queue.url, MessageBody="$request.body")
    path = api.stage().url.removeprefix(cloud.server.url).rstrip("/")
    flags = ["--workload", workload, "--queue", queue.name, "--post"]
    done, report = bench(cloud.server.client_environment(), *flags, f"{path}/jobs")
    refused, _ = bench(cloud.server.client_environment(), *flags, f"{path}/other")
    api.api("delete_api")
    assert done.returncode == 0, done.stderr
    assert report["sent"] > 0 and (report["lost"], report["altered"]) == (0, 0)
    assert refused.returncode == 1 and "the server answered 404" in refused.stderr


def test_a_fill_is_drained_whole_after_a_crash(start_server):
    server, backlog = start_server(), ["--queue", "kept", "--backlog", "505"]
    assert bench(server.client_environment(), "--workload", "fill", *backlog)[1]["sent"] == 505
    server.crash_and_restart()
    done, report = bench(server.client_environment(), "--workload", "drain", *backlog)
    assert (done.returncode, report["lost"], report["duplicated"]) == (0, 0, 0)


def test_a_queue_that_holds_messages_is_left_alone(server, unique):
    sqs, name = server.client("sqs"), unique()
    url = sqs.create_queue(QueueName=name, Attributes={"VisibilityTimeout": "600"})["QueueUrl"]
    sqs.send_message(QueueUrl=url, MessageBody="precious")
    done, _ = bench(server.client_environment(), "--queue", name)
    assert (done.returncode, "holds messages" in done.stderr) == (1, True)
    assert sqs.receive_message(QueueUrl=url)["Messages"][0]["Body"] == "precious"


def stand_in(tamper):
    """An SQS of one list, which stores what `tamper` makes of its third batch."""
    waiting, batches = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = {"QueueUrl": "q", "Successful": [{}] * len(request.get("Entries", []))}
            if self.headers["X-Amz-Target"].endswith("SendMessageBatch"):
                batches.append([entry["MessageBody"] for entry in request["Entries"]])
                waiting.extend(tamper(batches[-1]) if len(batches) == 3 else batches[-1])
            elif self.headers["X-Amz-Target"].endswith("ReceiveMessage"):
                reply["Messages"] = [{"Body": body, "ReceiptHandle": "h"} for body in waiting[:10]]
                del waiting[:10]
            body = json.dumps(reply).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    return http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)


@pytest.mark.parametrize(
    ("tamper", "faults", "status"),
    [
        (lambda bodies: bodies[1:], {"lost": 1}, 1),
        (lambda bodies: [bodies[0], *bodies], {"duplicated": 1}, 0),
        (lambda bodies: [bodies[0].replace("k01", "K01"), *bodies[1:]], {"altered": 1, "lost": 1}, 1),
    ],
    ids=["loses", "repeats", "alters"],
)
def test_a_server_that_misbehaves_is_caught(tamper, faults, status):
    with stand_in(tamper) as peer:
        threading.Thread(target=peer.serve_forever, daemon=True).start()
        command = [BINARY, "bench", "--json", "--seconds", "1", "--connections", "1"]
        done = subprocess.run(
            command, env={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{peer.server_port}"}, capture_output=True
        )
        peer.shutdown()
    report = json.loads(done.stdout)
    assert {fault: report[fault] for fault in ("lost", "duplicated", "altered") if report[fault]} == faults
    assert done.returncode == status
