"""Custom resources, whose handlers answer at a URL."""

import json
import signal

import pytest
from cloudformation.helpers import FAILING, Stack, error_of, inline_function, template
from stacks.helpers import arn, queue, ref, resource

from harness.functions import Cloud

# It reports each request to a queue of the test's. Its properties say what it does.
HANDLER = """
    import json, os, time, boto3, cfnresponse

    def handler(event, context):
        boto3.client("sqs").send_message(QueueUrl=os.environ["REQUESTS"], MessageBody=json.dumps(event))
        own = event["ResourceProperties"]
        does = own.get(event["RequestType"], "succeed")
        if does == "raise":
            raise ValueError("no tea")
        if does == "call":
            boto3.client("ec2").describe_vpcs()
        if does == "stay silent":
            return
        status = "FAILED" if does == "fail" else "SUCCESS"
        data = {"Double": 2 * int(own["Size"]), "Token": "a hushed value"}
        cfnresponse.send(event, context, status, data, own.get("Name", "only"), own.get("Hush") == "true", "as told")
"""
NODE_HANDLERS = {
    "AWS's module": """
        const response = require("cfn-response");
        exports.handler = (event, context) => { response.send(event, context, response.SUCCESS, { A: "b" }); };
    """,
    "port 443": """
        exports.handler = ({ ResponseURL }, context, done) => {
            const { hostname, pathname } = new URL(ResponseURL);
            const body = JSON.stringify({ Status: "SUCCESS", PhysicalResourceId: "x", Data: { A: "b" } });
            require("https").request({ hostname, port: 443, path: pathname, method: "PUT" }, () => done()).end(body);
        };
    """,
}
BY_HTTPS = """
    import http.client, json, urllib.parse

    def handler(event, context):
        url = urllib.parse.urlsplit(event["ResponseURL"])
        connection = http.client.HTTPSConnection(url.netloc)
        answer = {"Status": "SUCCESS", "PhysicalResourceId": "x", "Data": {"A": "b"}}
        connection.request("PUT", url.path, json.dumps(answer))
        connection.getresponse().read()
"""


class Provider:
    def __init__(self, requests):
        self.queue = requests
        self.function = inline_function(
            HANDLER, Environment={"Variables": {"REQUESTS": requests.url}}, Policies=["AmazonSQSFullAccess"]
        )

    def template(self, more=None, **properties):
        thing = {"Type": "Custom::Thing", "Properties": {"ServiceToken": arn("Provider"), "Size": 2, **properties}}
        jobs = queue(DelaySeconds={"Fn::GetAtt": "Thing.Double"})
        return template({"Provider": self.function, "Thing": thing, "Jobs": jobs, **(more or {})}, {"Id": ref("Thing")})

    def requests(self, count):
        """Returns the next requests, of which there must be no more."""
        taken = [json.loads(message["Body"]) for message in self.queue.take(count)]
        assert self.queue.counts() == (0, 0)
        return taken

    def briefly(self, count):
        return [
            (it["RequestType"], it.get("PhysicalResourceId"), it["ResourceProperties"]["Size"])
            for it in self.requests(count)
        ]


@pytest.fixture
def provider(cloud):
    return Provider(cloud.queue())


