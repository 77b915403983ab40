"""Topics, schedules and rules for a test, with the permissions that AWS would need for their deliveries."""

import contextlib
import functools
import json
import urllib.parse
import uuid
from datetime import datetime, timedelta, timezone

from harness import REGION, eventually
from harness.functions import ACCOUNT, ROLE, Queue, refused

SNS, RULES = "sns.amazonaws.com", "events.amazonaws.com"
KIB = 1024
FAR_OFF = "cron(0 0 1 1 ? 2199)"


def let_send(queue, service):
    statement = {"Effect": "Allow", "Principal": {"Service": service}, "Action": "sqs:SendMessage"}
    policy = {"Version": "2012-10-17", "Statement": [{**statement, "Resource": queue.arn}]}
    queue.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={"Policy": json.dumps(policy)})


def let_invoke(function, service):
    function.api("add_permission", StatementId=uuid.uuid4().hex, Action="lambda:InvokeFunction", Principal=service)


def let_deliver(target, service):
    (let_send if isinstance(target, Queue) else let_invoke)(target, service)


def topic_arn(name):
    return f"arn:aws:sns:{REGION}:{ACCOUNT}:{name}"


def text(value):
    return {"DataType": "String", "StringValue": value}


def number(value):
    return {"DataType": "Number", "StringValue": str(value)}


def as_texts(attributes):
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in attributes.items()}


def redrive_to(queue):
    """Returns a subscription's `RedrivePolicy`."""
    let_send(queue, SNS)
    return {"deadLetterTargetArn": queue.arn}


def logged_reason(server, message_id):
    """Returns the line in which the server says why a publish was not delivered."""
    return eventually(lambda: [it for it in server.output.splitlines() if message_id in it and "not delivered" in it])[
        0
    ]


def bodies(queue, count):
    """Returns the sorted bodies of the `count` messages that must be all that the queue gets."""
    taken = sorted(message["Body"] for message in queue.take(count))
    assert queue.counts() == (0, 0)
    return taken


def from_now(seconds):
    """Returns a whole second, between `seconds` and one more from now."""
    return datetime.now(timezone.utc).replace(microsecond=0) + timedelta(seconds=seconds + 1)


def at(moment):
    return f"at({moment:%Y-%m-%dT%H:%M:%S})"


def stamp(moment):
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}"


def hint_of(caught):
    """Returns yukue's own explanation of an error whose message is AWS's."""
    return urllib.parse.unquote(caught.value.response["ResponseMetadata"]["HTTPHeaders"].get("x-yukue-hint", ""))


@contextlib.contextmanager
def refused_for(reason, code, status=400):
    """Expects a refusal whose message or hint holds `reason`."""
    with refused(status, code) as caught:
        yield
    assert reason in caught.value.response["Error"]["Message"] + "\n" + hint_of(caught)


def invalid_parameter(reason):
    return refused_for(reason, "InvalidParameter")


def invalid_parameter_saying(text):
    """Expects AWS's message to the letter."""
    return refused(400, "InvalidParameter", message=f"Invalid parameter: {text}")


def not_valid(reason):
    return refused_for(reason, "ValidationException")


@functools.cache
def lax_client(server, service):
    """Leaves all validation to the server."""
    return server.client(service, parameter_validation=False)


