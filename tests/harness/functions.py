"""Deploys functions, queues and mappings for a test, and reads back what the handlers saw."""

import base64
import contextlib
import io
import json
import stat
import sys
import textwrap
import time
import uuid
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from harness.server import REGION
from harness.waiting import eventually

ACCOUNT = "000000000000"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/x"
"""May do anything, on every server that has a `Cloud`."""
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"
MIB = 1024 * 1024
LOG_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"

PARTIAL = {"FunctionResponseTypes": ["ReportBatchItemFailures"]}
BRIEF = 3
"""A visibility timeout, in seconds, for tests that wait for a retry."""

# Every Python handler made by `Cloud.function` is this module, with a test's own lines in it.
HANDLER = """\
import json, os, subprocess, sys, time

def hold():
    while not os.path.exists(os.environ["GATE"]):
        time.sleep(0.05)

def failures(ids):
    return {{"batchItemFailures": [{{"itemIdentifier": each}} for each in ids]}}

{init}

def handler(event, context):
    if event == "warm up":
        return None
    call = {{"event": event, "pid": os.getpid(), "id": context.aws_request_id, "time": time.time()}}
    with open(os.environ["JOURNAL"], "ab", buffering=0) as journal:
        journal.write(json.dumps(call).encode() + b"\\n")
    records = event.get("Records", []) if isinstance(event, dict) else []
    ids = {{record["body"]: record["messageId"] for record in records}}
{body}
"""


def handler_files(body="return event", init=""):
    """Returns the code of a handler that notes each call in its journal and then runs `body`.

    `body` may use `event`, `context`, `records`, `ids` (message ids by body), `failures(ids)`, and `hold()`, which
    blocks until the test calls `release`. `init` runs at import.
    """
    return {"app.py": HANDLER.format(init=textwrap.dedent(init), body=textwrap.indent(textwrap.dedent(body), "    "))}


class Executable(str):
    """File contents that `archive` marks as executable."""


class Link(str):
    """The target of a symbolic link, for `archive`."""


def archive(files):
    """Returns a deflated zip of `files`, which maps names to text, a `Link`, an `Executable` or a program's `Path`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, contents in files.items():
            kind = stat.S_IFLNK if isinstance(contents, Link) else stat.S_IFREG
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (kind | (0o755 if isinstance(contents, (Executable, Link, Path)) else 0o644)) << 16
            data = contents.read_bytes() if isinstance(contents, Path) else contents
            zipped.writestr(entry, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def policy(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def trusting(**principal):
    return policy({"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"})


def function_arn(name):
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{name}"


def queue_arn(name):
    return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"


def status_of(reply):
    return reply["ResponseMetadata"]["HTTPStatusCode"]


def fields_of(reply):
    return {key: value for key, value in reply.items() if key != "ResponseMetadata"}


def part_of(actual, expected):
    """Returns as much of `actual` as `expected` has keys for."""
    return {key: actual.get(key) for key in expected}


@contextlib.contextmanager
def refused(status, *codes, message=None):
    """Expects the block's call to fail with `status` and, if any are given, one of `codes`."""
    with pytest.raises(ClientError) as caught:
        yield caught
    reply = caught.value.response
    assert status_of(reply) == status, reply
    assert not codes or reply["Error"]["Code"] in codes, reply
    assert message is None or reply["Error"]["Message"] == message, reply


def invalid(message=None):
    return refused(400, "InvalidParameterValueException", message=message)


def out_of_bounds():
    """AWS has two codes for a value that breaks a limit or a pattern, depending on which layer notices."""
    return refused(400, "ValidationException", "InvalidParameterValueException")


def not_found(message=None):
    return refused(404, "ResourceNotFoundException", message=message)


def conflict(message=None):
    return refused(409, "ResourceConflictException", message=message)


def pause():
    """Gives something that must not happen the time to happen."""
    time.sleep(1)


def is_running(pid):
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return state not in "ZX"


def all_end(*pids):
    return eventually(lambda: not any(is_running(pid) for pid in pids))


