"""Buses, rules and API destinations in templates."""

import json

from access.helpers import allow
from events.helpers import RULES
from stacks.helpers import Stack, arn, document, function, queue, ref, resource

from harness import eventually
from harness.functions import trusting


def test_a_stack_takes_an_event_through_a_function_to_a_queue_a_log_group_and_an_api(
    server, tmp_path, unique, endpoint
):
    stack, as_rules = Stack(server, tmp_path / unique("s")), {"Principal": {"Service": RULES}}
    on_orders = {"EventBusName": ref("Bus"), "Pattern": {"source": ["shop"]}, "InputPath": "$.detail"}
    key = {"ApiKeyAuthParameters": {"ApiKeyName": "x-key", "ApiKeyValue": "hunter2"}}
    targets = [
        {"Id": "queue", "Arn": arn("Results"), "InputPath": "$.detail.requestPayload"},
        {"Id": "log", "Arn": arn("Log")},
        {"Id": "api", "Arn": arn("Api"), "RoleArn": arn("Role")},
    ]
    invoking = document(allow("events:InvokeApiDestination", {"Fn::GetAtt": ["Api", "ArnForPolicy"]}))
    resources = {
        "Bus": resource("Events::EventBus", Name=stack["Bus"], Description="Orders"),
        "Open": resource(
            "Events::EventBusPolicy",
            EventBusName=ref("Bus"),
            StatementId="partner",
            Statement=allow("events:PutEvents", arn("Bus"), Principal={"AWS": "111122223333"}),
        ),
        "Work": function(
            Events={"Orders": {"Type": "EventBridgeRule", "Properties": on_orders}},
            EventInvokeConfig={"DestinationConfig": {"OnSuccess": {"Type": "EventBridge", "Destination": arn("Bus")}}},
        ),
        "Done": resource("Events::Rule", EventBusName=arn("Bus"), EventPattern={"source": ["lambda"]}, Targets=targets),
        "Results": queue(),
        "Sending": resource(
            "SQS::QueuePolicy", Queues=[ref("Results")], PolicyDocument=document(allow("sqs:SendMessage", **as_rules))
        ),
        "Log": resource("Logs::LogGroup", LogGroupName=stack["Log"]),
        "Logging": resource(
            "Logs::ResourcePolicy",
            PolicyName=stack.name,
            PolicyDocument=document(allow("logs:PutLogEvents", arn("Log"), **as_rules)),
        ),
        "Key": resource("Events::Connection", AuthorizationType="API_KEY", AuthParameters=key),
        "Api": resource(
            "Events::ApiDestination", ConnectionArn=arn("Key"), InvocationEndpoint=endpoint.url, HttpMethod="POST"
        ),
        "Role": resource(
            "IAM::Role",
            AssumeRolePolicyDocument=json.loads(trusting(Service=RULES)),
            Policies=[{"PolicyName": "invoke", "PolicyDocument": invoking}],
        ),
    }
    printed = stack.yukue("deploy", stack.write(resources))
    assert "left out" not in printed and "hunter2" not in printed
    assert stack.deploy(resources) == {}
    events = stack.client("events")
    assert "partner" in events.describe_event_bus(Name=stack["Bus"])["Policy"]

    key["ApiKeyAuthParameters"]["ApiKeyValue"] = "newer"
    assert list(stack.deploy(resources)) == ["connection Key"]
    events.put_events(
        Entries=[{"EventBusName": stack["Bus"], "Source": "shop", "DetailType": "d", "Detail": '{"n": 1}'}]
    )
    assert stack.queue("Results").take_json() == {"n": 1}
    assert endpoint.requests(1)[0].headers["x-key"] == "newer"
    eventually(lambda: stack.client("logs").filter_log_events(logGroupName=stack["Log"])["events"])

    stack.destroy("--drop-messages")
    assert events.list_event_buses(NamePrefix=stack.name)["EventBuses"] == []
    assert events.list_connections(NamePrefix=stack.name)["Connections"] == []


def test_a_rule_needs_its_bus(server, tmp_path, unique):
    rule = resource("Events::Rule", EventBusName="absent", EventPattern={"source": ["shop"]})
    refusal = Stack(server, tmp_path / unique("s")).refusal({"Rule": rule})
    assert "event bus absent is neither in the template nor on the server" in refusal
