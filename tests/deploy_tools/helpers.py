"""Runs a deploy tool on a project whose function passes each message of its queue on to another."""

import subprocess

from harness.functions import Queue
from harness.isolation import beside

NO_TELEMETRY = {
    "SAM_CLI_TELEMETRY": "0",
    "CDK_DISABLE_CLI_TELEMETRY": "true",
    "CDK_DISABLE_VERSION_CHECK": "true",
    "SLS_TELEMETRY_DISABLED": "1",
    "SLS_NOTIFICATIONS_MODE": "off",
}


class Project:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.stacks = server.client("cloudformation")

    def run(self, *command, status=0, **variables):
        """Returns all that a tool prints. It knows of the server only by `AWS_ENDPOINT_URL` and a key."""
        environment = {**self.server.client_environment(), **NO_TELEMETRY, "HOME": str(self.folder.parent), **variables}
        done = subprocess.run(
            [*beside(self.server), *command],
            cwd=self.folder,
            env={"COLUMNS": "400", "NO_COLOR": "1", "NODE_NO_WARNINGS": "1", **environment},
            input="y\n",
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=200,
        )
        print("$", *command, f"\n{done.stdout}")
        assert done.returncode == status
        return done.stdout

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def stack(self, name):
        return self.stacks.describe_stacks(StackName=name)["Stacks"][0]

    def queue(self, stack, output):
        [url] = [it["OutputValue"] for it in self.stack(stack)["Outputs"] if it["OutputKey"] == output]
        return Queue(self.server.client("sqs"), url.rpartition("/")[2], url, None, None)

    def process(self, stack, body):
        """Returns what the stack's pipeline makes of a message."""
        self.queue(stack, "JobsUrl").send(body)
        return self.queue(stack, "DoneUrl").take(1, 30)[0]["Body"]

    def stack_names(self):
        return sorted(stack["StackName"] for stack in self.stacks.describe_stacks()["Stacks"])

    def queue_urls(self):
        return self.server.client("sqs").list_queues().get("QueueUrls", [])
