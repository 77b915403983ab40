"""Streams at their providers, and functions that read them."""

import base64
import json
import textwrap

from external.helpers import keyed_by, table_arn

from harness import REGION, eventually
from harness.functions import ACCOUNT, handler_files

MIDDLE = str(2**127)
READS = """
import base64
def text(record):
    own = record.get("kinesis", record)
    return base64.b64decode(own["data"]).decode() if "data" in own else record["dynamodb"]["Keys"]["id"]["S"]
def number(record):
    return record.get("kinesis", record).get("sequenceNumber") or record["dynamodb"]["SequenceNumber"]
def is_fixed():
    return os.path.exists(os.environ["GATE"])
"""
THROWS = """
if "bad" in map(text, records) and not is_fixed():
    raise ValueError("no good")
"""
REPORTS = 'return failures(number(it) for it in records if text(it) == "bad" and not is_fixed())'


def stream_arn(name):
    return f"arn:aws:kinesis:{REGION}:{ACCOUNT}:stream/{name}"


def text_of(record):
    own = record.get("kinesis", record)
    return base64.b64decode(own["data"]).decode() if "data" in own else record["dynamodb"]["Keys"]["id"]["S"]


def handler(cloud, body="pass"):
    """Its body can use `text(record)`, `number(record)` and `is_fixed()`, which `release` makes true."""
    code = handler_files(body, READS)["app.py"]
    code = code.replace('{record["body"]: record["messageId"] for record in records}', "None")
    return cloud.deploy(
        {"app.py": code.replace("if isinstance(event, dict) else []", "if isinstance(event, dict) else event")}
    )


def consume(cloud, source, body="pass", **settings):
    function = handler(cloud, textwrap.dedent(body))
    function.mapping = cloud.map(source, function, **{"StartingPosition": "TRIM_HORIZON", **settings})
    return function


def batches(function, at_least=0):
    events = [call["event"] for call in function.calls(at_least)]
    return [[text_of(it) for it in (event if isinstance(event, list) else event["Records"])] for event in events]


def texts(function, at_least=0):
    def so_far():
        return [text for batch in batches(function) for text in batch]

    eventually(lambda: len(so_far()) >= at_least, 40)
    return so_far()


def kept_texts(messages):
    return [text_of(record) for message in messages for record in json.loads(message["body"])["Records"]]


def to(destination):
    return {"DestinationConfig": {"OnFailure": {"Destination": destination}}}


def described(function):
    return function.cloud.lambdas.get_event_source_mapping(UUID=function.mapping["UUID"])


def change(function, **settings):
    return function.cloud.lambdas.update_event_source_mapping(UUID=function.mapping["UUID"], **settings)


class Stream:
    def __init__(self, cloud, shards=1, name=None):
        self.cloud, self.name = cloud, name or cloud.unique("k")
        self.arn = stream_arn(self.name)
        self.api("create_stream", ShardCount=shards)
        self.settle()

    def api(self, operation, **parameters):
        if not hasattr(self, "client"):
            self.client = self.cloud.server.client("kinesis")
        return getattr(self.client, operation)(StreamName=self.name, **parameters)

    def settle(self):
        eventually(lambda: self.api("describe_stream")["StreamDescription"]["StreamStatus"] == "ACTIVE")

    def put(self, *texts, key="k"):
        """Returns the sequence numbers."""
        return [self.api("put_record", Data=text, PartitionKey=key)["SequenceNumber"] for text in texts]

    def split(self, number, at=MIDDLE):
        self.api("split_shard", ShardToSplit=f"shardId-{number:012}", NewStartingHashKey=at)
        self.settle()

    def merge(self, first, second):
        self.api("merge_shards", ShardToMerge=f"shardId-{first:012}", AdjacentShardToMerge=f"shardId-{second:012}")
        self.settle()


class Table:
    def __init__(self, cloud, name=None):
        self.client, self.name = cloud.server.client("dynamodb"), name or cloud.unique("t")
        self.arn = f"{table_arn(self.name)}/stream/latest"
        stream = {"StreamEnabled": True, "StreamViewType": "NEW_AND_OLD_IMAGES"}
        self.client.create_table(TableName=self.name, StreamSpecification=stream, **keyed_by())

    def put(self, *ids, **attributes):
        for each in ids:
            self.client.put_item(TableName=self.name, Item={"id": {"S": each}, **attributes})
