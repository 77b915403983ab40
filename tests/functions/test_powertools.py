"""AWS's Powertools run unmodified."""

import json

from harness import eventually
from harness.functions import BRIEF, PARTIAL, part_of

BATCH = """
from aws_lambda_powertools.utilities.batch import (
    BatchProcessor, EventType, SqsFifoPartialProcessor, process_partial_response,
)
processor = {processor}

def handle(record):
    if record.body.startswith("poison"):
        raise ValueError(record.body)
"""
PROCESS = "return process_partial_response(event=event, record_handler=handle, processor=processor, context=context)"

PARSER = """
from aws_lambda_powertools.utilities.parser import parse
from aws_lambda_powertools.utilities.parser.models import SqsModel
"""


def process(cloud, queue, processor="BatchProcessor(event_type=EventType.SQS)"):
    return cloud.consume(queue, PROCESS, BATCH.format(processor=processor), reserved=1, **PARTIAL)


def test_the_batch_processor_retries_only_the_failed_records(cloud):
    queue = cloud.queue("a", "poison", "b", visibility=BRIEF, attempts=2)
    function = process(cloud, queue)
    assert queue.dead_letters(1) == ["poison"]
    assert function.batches() == [["a", "poison", "b"], ["poison"]]


def test_the_batch_processor_keeps_a_batch_in_which_everything_failed(cloud):
    queue = cloud.queue("poison 1", "poison 2", visibility=BRIEF, attempts=1)
    function = process(cloud, queue)
    assert queue.dead_letters(2) == ["poison 1", "poison 2"]
    assert eventually(lambda: function.log_lines(filterPattern="BatchProcessingError"))


def test_the_fifo_processor_holds_back_what_follows_a_failure(cloud):
    queue = cloud.queue("a", "poison", "b", fifo=True, visibility=BRIEF, attempts=2)
    function = process(cloud, queue, "SqsFifoPartialProcessor()")
    assert queue.dead_letters(2) == ["b", "poison"]
    assert function.batches() == [["a", "poison", "b"], ["poison", "b"]]


def test_the_fifo_processor_can_carry_on_with_other_groups(cloud):
    queue = cloud.queue("poison", "behind", fifo=True, visibility=BRIEF, attempts=1)
    queue.send("elsewhere", group="other")
    process(cloud, queue, "SqsFifoPartialProcessor(skip_group_on_error=True)")
    assert queue.dead_letters(2) == ["behind", "poison"]


def test_the_parser_accepts_a_fifo_record_with_an_attribute(cloud):
    queue = cloud.queue(fifo=True)
    attributes = {"Kind": {"DataType": "String", "StringValue": "order"}}
    [sent] = queue.send("a", group="shop", MessageDeduplicationId="once", MessageAttributes=attributes)
    function = cloud.consume(queue, "return parse(event, SqsModel).Records[0].model_dump(mode='json')", PARSER)
    assert queue.drains()
    parsed = function.result(function.calls()[0]["event"])
    kind = {"stringValue": "order", "dataType": "String", "stringListValues": [], "binaryListValues": []}
    fifo = {"MessageGroupId": "shop", "MessageDeduplicationId": "once", "SequenceNumber": sent["SequenceNumber"]}
    assert part_of(parsed["messageAttributes"]["Kind"], kind) == kind
    assert part_of(parsed["attributes"], fifo) == fifo


def test_the_parser_accepts_a_standard_record_without_attributes(cloud):
    queue = cloud.queue("a")
    function = cloud.consume(queue, "parse(event, SqsModel)", PARSER)
    queue.drains()
    assert function.bodies() == ["a"]


def test_the_logger_finds_what_it_needs_in_the_context(cloud):
    code = """
from aws_lambda_powertools import Logger
logger = Logger(service="shop")

@logger.inject_lambda_context
def handler(event, context):
    logger.info("packed")
"""
    function = cloud.deploy({"app.py": code})
    reply = function.success()
    [entry] = [json.loads(line) for line in reply.log.splitlines() if "packed" in line]
    expected = {"function_arn": function.arn, "function_request_id": reply.request_id, "cold_start": True}
    assert part_of(entry, expected) == expected
