"""Finds things on a page as a person does, fetches pages without a browser, and sets up queues and functions."""

import html
import json
import re
import subprocess
from dataclasses import dataclass
from email.message import Message
from urllib.parse import urlencode

from playwright.sync_api import expect

from harness import BINARY, KEY_ID, REGION, SECRET, eventually
from harness.functions import ROLE

TIMEOUT_MS = 40_000
CONSOLE = "/_console"


def queue_path(queue, tab=""):
    return f"{CONSOLE}/queues/{REGION}/{queue.name}/{tab}".rstrip("/")


def function_path(function, tab=""):
    return f"{CONSOLE}/functions/{REGION}/{function.name}/{tab}".rstrip("/")


def trace_path(message_id):
    return f"{CONSOLE}/trace?id={message_id}"


def alarm_path(name):
    return f"{CONSOLE}/alarm?{urlencode({'region': REGION, 'name': name})}"


def topic_path(name):
    return f"{CONSOLE}/topics/{REGION}/{name}"


def bucket_path(name):
    return f"{CONSOLE}/buckets/{name}"


def every_path(queue, function, message_id, around):
    """Returns each page, for a queue with a dead-letter queue and what `surround` has put around it."""
    tabs = ["", "failures", "metrics", "redrive", "send", "settings"]
    lists = ["alarms", "topics", "schedules", "buckets", "doctor"]
    return [
        "/",
        *(f"{CONSOLE}/{name}" for name in [*lists, "new-queue", "new-function"]),
        trace_path(message_id),
        *(queue_path(each, tab) for each in [queue, queue.dead] for tab in tabs),
        *(function_path(function, tab) for tab in ["", "logs", "metrics", "test", "role", "code"]),
        alarm_path(around.alarm),
        topic_path(around.topic),
        bucket_path(around.bucket),
    ]


def sign_in_link(server):
    printed = subprocess.run(
        [BINARY, "console"], env=server.client_environment(), capture_output=True, text=True, check=True
    )
    return re.search(r"http://\S+", printed.stdout)[0]


# In a browser


def starting(text):
    return re.compile("^" + re.escape(text))


def link(scope, name):
    return scope.get_by_role("link", name=starting(name))


def button(scope, name):
    return scope.get_by_role("button", name=starting(name))


def heading(scope, name):
    return scope.get_by_role("heading", name=name)


def field(scope, label):
    """Returns the control whose name starts with `label`. The rest of its name is its hint."""
    text, number, choice, search = (
        scope.get_by_role(role, name=starting(label)) for role in ["textbox", "spinbutton", "combobox", "searchbox"]
    )
    return text.or_(number).or_(choice).or_(search)


def main(page):
    return page.get_by_role("main")


def rows(page):
    return page.get_by_role("row").filter(has=page.get_by_role("cell"))


def tick_box(page, body):
    return rows(page).filter(has=page.get_by_role("link", name=body, exact=True)).get_by_role("checkbox")


def follow(control):
    """Clicks, and waits until the next page and its script have loaded."""
    with control.page.expect_navigation():
        control.click()


def open_tab(page, name):
    follow(link(page.get_by_role("navigation", name="Sections"), name))


def unfold(page, summary):
    page.locator("summary").filter(has_text=starting(summary)).click()


def submit(page, action, values=None):
    """Fills in the fields that `values` names by label, and presses the button."""
    for label, value in (values or {}).items():
        field(page, label).fill(value)
    follow(button(page, action))


def choose_zip(page, contents):
    page.locator("input[type=file]").set_input_files(
        {"name": "code.zip", "mimeType": "application/zip", "buffer": contents}
    )


def tab_to(target):
    """Reaches `target` with the Tab key alone."""
    expect(target).to_be_visible()
    for _ in range(60):
        target.page.keyboard.press("Tab")
        # One query finds the element and checks it, since a refresh can replace it between two.
        if target.and_(target.page.locator(":focus")).count():
            return
    raise AssertionError(f"Tab never reaches {target}")


def enter_on(target):
    tab_to(target)
    with target.page.expect_navigation():
        target.page.keyboard.press("Enter")


def shows_waiting(page, count):
    expect(page.get_by_role("link", name=re.compile(rf"^{count}\s*waiting"))).to_be_visible()


class ViolationLog:
    """Records what a page does that no page may do."""

    def __init__(self, context, server):
        self.troubles, self.origin = [], server.url
        context.on("console", self.logged)
        context.on("request", self.requested)
        context.on("weberror", lambda error: self.troubles.append(f"uncaught: {error.error}"))
        context.on("dialog", self.opened)

    def logged(self, message):
        # Chromium logs CSP violations as errors. It also logs a refusal's own status, which is no fault.
        is_asset = re.search(r"\.(css|mjs|svg|ico)$", message.location["url"])
        is_refusal = "responded with a status of 4" in message.text and not is_asset
        if message.type == "error" and not is_refusal:
            self.troubles.append(f"{message.location['url']}: {message.text}")

    def requested(self, request):
        if not request.url.startswith(self.origin + "/"):
            self.troubles.append(f"request to {request.url}")

    def opened(self, dialog):
        self.troubles.append(f"dialog: {dialog.message}")
        dialog.dismiss()


# Without a browser


@dataclass
class Answer:
    status: int
    headers: Message
    source: str

    @property
    def text(self):
        return html.unescape(re.sub(r"<[^>]*>", " ", self.source))

    def href(self, label):
        """Returns where the link that starts with `label` leads, if there is one."""
        found = re.search(rf'<a [^>]*href="([^"]*)"[^>]*>{re.escape(label)}', self.source)
        return found and html.unescape(found[1])


