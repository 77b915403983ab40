"""A REST API takes requests to a function."""

import base64
import contextlib
import http.client
import json

import pytest
from http_api.apis import RestApi, let_api_invoke, patch, uri_of
from http_api.helpers import BROWSER, JSON
from monitor.helpers import client, metric, whole

from harness import eventually
from harness.functions import ACCOUNT, part_of

PNG = bytes(range(256))


@pytest.fixture
def site(rest, echo):
    rest.to_function("ANY /{proxy+}", let_api_invoke(echo, rest))
    rest.to_function("PUT /orders/{id}", echo)
    return rest.deploy(variables={"colour": "red"})


def test_a_request_becomes_an_event_in_format_1(rest, site):
    response = site.request("PUT", "/orders/caf%C3%A9?tag=a&tag=b+c", b'{"n": 1}', {**JSON, "x-Order-ID": "7"})
    event = response.json["event"]
    assert (
        part_of(
            event,
            expected := {
                "resource": "/orders/{id}",
                "path": "/orders/caf%C3%A9",
                "httpMethod": "PUT",
                "pathParameters": {"id": "caf%C3%A9"},
                "queryStringParameters": {"tag": "b c"},
                "multiValueQueryStringParameters": {"tag": ["a", "b c"]},
                "stageVariables": {"colour": "red"},
                "body": '{"n": 1}',
                "isBase64Encoded": False,
            },
        )
        == expected
    )
    assert (event["headers"]["x-Order-ID"], event["multiValueHeaders"]["Content-Type"]) == ("7", ["application/json"])
    assert not any("yukue" in name for name in event["headers"])
    context = event["requestContext"]
    assert (context["apiId"], context["stage"], context["path"]) == (rest.id, "prod", "/prod/orders/caf%C3%A9")
    assert (context["requestId"], context["identity"]["sourceIp"]) == (
        response.headers["x-amzn-requestid"],
        "127.0.0.1",
    )


def test_what_a_request_lacks_is_null(site):
    event = site.event("GET", "/a/b")
    assert (event["body"], event["queryStringParameters"], event["pathParameters"]) == (None, None, {"proxy": "a/b"})


def test_the_most_specific_route_takes_a_request(rest):
    for key in ["ANY /{all+}", "GET /a/{rest+}", "GET /a/{id}/c", "ANY /a/b/c", "POST /a/b/c", "GET /"]:
        rest.mock(key, key)
    site = rest.deploy()
    for request, key in {
        "GET /a/b/c": "ANY /a/b/c",
        "POST /a/b/c/": "POST /a/b/c",
        "GET /%61//b/c": "ANY /a/b/c",
        "GET /a/x/c": "GET /a/{id}/c",
        "GET /a/x": "GET /a/{rest+}",
        "PUT /a/x": "ANY /{all+}",
        "GET /": "GET /",
    }.items():
        assert site.request(*request.split()).body.decode() == key, request
    unknown = [site.request("PUT", "/"), rest.site("other").request()]
    assert [(it.status, it.json["message"]) for it in unknown] == [
        (403, "Missing Authentication Token"),
        (403, "Forbidden"),
    ]


def test_a_stage_serves_its_deployment_until_it_gets_another(rest):
    rest.mock("GET /old")
    site, first = rest.deploy(), rest.api("get_stage", stageName="prod")["deploymentId"]
    rest.mock("GET /new")
    assert site.request(path="/new").status == 403
    assert rest.deploy().request(path="/new").status == 200
    rest.api("update_stage", stageName="prod", patchOperations=[patch("replace", "/deploymentId", first)])
    assert site.request(path="/new").status == 403


def test_a_stage_variable_names_the_function(rest, echo):
    uri = uri_of(let_api_invoke(echo, rest)).replace(echo.name, "${stageVariables.handler}")
    rest.route("GET /", {"type": "AWS_PROXY", "uri": uri})
    assert rest.deploy(variables={"handler": echo.name}).request().status == 200
    assert rest.deploy("other", variables={"handler": "none"}).request().status == 500


def test_a_result_becomes_the_response(site):
    headers = {"headers": {"X-A": "1", "X-B": 2}, "multiValueHeaders": {"X-A": ["1", "3"]}}
    response = site.answering({"statusCode": 201, "body": "tea", **headers}, "/a")
    assert (response.status, response.body, response.headers["x-b"]) == (201, b"tea", "2")
    assert response.headers.get_all("x-a") == ["1", "3"]