def json_lines(path):
    """Returns the complete lines of a file that may still be growing."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


@dataclass
class Reply:
    status: int
    request_id: str
    version: str
    error: str
    payload: bytes
    log: str

    @property
    def body(self):
        return json.loads(self.payload)


class Function:
    def __init__(self, cloud, name):
        self.cloud = cloud
        self.name = name
        self.arn = function_arn(name)
        self.log_group = f"/aws/lambda/{name}"
        self.journal = cloud.directory / f"{uuid.uuid4().hex}.journal"
        self.journal.touch()
        self.gate = self.journal.with_suffix(".gate")
        self.created = None
        self.mapping = None

    def api(self, operation, **parameters):
        """Makes a Lambda call about this function."""
        return getattr(self.cloud.lambdas, operation)(**{"FunctionName": self.name, **parameters})

    def replace_code(self, body, **parameters):
        return self.api("update_function_code", ZipFile=archive(handler_files(body)), **parameters)

    def reserve(self, slots):
        return self.api("put_function_concurrency", ReservedConcurrentExecutions=slots)

    def invoke(self, event=None, **parameters):
        reply = self.api("invoke", **{"Payload": json.dumps({} if event is None else event), **parameters})
        return Reply(
            status=reply["StatusCode"],
            request_id=reply["ResponseMetadata"]["RequestId"],
            version=reply.get("ExecutedVersion"),
            error=reply.get("FunctionError"),
            payload=reply["Payload"].read(),
            log=base64.b64decode(reply.get("LogResult", "")).decode(errors="replace"),
        )

    def invoke_later(self, event=None, **parameters):
        return self.invoke(event, InvocationType="Event", **parameters)

    def success(self, event=None, **parameters):
        """Returns the reply, with its log tail, to a call that must succeed."""
        reply = self.invoke(event, LogType="Tail", **parameters)
        assert (reply.status, reply.error) == (200, None), reply
        return reply

    def failure(self, event=None, **parameters):
        """Returns the reply, with its log tail, to a call in which the function must fail."""
        reply = self.invoke(event, LogType="Tail", **parameters)
        assert (reply.status, reply.error) == (200, "Unhandled"), reply
        return reply

    def result(self, event=None, **parameters):
        return self.success(event, **parameters).body

    def release(self):
        """Lets every present and future `hold()` return."""
        self.gate.touch()

    def calls(self, at_least=0, seconds=20):
        """Returns the calls that have started so far, once there are `at_least` that many."""
        eventually(lambda: self.journal.read_bytes().count(b"\n") >= at_least, seconds)
        return json_lines(self.journal)

    def batches(self, at_least=0):
        """Returns the message bodies of each call."""
        return [[record["body"] for record in call["event"]["Records"]] for call in self.calls(at_least)]

    def records(self, at_least=0):
        def so_far():
            return [record for call in self.calls() for record in call["event"]["Records"]]

        eventually(lambda: len(so_far()) >= at_least)
        return so_far()

    def bodies(self, at_least=0):
        return [record["body"] for record in self.records(at_least)]

    def log_events(self, **parameters):
        pages = self.cloud.logs.get_paginator("filter_log_events").paginate(logGroupName=self.log_group, **parameters)
        return [event for page in pages for event in page["events"]]

    def log_lines(self, **parameters):
        return [event["message"].rstrip("\n") for event in self.log_events(**parameters)]

    def logged(self, event=None):
        """Invokes the function and returns the request id once the call's whole log can be read."""
        request_id = self.invoke(event).request_id

        def complete():
            with contextlib.suppress(self.cloud.logs.exceptions.ResourceNotFoundException):
                return any(line.startswith(f"REPORT RequestId: {request_id}") for line in self.log_lines())

        eventually(complete)
        return request_id


class Queue:
    def __init__(self, sqs, name, url, visibility, dead):
        self.sqs = sqs
        self.name = name
        self.url = url
        self.arn = queue_arn(name)
        self.visibility = visibility
        self.dead = dead

    def send(self, *bodies, group="g", **parameters):
        """Sends each body in turn, and returns the replies. `group` applies to FIFO queues."""

        def send_one(body):
            fifo = {"MessageGroupId": group, "MessageDeduplicationId": uuid.uuid4().hex}
            options = {**(fifo if self.name.endswith(".fifo") else {}), **parameters}
            return self.sqs.send_message(QueueUrl=self.url, MessageBody=body, **options)

        return [send_one(body) for body in bodies]

    def counts(self):
        """Returns how many messages are visible, and how many are in flight."""
        attributes = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]
        return int(attributes["ApproximateNumberOfMessages"]), int(attributes["ApproximateNumberOfMessagesNotVisible"])

    def drains(self):
        return eventually(lambda: self.counts() == (0, 0), 40)

    def take(self, count, seconds=20):
        """Receives and deletes until it has at least `count` messages."""
        taken = []

        def enough():
            reply = self.sqs.receive_message(QueueUrl=self.url, MaxNumberOfMessages=10, MessageAttributeNames=["All"])
            for message in reply.get("Messages", []):
                self.sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])
                taken.append(message)
            return len(taken) >= count

        eventually(enough, seconds)
        return taken

    def take_json(self, seconds=20):
        """Returns the parsed body of the queue's only message."""
        [message] = self.take(1, seconds)
        return json.loads(message["Body"])

    def dead_letters(self, at_least=0):
        """Returns the sorted bodies in the dead-letter queue, once this queue is empty."""
        self.drains()
        return sorted(message["Body"] for message in self.dead.take(at_least))


