"""A wrong template is refused with its resource and its line, before anything is made."""

import json
import textwrap

import pytest
from templates.helpers import QUEUE, arn, att, resource, sam

START = """\
Transform: AWS::Serverless-2016-10-31
Resources:
  Good:
    Type: AWS::SQS::Queue
"""
AS_QUEUE = "  Bad:\n    Type: AWS::SQS::Queue\n    Properties:\n      DelaySeconds: 1\n"
AS_FUNCTION = """\
  Bad:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      Handler: index.handler
"""
INLINE = "InlineCode: pass\n"
EVENT = INLINE + "Events:\n  In:\n    Type: SQS\n    Properties:\n      Enabled: true\n      "


def queue(lines):
    return AS_QUEUE + textwrap.indent(lines, " " * 6)


def function(lines):
    return AS_FUNCTION + textwrap.indent(lines, " " * 6)


def redrive(target, mark=" # here"):
    return f"RedrivePolicy:\n  maxReceiveCount: 3\n  deadLetterTargetArn: !GetAtt {target}{mark}\n"


# Each marks the line that its refusal must name.
WRONG = {
    "bad reference": (queue(redrive("Missing.Arn")), "Missing, which is not in the template"),
    "bad attribute": (queue(redrive("Good.Arm")), "Good has no attribute Arm. It has: Arn,"),
    "bad variable": (queue("QueueName: !Sub ${Nmae}-x # here"), "Nmae, which is not in the template"),
    "name that starts like an api's": (
        queue(redrive("ApiQueue.Arn")) + "  Api: {Type: AWS::Serverless::Api}",
        "ApiQueue, which is not in the template",
    ),
    "bad dependency": (AS_QUEUE + "    DependsOn:\n      - Good\n      - Missing # here", "Missing, which is not"),
    "bad condition": (AS_QUEUE + "    Condition: Missing # here", "There is no condition Missing"),
    "reference to what a condition takes away": (
        queue(redrive("Gone.Arn")) + "  Gone: {Type: AWS::SQS::Queue, Condition: C}\nConditions: {C: !Equals [1, 2]}",
        "Gone, whose condition is false",
    ),
    "cycle": (
        "  First: {Type: AWS::SQS::Queue, DependsOn: Bad}\n" + queue(redrive("First.Arn")),
        "Circular dependency: First -> Bad -> First",
    ),
    "mismatched queue types": (
        queue("FifoQueue: true\n" + redrive("Good.Arn", "").replace("Policy:", "Policy: # here")),
        "same type",
    ),
    "fifo name": (queue("QueueName: plain.fifo # here"), "ends in .fifo if FifoQueue is true"),
    "misspelled property": (queue("VisibiltyTimeout: 5 # here"), "no property VisibiltyTimeout"),
    "value out of range": (queue("VisibilityTimeout: 99999 # here"), "VisibilityTimeout"),
    "misplaced property": (AS_QUEUE + "    QueueName: x # here", "Does it belong under Properties?"),
    "misspelled type": ("  Bad: # here\n    Type: AWS::SQS::Queeu", "There is no type AWS::SQS::Queeu"),
    "no type": ("  Bad: # here\n    Properties: {}", "It needs a Type"),
    "unknown function": (queue("QueueName: !Reff Good # here"), "no function Fn::Reff"),
    "missing item": (queue("QueueName: !Select [2, [a]] # here"), "has no item 2"),
    "missing mapping": (queue("QueueName: !FindInMap [A, b, c] # here"), "The Mappings have no A, b, c"),
    "missing code": (function("CodeUri: nowhere/ # here"), "nowhere"),
    "wrong kind of value": (function(INLINE + "Timeout: soon # here"), "Timeout is not valid"),
    "misspelled property of a function": (function(INLINE + "Timeuot: 5 # here"), "no property Timeuot"),
    "url for an arn": (function(EVENT + "Queue: !Ref Good # here"), "must be the ARN of a queue"),
    "bad reference in an event": (function(EVENT + "Queue: !GetAtt Missing.Arn # here"), "Missing, which is not"),
    "misspelled property of an event": (
        function(EVENT + "Queue: !GetAtt Good.Arn\n      Batchsize: 5 # here"),
        "no property Batchsize",
    ),
    "setting for streams": (
        function(EVENT + "Queue: !GetAtt Good.Arn\n      MaximumRetryAttempts: 5 # here"),
        "is for streams",
    ),
    "timeout over visibility": (
        function("Timeout: 60\n" + EVENT.replace("In:", "In: # here") + "Queue: !GetAtt Good.Arn"),
        "visibility timeout",
    ),
    "bad reference in a policy": (
        function(INLINE + "Policies:\n  - SQSPollerPolicy:\n      QueueName: !GetAtt Missing.QueueName # here"),
        "Missing, which is not",
    ),
    "misspelled global": (function(INLINE) + "Globals:\n  Function:\n    Timeuot: 5 # here", "no property Timeuot"),
    "bad reference in globals": (
        function(INLINE + "Environment: {Variables: {A: b}}\n")
        + "Globals:\n  Function:\n    Environment:\n      Variables:\n        B: !Ref Missing # here",
        "Missing, which is not",
    ),
    "bad output": ("Outputs:\n  Bad:\n    Description: x\n    Value: !Ref Missing # here", "Missing, which is not"),
}
UNREADABLE = {
    "bad yaml": (AS_QUEUE + "     VisibilityTimeout: 5 # here", "neither YAML nor JSON"),
    "open quote": (queue("QueueName: 'open # here\nDelay: 1"), "neither YAML nor JSON"),
    "misspelled section": ("Output: {} # here", "no such section"),
    "misspelled globals": ("Globals: # here\n  Functions: {}", "go under Function"),
    "loop": ("  Fn::ForEach::All: [] # here", "Fn::ForEach takes a name, a list, and a map"),
    "deep nesting": ("Metadata: " + "[" * 100 + "]" * 100 + " # here", "64 levels"),
    "alias bomb": (
        "Metadata: [&a0 [x], " + "".join(f"&a{n + 1} [{f'*a{n}, ' * 9}], " for n in range(12)) + "] # here",
        "With its aliases",
    ),
}


