"""APIs and load balancers in templates."""

import json

import pytest
from cloudformation.helpers import FAILING, Stack, inline_function, template
from http_api.apis import FORM, GATEWAY, SEND_BODY
from http_api.helpers import JSON, Site
from stacks.helpers import Stack as Project
from stacks.helpers import arn, queue, ref, resource, role

from harness import KEY_ID, SECRET
from harness.functions import trusting

ECHO = """
import json, os
def handler(event, context):
    return {"statusCode": 200, "body": json.dumps({"event": event, "peer": os.environ.get("PEER")})}
"""
GUARD = """
def handler(event, context):
    statement = {"Action": "execute-api:Invoke", "Effect": event["authorizationToken"], "Resource": "*"}
    return {"principalId": "ann", "policyDocument": {"Statement": [statement]}}
"""
SENDER = role(
    AssumeRolePolicyDocument=json.loads(trusting(Service=GATEWAY)),
    ManagedPolicyArns=["arn:aws:iam::aws:policy/AmazonSQSFullAccess"],
)
MOCK = {"Type": "MOCK", "IntegrationResponses": [{"StatusCode": 200, "ResponseTemplates": {"application/json": None}}]}


def sub(text):
    return {"Fn::Sub": text}


def url(api, stage=""):
    return sub(f"https://${{{api}}}.execute-api.${{AWS::Region}}.${{AWS::URLSuffix}}/{stage}")


def event(kind, key=None, **properties):
    route = dict(zip(["Method", "Path"], key.split())) if key else {}
    return {"Type": kind, "Properties": {**route, **properties}}


@pytest.fixture
def stack(server, unique):
    made = Stack(server, unique("s"))
    yield made
    assert made.delete() == "DELETE_COMPLETE"


def deployed(stack, resources, address, **sections):
    assert stack.deploy(template(resources, {"Url": address}, **sections)).endswith("ATE_COMPLETE"), stack.reasons()
    return Site(stack.server, stack.outputs()["Url"])


def test_the_events_of_functions_make_both_kinds_of_api(stack):
    events = {
        "A": event("Api", "get /a/{id}"),
        "B": event("Api", "any /"),
        "C": event("HttpApi"),
        "D": event("HttpApi", "POST /d"),
    }
    resources = {
        "Echo": inline_function(ECHO, Events=events),
        "Caller": inline_function(ECHO, Environment={"Variables": {"PEER": url("ServerlessHttpApi")}}),
    }
    site = deployed(
        stack, resources, url("ServerlessRestApi", "${ServerlessRestApi.Stage}"), Globals={"Api": {"Cors": "'*'"}}
    )
    assert (site.event(path="/a/7")["pathParameters"], site.event("PUT")["resource"]) == ({"id": "7"}, "/")
    preflight = site.request("OPTIONS", "/a/7").headers
    assert (preflight["access-control-allow-origin"], preflight["access-control-allow-methods"]) == ("*", "GET,OPTIONS")
    other = Site(stack.server, stack.variables("Caller")["PEER"])
    assert [other.event(*it)["routeKey"] for it in [("POST", "/d"), ("GET", "/d")]] == ["POST /d", "$default"]
    assert "left out" not in stack.reasons() and "ServerlessRestApiProdStage" in stack.resources()


def test_an_update_serves_the_new_routes_at_the_same_address_and_a_rollback_the_old(stack):
    def with_routes(*paths):
        return {"Echo": inline_function(ECHO, Events={path: event("Api", f"get /{path}") for path in paths})}

    def served():
        return [path for path in "abc" if site.request(path=f"/{path}").status == 200]

    site = deployed(stack, with_routes("a"), url("ServerlessRestApi", "Prod"))
    assert (deployed(stack, with_routes("b"), url("ServerlessRestApi", "Prod")).url, served()) == (site.url, ["b"])
    assert stack.deploy(template({**with_routes("c"), **FAILING})) == "UPDATE_ROLLBACK_COMPLETE"
    assert served() == ["b"]