def test_a_handlers_answer_reaches_what_refers_to_it_through_its_whole_life(stack, provider):
    assert stack.deploy(provider.template(Flags=[True])) == "CREATE_COMPLETE"
    [request] = provider.requests(1)
    assert (request["StackId"], request["LogicalResourceId"], request["ResourceType"]) == (
        stack.id,
        "Thing",
        "Custom::Thing",
    )
    assert request["ResourceProperties"] == {"ServiceToken": request["ServiceToken"], "Size": "2", "Flags": ["true"]}
    assert (stack.outputs(), stack.attribute("Jobs", "DelaySeconds")) == ({"Id": "only"}, "4")
    assert error_of(stack.start, provider.template(Flags=[True]))[1] == "No updates are to be performed."

    change_set = stack.change_set(provider.template(Size=3))
    assert {
        it["ResourceChange"]["LogicalResourceId"]: it["ResourceChange"]["Replacement"] for it in change_set["Changes"]
    } == {
        "Thing": "False",
        "Jobs": "Conditional",
    }
    assert (
        stack.deploy(provider.template(Size=3)) == "UPDATE_COMPLETE" and stack.attribute("Jobs", "DelaySeconds") == "6"
    )
    [request] = provider.requests(1)
    assert (request["RequestType"], request["OldResourceProperties"]["Size"]) == ("Update", "2")

    stack.deploy(provider.template(Size=4, Name="other"))
    assert provider.briefly(2) == [("Update", "only", "4"), ("Delete", "only", "3")] and stack.outputs() == {
        "Id": "other"
    }
    assert stack.delete() == "DELETE_COMPLETE" and provider.briefly(1) == [("Delete", "other", "4")]


def test_a_rollback_asks_the_handler_to_undo_each_thing_that_it_did(stack, provider):
    failing = {**FAILING, "Fresh": {**queue(), "DependsOn": "Thing"}}
    stack.deploy(provider.template())
    provider.requests(1)
    assert stack.deploy(provider.template(failing, Size=3)) == "UPDATE_ROLLBACK_COMPLETE"
    assert provider.briefly(2) == [("Update", "only", "3"), ("Update", "only", "2")]
    assert stack.deploy(provider.template(failing, Size=3, Name="other")) == "UPDATE_ROLLBACK_COMPLETE"
    assert provider.briefly(2) == [("Update", "only", "3"), ("Delete", "other", "3")]
    assert (stack.outputs(), stack.attribute("Jobs", "DelaySeconds")) == ({"Id": "only"}, "4")
    assert error_of(stack.start, provider.template())[1] == "No updates are to be performed."


@pytest.mark.parametrize(
    "does, why, requests",
    [
        ("fail", "Message returned: as told", 2),
        ("raise", "ValueError: no tea", 1),
        ("stay silent", "has not answered", 1),
    ],
)
def test_a_handler_that_fails_fails_the_stack_with_its_reason(stack, provider, does, why, requests):
    limit = 8 if does == "stay silent" else 60
    assert stack.deploy(provider.template(Create=does, ServiceTimeout=limit)) == "ROLLBACK_COMPLETE"
    assert why in stack.reasons("Thing") and not stack.queues()
    assert [it["RequestType"] for it in provider.requests(requests)] == ["Create", "Delete"][:requests]


def test_a_resource_that_cannot_be_deleted_can_be_left_behind(stack, provider):
    stack.deploy(provider.template(Delete="fail"))
    assert stack.delete() == "DELETE_FAILED" and stack.resources()["Thing"]["ResourceStatus"] == "DELETE_FAILED"
    assert stack.delete(DeletionMode="FORCE_DELETE_STACK") == "DELETE_COMPLETE"


def test_a_handler_that_needs_what_yukue_lacks_is_left_out_with_what_needs_it(stack, provider):
    assert stack.deploy(provider.template({"Other": queue()}, Create="call")) == "CREATE_COMPLETE"
    assert "its handler needs a call that yukue lacks" in stack.reasons("Thing") and "left out" in stack.reasons("Jobs")
    assert stack.queues() == {"Other"} and stack.delete() == "DELETE_COMPLETE" and len(provider.requests(1)) == 1


def test_one_that_refers_to_a_resource_that_is_left_out_is_never_called(stack, provider):
    assert (
        stack.deploy(provider.template({"Table": resource("DynamoDB::Table")}, Table=ref("Table"))) == "CREATE_COMPLETE"
    )
    assert "Custom::Thing is left out" in stack.reasons("Thing") and provider.queue.counts() == (0, 0)


def test_data_that_is_marked_no_echo_shows_in_no_output(stack, provider):
    body = json.loads(provider.template(Hush=True))
    body["Outputs"]["Token"] = {"Value": {"Fn::GetAtt": "Thing.Token"}}
    stack.deploy(json.dumps(body))
    assert stack.outputs()["Token"] == "****"


