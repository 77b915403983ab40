"""A provider that does what AWS documents and local servers don't: paging, empty pages, limits, expiry and faults."""

import base64
import itertools
import time

from external.helpers import StandIn, table_arn
from streams.helpers import stream_arn

TABLE_STREAM = "arn:aws:dynamodb:us-east-1:111111111111:table/t/stream/2027-01-01T00:00:00.000"


class Source:
    def __init__(self, arn):
        self.arn = arn


KINESIS, TABLE = Source(stream_arn("s")), Source(f"{table_arn('t')}/stream/latest")


def error(code):
    return {"__type": f"com.amazonaws#{code}", "message": "as the test says"}


class Provider(StandIn):
    """It has one stream, which it shows both as Kinesis's and as a table's.

    Each listing has one shard. Each page has up to `page` records, and `empty_pages` come before it.
    `faults` has the codes with which the next reads fail, and while `is_down` is set every call fails.
    """

    def __init__(self):
        super().__init__()
        self.shards, self.numbers = {}, itertools.count(10**21)
        self.page, self.empty_pages, self.faults, self.is_down, self.trimmed = 1000, 0, [], False, 0
        self.add_shard("shardId-0")
        answers = {
            "DescribeTable": lambda _: {"Table": {"LatestStreamArn": TABLE_STREAM}},
            "DescribeStream": self.describe,
            "GetShardIterator": self.iterator,
            "GetRecords": self.read,
        }
        self.answers = {name: self.unless_down(answer) for name, answer in answers.items()}

    def unless_down(self, answer):
        return lambda given: error("InternalFailure") if self.is_down else answer(given)

    def add_shard(self, name, parent=None):
        if parent:
            self.shards[parent]["end"] = str(next(self.numbers))
        self.shards[name] = {"parent": parent, "end": None, "records": []}

    def put(self, *texts, shard="shardId-0", at=None):
        self.shards[shard]["records"] += [(next(self.numbers), text, at or time.time()) for text in texts]

    def describe(self, given):
        # The children come first, so the order of the list proves nothing.
        names = sorted(self.shards, reverse=True)
        name = names[names.index(given["ExclusiveStartShardId"]) + 1 if "ExclusiveStartShardId" in given else 0]
        own = self.shards[name]
        shard = {
            "ShardId": name,
            "ParentShardId": own["parent"],
            "SequenceNumberRange": {"EndingSequenceNumber": own["end"]},
        }
        has_more = name != names[-1]
        more = (
            {"HasMoreShards": has_more}
            if "StreamName" in given
            else {"LastEvaluatedShardId": name if has_more else None}
        )
        return {"StreamDescription": {"Shards": [shard], "StreamCreationTimestamp": 1, **more}}

    def iterator(self, given):
        is_table, after = "StreamArn" in given, self.trimmed
        if given["ShardIteratorType"] == "AFTER_SEQUENCE_NUMBER":
            after = int(given["SequenceNumber" if is_table else "StartingSequenceNumber"])
        elif given["ShardIteratorType"] == "AT_TIMESTAMP":
            after = max(
                (n for n, _, at in self.shards[given["ShardId"]]["records"] if at < given["Timestamp"]), default=0
            )
        if is_table and after < self.trimmed:
            return error("TrimmedDataAccessException")
        return {"ShardIterator": f"{given['ShardId']} {after} 0 {is_table:d}"}

    def read(self, given):
        name, *numbers = given["ShardIterator"].split()
        (after, empty, is_table), shard = map(int, numbers), self.shards[name]
        if given["Limit"] > (1000 if is_table else 10_000):
            return error("ValidationException")
        if self.faults:
            return error(self.faults.pop(0))
        is_closed, later = (
            any(it["parent"] == name for it in self.shards.values()),
            [it for it in shard["records"] if it[0] > after],
        )
        page = [] if empty < self.empty_pages else later[: min(self.page, given["Limit"])]
        output = {"Records": [(of_table if is_table else of_kinesis)(*record) for record in page]}
        if not is_table:
            output["MillisBehindLatest"] = 1000 * (len(later) > len(page))
        if later or not is_closed:
            output["NextShardIterator"] = (
                f"{name} {page[-1][0] if page else after} {0 if page else empty + 1} {is_table}"
            )
        return output


def of_kinesis(number, text, at):
    data = base64.b64encode(text.encode()).decode()
    return {"SequenceNumber": str(number), "PartitionKey": "k", "Data": data, "ApproximateArrivalTimestamp": at}


def of_table(number, text, at):
    own = {"SequenceNumber": str(number), "Keys": {"id": {"S": text}}, "ApproximateCreationDateTime": int(at)}
    expired = {"userIdentity": {"Type": "Service", "PrincipalId": "dynamodb.amazonaws.com"}}
    return {"eventName": "REMOVE", "eventSource": "aws:dynamodb", "dynamodb": own, **expired}