@pytest.mark.parametrize(
    ("result", "why"),
    [
        ("tea", "an object with a statusCode"),
        ({"statusCode": 200, "body": {"a": 1}}, "body must be a string"),
        ({"statusCode": 200, "cookies": []}, "cookies is not one of"),
        ({"body": "tea"}, "statusCode must be"),
    ],
)
def test_a_malformed_result_is_a_502_whose_trace_says_why(server, site, story_of, result, why):
    response = site.answering(result, "/a")
    assert (response.status, response.json) == (502, {"message": "Internal server error"})
    assert "x-yukue-hint" not in response.headers and why in story_of(server, response)


def test_the_trace_of_a_request_has_its_functions_error(cloud, rest, story_of):
    rest.to_function("GET /pay", let_api_invoke(cloud.function("raise ValueError('no card')"), rest))
    story = story_of(cloud.server, rest.deploy().request(path="/pay"))
    assert "ValueError: no card" in story and "GET /pay was answered with 502" in story and "up to its client" in story


def test_a_function_must_admit_the_api_for_that_route(server, rest, echo, story_of):
    let_api_invoke(echo, rest, "*/GET/a/*")
    rest.to_function("ANY /a/{id}", echo)
    site = rest.deploy()
    allowed, refused = site.request("GET", "/a/1"), site.request("POST", "/a/1")
    assert (allowed.status, refused.status) == (200, 500)
    assert "not authorized to perform: lambda:InvokeFunction" in story_of(server, refused)


def test_a_slow_function_is_a_504(cloud, rest):
    function = let_api_invoke(cloud.function("hold()"), rest)
    rest.route("GET /", {"type": "AWS_PROXY", "uri": uri_of(function), "timeoutInMillis": 50})
    response = rest.deploy().request()
    assert (response.status, response.json["message"]) == (504, "Endpoint request timed out")


def test_only_the_binary_types_are_encoded_and_decoded(rest, site):
    encoded = base64.b64encode(PNG).decode()
    picture = {"statusCode": 200, "isBase64Encoded": True, "body": encoded, "headers": {"Content-Type": "image/png"}}
    assert site.answering(picture, "/a").body == encoded.encode()
    assert site.event("POST", "/a", b"tea", {"Content-Type": "image/png"})["body"] == "tea"
    rest.api("update_rest_api", patchOperations=[patch("add", "/binaryMediaTypes/image~1*")])
    rest.deploy()
    assert site.answering(picture, "/a").body == PNG
    event = site.event("POST", "/a", PNG, {"Content-Type": "image/png"})
    assert (event["body"], event["isBase64Encoded"]) == (encoded, True)


def test_a_body_over_the_limits_is_refused(site, echo):
    assert [site.request("POST", "/a", b"x" * (mib << 20)).status for mib in (7, 11)] == [413, 413]
    assert not echo.calls()


def test_a_validator_refuses_what_the_method_does_not_take(rest):
    schema = {"type": "object", "required": ["sku"], "properties": {"count": {"type": "integer", "minimum": 1}}}
    rest.api("create_model", name="Order", contentType="application/json", schema=json.dumps(schema))
    validator = rest.api("create_request_validator", validateRequestBody=True, validateRequestParameters=True)
    required = {"method.request.querystring.shop": True, "method.request.header.X-Note": False}
    rest.mock(
        "POST /", requestValidatorId=validator["id"], requestModels={"$default": "Order"}, requestParameters=required
    )
    why = {"application/json": '{"why": "$context.error.validationErrorString"}'}
    rest.api("put_gateway_response", responseType="BAD_REQUEST_BODY", statusCode="422", responseTemplates=why)
    site = rest.deploy()
    assert site.request("POST", "/?shop=1", b'{"sku": 1}').status == 200
    assert site.request("POST", "/", b'{"sku": 1}').json["message"] == "Missing required request parameters: [shop]"
    response = site.request("POST", "/?shop=1", b'{"sku": 1, "count": 0}')
    assert (response.status, response.json) == (422, {"why": "the body has count, which is beyond its minimum"})


