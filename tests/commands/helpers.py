"""Runs the client commands as a user would, and brings messages into the states that the commands report."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
from urllib.parse import quote

from harness import BINARY, REPOSITORY, eventually, files_in
from harness.functions import BRIEF

UNKNOWN_ID = "00000000-0000-4000-8000-000000000000"
DAY = 24 * 60 * 60

ATTRIBUTES = {
    "text": {"DataType": "String", "StringValue": "注文 🍣"},
    "number": {"DataType": "Number.int", "StringValue": "42"},
    "bytes": {"DataType": "Binary.raw", "BinaryValue": bytes(range(256))},
}


class Yukue:
    """The command line, pointed at one server and run in `directory`."""

    def __init__(self, server, directory):
        self.server = server
        self.directory = directory

    def start(self, *arguments, variables=None, **streams):
        return subprocess.Popen(
            [BINARY, *map(str, arguments)],
            env={**self.server.client_environment(), **(variables or {})},
            cwd=self.directory,
            **{"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        )

    def run(self, *arguments, stdin=b"", **options):
        process = self.start(*arguments, **options)
        output, errors = process.communicate(stdin, timeout=100)
        return subprocess.CompletedProcess(arguments, process.returncode, output.decode(), errors.decode())

    def __call__(self, *arguments, **options):
        """Returns the output of a command that must succeed."""
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def error_output(self, *arguments, status=1, **options):
        """Returns the standard error of a command that must fail."""
        done = self.run(*arguments, **options)
        assert done.returncode == status, done
        return done.stderr

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def on_terminal(self, *arguments):
        """Returns all that a command writes to a terminal."""
        screen, device = pty.openpty()
        termios.tcsetwinsize(device, (50, 200))
        process = self.start(*arguments, variables={"TERM": "xterm"}, stdout=device, stderr=device)
        os.close(device)
        written = b""
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 65536):
                written += chunk
        os.close(screen)
        process.communicate(timeout=100)
        return written.decode().replace("\r\n", "\n")

    def peek(self, queue, *options):
        return [json.loads(line) for line in self("peek", queue.name, "--json", *options).split("\n")[:-1]]

    def bodies(self, queue, *options):
        return [message["body"] for message in self.peek(queue, "--all", *options)]

    def causes(self, queue):
        """Returns the groups of failures, by label."""
        return {group["label"]: group for group in self.json("peek", queue.name, "--causes")["groups"]}

    def trace(self, message_id):
        return self.json("trace", message_id)

    def failures(self, message_id, at_least=0):
        """Returns why each attempt failed, once `at_least` that many have."""

        def so_far():
            return [event["failure"] for event in self.trace(message_id)["events"] if event["event"] == "failed"]

        eventually(lambda: len(so_far()) >= at_least, 60)
        return so_far()

    def first_failure(self, message_id):
        return self.failures(message_id, 1)[0]

    def removal_reason(self, message_id, seconds=40):
        """Returns why the message was removed, once it has been."""
        return eventually(lambda: self.trace(message_id)["now"].get("ending"), seconds)

    def findings(self):
        """Returns the doctor's findings by code, once its exit status is seen to agree with them."""
        done = self.run("doctor", "--json")
        found = json.loads(done.stdout)
        assert done.returncode == any(finding["severity"] == "serious" for finding in found), done
        assert all(finding["problem"] and finding["consequence"] and finding["fix"] for finding in found)
        return {finding["code"]: finding for finding in found}

    def severities(self):
        return {code: finding["severity"] for code, finding in self.findings().items()}

    def file(self, *lines):
        """Writes a JSON Lines file from objects and ready text, and returns its name."""
        texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
        (self.directory / "messages.jsonl").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")
        return "messages.jsonl"

    def fill(self, queue, bodies):
        self("send", queue.name, "--file", self.file(*({"body": body} for body in bodies)))


def event_kinds(trace):
    return [event["event"] for event in trace["events"]]


def cells(table):
    """Returns the rows of a table, heading included."""
    return [re.split(r" {2,}", line) for line in table.splitlines()]


def send(queue, *bodies, **parameters):
    """Returns the new messages' ids."""
    return [reply["MessageId"] for reply in queue.send(*bodies, **parameters)]


def configure(queue, **attributes):
    queue.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={key: str(it) for key, it in attributes.items()})


def add_alarm(cloud, queue, metric="ApproximateNumberOfMessagesVisible", operator="GreaterThanThreshold"):
    """Adds an alarm, and returns its name."""
    name = cloud.unique("alarm")
    cloud.server.client("cloudwatch").put_metric_alarm(
        AlarmName=name,
        Namespace="AWS/SQS",
        MetricName=metric,
        Dimensions=[{"Name": "QueueName", "Value": queue.name}],
        Statistic="Maximum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=0,
        ComparisonOperator=operator,
    )
    return name


def poll(queue, **parameters):
    return queue.sqs.receive_message(QueueUrl=queue.url, **parameters).get("Messages", [])


def receive(queue, **parameters):
    [message] = eventually(lambda: poll(queue, **parameters))
    return message


@contextlib.contextmanager
def header(sqs, reason):
    """Gives the block's calls a failure reason, unless that is None."""

    def add(request, **_):
        if reason is not None:
            request.headers["x-yukue-failure-reason"] = quote(reason)

    sqs.meta.events.register("before-sign.sqs", add)
    yield
    sqs.meta.events.unregister("before-sign.sqs", add)


def release(queue, message, reason=None, seconds=0):
    with header(queue.sqs, reason):
        queue.sqs.change_message_visibility(
            QueueUrl=queue.url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=seconds
        )


def fail_once(queue, reason=None):
    release(queue, receive(queue), reason)


def make_dead_letters(queue, *bodies, reason="it broke", **parameters):
    """Makes dead letters, in this order, through an empty queue that allows one attempt. Returns their ids."""
    ids = []
    for body in bodies:
        ids += send(queue, body, **parameters)
        fail_once(queue, reason)
        assert poll(queue) == []
        queue.drains()
    return ids


def make_many_dead_letters(yukue, queue, bodies):
    """Makes many dead letters at once, in no order and with no reason."""
    yukue.fill(queue, bodies)
    while poll(queue, MaxNumberOfMessages=10, VisibilityTimeout=0) or queue.counts() != (0, 0):
        pass
    assert queue.dead.counts() == (len(bodies), 0)


def consume_with_node(cloud, queue, body, **settings):
    """Works like `Cloud.consume`, with `body` as the lines of a JavaScript handler."""
    code = f"exports.handler = async (event) => {{\nif (!event.Records) return;\n{body}\n}};"
    function = cloud.deploy({"app.js": code}, Runtime="nodejs22.x", Timeout=queue.visibility)
    function.success()
    cloud.map(queue, function, **settings)
    return function


def dead_batch(cloud, handler, *bodies, **settings):
    """Has `handler` fail on all of `bodies` in one batch. Returns their queue and ids once they are dead letters."""
    queue = cloud.queue(visibility=BRIEF, attempts=1)
    ids = send(queue, *bodies)
    cloud.consume(queue, handler, **settings)
    queue.drains()
    return queue, ids


def node_packages():
    """Returns the files of Powertools' batch utility for Node, by their paths in a function's zip."""
    names = ["@aws-lambda-powertools/batch", "@aws-lambda-powertools/commons", "@aws/lambda-invoke-store"]
    files = [path for name in names for path in files_in(REPOSITORY / "node_modules" / name)]
    return {str(path.relative_to(REPOSITORY)): path for path in files}