@pytest.mark.parametrize("way", [*NODE_HANDLERS, "Python by HTTPS"])
def test_the_usual_ways_to_answer_all_arrive(stack, way):
    provider = (
        inline_function(NODE_HANDLERS[way], Runtime="nodejs22.x") if way in NODE_HANDLERS else inline_function(BY_HTTPS)
    )
    thing = resource("CloudFormation::CustomResource", ServiceToken=arn("Provider"), ServiceTimeout=20)
    assert (
        stack.deploy(template({"Provider": provider, "Thing": thing}, {"A": {"Fn::GetAtt": "Thing.A"}}))
        == "CREATE_COMPLETE"
    )
    assert stack.outputs() == {"A": "b"}


def answer(server, request, **more):
    body = {"Status": "SUCCESS", "PhysicalResourceId": "late", "Data": {"Double": 1}, **more}
    return server.request("PUT", "/" + request["ResponseURL"].split("/", 3)[3], json.dumps(body), service=None)[0]


def test_a_stack_that_waits_for_an_answer_keeps_no_other_waiting(stack, new_stack, provider):
    stack.start(provider.template(Create="stay silent"))
    [request] = provider.requests(1)
    assert new_stack().deploy(template({"Jobs": queue()})) == "CREATE_COMPLETE"
    assert "is in CREATE_IN_PROGRESS state" in error_of(stack.start, provider.template())[1]
    assert answer(stack.server, {"ResponseURL": request["ResponseURL"][:-1]}) == 403
    assert [answer(stack.server, request) for _ in range(2)] == [200, 403]
    assert (stack.wait(), stack.outputs()) == ("CREATE_COMPLETE", {"Id": "late"})


def test_an_update_that_waits_can_be_cancelled_and_a_creation_can_be_deleted(stack, new_stack, provider):
    stack.deploy(provider.template())
    stack.start(provider.template(Size=3, Update="stay silent"))
    provider.requests(2)
    stack.api.cancel_update_stack(StackName=stack.name)
    assert stack.wait() == "UPDATE_ROLLBACK_COMPLETE" and provider.briefly(1) == [("Update", "only", "2")]
    (other := new_stack()).start(provider.template(Create="stay silent"))
    provider.requests(1)
    assert other.delete() == "DELETE_COMPLETE"


@pytest.fixture
def own_server(start_server, tmp_path, unique):
    server = start_server()
    return server, Provider(Cloud(server, tmp_path, unique).queue())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_request_is_sent_again_after_a_restart(own_server, how):
    server, provider = own_server
    (stack := Stack(server, "shop")).start(provider.template(Create="stay silent"))
    provider.requests(1)
    server.stop(how)
    server.start()
    [request] = provider.requests(1)
    assert answer(server, request) == 200 and stack.wait() == "CREATE_COMPLETE"


@pytest.mark.one_machine("A cluster serves before its template is deployed.")
def test_a_server_that_starts_from_a_template_lets_its_handler_answer(start_server, tmp_path):
    provider, thing = (
        inline_function(BY_HTTPS),
        {"Type": "Custom::Thing", "Properties": {"ServiceToken": arn("Provider")}},
    )
    resources = {"Provider": provider, "Thing": thing, "Jobs": {**queue(), "DependsOn": "Thing"}}
    (file := tmp_path / "template.json").write_text(template(resources))
    assert Stack(start_server("--template", file, "--stack", "shop"), "shop").queues() == {"Jobs"}


def test_one_that_was_never_created_is_no_replacement_when_the_deploy_goes_on(stack, provider):
    assert stack.deploy(provider.template(Create="fail"), DisableRollback=True) == "CREATE_FAILED"
    changes = stack.change_set(provider.template({"Other": queue()}, Create="fail"))["Changes"]
    [thing] = [it["ResourceChange"] for it in changes if it["ResourceChange"]["LogicalResourceId"] == "Thing"]
    assert thing["Replacement"] == "False"