def test_sams_auth_guards_every_route_that_does_not_opt_out(stack):
    auth = {
        "DefaultAuthorizer": "Guard",
        "AddDefaultAuthorizerToCorsPreflight": False,
        "Authorizers": {"Guard": {"FunctionArn": arn("Guard")}, "Pool": {"UserPoolArn": arn("Users")}},
        "UsagePlan": {"CreateUsagePlan": "PER_API"},
    }
    own = {
        "usual": {},
        "open": {"Authorizer": "NONE"},
        "pool": {"Authorizer": "Pool"},
        "iam": {"Authorizer": "AWS_IAM"},
    }
    own["key"] = {"Authorizer": "NONE", "ApiKeyRequired": True}
    events = {name: event("Api", f"get /{name}", RestApiId=ref("Front"), Auth=it) for name, it in own.items()}
    resources = {
        "Front": resource("Serverless::Api", StageName="v1", Auth=auth, Cors="'*'"),
        "Users": resource("Cognito::UserPool"),
        "Guard": inline_function(GUARD),
        "Echo": inline_function(ECHO, Events=events),
    }
    site = deployed(stack, resources, url("Front", "v1"))
    statuses = {name: site.request(path=f"/{name}", headers={"Authorization": "Allow"}).status for name in own}
    assert statuses == {"usual": 200, "open": 200, "pool": 500, "iam": 403, "key": 403}
    assert [site.request(method, "/usual").status for method in ["GET", "OPTIONS"]] == [401, 200]
    assert site.request(path="/iam", key=(KEY_ID, SECRET), service="execute-api").status == 200
    key_id = stack.resources()["FrontApiKey"]["PhysicalResourceId"]
    key = stack.server.client("apigateway").get_api_key(apiKey=key_id, includeValue=True)["value"]
    assert site.request(path="/key", headers={"x-api-key": key}).status == 200
    assert "Cognito's user pools" in stack.reasons("Front")


def test_an_issuer_that_is_left_out_is_never_asked(stack):
    issuer = {"issuer": sub("https://cognito-idp.${AWS::Region}.amazonaws.com/${Users}"), "audience": ["a"]}
    authorizers = {"Jwt": {"IdentitySource": "$request.header.Authorization", "JwtConfiguration": issuer}}
    resources = {
        "Users": resource("Cognito::UserPool"),
        "Front": resource("Serverless::HttpApi", Auth={"DefaultAuthorizer": "Jwt", "Authorizers": authorizers}),
        "Echo": inline_function(ECHO, Events={"All": event("HttpApi", ApiId=ref("Front"))}),
    }
    assert deployed(stack, resources, {"Fn::GetAtt": ["Front", "ApiEndpoint"]}).request().status == 500
    assert "The issuer of its tokens is left out" in stack.reasons("Front")


def plain_rest_api(deployment, *paths):
    """Returns the resources as CDK and the Serverless Framework write them."""
    api = {"RestApiId": ref("Front")}
    resources = {
        "Front": resource("ApiGateway::RestApi", Name="front"),
        deployment: resource("ApiGateway::Deployment", **api, StageName="dev"),
    }
    for path in paths:
        under_root = {"ParentId": {"Fn::GetAtt": ["Front", "RootResourceId"]}, "PathPart": path}
        resources[path] = resource("ApiGateway::Resource", **api, **under_root)
        method = {"ResourceId": ref(path), "HttpMethod": "POST", "Integration": MOCK}
        resources[f"{path}Post"] = resource("ApiGateway::Method", **api, **method)
    return resources


def test_a_dropped_method_leaves_the_stage_and_a_rollback_returns_to_the_old_deployment(stack):
    def served():
        return [path for path in "abc" if site.request("POST", f"/{path}").status == 200]

    site = deployed(stack, plain_rest_api("First", "a"), url("Front", "dev"))
    deployed(stack, plain_rest_api("Second", "b"), url("Front", "dev"))
    assert served() == ["b"]
    assert stack.deploy(template({**plain_rest_api("Third", "c"), **FAILING})) == "UPDATE_ROLLBACK_COMPLETE"
    assert served() == ["b"]


def test_a_route_that_needs_what_yukue_lacks_refuses_and_the_others_work(stack):
    resources = {**plain_rest_api("First", "jobs", "runs"), "Jobs": queue(), "Sender": SENDER}
    to_service = {"Type": "AWS", "Credentials": arn("Sender"), "IntegrationResponses": [{"StatusCode": "202"}]}
    resources["jobsPost"]["Properties"]["Integration"] = {
        **to_service,
        "Uri": sub("arn:aws:apigateway:${AWS::Region}:sqs:path/${AWS::AccountId}/${Jobs.QueueName}"),
        "RequestParameters": FORM,
        "RequestTemplates": {"application/json": SEND_BODY},
    }
    resources["runsPost"]["Properties"]["Integration"] = {
        **to_service,
        "Uri": "arn:aws:apigateway:us-east-1:states:action/A",
    }
    site = deployed(stack, resources, url("Front", "dev"))
    assert [site.request("POST", path, b"tea", JSON).status for path in ["/jobs", "/runs"]] == [202, 500]
    assert [it["Body"] for it in stack.queue("Jobs").take(1)] == ["tea"]
    assert "does not support integrations with states" in stack.reasons("runsPost")


