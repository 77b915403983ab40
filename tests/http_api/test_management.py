"""The calls that make and change APIs."""

import contextlib
import json

import pytest
from access.helpers import Account, allow, denied, deny
from botocore import xform_name
from botocore.exceptions import ClientError
from http_api.apis import RestApi, let_api_invoke, patch, role_that_may, uri_of

from harness import REGION
from harness.functions import ACCOUNT, ROLE, fields_of, function_arn, refused

OPENAPI = """
openapi: 3.0.1
info: {title: Shop, version: 1}
paths:
  /orders/{id}:
    get:
      x-amazon-apigateway-integration: {type: aws_proxy, httpMethod: POST, uri: "URI", payloadFormatVersion: 2.0}
"""


@contextlib.contextmanager
def bad_request(why):
    with refused(400, "BadRequestException") as caught:
        yield
    assert why in str(caught.value)


def missing(noun):
    return refused(404, "NotFoundException", message=f"Invalid {noun} identifier specified")


def test_a_method_is_read_back_with_all_its_parts(rest):
    where = rest.mock("GET /a/{id}", requestParameters={"method.request.path.id": True})
    rest.api("put_method_response", **where, statusCode="200", responseModels={"application/json": "Empty"})
    resource = rest.api("get_resource", resourceId=where["resourceId"], embed=["methods"])
    method = resource["resourceMethods"]["GET"]
    assert (resource["path"], resource["pathPart"], method) == (
        "/a/{id}",
        "{id}",
        fields_of(rest.api("get_method", **where)),
    )
    assert method["methodResponses"] == {"200": {"statusCode": "200", "responseModels": {"application/json": "Empty"}}}
    assert method["methodIntegration"]["integrationResponses"]["200"]["responseTemplates"] == {"application/json": "ok"}
    rest.api("delete_resource", resourceId=resource["parentId"])
    assert list(rest.resources()) == ["/"]
    with missing("Resource"):
        rest.api("get_method", **where)


def test_patch_operations_reach_maps_lists_and_settings(rest):
    where = rest.mock("GET /a")
    rest.deploy(variables={"a": "1", "b": "2"})
    operations = [
        patch("replace", "/variables/c", "3"),
        patch("remove", "/variables/a"),
        patch("replace", "/~1a/GET/throttling/rateLimit", "2.5"),
        patch("replace", "/tracingEnabled", "true"),
    ]
    stage = rest.api("update_stage", stageName="prod", patchOperations=operations)
    assert (stage["variables"], stage["tracingEnabled"]) == ({"b": "2", "c": "3"}, True)
    assert stage["methodSettings"] == {"~1a/GET": {"throttlingRateLimit": 2.5}}
    assert not rest.api("update_stage", stageName="prod", patchOperations=[patch("remove", "/~1a/GET")])[
        "methodSettings"
    ]
    templates = [
        patch("add", "/requestTemplates/text~1plain", "a"),
        patch("add", "/cacheKeyParameters/method.request.path.id"),
    ]
    integration = rest.api("update_integration", **where, patchOperations=templates)
    assert (integration["requestTemplates"], integration["cacheKeyParameters"]) == (
        {"text/plain": "a"},
        ["method.request.path.id"],
    )
    plan = rest.client.create_usage_plan(name="plan")["id"]
    stages = [
        patch("add", "/apiStages", f"{rest.id}:prod"),
        patch("replace", f"/apiStages/{rest.id}:prod/throttle/~1a/GET/burstLimit", "3"),
    ]
    updated = rest.client.update_usage_plan(usagePlanId=plan, patchOperations=stages)
    assert updated["apiStages"] == [{"apiId": rest.id, "stage": "prod", "throttle": {"/a/GET": {"burstLimit": 3}}}]


