"""Measures how soon a message reaches a warm Python handler, and what a function URL adds to a call.

    python3 benchmarks/functions.py [BINARY] [--samples N]

Starts a server of its own, with its data in a temporary directory (TMPDIR chooses the disk). Requests are raw HTTP on
one kept-alive connection, so no SDK's time is counted.
"""

import argparse
import base64
import contextlib
import http.client
import io
import json
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

BATCH = 10
WARM_UP = 20
BODY = "x" * 100
FUNCTIONS = "/2015-03-31/functions"
MAPPINGS = "/2015-03-31/event-source-mappings"

NO_OP = "def handler(event, context):\n    pass\n"
# This handler tells the benchmark when it started, through a named pipe and by a clock that all processes share.
STAMP = """\
import os, time
pipe = os.open(os.environ["PIPE"], os.O_WRONLY)
def handler(event, context):
    os.write(pipe, repr(time.clock_gettime(time.CLOCK_MONOTONIC)).encode())
"""


def now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)

    def call(self, method: str, path: str, members: dict[str, Any], target: str = "") -> Any:
        self.connection.request(method, path, json.dumps(members).encode(), {"X-Amz-Target": target} if target else {})
        reply = self.connection.getresponse()
        body = reply.read()
        if reply.status >= 300 or reply.getheader("X-Amz-Function-Error"):
            sys.exit(f"{method} {target or path} failed with {reply.status}: {body.decode()}")
        return json.loads(body or "{}")

    def sqs(self, operation: str, **members: Any) -> Any:
        return self.call("POST", "/", members, f"AmazonSQS.{operation}")

    def depth(self, queue: str) -> int:
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        attributes = self.sqs("GetQueueAttributes", QueueUrl=queue, AttributeNames=names)["Attributes"]
        return sum(map(int, attributes.values()))

    def wait_until_empty(self, queue: str, pause: float) -> None:
        deadline = now() + 600
        while self.depth(queue):
            if now() > deadline:
                sys.exit(f"The queue {queue} does not drain.")
            time.sleep(pause)

    def deploy(self, name: str, source: str, **variables: str) -> None:
        code = io.BytesIO()
        with zipfile.ZipFile(code, "w") as archive:
            archive.writestr("app.py", source)
        function = {
            "FunctionName": name,
            "Runtime": f"python3.{sys.version_info.minor}",
            "Handler": "app.handler",
            "Role": "arn:aws:iam::000000000000:role/benchmark",
            "Code": {"ZipFile": base64.b64encode(code.getvalue()).decode()},
            "Environment": {"Variables": variables},
        }
        self.call("POST", FUNCTIONS, function)

    def map(self, name: str) -> None:
        """Feeds the queue of this name to the function of this name."""
        arn = f"arn:aws:sqs:us-east-1:000000000000:{name}"
        self.call("POST", MAPPINGS, {"FunctionName": name, "EventSourceArn": arn, "BatchSize": BATCH})


@contextlib.contextmanager
def serve(binary: Path, data_dir: Path) -> Iterator[Client]:
    command = [str(binary), "serve", "--dev", "--listen", "127.0.0.1:0", "--data-dir", str(data_dir)]
    # A handler writes to a pipe beside the data.
    environment = {"PATH": os.environ["PATH"], "YUKUE_FUNCTION_WRITE": str(data_dir.parent)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            listening = re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())
            if not listening:
                sys.exit("The server did not start.")
            yield Client(int(listening[1]))
        finally:
            server.terminate()


def synced_send_seconds(client: Client, samples: int) -> list[float]:
    client.sqs("CreateQueue", QueueName="send")
    times = []
    for _ in range(WARM_UP + samples):
        started = now()
        client.sqs("SendMessage", QueueUrl="send", MessageBody=BODY)
        times.append(now() - started)
    return times[WARM_UP:]


def invokes_a_second(client: Client, samples: int) -> float:
    client.deploy("invoke", NO_OP)
    ends = []
    for _ in range(WARM_UP + samples):
        client.call("POST", f"{FUNCTIONS}/invoke/invocations", {})
        ends.append(now())
    return samples / (ends[-1] - ends[WARM_UP - 1])


def added_by_url_seconds(client: Client, samples: int) -> float:
    """Calls one function directly and through its URL in turns, and returns the difference of the medians."""
    client.deploy("url", NO_OP)
    url = client.call("POST", "/2021-10-31/functions/url/url", {"AuthType": "NONE"})["FunctionUrl"]
    times: dict[str, list[float]] = {f"{FUNCTIONS}/url/invocations": [], urlsplit(url).path: []}
    for _ in range(WARM_UP + samples):
        for path, taken in times.items():
            started = now()
            client.call("POST", path, {"order": BODY})
            taken.append(now() - started)
    direct, by_url = (statistics.median(taken[WARM_UP:]) for taken in times.values())
    return by_url - direct


def send_to_start_seconds(client: Client, samples: int, pipe: Path) -> list[float]:
    """Times each message from its send to its handler's start. Each is sent once the one before is deleted."""
    os.mkfifo(pipe)
    # Opening it for writing too keeps the open from waiting for the handler.
    with open(pipe, "r+b", buffering=0) as stamps:
        client.sqs("CreateQueue", QueueName="latency")
        client.deploy("latency", STAMP, PIPE=str(pipe))
        client.map("latency")
        times = []
        for _ in range(WARM_UP + samples):
            started = now()
            client.sqs("SendMessage", QueueUrl="latency", MessageBody=BODY)
            if not select.select([stamps], [], [], 20)[0]:
                sys.exit("The handler did not start.")
            times.append(float(stamps.read(64)) - started)
            client.wait_until_empty("latency", pause=0.001)
    return times[WARM_UP:]


def main() -> None:
    release = Path(__file__).resolve().parents[1] / "target/release/yukue"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", nargs="?", type=Path, default=release, help="default: target/release/yukue")
    parser.add_argument("--samples", type=int, default=2000, help="for each figure (default: %(default)s)")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"there is no {options.binary}. Build it with `cargo build --release`")
    if options.samples < 1:
        parser.error("--samples must be at least 1")

    with tempfile.TemporaryDirectory() as folder, serve(options.binary.resolve(), Path(folder, "data")) as client:
        send = statistics.median(synced_send_seconds(client, options.samples))
        invokes = invokes_a_second(client, options.samples)
        added = added_by_url_seconds(client, options.samples)
        start = statistics.median(send_to_start_seconds(client, options.samples, Path(folder, "pipe")))

    for what, figure, unit in [
        ("Send to a warm handler's start, median", f"{start * 1000:.2f}", "ms"),
        ("What a function URL adds to a call, median", f"{added * 1000:.2f}", "ms"),
        ("Reference: no-op invokes on one connection", f"{invokes:,.0f}", "invokes/s"),
        ("Reference: synced send, median", f"{send * 1000:.2f}", "ms"),
    ]:
        print(f"{what:<44}{figure:>9} {unit}")


if __name__ == "__main__":
    main()
