"""Measures asynchronous calls, schedules, alarms, webhooks, topics, buses and APIs.

    python3 benchmarks/delivery.py [PART ...]

Linux only. It needs `cc`. Data goes to a temporary directory (TMPDIR chooses the disk). The parts that are not about
CPU run on two cores, with syncs that take 5 ms longer.
"""

import argparse
import base64
import contextlib
import datetime
import http.client
import io
import itertools
import json
import re
import subprocess
import sys
import threading
import time
import urllib.parse
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import (
    ARN,
    BINARY,
    KEY,
    LOAD_CORE,
    SERVER_CORE,
    Server,
    cpu_seconds,
    fresh_server,
    in_turns,
    rate,
    run_parts,
    show,
    slow_disk,
)

BOTH_CORES = f"{SERVER_CORE},{LOAD_CORE}"
CLIENTS = 64
CALLS, SCHEDULES, ALARMS, NOTIFICATIONS = 15_000, 20_000, 2_000, 2_000
RULES = 1_000
ROLE = "arn:aws:iam::000000000000:role/benchmark"
FUNCTION = "/2015-03-31/functions"


def in_parallel(count: int, call: Callable[[int], object]) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(call, range(count)))


def wait_for(is_done: Callable[[], object], seconds: float = 300) -> float:
    """Returns the time of day at which it is done."""
    deadline = time.time() + seconds
    while not is_done():
        assert time.time() < deadline, "It does not end."
        time.sleep(0.05)
    return time.time()


def sns(server: Server, operation: str, **members: str) -> str:
    form = urllib.parse.urlencode({"Action": operation, "Version": "2010-03-31", **members})
    return server.call("/", form, {"Content-Type": "application/x-www-form-urlencoded"}).decode()


def cloudwatch(server: Server, operation: str, **members: Any) -> Any:
    headers = {"X-Amz-Target": f"GraniteServiceVersion20100801.{operation}"}
    return json.loads(server.call("/", json.dumps(members), headers) or "{}")


def new_topic(server: Server, protocol: str, endpoint: str, is_raw: bool = True) -> str:
    """Returns the ARN of a topic that delivers to the endpoint."""
    [topic] = re.findall("<TopicArn>(.*?)<", sns(server, "CreateTopic", Name="news"))
    raw = {"Attributes.entry.1.key": "RawMessageDelivery", "Attributes.entry.1.value": str(is_raw).lower()}
    sns(server, "Subscribe", TopicArn=topic, Protocol=protocol, Endpoint=endpoint, **raw)
    return str(topic)