class Cloud:
    """What one test makes on one server. Its Lambda client leaves all validation to the server."""

    def __init__(self, server, directory, unique):
        self.server = server
        self.directory = directory
        self.unique = unique
        self.lambdas = server.client("lambda", parameter_validation=False, read_timeout=100)
        self.sqs = server.client("sqs")
        self.logs = server.client("logs")
        self.functions, self.queues, self.mappings = [], [], []
        self.iam = server.client("iam")
        with contextlib.suppress(self.iam.exceptions.EntityAlreadyExistsException):
            services = [f"{name}.amazonaws.com" for name in ("lambda", "scheduler", "events", "pipes")]
            self.iam.create_role(RoleName="x", AssumeRolePolicyDocument=trusting(Service=services))
            self.iam.attach_role_policy(RoleName="x", PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess")

    def deploy(self, files, variables=None, reserved=None, **settings):
        """Creates a function from `files`, or from a ready zip. A setting of None is left out of the request."""
        function = Function(self, settings.pop("FunctionName", self.unique("f")))
        request = {
            "Runtime": PYTHON,
            "Handler": "app.handler",
            "Role": ROLE,
            "Timeout": 30,
            "Code": {"ZipFile": files if isinstance(files, bytes) else archive(files)},
            "Environment": {
                "Variables": {"JOURNAL": str(function.journal), "GATE": str(function.gate), **(variables or {})}
            },
            **settings,
        }
        function.created = function.api("create_function", **{k: v for k, v in request.items() if v is not None})
        self.functions.append(function)
        if reserved is not None:
            function.reserve(reserved)
        return function

    def function(self, body="return event", init="", **settings):
        """Creates a Python function around `body`; see `handler_files`."""
        return self.deploy(handler_files(body, init), **settings)

    def queue(self, *bodies, fifo=False, visibility=60, attempts=None, tags=None):
        """Creates a queue that holds `bodies`. With `attempts`, it has a dead-letter queue as `dead`."""
        name = self.unique("q") + (".fifo" if fifo else "")
        attributes = {"VisibilityTimeout": str(visibility), **({"FifoQueue": "true"} if fifo else {})}
        dead = self.queue(fifo=fifo) if attempts else None
        if dead:
            attributes["RedrivePolicy"] = json.dumps({"deadLetterTargetArn": dead.arn, "maxReceiveCount": attempts})
        url = self.sqs.create_queue(QueueName=name, Attributes=attributes, **({"tags": tags} if tags else {}))
        queue = Queue(self.sqs, name, url["QueueUrl"], visibility, dead)
        self.queues.append(queue)
        queue.send(*bodies)
        return queue

    def map(self, queue, function, **settings):
        mapping = function.api("create_event_source_mapping", **{"EventSourceArn": queue.arn, **settings})
        self.mappings.append(mapping["UUID"])
        return mapping

    def consume(self, queue, body="pass", init="", reserved=None, **settings):
        """Maps `queue` to a new function, warmed first so that a slow start can't use up a brief visibility timeout."""
        function = self.function(body, init, reserved=reserved, Timeout=queue.visibility)
        function.success("warm up")
        function.mapping = self.map(queue, function, **settings)
        return function

    def clean_up(self):
        for mapping in self.mappings:
            with contextlib.suppress(self.lambdas.exceptions.ResourceNotFoundException):
                self.lambdas.delete_event_source_mapping(UUID=mapping)
        for function in self.functions:
            function.release()
            with contextlib.suppress(self.lambdas.exceptions.ResourceNotFoundException):
                function.api("delete_function")
        for queue in self.queues:
            with contextlib.suppress(self.sqs.exceptions.QueueDoesNotExist):
                self.sqs.delete_queue(QueueUrl=queue.url)


def numbered(count):
    """Returns message bodies that sort in the order they were made."""
    return [f"{number:03}" for number in range(count)]


def receive_count(record):
    return int(record["attributes"]["ApproximateReceiveCount"])


def filters(*patterns):
    """Returns the mapping setting for `patterns`, each an object or ready text."""
    texts = [pattern if isinstance(pattern, str) else json.dumps(pattern) for pattern in patterns]
    return {"FilterCriteria": {"Filters": [{"Pattern": text} for text in texts]}}