def test_a_websocket_api_is_left_out_by_name(stack):
    resources = {
        "Chat": resource("ApiGatewayV2::Api", Name="chat", ProtocolType="WEBSOCKET"),
        "Connect": resource("ApiGatewayV2::Route", ApiId=ref("Chat"), RouteKey="$connect"),
    }
    assert stack.deploy(template(resources)) == "CREATE_COMPLETE"
    assert "yukue has no WebSocket APIs" in stack.reasons("Chat") and "its API doesn't run here" in stack.reasons(
        "Connect"
    )


@pytest.mark.parametrize("property", ["DefinitionUri", "DefinitionBody"])
def test_an_openapi_file_beside_the_template_is_read(server, tmp_path, unique, property):
    project = Project(server, tmp_path / unique("s"))
    project.save(
        "api.yaml",
        """
openapi: 3.0.1
paths:
  /:
    post:
      x-amazon-apigateway-integration:
        type: aws_proxy
        integrationSubtype: SQS-SendMessage
        payloadFormatVersion: "1.0"
        credentials: {"Fn::GetAtt": [Sender, Arn]}
        requestParameters: {QueueUrl: {Ref: Jobs}, MessageBody: $request.body.job}
""",
    )
    included = {"Fn::Transform": {"Name": "AWS::Include", "Parameters": {"Location": "api.yaml"}}}
    front = resource("Serverless::HttpApi", **{property: "api.yaml" if property == "DefinitionUri" else included})
    file = project.write({"Front": front, "Jobs": queue(), "Sender": SENDER}, Outputs={"Url": {"Value": url("Front")}})
    site = Site(server, project.yukue.json("deploy", file, "--strict")["outputs"]["Url"])
    assert site.request("POST", body=b'{"job": "tea"}').status == 200
    assert [it["Body"] for it in project.queue("Jobs").take(1)] == ["tea"]
    assert project.yukue.json("deploy", file)["changes"] == []
    project.destroy()
    assert site.request("POST", body=b'{"job": "tea"}').status == 403


def test_a_load_balancer_takes_requests_to_a_function_by_its_rules(stack):
    def rule(priority, path, *actions):
        conditions = [{"Field": "path-pattern", "Values": [path]}]
        settings = {"Priority": priority, "Conditions": conditions, "Actions": list(actions)}
        return resource("ElasticLoadBalancingV2::ListenerRule", ListenerArn=ref("Listener"), **settings)

    forward = {"Type": "forward", "TargetGroupArn": ref("Group")}
    fixed = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": 404, "MessageBody": "none"}}
    moved = {"Type": "redirect", "RedirectConfig": {"Path": "/app/new", "StatusCode": "HTTP_301"}}
    permission = {"Action": "lambda:InvokeFunction", "Principal": "elasticloadbalancing.amazonaws.com"}
    resources = {
        "Echo": inline_function(ECHO),
        "Permission": resource("Lambda::Permission", FunctionName=arn("Echo"), **permission),
        "Front": resource("ElasticLoadBalancingV2::LoadBalancer", Subnets=["subnet-1"]),
        "Group": resource("ElasticLoadBalancingV2::TargetGroup", TargetType="lambda", Targets=[{"Id": arn("Echo")}]),
        "Listener": resource(
            "ElasticLoadBalancingV2::Listener", LoadBalancerArn=ref("Front"), Port=80, DefaultActions=[fixed]
        ),
        "App": rule(10, "/app/*", forward),
        "Admin": rule(2, "/app/admin*", {"Type": "authenticate-oidc"}, forward),
        "Old": rule(3, "/old", moved),
    }
    site = deployed(stack, resources, sub("http://${Front.DNSName}"))
    seen = site.event("POST", "/app/a?q=a%20b", b"{}", JSON)
    assert seen["requestContext"] == {"elb": {"targetGroupArn": stack.resources()["Group"]["PhysicalResourceId"]}}
    assert (seen["path"], seen["queryStringParameters"], seen["body"]) == ("/app/a", {"q": "a%20b"}, "{}")
    assert [site.request(path=it).status for it in ["/app/admin", "/app/%61dmin", "/other"]] == [500, 500, 404]
    assert stack.server.url + site.request(path="/old?a=1").headers["location"] == f"{site.url}/app/new?a=1"