def topic_into_queue(server: Server, queue: str, is_raw: bool = True) -> str:
    statement = {"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [{**statement, "Resource": ARN + queue}]})
    server.sqs("CreateQueue", QueueName=queue, Attributes={"VisibilityTimeout": "600", "Policy": policy})
    return new_topic(server, "sqs", ARN + queue, is_raw)


def deploy_no_op(server: Server) -> None:
    code = io.BytesIO()
    with zipfile.ZipFile(code, "w") as archive:
        archive.writestr("app.py", "def handler(event, context):\n    pass\n")
    function = {"FunctionName": "no-op", "Runtime": f"python3.{sys.version_info.minor}", "Handler": "app.handler"}
    zipped = {"ZipFile": base64.b64encode(code.getvalue()).decode()}
    server.call(FUNCTION, json.dumps({**function, "Role": ROLE, "Code": zipped}))


def invoke(server: Server, kind: str, count: int, clients: int) -> None:
    """Makes the calls on connections that stay open, and waits until all of them have run."""

    def ended() -> int:
        metrics = server.call("/metrics", "", method="GET").decode()
        return int(float(re.findall(r"invocations_total\{.*\} (\S+)", metrics)[0]))

    def call(share: int) -> None:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            for _ in range(share, count, clients):
                connection.request("POST", f"{FUNCTION}/no-op/invocations", "{}", {"X-Amz-Invocation-Type": kind})
                reply = connection.getresponse()
                assert reply.status < 300, reply.read()
                reply.read()

    before = ended()
    in_parallel(clients, call)
    wait_for(lambda: ended() == before + count)


def calls(_: argparse.Namespace) -> None:
    with slow_disk() as slow, fresh_server("--dev", cores=BOTH_CORES, through=slow) as server:
        deploy_no_op(server)
        began = time.time()
        invoke(server, "Event", CALLS, CLIENTS)
        show(f"{CALLS:,} asynchronous calls are made and have run", f"{time.time() - began:.1f} s")


def schedules(_: argparse.Namespace) -> None:
    with slow_disk() as slow, fresh_server("--dev", cores=BOTH_CORES) as server:
        server.sqs("CreateQueue", QueueName="runs")
        due = (time.time() + 120) // 60 * 60
        expression = f"at({datetime.datetime.fromtimestamp(due, datetime.UTC):%Y-%m-%dT%H:%M:%S})"
        target = {"Arn": ARN + "runs", "RoleArn": ROLE}
        schedule = {"ScheduleExpression": expression, "FlexibleTimeWindow": {"Mode": "OFF"}, "Target": target}
        in_parallel(SCHEDULES, lambda n: server.call(f"/schedules/s{n}", json.dumps(schedule)))
        server.restart("--dev", through=slow)
        assert time.time() < due, "The schedules were not made in time."
        took = wait_for(lambda: server.depth("runs") == SCHEDULES) - due
        show(f"{SCHEDULES:,} schedules that are due together have run", f"{took:.1f} s later")


def alarms(_: argparse.Namespace) -> None:
    with slow_disk() as slow, fresh_server("--dev", cores=BOTH_CORES) as server:
        server.sqs("CreateQueue", QueueName="watched")
        metric: dict[str, Any] = {"Namespace": "AWS/SQS", "MetricName": "ApproximateNumberOfMessagesVisible"}
        metric.update(Dimensions=[{"Name": "QueueName", "Value": "watched"}], Period=10)
        rule = {"Statistic": "Maximum", "EvaluationPeriods": 1, "ComparisonOperator": "GreaterThanThreshold"}
        alarm = {**metric, **rule, "Threshold": 0, "AlarmActions": [topic_into_queue(server, "notices")]}
        in_parallel(ALARMS, lambda n: cloudwatch(server, "PutMetricAlarm", AlarmName=f"a{n}", **alarm))
        server.restart("--dev", through=slow)

        time.sleep(15 - time.time() % 10)
        server.sqs("SendMessage", QueueUrl="watched", MessageBody="trouble")
        sampled_at = time.time() // 10 * 10 + 10
        took = wait_for(lambda: server.depth("notices") == ALARMS) - sampled_at
        time.sleep(max(sampled_at + 21 - time.time(), 0))
        times = {"StartTime": sampled_at - 10, "EndTime": sampled_at + 20}
        samples = cloudwatch(server, "GetMetricStatistics", **metric, **times, Statistics=["Maximum"])["Datapoints"]
        show(f"{ALARMS:,} alarms have notified", f"{took:.1f} s after their sample, with {len(samples)} of 3 samples")


@contextlib.contextmanager
def webhook(hangs_once_in: int) -> Iterator[tuple[str, list[str]]]:
    """Yields its URL, and the bodies of the requests that it has answered."""
    answered, numbers, ended = [], itertools.count(1), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"])).decode()
            if next(numbers) % hangs_once_in == 0:
                ended.wait()
                return
            self.send_response(204)
            self.end_headers()
            answered.append(body)

        def log_message(self, *_: object) -> None:
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 1024

    with Listener(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}/", answered
        finally:
            ended.set()
            listener.shutdown()


def webhook_seconds(hangs_once_in: int) -> float:
    """Returns how long the deliveries take that do not hang."""
    with (
        slow_disk() as slow,
        fresh_server("--dev", cores=BOTH_CORES, through=slow) as server,
        webhook(hangs_once_in) as (url, answered),
    ):
        topic = new_topic(server, "http", url)
        wait_for(lambda: answered)
        sns(server, "ConfirmSubscription", TopicArn=topic, Token=json.loads(answered.pop())["Token"])
        entry = "PublishBatchRequestEntries.member"
        batch = {f"{entry}.{n}.{name}": f"m{n}" for n in range(1, 11) for name in ("Id", "Message")}
        began = time.time()
        in_parallel(NOTIFICATIONS // 10, lambda _: sns(server, "PublishBatch", TopicArn=topic, **batch))
        return wait_for(lambda: len(answered) >= NOTIFICATIONS - NOTIFICATIONS // hangs_once_in) - began


def webhooks(_: argparse.Namespace) -> None:
    sound, hanging = webhook_seconds(sys.maxsize), webhook_seconds(100)
    show(f"{NOTIFICATIONS:,} notifications to a webhook", f"{sound:.1f} s, and {hanging:.1f} s if 1 in 100 hangs")


def topic_cpu(_: argparse.Namespace) -> None:
    for is_raw in (True, False):
        with fresh_server() as direct, fresh_server("--dev") as by_topic:
            topic = topic_into_queue(by_topic, "news", is_raw)
            # A server under --dev records successes too.
            by_topic.restart()
            plain, published = in_turns((direct, ()), (by_topic, ("--queue", "news", "--topic", topic)))
        figure = f"{published.cpu_us_per_message / plain.cpu_us_per_message:.2f} times {plain[1]:.1f} µs"
        show(f"CPU through a topic, {'raw' if is_raw else 'in envelopes'}, against direct batches", figure)


def call_cpu(_: argparse.Namespace) -> None:
    turns, count = 10, 3000
    with fresh_server("--dev") as server:
        deploy_no_op(server)
        invoke(server, "Event", count, 8)
        used = {"RequestResponse": 0.0, "Event": 0.0}
        for _turn, kind in itertools.product(range(turns), used):
            before = cpu_seconds(server.process)
            invoke(server, kind, count, 8)
            used[kind] += (cpu_seconds(server.process) - before) * 1e6 / turns / count
    synchronous, asynchronous = used.values()
    figure = f"{asynchronous / synchronous:.2f} times {synchronous:.0f} µs"
    show("CPU an asynchronous call, against a synchronous one", figure)


def events(server: Server, operation: str, **members: Any) -> None:
    server.call("/", json.dumps(members), {"X-Amz-Target": f"AWSEvents.{operation}"})


def bus_rules(_: argparse.Namespace) -> None:
    """All rules share their source and their detail type. The client is slower than the server, so CPU counts too."""
    turns, count, clients = 10, 200, 8

    def put_events(server: Server, bus: str) -> None:
        entry = {"EventBusName": bus, "Source": "shop", "DetailType": "order", "Detail": '{"tenant": "t0", "total": 5}'}
        body, headers = json.dumps({"Entries": [entry] * 10}), {"X-Amz-Target": "AWSEvents.PutEvents"}
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            for _call in range(count // clients):
                connection.request("POST", "/", body, headers)
                assert json.load(connection.getresponse())["FailedEntryCount"] == 0

    with fresh_server("--dev") as server:
        server.sqs("CreateQueue", QueueName="orders")
        for bus, rules in {"one": 1, "many": RULES}.items():
            events(server, "CreateEventBus", Name=bus)
            for n in range(rules):
                detail = {"tenant": [f"t{n}" if n % 2 == 0 else {"prefix": f"t{n}"}], "total": [{"numeric": [">", 0]}]}
                pattern = json.dumps({"source": ["shop"], "detail-type": ["order"], "detail": detail})
                events(server, "PutRule", EventBusName=bus, Name=f"r{n}", EventPattern=pattern)
                events(
                    server, "PutTargets", EventBusName=bus, Rule=f"r{n}", Targets=[{"Id": "q", "Arn": ARN + "orders"}]
                )
        seconds, cpu = {"one": 0.0, "many": 0.0}, {"one": 0.0, "many": 0.0}
        for _turn, bus in itertools.product(range(turns), seconds):
            began, before = time.time(), cpu_seconds(server.process)
            in_parallel(clients, lambda _, bus=bus: put_events(server, bus))  # type: ignore[misc]
            seconds[bus] += time.time() - began
            cpu[bus] += cpu_seconds(server.process) - before
        assert server.depth("orders") == 2 * turns * count * 10
    ratio = f"{seconds['one'] / seconds['many']:.2f} times {turns * count * 10 / seconds['one']:,.0f} events a second"
    show(f"PutEvents with {RULES:,} rules, against one", f"{ratio}, at {cpu['many'] / cpu['one']:.2f} times the CPU")


def http_against_sends(disk: str, through: tuple[str, ...], body_bytes: int, count: int) -> None:
    """Only sends count, one message each. Receives and deletes would cost every contestant the same."""
    turns = 10
    with fresh_server(through=through) as server:
        template = Path(__file__).with_name("http_to_queue.yaml")
        deploy = [BINARY, "deploy", str(template), "--json", "--strict", "--endpoint-url", server.url]
        paths = json.loads(subprocess.check_output(deploy, env=KEY))["outputs"]
        ways = {"SendMessage": (), **{f"{kind} API": ("--post", path) for kind, path in paths.items()}}
        seconds, cpu = dict.fromkeys(ways, 0.0), dict.fromkeys(ways, 0.0)
        load = ("--queue", "jobs", "--backlog", count, "--body-bytes", body_bytes)
        for _turn, way in itertools.product(range(turns), ways):
            before = cpu_seconds(server.process)
            seconds[way] += count / rate(server.port, "--workload", "fill", "--batch-size", 1, *load, *ways[way])
            cpu[way] += cpu_seconds(server.process) - before
            rate(server.port, "--workload", "drain", *load)
    plain, plain_cpu = seconds.pop("SendMessage"), cpu["SendMessage"]
    for way in seconds:
        ratio = f"{plain / seconds[way]:.2f} times {turns * count / plain:,.0f} a second"
        what = f"{way} to a queue, {body_bytes:,} bytes, {disk}, against SendMessage"
        show(what, f"  {ratio}, at {cpu[way] / plain_cpu:.2f} times the CPU")


def http_to_queue(_: argparse.Namespace) -> None:
    for body_bytes, count in [(1024, 20_000), (100, 20_000), (64 << 10, 1_000)]:
        http_against_sends("this disk", (), body_bytes, count)
    with slow_disk() as slow:
        http_against_sends("slow syncs", slow, 1024, 3_000)


if __name__ == "__main__":
    PARTS = calls, schedules, alarms, webhooks, topic_cpu, call_cpu, bus_rules, http_to_queue
    run_parts(argparse.ArgumentParser(description=__doc__), *PARTS)
