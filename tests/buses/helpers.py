"""Buses with their rules, and an HTTP endpoint on loopback for API destinations."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from access.helpers import Account, allow
from events.helpers import RULES, lax_client, let_deliver

from harness import REGION, eventually
from harness.functions import ACCOUNT, trusting

FROM_SHOP = {"source": ["shop"]}


def role_for_rules(cloud, action, resource="*"):
    return Account(cloud).role(allow(action, resource), trust=trusting(Service=RULES)).arn


class Bus:
    def __init__(self, cloud, name="default"):
        self.cloud, self.name, self.client = cloud, name, lax_client(cloud.server, "events")
        self.arn = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/{name}"

    @classmethod
    def create(cls, cloud):
        bus = cls(cloud, cloud.unique("bus"))
        assert bus.client.create_event_bus(Name=bus.name)["EventBusArn"] == bus.arn
        return bus

    def api(self, operation, **parameters):
        return getattr(self.client, operation)(EventBusName=self.name, **parameters)

    def rule(self, *targets, pattern=FROM_SHOP):
        name = self.cloud.unique("rule")
        arn = self.api("put_rule", Name=name, EventPattern=json.dumps(pattern))["RuleArn"]
        if targets:
            self.api("put_targets", Rule=name, Targets=[{"Id": str(n), **it} for n, it in enumerate(targets)])
        return SimpleNamespace(name=name, arn=arn)

    def queue(self, pattern=FROM_SHOP, fifo=False, **target):
        """Returns a new queue that is the target of a new rule, which it has as `rule`."""
        queue = self.cloud.queue(fifo=fifo)
        let_deliver(queue, RULES)
        queue.rule = self.rule({"Arn": queue.arn, **target}, pattern=pattern)
        return queue

    def dead_letters(self):
        """Returns a new queue, and the setting that makes it a target's dead-letter queue."""
        queue = self.cloud.queue()
        let_deliver(queue, RULES)
        return queue, {"DeadLetterConfig": {"Arn": queue.arn}}

    def entry(self, detail=None, **members):
        usual = {"EventBusName": self.name, "Source": "shop", "DetailType": "order", "Detail": json.dumps(detail or {})}
        return {name: value for name, value in {**usual, **members}.items() if value is not None}

    def put(self, detail=None, **members):
        """Returns the event's id."""
        return self.client.put_events(Entries=[self.entry(detail, **members)])["Entries"][0]["EventId"]

    def delete(self):
        for rule in self.api("list_rules")["Rules"]:
            self.api("remove_targets", Rule=rule["Name"], Ids=list("01234"))
            self.api("delete_rule", Name=rule["Name"])
        self.client.delete_event_bus(Name=self.name)


class Endpoint:
    """A request gets the first of `answers` that is left, and else `status`. `/token` gives a new token each time."""

    def __init__(self):
        self.seen, self.token_requests, self.answers, self.status = [], [], [], 200
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                request = SimpleNamespace(
                    method=self.command, path=self.path, headers=self.headers, body=body, at=time.monotonic()
                )
                if self.path == "/token":
                    endpoint.token_requests.append(request)
                    status, reply = 200, {"access_token": f"t{len(endpoint.token_requests)}", "expires_in": 3600}
                else:
                    status, reply = endpoint.answers.pop(0) if endpoint.answers else endpoint.status, {}
                    endpoint.seen.append(request)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_PUT = do_POST

            def log_message(self, *arguments):
                pass

        self.listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.listener.server_port}"

    def __enter__(self):
        threading.Thread(target=self.listener.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.listener.shutdown()
        self.listener.server_close()

    def requests(self, at_least):
        eventually(lambda: len(self.seen) >= at_least)
        return self.seen
