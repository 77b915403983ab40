"""Tables and streams, and a provider that answers as a test tells it to."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stacks.helpers import resource

from harness import REGION
from harness.functions import ACCOUNT

ITEM = {"id": {"S": "a"}, "sourceArn": {"S": "arn:aws:dynamodb:us-east-1:123456789012:table/kept"}}


def table_arn(name):
    return f"arn:aws:dynamodb:{REGION}:{ACCOUNT}:table/{name}"


def keyed_by(key="id", *indexed):
    """Returns the members of a table with this key, and a global index for each further attribute."""

    def schema(name):
        return [{"AttributeName": name, "KeyType": "HASH"}]

    indexes = [
        {"IndexName": f"by-{it}", "KeySchema": schema(it), "Projection": {"ProjectionType": "ALL"}} for it in indexed
    ]
    return {
        "AttributeDefinitions": [{"AttributeName": it, "AttributeType": "S"} for it in (key, *indexed)],
        "KeySchema": schema(key),
        "BillingMode": "PAY_PER_REQUEST",
        **({"GlobalSecondaryIndexes": indexes} if indexes else {}),
    }


def table(*keys, **properties):
    return resource("DynamoDB::Table", **{**keyed_by(*keys), **properties})


class StandIn(ThreadingHTTPServer):
    """Use it in a `with`. `answers` has a function for each operation, which returns the output for an input."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests, self.answers = f"http://127.0.0.1:{self.server_port}", [], {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        answer = self.server.answers.get(self.headers.get("X-Amz-Target", "").rpartition(".")[2])
        output = answer(json.loads(self.body)) if answer else {}
        body = json.dumps(output).encode()
        self.send_response(400 if "__type" in output else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Set-Cookie", "a=b")
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass
