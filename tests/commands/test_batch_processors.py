"""With the batch processors of Powertools, each message gets its own exception as its cause."""

import pytest
from commands.helpers import node_packages, send

from harness.functions import BRIEF, PARTIAL

PYTHON = """
import asyncio
from aws_lambda_powertools.utilities.batch import *

def handle(record):
    if record.body != "fine":
        raise {{"a": KeyError, "b": ValueError}}[record.body](f"about {{record.body}}")

async def handle_later(record):
    await asyncio.sleep(0)
    handle(record)

def handler(event, context):
    if event:
        return {call}
"""
NODE = """
import {{ BatchProcessor, BatchProcessorSync, EventType, processPartialResponse, processPartialResponseSync }}
  from "@aws-lambda-powertools/batch";

function handle({{ body }}) {{
  if (body !== "fine") throw new {{ a: TypeError, b: RangeError }}[body](`about ${{body}}`);
}}

const [later, now] = [new BatchProcessor(EventType.SQS), new BatchProcessorSync(EventType.SQS)];
export const handler = async (event) => event.Records && {call};
"""
HANDLERS = {
    "python": "process_partial_response(event, handle, BatchProcessor(EventType.SQS), context)",
    "python-async": "async_process_partial_response(event, handle_later, AsyncBatchProcessor(EventType.SQS))",
    "node": "processPartialResponse(event, async (record) => handle(record), later)",
    "node-sync": "processPartialResponseSync(event, handle, now)",
    "node-in-a-folder": "processPartialResponse(event, handle, later)",
    "node-made-in-handler": "processPartialResponse(event, handle, new BatchProcessor(EventType.SQS))",
}


def deploy(cloud, kind):
    """Returns the function, and the types of the errors for the bodies `a` and `b`."""
    if kind.startswith("python"):
        return cloud.deploy({"app.py": PYTHON.format(call=HANDLERS[kind])}, Timeout=BRIEF), ["KeyError", "ValueError"]
    code = {"app.mjs": NODE.format(call=HANDLERS[kind]), **node_packages()}
    folder = "src/" if kind == "node-in-a-folder" else ""
    code = {folder + name: contents for name, contents in code.items()}
    function = cloud.deploy(code, Runtime="nodejs22.x", Handler=f"{folder}app.handler", Timeout=BRIEF)
    return function, ["TypeError", "RangeError"]


@pytest.mark.parametrize("others", [["fine"], []], ids=["some fail", "all fail"])
@pytest.mark.parametrize("kind", HANDLERS)
def test_each_message_has_its_own_exception_at_each_attempt(cloud, yukue, kind, others):
    (function, types), queue = deploy(cloud, kind), cloud.queue(visibility=BRIEF, attempts=2)
    ids = send(queue, "a", "b", *others)
    function.success()
    cloud.map(queue, function, **PARTIAL)
    queue.drains()
    assert sorted(label.partition(":")[0] for label in yukue.causes(queue.dead)) == sorted(types)
    for message_id, body, error in zip(ids, "ab", types, strict=False):
        failures = yukue.failures(message_id)
        assert [(it["error_type"], it["message"].strip("'")) for it in failures] == [(error, f"about {body}")] * 2
        assert not yukue.trace(message_id)["only_failed_with_its_batch"]


def test_the_messages_that_a_fifo_processor_skips_have_failed_with_the_one_before_them(cloud, yukue):
    call = "process_partial_response(event, handle, SqsFifoPartialProcessor(), context)"
    function = cloud.deploy({"app.py": PYTHON.format(call=call)}, Timeout=BRIEF)
    queue = cloud.queue(fifo=True, visibility=BRIEF, attempts=1)
    _, failed, skipped = send(queue, "fine", "a", "fine")
    function.success()
    cloud.map(queue, function, **PARTIAL)
    failure = yukue.first_failure(skipped)
    assert (failure["error_type"], failure["invocation"]["role"]) == ("KeyError", {"bystander": failed})