def test_an_update_of_an_http_api_merges_maps_and_removes_what_it_gives_as_empty(cloud, http, echo):
    group = cloud.unique("access")
    cloud.server.client("logs").create_log_group(logGroupName=group)
    log = {"DestinationArn": f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:{group}", "Format": "$context.requestId"}
    http.stage("s", StageVariables={"a": "1", "b": "2"}, AccessLogSettings=log)
    stage = http.api("update_stage", StageName="s", StageVariables={"a": "", "c": "3"}, AccessLogSettings={})
    assert (stage["StageVariables"], stage.get("AccessLogSettings")) == ({"b": "2", "c": "3"}, None)
    mappings = {"append:header.a": "1", "append:header.b": "2"}
    where = http.to_function("GET /", echo, integration={"RequestParameters": mappings})["Target"].split("/")[1]
    updated = http.api("update_integration", IntegrationId=where, RequestParameters={"append:header.a": ""})
    assert updated["RequestParameters"] == {"append:header.b": "2"}


def test_a_key_whose_value_is_empty_gets_a_generated_one(rest):
    key = rest.client.create_api_key(name="generated", value="")
    rest.client.delete_api_key(apiKey=key["id"])
    assert len(key["value"]) == 40


def test_a_listing_is_paged_and_of_one_region(cloud, rest):
    for number in range(5):
        rest.resource(f"/r{number}")
    pages = rest.client.get_paginator("get_resources").paginate(restApiId=rest.id, PaginationConfig={"PageSize": 4})
    assert [len(page["items"]) for page in pages] == [4, 2]
    elsewhere = cloud.server.client("apigateway", region="eu-west-1")
    assert rest.id not in [it["id"] for it in elsewhere.get_rest_apis()["items"]]
    with missing("API"):
        elsewhere.get_rest_api(restApiId=rest.id)


def test_tags_are_changed_by_an_arn(rest, http):
    of_rest, of_http = (f"arn:aws:apigateway:{REGION}::/{it}" for it in (f"restapis/{rest.id}", f"apis/{http.id}"))
    rest.client.tag_resource(resourceArn=of_rest, tags={"a": "1", "b": "2"})
    rest.client.untag_resource(resourceArn=of_rest, tagKeys=["a"])
    http.client.tag_resource(ResourceArn=of_http, Tags={"c": "3"})
    assert rest.client.get_tags(resourceArn=of_rest)["tags"] == rest.api("get_rest_api")["tags"] == {"b": "2"}
    assert http.client.get_tags(ResourceArn=of_http)["Tags"] == {"c": "3"}


def test_what_is_wrong_is_refused_and_changes_nothing(rest):
    with bad_request("doesn't contain any methods"):
        rest.deploy()
    where, root = rest.mock("GET /a"), rest.resource("/")
    before = rest.api("get_resources", embed=["methods"])["items"]
    template = {"type": "MOCK", "requestTemplates": {"application/json": "#if(true)"}}
    under_itself = [patch("replace", "/parentId", where["resourceId"])]
    for operation, parameters, why in [
        ("create_resource", {"parentId": root, "pathPart": "a/b"}, "path part"),
        ("update_resource", {"resourceId": where["resourceId"], "patchOperations": under_itself}, "under itself"),
        ("put_method", {"resourceId": root, "httpMethod": "GET", "authorizationType": "CUSTOM"}, "authorizer ID"),
        (
            "update_method",
            {**where, "patchOperations": [patch("replace", "/apiKeyRequired", "maybe")]},
            "apiKeyRequired",
        ),
        ("put_integration", {**where, **template}, "has no #end, in line 1"),
        (
            "put_integration",
            {**where, "type": "MOCK", "requestParameters": {"integration.request.header.A": "b"}},
            "single quotes",
        ),
        ("put_integration_response", {**where, "statusCode": "400", "selectionPattern": "("}, "regular expression"),
        ("create_model", {"name": "A", "contentType": "application/json", "schema": "{"}, "Invalid model"),
        ("put_rest_api", {"body": b"paths: {}"}, "openapi or swagger"),
    ]:
        with bad_request(why):
            rest.api(operation, **parameters)
    with refused(409, "ConflictException"):
        rest.api("create_resource", parentId=root, pathPart="a")
    assert rest.api("get_resources", embed=["methods"])["items"] == before


def test_what_yukue_lacks_is_refused_by_name(rest, http):
    where = rest.mock("GET /")
    table = f"arn:aws:apigateway:{REGION}:states:action/StartExecution"
    with bad_request("WebSocket"):
        http.client.create_api(Name="chat", ProtocolType="WEBSOCKET", RouteSelectionExpression="$request.body.action")
    with bad_request("HTTP_PROXY"):
        rest.api("put_integration", **where, type="HTTP_PROXY", uri="http://127.0.0.1/")
    with bad_request("integrations with states"):
        rest.api("put_integration", **where, type="AWS", uri=table)
    with bad_request("Cognito"):
        rest.api("create_authorizer", name="pool", type="COGNITO_USER_POOLS", providerARNs=["arn:aws:cognito-idp:::p"])
    with bad_request("canarySettings"):
        rest.deploy(canarySettings={"percentTraffic": 5})
    with pytest.raises(ClientError, match="does not implement the API Gateway operation GET /domainnames"):
        rest.client.get_domain_names()


def test_what_a_route_or_a_stage_uses_cannot_be_deleted(rest, http, echo):
    route = http.to_function("GET /", echo)
    with refused(409, "ConflictException"):
        http.api("delete_integration", IntegrationId=route["Target"].partition("/")[2])
    rest.mock("GET /")
    rest.deploy()
    with bad_request("Active stages"):
        rest.api("delete_deployment", deploymentId=rest.api("get_deployments")["items"][0]["id"])


@pytest.mark.parametrize("saved", [OPENAPI, "\ufeff" + OPENAPI.replace("\n", "\r\n")], ids=["clean", "from Windows"])
def test_an_openapi_document_is_imported_merged_and_overwritten(cloud, echo, saved):
    document = saved.replace("URI", uri_of(echo)).encode()
    rest = RestApi(cloud, document)
    let_api_invoke(echo, rest)
    assert (rest.api("get_rest_api")["name"], rest.deploy().event(path="/orders/7")["pathParameters"]) == (
        "Shop",
        {"id": "7"},
    )
    rest.mock("GET /orders/{id}/items")
    rest.api("put_rest_api", mode="merge", body=document.replace(b"{id}", b"all"))
    assert sorted(rest.resources()) == ["/", "/orders", "/orders/all", "/orders/{id}", "/orders/{id}/items"]
    rest.api("put_rest_api", mode="overwrite", body=document)
    assert sorted(rest.resources()) == ["/", "/orders", "/orders/{id}"]


def test_an_http_api_is_imported_again_in_place(http, echo):
    http.to_function("GET /old", let_api_invoke(echo, http))
    site = http.stage()
    http.api("reimport_api", Body=OPENAPI.replace("URI", function_arn(echo.name)))
    assert (site.request(path="/old").status, site.event(path="/orders/7")["version"]) == (404, "2.0")


def test_a_role_and_a_log_group_need_the_permission_to_give_them(cloud, rest):
    where, role = rest.mock("GET /"), role_that_may(cloud, "sqs:SendMessage")
    rest.deploy()
    client = Account(cloud).user(allow("apigateway:*")).client("apigateway")
    with denied("iam:PassRole"):
        client.put_integration(restApiId=rest.id, **where, type="MOCK", credentials=role)
    log = [patch("replace", "/accessLogSettings/destinationArn", f"arn:aws:logs:{REGION}:{ACCOUNT}:log-group:any")]
    with denied("logs:CreateLogDelivery"):
        client.update_stage(restApiId=rest.id, stageName="prod", patchOperations=log)
    with bad_request("let apigateway.amazonaws.com assume it"):
        rest.api("put_integration", **where, type="MOCK", credentials=ROLE)


def test_a_policy_names_methods_and_paths(cloud, rest):
    path = f"arn:aws:apigateway:{REGION}::/restapis/{rest.id}"
    user = Account(cloud).user(allow("apigateway:GET", f"{path}*"), deny("apigateway:*", f"{path}/stages"))
    client = user.client("apigateway")
    assert client.get_resources(restApiId=rest.id)["items"]
    with denied("apigateway:GET"):
        client.get_stages(restApiId=rest.id)
    with denied("apigateway:DELETE"):
        client.delete_rest_api(restApiId=rest.id)


@pytest.mark.parametrize("service", ["apigateway", "apigatewayv2"])
def test_every_operation_is_denied_to_a_key_without_permissions(cloud, service):
    client = Account(cloud).user().client(service)
    model = client.meta.service_model
    for name in model.operation_names:
        members = getattr(model.operation_model(name).input_shape, "members", {})
        labels = {key: "a" for key, shape in members.items() if shape.serialization.get("location") == "uri"}
        with denied(f"apigateway:{model.operation_model(name).http['method']}"):
            getattr(client, xform_name(name))(**labels)


def test_a_policy_is_returned_escaped_as_on_aws(cloud):
    document = json.dumps({"Statement": [{"Effect": "Allow", "Principal": "*", "Action": "*", "Resource": "*"}]})
    assert json.loads(f'"{RestApi(cloud, policy=document).api("get_rest_api")["policy"]}"') == document