def marked(text):
    [line] = [number for number, line in enumerate(text.splitlines(), 1) if line.endswith("# here")]
    return f"template.yaml:{line}:"


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_resource_is_refused_with_its_name_and_its_line(stack, case):
    text, why = WRONG[case]
    error_output = stack.refusal(START + text)
    assert f"{marked(START + text)} Bad: " in error_output and why in error_output


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_file_that_is_no_template_is_refused_with_its_line(stack, case):
    text, why = UNREADABLE[case]
    error_output = stack.refusal(START + text)
    assert marked(START + text) in error_output and why in error_output


def test_only_a_queue_that_exists_can_be_its_own_dead_letter_queue(stack):
    name = stack.named("Own")
    policy = {"deadLetterTargetArn": arn("sqs", name), "maxReceiveCount": 3}
    looping = sam(Own=resource("SQS::Queue", QueueName=name, RedrivePolicy=policy))
    assert "A new queue can't be its own dead-letter queue" in stack.refusal(looping)
    stack.deploy(sam(Own=resource("SQS::Queue", QueueName=name)))
    stack.deploy(looping)
    assert json.loads(stack.attributes("Own")["RedrivePolicy"]) == policy


def test_json_has_lines_too(stack, tmp_path):
    dead_letters = {"deadLetterTargetArn": att("Missing"), "maxReceiveCount": 3}
    error_output = stack.refusal(sam(Good=QUEUE, Bad=resource("SQS::Queue", RedrivePolicy=dead_letters)))
    lines = [line.strip() for line in (tmp_path / "template.yaml").read_text().splitlines()]
    line = 1 + lines.index('"Missing",')
    assert f"template.yaml:{line}: Bad: " in error_output


@pytest.mark.parametrize(
    "text, why",
    [
        ("", "must be a map with Resources"),
        ("Description: nothing", "needs 1 to 2000 resources"),
        ("Resources: {A: {Type: AWS::Serverless::Function}}", "needs the line `Transform: AWS::Serverless-2016-10-31`"),
        ("Transform: Macro\nResources: {A: {Type: AWS::SQS::Queue}}", "does not have the transform"),
        ("service: jobs\nprovider: {name: aws}", "no such section"),
    ],
)
def test_another_kind_of_file_is_told_what_it_lacks(stack, text, why):
    assert why in stack.refusal(text)


def test_a_long_chain_of_references_is_refused_and_the_server_lives(stack):
    chain = {f"Q{number}": {**QUEUE, "DependsOn": f"Q{number + 1}"} for number in range(500)}
    assert "levels deep" in stack.refusal(sam(**chain, Q500=QUEUE))
