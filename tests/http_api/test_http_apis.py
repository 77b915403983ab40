"""An HTTP API takes requests to a function."""

import pytest
from http_api.apis import HttpApi, let_api_invoke
from http_api.helpers import ECHO, JSON, Site

from harness.functions import function_arn, part_of

PAGE = {"Origin": "https://shop.test"}


def test_quick_create_gives_a_working_address(cloud):
    function = cloud.function(ECHO)
    http = HttpApi(cloud, Target=function_arn(function.name))
    let_api_invoke(function, http, "*/$default")
    event = Site(cloud.server, http.made["ApiEndpoint"]).event("DELETE", "/any/thing?a=1")
    assert (event["routeKey"], event["rawPath"], event["queryStringParameters"]) == (
        "$default",
        "/any/thing",
        {"a": "1"},
    )


def test_an_event_in_format_2_has_its_route_and_its_stage(http, echo):
    http.to_function("GET /orders/{id}", let_api_invoke(echo, http, "*/*/orders/{id}"))
    event = http.stage("test", StageVariables={"colour": "red"}).event("GET", "/orders/caf%C3%A9")
    expected = {
        "version": "2.0",
        "routeKey": "GET /orders/{id}",
        "rawPath": "/test/orders/caf%C3%A9",
        "pathParameters": {"id": "café"},
        "stageVariables": {"colour": "red"},
    }
    assert part_of(event, expected) == expected
    assert (event["requestContext"]["stage"], event["requestContext"]["apiId"]) == ("test", http.id)


def test_an_event_in_format_1_has_its_version_and_headers_in_lower_case(http, echo):
    http.to_function("POST /a", let_api_invoke(echo, http), "1.0")
    event = http.stage().event("POST", "/a", b"{}", JSON)
    assert (event["version"], event["resource"], event["body"]) == ("1.0", "/a", "{}")
    assert event["headers"]["content-type"] == "application/json"


def test_a_whole_match_comes_before_a_greedy_one_and_that_before_the_default(http, echo):
    for key in ["$default", "ANY /a/{rest+}", "GET /{x}/b", "GET /a/c"]:
        http.to_function(key, echo)
    site = http.stage()
    let_api_invoke(echo, http)
    taken = [site.event(*request.split())["routeKey"] for request in ["GET /a/c", "GET /a/b", "PUT /a/b", "GET /a"]]
    assert taken == ["GET /a/c", "GET /{x}/b", "ANY /a/{rest+}", "$default"]


def test_its_own_answers_are_those_of_aws(cloud, http):
    http.to_function("GET /fails", let_api_invoke(cloud.function("raise ValueError"), http))
    assert http.site().request(path="/fails").status == 404
    site = http.stage()
    answers = [(it.status, it.json["message"]) for it in (site.request(path="/fails"), site.request(path="/none"))]
    assert answers == [(500, "Internal Server Error"), (404, "Not Found")]
    http.api("update_api", DisableExecuteApiEndpoint=True)
    assert site.request(path="/fails").status == 404


def test_a_stage_that_does_not_deploy_itself_serves_its_deployment(http, echo):
    site = http.stage(AutoDeploy=False)
    http.to_function("GET /", let_api_invoke(echo, http))
    assert site.request().status == 404
    http.api("create_deployment", StageName="$default")
    assert site.request().status == 200


def test_cors_is_answered_by_the_api(http, echo):
    http.api("update_api", CorsConfiguration={"AllowOrigins": [PAGE["Origin"]], "AllowMethods": ["POST"]})
    http.to_function("POST /", let_api_invoke(echo, http))
    site = http.stage()
    preflight = site.request("OPTIONS", headers={**PAGE, "Access-Control-Request-Method": "POST"})
    assert (preflight.status, preflight.headers["access-control-allow-methods"]) == (204, "POST")
    own = {"statusCode": 200, "headers": {"Access-Control-Allow-Origin": "*"}}
    assert site.answering(own, headers=PAGE).headers.get_all("access-control-allow-origin") == [PAGE["Origin"]]
    assert "access-control-allow-origin" not in site.answering(own, headers={"Origin": "https://other.test"}).headers
    http.api("delete_cors_configuration")
    assert site.answering(own, headers=PAGE).headers["access-control-allow-origin"] == "*"


def test_mappings_change_the_request_and_the_response(http, echo):
    request = {
        "overwrite:path": "/v2${request.path}",
        "overwrite:header.x-user": "$context.authorizer.user",
        "append:querystring.stage": "$context.stage",
        "remove:querystring.secret": "''",
    }
    response = {"200": {"overwrite:statuscode": "203", "append:header.x-route": "$context.routeKey"}}
    mappings = {"RequestParameters": request, "ResponseParameters": response}
    http.to_function("GET /a", let_api_invoke(echo, http), integration=mappings)
    answer = http.stage("test").request(path="/a?secret=1&b=2", headers={"x-user": "forged"})
    event = answer.json["event"]
    assert (event["rawPath"], event["rawQueryString"], event["headers"].get("x-user")) == (
        "/v2/a",
        "b=2&stage=test",
        None,
    )
    assert (answer.status, answer.headers["x-route"]) == (203, "GET /a")


@pytest.mark.parametrize("burst", [0, 2])
def test_a_route_is_throttled_after_its_burst(http, echo, burst):
    http.to_function("GET /", let_api_invoke(echo, http))
    site = http.stage(RouteSettings={"GET /": {"ThrottlingBurstLimit": burst, "ThrottlingRateLimit": 0.001}})
    assert [site.request().status for _ in range(3)] == [200] * burst + [429] * (3 - burst)