class ConsoleClient:
    """Keeps a cookie, and follows no redirect."""

    def __init__(self, server, cookie=None):
        self.server, self.cookie = server, cookie

    def request(self, method, path, body=b"", headers=None):
        headers = {**({"Cookie": self.cookie} if self.cookie else {}), **(headers or {})}
        status, headers, body = self.server.request(method, path.removeprefix(self.server.url), body, headers, None)
        if "Set-Cookie" in headers:
            self.cookie = headers["Set-Cookie"].split(";")[0]
        return Answer(status, headers, body.decode())

    def get(self, path, **query):
        return self.request("GET", f"{path}?{urlencode(query)}" if query else path)

    def post(self, path, headers=None, **fields):
        """Posts exactly these fields."""
        headers = {"Content-Type": "application/x-www-form-urlencoded", **(headers or {})}
        return self.request("POST", path, urlencode(fields, doseq=True).encode(), headers)

    def token(self):
        return re.search(r'name="token" value="([^"]*)"', self.get(f"{CONSOLE}/new-queue").source)[1]

    def submit(self, path, headers=None, **fields):
        """Posts as one of the console's forms does."""
        return self.post(path, headers, token=self.token(), **fields)

    def sign_in(self, key_id=KEY_ID, secret=SECRET):
        assert self.post(f"{CONSOLE}/sign-in", key_id=key_id, secret=secret).status == 303
        return self

    def is_in(self):
        return self.get("/").status == 200


# Setup


def receive(queue):
    reply = queue.sqs.receive_message(
        QueueUrl=queue.url, MaxNumberOfMessages=10, MessageAttributeNames=["All"], AttributeNames=["All"]
    )
    return reply.get("Messages", [])


def make_dead_letters(cloud, queue, *bodies, reason="Out of stock", **parameters):
    """Sends to a queue that allows one attempt, and fails each message for `reason`. Returns their ids."""
    expected = queue.dead.counts()[0] + len(bodies)
    sent = queue.send(*bodies, **parameters)

    def all_dead():
        for message in receive(queue):
            call = {"QueueUrl": queue.url, "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": 0}
            body = json.dumps(call).encode()
            headers = {
                "X-Amz-Target": "AmazonSQS.ChangeMessageVisibility",
                "Content-Type": "application/x-amz-json-1.0",
            }
            headers = {
                **cloud.server.signed_headers("POST", "/", body, headers),
                "x-yukue-failure-reason": reason.encode(),
            }
            assert cloud.server.request("POST", "/", body, headers, None)[0] == 200
        return queue.dead.counts()[0] == expected

    eventually(all_dead, 40)
    return [reply["MessageId"] for reply in sent]


def with_dead_letters(cloud, *bodies, **options):
    """Returns a queue whose dead-letter queue holds `bodies`."""
    queue = cloud.queue(attempts=1)
    make_dead_letters(cloud, queue, *bodies, **options)
    return queue


def fail_in_function(cloud, queue, handler, *bodies, **parameters):
    """Runs each body through a function until it is a dead letter. Returns the function and the messages' ids."""
    function = cloud.consume(queue, handler, BatchSize=1)
    sent = queue.send(*bodies, **parameters)
    eventually(lambda: queue.dead.counts()[0] == len(bodies), 60)
    return function, [reply["MessageId"] for reply in sent]


@dataclass
class Surroundings:
    """The names of the resources that `surround` adds."""

    alarm: str
    topic: str
    schedule: str
    bucket: str


def surround(cloud, queue, function, text="tea"):
    """Adds an alarm that is firing, a topic, a schedule and a bucket, with `text` wherever they take any."""
    name = cloud.unique("f")
    around = Surroundings(f"alarm:{text}"[:255], name, name, name.replace("_", "-")[:63])
    watch, sns, scheduler, s3 = map(cloud.server.client, ["cloudwatch", "sns", "scheduler", "s3"])
    topic = sns.create_topic(Name=around.topic)["TopicArn"]
    policy = json.dumps({"item": [text]}, ensure_ascii=False)
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue.arn, Attributes={"FilterPolicy": policy})
    watch.put_metric_alarm(
        AlarmName=around.alarm,
        AlarmDescription=f"description:{text}",
        Namespace="Shop",
        MetricName=f"metric:{text}"[:255],
        Dimensions=[{"Name": "Item", "Value": f"dimension:{text}"}],
        Statistic="Sum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=0,
        ComparisonOperator="GreaterThanThreshold",
        TreatMissingData="ignore",
        OKActions=[topic, function.arn],
    )
    watch.set_alarm_state(AlarmName=around.alarm, StateValue="ALARM", StateReason=f"reason:{text}")
    scheduler.create_schedule(
        Name=around.schedule,
        ScheduleExpression="cron(0 3 1 1 ? 2199)",
        ScheduleExpressionTimezone="Asia/Tokyo",
        FlexibleTimeWindow={"Mode": "OFF"},
        Target={"Arn": queue.arn, "RoleArn": ROLE, "Input": text},
    )
    s3.create_bucket(Bucket=around.bucket)
    s3.put_object(Bucket=around.bucket, Key=f"key:{text}", Body=text.encode())
    return around


def taken(queue, count):
    """Returns the sorted bodies of the next `count` messages."""
    return sorted(message["Body"] for message in queue.take(count, 40))


def text_attributes(**values):
    return {name: {"DataType": "String", "StringValue": value} for name, value in values.items()}