class Topic:
    def __init__(self, sns, name, arn):
        self.sns = sns
        self.name = name
        self.arn = arn

    def api(self, operation, **parameters):
        return getattr(self.sns, operation)(TopicArn=self.arn, **parameters)

    def attributes(self):
        return self.api("get_topic_attributes")["Attributes"]

    def subscriptions(self):
        return self.api("list_subscriptions_by_topic")["Subscriptions"]

    def subscribe_to(self, protocol, endpoint, **attributes):
        """Returns the subscription's ARN. An attribute that is not a string is sent as JSON."""
        request = {"Protocol": protocol, "Endpoint": endpoint, "Attributes": as_texts(attributes)}
        return self.api("subscribe", ReturnSubscriptionArn=True, **request)["SubscriptionArn"]

    def subscribe(self, target, **attributes):
        """Subscribes a queue or a function."""
        let_deliver(target, SNS)
        return self.subscribe_to("sqs" if isinstance(target, Queue) else "lambda", target.arn, **attributes)

    def subscribe_confirmed(self, webhook, **attributes):
        arn = self.subscribe_to("http", webhook.url, **attributes)
        webhook.confirm()
        return arn

    def subscription_attributes(self, arn):
        return self.sns.get_subscription_attributes(SubscriptionArn=arn)["Attributes"]

    def set_on_subscription(self, arn, **attributes):
        for name, value in as_texts(attributes).items():
            self.sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName=name, AttributeValue=value)

    def publish(self, message, **parameters):
        return self.api("publish", Message=message, **parameters)["MessageId"]

    def publish_batch(self, *entries):
        return self.api("publish_batch", PublishBatchRequestEntries=list(entries))


class Events:
    def __init__(self, cloud):
        self.cloud = cloud
        self.sns, self.scheduler, self.rules = (lax_client(cloud.server, it) for it in ("sns", "scheduler", "events"))
        self.made_topics = []
        self.made_schedules = []
        self.made_groups = []
        self.made_rules = []

    def fifo_topic(self, **attributes):
        return self.topic(".fifo", Attributes={"FifoTopic": "true", **attributes})

    def topic(self, suffix="", **parameters):
        name = self.cloud.unique("topic") + suffix
        self.made_topics.append(Topic(self.sns, name, self.sns.create_topic(Name=name, **parameters)["TopicArn"]))
        return self.made_topics[-1]

    def raw_queue(self, topic, fifo=False, **attributes):
        """Returns a new queue that gets the topic's messages without an envelope."""
        queue = self.cloud.queue(fifo=fifo)
        topic.subscribe(queue, RawMessageDelivery="true", **attributes)
        return queue

    def schedule(self, expression, to, target=None, operation="create_schedule", **settings):
        """Schedules a delivery to a queue, a function or a topic, with more of its `target`. Returns the name."""
        request = {
            "Name": self.cloud.unique("schedule"),
            "ScheduleExpression": expression,
            "FlexibleTimeWindow": {"Mode": "OFF"},
            "Target": {"Arn": to.arn, "RoleArn": ROLE, **(target or {})},
            **settings,
        }
        getattr(self.scheduler, operation)(**request)
        self.made_schedules.append(request["Name"])
        return request["Name"]

    def group(self, **settings):
        self.made_groups.append(settings.pop("Name", None) or self.cloud.unique("group"))
        self.scheduler.create_schedule_group(Name=self.made_groups[-1], **settings)
        return self.made_groups[-1]

    def rule(self, expression, **settings):
        name = self.cloud.unique("rule")
        self.rules.put_rule(Name=name, ScheduleExpression=expression, **settings)
        self.made_rules.append(name)
        return name

    def add_target(self, rule, to, **settings):
        let_deliver(to, RULES)
        reply = self.rules.put_targets(Rule=rule, Targets=[{"Id": to.name, "Arn": to.arn, **settings}])
        assert (reply["FailedEntryCount"], reply["FailedEntries"]) == (0, [])

    def clean_up(self):
        for topic in self.made_topics:
            topic.api("delete_topic")
        for name in self.made_schedules:
            with contextlib.suppress(self.scheduler.exceptions.ResourceNotFoundException):
                self.scheduler.delete_schedule(Name=name)
        for name in self.made_groups:
            with contextlib.suppress(self.scheduler.exceptions.ResourceNotFoundException):
                self.scheduler.delete_schedule_group(Name=name)
        for name in self.made_rules:
            with contextlib.suppress(self.rules.exceptions.ResourceNotFoundException):
                if ids := [target["Id"] for target in self.rules.list_targets_by_rule(Rule=name)["Targets"]]:
                    self.rules.remove_targets(Rule=name, Ids=ids)
                self.rules.delete_rule(Name=name)
