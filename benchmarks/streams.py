"""Measures mappings from streams, calls that are passed on to a provider, and `yukue import`.

    python3 benchmarks/streams.py [PART ...]

Linux only. It needs `cc`. The provider is a stand-in that answers from memory, so that its speed matters little.
"""

import argparse
import base64
import contextlib
import http.client
import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from delivery import BOTH_CORES, deploy_no_op, wait_for

from harness import ARN, BINARY, KEY, Server, fresh_server, rate, run_parts, show, slow_disk

STREAM = "arn:aws:kinesis:us-east-1:000000000000:stream/s"
MAPPINGS = "/2015-03-31/event-source-mappings"
PAGE_BYTES = 10 << 20


class Provider(ThreadingHTTPServer):
    """Each of its shards has `records` records of `size` bytes, and is closed. Its child is read once it is done."""

    def __init__(self, shards: int = 1, records: int = 0, size: int = 0) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.shards, self.records, self.size, self.is_read = shards, records, size, set[str]()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, operation: str, given: Any) -> str:
        if operation == "DescribeStream":
            parents = [{"ShardId": str(number)} for number in range(self.shards)]
            children = [{"ShardId": f"after-{it['ShardId']}", "ParentShardId": it["ShardId"]} for it in parents]
            return json.dumps({"StreamDescription": {"Shards": parents + children}})
        if operation == "GetShardIterator":
            return json.dumps({"ShardIterator": f"{given['ShardId']} 0"})
        if operation != "GetRecords":
            return json.dumps({"Item": {"id": {"S": "x" * self.size}}})
        shard, first = given["ShardIterator"].split()
        if shard.startswith("after"):
            self.is_read.add(shard)
            return '{"Records": []}'
        end = min(self.records, int(first) + min(given["Limit"], PAGE_BYTES // self.size))
        rest = f'"Data": "{base64.b64encode(b"x" * self.size).decode()}", "ApproximateArrivalTimestamp": {time.time()}'
        page = ",".join(
            f'{{"SequenceNumber": "{n + 1}", "PartitionKey": "{n}", {rest}}}' for n in range(int(first), end)
        )
        following = json.dumps(f"{shard} {end}" if end < self.records else None)
        return f'{{"Records": [{page}], "MillisBehindLatest": 1, "NextShardIterator": {following}}}'


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Provider

    def do_POST(self) -> None:
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = self.server.answer(self.headers["X-Amz-Target"].rpartition(".")[2], given).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


@contextlib.contextmanager
def served_by(provider: Provider, through: tuple[str, ...] = ()) -> Iterator[Server]:
    flags = [part for name in ("kinesis", "dynamodb") for part in ("--service", f"{name}={provider.url}")]
    with provider, fresh_server("--dev", *flags, cores=BOTH_CORES, through=through) as server:
        yield server
    provider.shutdown()


def fill(server: Server, count: int, size: int) -> None:
    rate(server.port, "--workload", "fill", "--queue", "q", "--backlog", count, "--body-bytes", size)


def drain(shards: int, records: int, size: int, through: tuple[str, ...], **settings: int) -> str:
    """Drains a stream, and then as many messages of a queue, into one function. Both have their default batches."""
    provider, count = Provider(shards, records, size), shards * records
    with served_by(provider, through) as server:
        deploy_no_op(server)
        server.call("/2015-03-31/functions/no-op/invocations", "{}")

        def per_second(is_done: Any, **mapping: Any) -> float:
            began = time.time()
            server.call(MAPPINGS, json.dumps({"FunctionName": "no-op", **mapping}))
            return count / (wait_for(is_done) - began)

        start = {"EventSourceArn": STREAM, "StartingPosition": "TRIM_HORIZON", **settings}
        of_stream = per_second(lambda: len(provider.is_read) == shards, **start)
        fill(server, count, size)
        of_queue = per_second(lambda: server.depth("q") == 0, EventSourceArn=ARN + "q")
    return f"{of_stream:,.0f} a second, {of_stream / of_queue:.2f} of a queue's mapping"


def mappings(_: argparse.Namespace) -> None:
    with slow_disk() as slow:
        show("One shard, 1 KiB", drain(1, 100_000, 1024, ()))
        show("One shard, 100 bytes", drain(1, 100_000, 100, ()))
        show("One shard, 64 KiB", drain(1, 5_000, 65_536, ()))
        show("One shard, 1 KiB, slow syncs", drain(1, 30_000, 1024, slow))
        show("The same, with ParallelizationFactor 10", drain(1, 100_000, 1024, slow, ParallelizationFactor=10))
        show("16 shards, 1 KiB, slow syncs", drain(16, 8_000, 1024, slow))


def passing_on(_: argparse.Namespace) -> None:
    for size in (100, 300_000):
        provider = Provider(size=size)
        with served_by(provider) as server:
            connections = [
                http.client.HTTPConnection("127.0.0.1", port) for port in (provider.server_port, server.port)
            ]
            body = json.dumps({"TableName": "t", "Item": {"id": {"S": "x" * size}}}).encode()
            times: list[list[float]] = [[], []]
            for turn in range(2000):
                began = time.perf_counter()
                connections[turn % 2].request("POST", "/", body, {"X-Amz-Target": "DynamoDB_20120810.PutItem"})
                assert b"Item" in connections[turn % 2].getresponse().read()
                times[turn % 2].append((time.perf_counter() - began) * 1e3)
            direct, passed = map(statistics.median, times)
        show(f"PutItem of {size:,} bytes", f"adds {passed - direct:.2f} ms to {direct:.2f} ms")


def importing(_: argparse.Namespace) -> None:
    with slow_disk() as slow:
        for what, count, size, through in [
            ("1 KiB", 100_000, 1024, ()),
            ("64 KiB", 5_000, 65_536, ()),
            ("1 KiB, slow syncs", 30_000, 1024, slow),
        ]:
            with (
                fresh_server("--dev", cores=BOTH_CORES) as source,
                fresh_server("--dev", cores=BOTH_CORES, through=through) as target,
            ):
                fill(source, count, size)
                target.sqs("CreateQueue", QueueName="q")
                command = [BINARY, "import", f"{source.url}/000000000000/q", "--endpoint-url", target.url]
                began = time.time()
                with subprocess.Popen(command, env={"PATH": os.environ["PATH"], **KEY}, stdout=subprocess.DEVNULL):
                    took = wait_for(lambda: source.depth("q") == 0, 120) - began
                assert target.depth("q") == count
            show(f"Import, {what}", f"{count / took:,.0f} a second")


if __name__ == "__main__":
    run_parts(argparse.ArgumentParser(description=__doc__), mappings, passing_on, importing)