def test_a_default_gateway_response_adds_headers_to_every_refusal(rest):
    rest.mock("GET /")
    headers = {"gatewayresponse.header.Access-Control-Allow-Origin": "method.request.header.Origin"}
    rest.api("put_gateway_response", responseType="DEFAULT_4XX", responseParameters=headers)
    response = rest.deploy().request("PUT", headers={"Origin": "https://shop.test"})
    assert (response.status, response.headers["access-control-allow-origin"]) == (403, "https://shop.test")


def test_a_page_is_kept_apart_from_the_servers_origin(server, rest, site):
    page = {"statusCode": 302, "headers": {"Set-Cookie": "a=1", "Location": "/prod/next"}}
    response = site.answering(page, "/a", BROWSER)
    assert response.headers["content-security-policy"].startswith("sandbox") and "set-cookie" not in response.headers
    assert response.headers["location"] == f"/_execute-api/{rest.id}/prod/next"
    own_host = {"Host": f"{rest.id}.execute-api.localhost"}
    assert server.request("GET", "/prod/a", headers=own_host, service=None)[0] == 200
    assert server.request("GET", "/_console/", headers=own_host, service=None)[0] == 403


def test_requests_are_counted_and_logged(cloud, rest):
    group = cloud.unique("access")
    cloud.logs.create_log_group(logGroupName=group)
    rest.mock("GET /")
    site, line = (
        rest.deploy(),
        '{"agent": "$context.identity.userAgent", "status": $context.status, "n": "$context.no"}',
    )
    settings = [
        patch("replace", "/accessLogSettings/destinationArn", f"arn:aws:logs:us-east-1:{ACCOUNT}:log-group:{group}"),
        patch("replace", "/accessLogSettings/format", line),
        patch("replace", "/*/*/metrics/enabled", "true"),
    ]
    rest.api("update_stage", stageName="prod", patchOperations=settings)
    for method in ["GET", "PUT"]:
        site.request(method, headers={"User-Agent": 'a", "b'})
    lines = [json.loads(it["message"]) for it in cloud.logs.filter_log_events(logGroupName=group)["events"]]
    assert lines == [{"agent": 'a", "b', "status": status, "n": "-"} for status in (200, 403)]
    cloudwatch, of_stage = client(cloud.server), {"ApiName": rest.name, "Stage": "prod"}
    errors = metric("AWS/ApiGateway", "4XXError", **of_stage)
    eventually(lambda: (point := whole(cloudwatch, errors)) and (point["Sum"], point["SampleCount"]) == (1, 2), 40)
    assert whole(cloudwatch, metric("AWS/ApiGateway", "Count", **of_stage, Method="GET", Resource="/"))["Sum"] == 1


def test_under_dev_a_refusal_tells_its_cause(own_cloud):
    rest = RestApi(own_cloud("--dev"))
    rest.route("GET /", {"type": "AWS_PROXY", "uri": f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:gone"})
    assert "Function not found" in rest.deploy().request().headers["x-yukue-hint"]


@pytest.mark.parametrize("first", ["POST", "GET"])
def test_posts_on_one_connection_are_framed_alike_whichever_request_came_first(server, site, first):
    """The server reads a connection by itself until it meets anything but a plain POST, and then hands it to hyper."""
    path, connection = (
        site.url.removeprefix(server.url),
        http.client.HTTPConnection("127.0.0.1", server.port, timeout=30),
    )

    def exchange(body, method="POST", **headers):
        connection.request(method, f"{path}/orders/7", body, headers)
        response = connection.getresponse()
        return response, response.read()

    with contextlib.closing(connection):
        exchange("{}", first)
        for status, body in [(204, b""), (304, b""), (201, b"made")]:
            own = {"Content-Length": "99", "Date": "Thu, 01 Jan 2026 00:00:00 GMT"}
            response, read = exchange(json.dumps({"result": {"statusCode": status, "headers": own, "body": "made"}}))
            assert (response.status, read) == (status, body)
            assert [len(response.headers.get_all(name)) for name in ["date", "x-amzn-requestid"]] == [1, 1]
        for headers in [{"X-MiXed": "a"}, {"x-mixED": "b"}, {"X-Other": "c", "Authorization": "Bearer d"}]:
            assert headers.items() <= json.loads(exchange("{}", **headers)[1])["event"]["headers"].items()
