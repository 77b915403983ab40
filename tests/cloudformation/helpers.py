"""A stack that is deployed as AWS's tools do it, and templates with custom resources."""

import json
import textwrap

from botocore.exceptions import ClientError
from commands.helpers import Yukue
from stacks.helpers import arn, queue, resource, role

from harness import eventually
from harness.functions import PYTHON, Queue

CAPABILITIES = ["CAPABILITY_NAMED_IAM"]


def inline_function(code="def handler(event, context):\n    return event", **properties):
    usual = {"Runtime": PYTHON, "Handler": "index.handler", "InlineCode": textwrap.dedent(code), "Timeout": 30}
    return resource("Serverless::Function", **{**usual, **properties})


# Only Lambda finds, when the mapping is made, that the role may not read the queue.
FAILING = {
    "Powerless": role(),
    "Fresh": queue(),
    "Reader": inline_function(Role=arn("Powerless")),
    "Reading": resource("Lambda::EventSourceMapping", FunctionName=arn("Reader"), EventSourceArn=arn("Fresh")),
}


def template(resources, outputs=None, **sections):
    values = {
        name: it if isinstance(it, dict) and "Value" in it else {"Value": it} for name, it in (outputs or {}).items()
    }
    return json.dumps(
        {"Transform": "AWS::Serverless-2016-10-31", "Resources": resources, "Outputs": values, **sections}
    )


def given(**parameters):
    return [{"ParameterKey": name, "ParameterValue": value} for name, value in parameters.items()]


def error_of(call, *arguments, **named):
    """Returns the code and the message with which a call fails."""
    try:
        call(*arguments, **named)
    except ClientError as error:
        return error.response["Error"]["Code"], error.response["Error"]["Message"]
    raise AssertionError("The call has succeeded.")


class Stack:
    def __init__(self, server, name, **client):
        self.server, self.name, self.id = server, name, None
        self.api = server.client("cloudformation", **client)
        self.yukue = Yukue(server, None)

    def start(self, body, **request):
        call = self.api.update_stack if self.id else self.api.create_stack
        self.id = call(StackName=self.name, TemplateBody=body, **{"Capabilities": CAPABILITIES, **request})["StackId"]

    def deploy(self, body, **request):
        """Creates or updates the stack, and returns its status at the end."""
        self.start(body, **request)
        return self.wait()

    def delete(self, **request):
        self.api.delete_stack(StackName=self.name, **request)
        return self.wait()

    def wait(self):
        return eventually(lambda: "IN_PROGRESS" not in (status := self.status()) and status, 40)

    def change_set(self, body, name="next", **request):
        kind = "UPDATE" if self.id and self.status() != "REVIEW_IN_PROGRESS" else "CREATE"
        request = {"ChangeSetName": name, "ChangeSetType": kind, "Capabilities": CAPABILITIES, **request}
        made = self.api.create_change_set(StackName=self.name, TemplateBody=body, **request)
        self.id = made["StackId"]
        return self.api.describe_change_set(ChangeSetName=made["Id"])

    def described(self):
        return self.api.describe_stacks(StackName=self.id or self.name)["Stacks"][0]

    def status(self):
        return self.described()["StackStatus"]

    def outputs(self):
        return {it["OutputKey"]: it["OutputValue"] for it in self.described().get("Outputs", [])}

    def resources(self):
        found = self.api.list_stack_resources(StackName=self.id or self.name)["StackResourceSummaries"]
        return {it["LogicalResourceId"]: it for it in found}

    def events(self, logical_id=None):
        """Returns the events, or those of one logical id, the oldest first."""
        pages = self.api.get_paginator("describe_stack_events").paginate(StackName=self.id or self.name)
        return [it for it in pages.search("StackEvents") if logical_id in (None, it["LogicalResourceId"])][::-1]

    def statuses(self, logical_id):
        return [event["ResourceStatus"] for event in self.events(logical_id)]

    def reasons(self, logical_id=None):
        return " ".join(event.get("ResourceStatusReason", "") for event in self.events(logical_id))

    def queues(self):
        urls = self.server.client("sqs").list_queues(QueueNamePrefix=f"{self.name}-").get("QueueUrls", [])
        return {url.rpartition(f"{self.name}-")[2] for url in urls}

    def queue(self, name):
        sqs, name = self.server.client("sqs"), f"{self.name}-{name}"
        return Queue(sqs, name, sqs.get_queue_url(QueueName=name)["QueueUrl"], None, None)

    def attribute(self, queue, name):
        reply = self.server.client("sqs").get_queue_attributes(QueueUrl=self.queue(queue).url, AttributeNames=[name])
        return reply["Attributes"][name]

    def variables(self, name="Work"):
        function = self.server.client("lambda").get_function_configuration(FunctionName=f"{self.name}-{name}")
        return function["Environment"]["Variables"]

    def upload(self, key, body):
        """Puts an object into a bucket of the stack's name, and returns its URL as AWS has it."""
        s3 = self.server.client("s3")
        s3.create_bucket(Bucket=self.name)
        s3.put_object(Bucket=self.name, Key=key, Body=body)
        return f"https://s3.amazonaws.com/{self.name}/{key}"
