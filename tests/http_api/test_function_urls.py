"""A function answers HTTP requests at its URL."""

import base64

import pytest
from access.helpers import Account, allow, denied
from cloudformation.helpers import Stack, inline_function, template
from commands.helpers import Yukue
from http_api.helpers import BROWSER, ECHO, JSON, Response, Site, open_to_anyone, public_url, url_of
from monitor.helpers import client, of_function, whole
from stacks.helpers import ref, resource

from harness import KEY_ID, SECRET, eventually
from harness.functions import ACCOUNT, Cloud, conflict, invalid, not_found, out_of_bounds

PAGE = {"Origin": "https://shop.test"}
CORS = {"AllowOrigins": ["https://shop.test"], "AllowMethods": ["PUT"], "AllowHeaders": ["x-order"], "MaxAge": 60}


@pytest.fixture
def site(cloud):
    return public_url(cloud.function(ECHO))


def test_a_request_becomes_an_event_in_format_2(site):
    headers = {**JSON, "Cookie": "a=1; b=2", "X-Order": "7", "User-Agent": "shop", "X-Forwarded-For": "192.0.2.1"}
    response = site.request("PUT", "/orders/caf%C3%A9?tag=a&tag=b+c&empty", b'{"n": 1}', headers)
    event = response.json["event"]
    context = event.pop("requestContext")
    assert {name: event["headers"].get(name) for name in ("x-order", "cookie", "x-forwarded-for")} == {
        "x-order": "7",
        "cookie": None,
        "x-forwarded-for": "127.0.0.1",
    }
    assert {**event, "headers": None} == {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": "/orders/caf%C3%A9",
        "rawQueryString": "tag=a&tag=b+c&empty",
        "queryStringParameters": {"tag": "a,b c", "empty": ""},
        "cookies": ["a=1", "b=2"],
        "headers": None,
        "body": '{"n": 1}',
        "isBase64Encoded": False,
    }
    assert context["http"] == {
        "method": "PUT",
        "path": "/orders/café",
        "protocol": "HTTP/1.1",
        "sourceIp": "127.0.0.1",
        "userAgent": "shop",
    }
    assert (context["accountId"], context["requestId"]) == ("anonymous", response.headers["x-amzn-requestid"])


@pytest.mark.parametrize(
    ("body", "kind"),
    [(b"\xff\x00", "text/plain"), (b"a=1", "application/x-www-form-urlencoded"), (b"tea" * 400_000, "image/png")],
    ids=["not UTF-8", "a form", "large"],
)
def test_a_binary_body_arrives_in_base64(site, body, kind):
    event = site.event("POST", "/", body, {"Content-Type": kind})
    assert event["isBase64Encoded"] and base64.b64decode(event["body"]) == body


@pytest.mark.parametrize("size", [5 << 20, 7 << 20])
def test_a_body_that_makes_too_large_an_event_is_refused(site, size):
    response = site.request("POST", "/", bytes(size))
    assert response.status == 413 and "6291456" in response.json["Message"]


@pytest.mark.parametrize(
    ("result", "status", "body"),
    [
        ({"statusCode": 201, "body": "made"}, 201, b"made"),
        ({"statusCode": "404"}, 404, b""),
        ({"statusCode": 200, "body": "/wA=", "isBase64Encoded": True}, 200, b"\xff\x00"),
        ({"statusCode": 200, "body": "long", "headers": {"Content-Length": "1"}}, 200, b"long"),
        ({"statusCode": 200, "body": "/wA=\n", "isBase64Encoded": True}, 200, b"\xff\x00"),
        ({"statusCode": 200, "headers": {"Content-Disposition": "attachment; filename=résumé.pdf"}}, 200, b""),
        ({"total": 3}, 200, b'{"total": 3}'),
        ("hello", 200, b"hello"),
        ({"statusCode": 101}, 502, b"Internal Server Error"),
        ({"statusCode": 200, "body": "?", "isBase64Encoded": True}, 502, b"Internal Server Error"),
        ({"statusCode": 200, "headers": {"A": "b\r\nC: d"}}, 502, b"Internal Server Error"),
    ],
    ids=str,
)
def test_a_result_becomes_the_response(site, result, status, body):
    response = site.answering(result)
    assert (response.status, response.body) == (status, body)


def test_headers_and_cookies_are_sent(site):
    headers = site.answering({"statusCode": 200, "headers": {"X-Count": 2}, "cookies": ["a=1", "b=2"]}).headers
    assert (headers["x-count"], headers.get_all("set-cookie")) == ("2", ["a=1", "b=2"])


def test_a_failure_is_a_502_that_tells_nothing_and_a_throttle_is_a_429(cloud):
    function = cloud.function("raise KeyError('private')")
    site = public_url(function)
    assert site.request().body == b"Internal Server Error" and len(function.calls(1)) == 1
    function.reserve(0)
    assert site.request().status == 429
    cloudwatch = client(cloud.server)
    for name, count in {"UrlRequestCount": 2, "Url4xxCount": 1, "Url5xxCount": 1}.items():
        eventually(
            lambda name=name, count=count: (whole(cloudwatch, of_function(function, name)) or {}).get("Sum") == count,
            30,
        )


def test_a_public_url_needs_both_permissions_and_they_open_nothing_else(cloud):
    function = cloud.function(ECHO)
    site = url_of(function)
    assert site.request().status == 403
    open_to_anyone(function)
    assert site.request().status == 200
    with denied("lambda:InvokeFunction"):
        Account(cloud).user().client("lambda").invoke(FunctionName=function.name)
    function.api("update_function_url_config", AuthType="AWS_IAM")
    assert site.request().status == 403
    function.api("update_function_url_config", AuthType="NONE")
    function.api("remove_permission", StatementId="call")
    assert site.request().status == 403


def test_a_grant_to_the_account_does_not_admit_a_caller_without_a_key(cloud):
    function = cloud.function(ECHO)
    function.api("add_permission", StatementId="own", Action="lambda:*", Principal=ACCOUNT)
    assert url_of(function).request().status == 403


def test_a_url_with_iam_needs_a_right_signature_and_a_permission(cloud):
    function = cloud.function(ECHO)
    site, user = url_of(function, "AWS_IAM"), Account(cloud).user()
    key = (user.id, user.secret)
    refused = [site.request(), site.request(key=key), site.request(key=(KEY_ID, "wrong"))]
    refused.append(site.request(key=(KEY_ID, SECRET), service="sqs"))
    refused.append(site.request(key=(KEY_ID, SECRET), region="ap-south-1"))
    assert [it.status for it in refused] == [403] * 5 and function.calls() == []
    user.hold_to(allow(["lambda:InvokeFunctionUrl", "lambda:InvokeFunction"], function.arn))
    identity = site.event("POST", "/a%20b?c=d", b"tea", key=key)["requestContext"]["authorizer"]["iam"]
    assert (identity["accessKey"], identity["userArn"]) == (user.id, user.arn)


def test_under_dev_a_public_url_needs_no_policy_but_iam_still_needs_a_signature(dev, tmp_path, unique):
    cloud = Cloud(dev, tmp_path, unique)
    assert url_of(cloud.function(ECHO)).event(headers=PAGE)["headers"]["x-forwarded-proto"] == "http"
    guarded = url_of(cloud.function(ECHO), "AWS_IAM")
    assert (guarded.request().status, guarded.request(key=("any", "thing")).status) == (403, 200)


def test_a_request_is_traced_by_its_id_to_the_message_that_it_led_to(dev, tmp_path, unique):
    cloud = Cloud(dev, tmp_path, unique)
    queue = cloud.queue()
    sending = f"return boto3.client('sqs').send_message(QueueUrl={queue.url!r}, MessageBody='x')['MessageId']"
    response = url_of(cloud.function(sending, "import boto3")).request()
    request_id = response.headers["x-amzn-requestid"]
    eventually(lambda: response.body.decode() in Yukue(dev, None).run("trace", request_id).stdout)


def test_cors_is_answered_without_the_function(cloud):
    function = cloud.function(ECHO)
    site = public_url(function, Cors=CORS)

    def allowed(origin=PAGE, method="PUT", names="X-Order"):
        asking = {**origin, "Access-Control-Request-Method": method, "Access-Control-Request-Headers": names}
        headers = site.request("OPTIONS", headers=asking).headers
        return [headers[f"access-control-{name}"] for name in ("allow-origin", "allow-methods", "max-age")]

    assert allowed() == ["https://shop.test", "PUT", "60"]
    assert allowed({"Origin": "https://other.test"}) == allowed(method="POST") == allowed(names="x") == [None] * 3
    assert function.calls() == []
    headers = site.answering({"statusCode": 200, "headers": {"Vary": "Cookie"}}, headers=PAGE).headers
    assert headers["access-control-allow-origin"] == "https://shop.test"
    assert headers.get_all("vary") == ["Cookie", "Origin"]


def test_a_url_is_managed_by_the_api_and_goes_with_its_alias(cloud):
    function = cloud.function(ECHO)
    version = function.api("publish_version")["Version"]
    function.api("create_alias", Name="live", FunctionVersion=version)
    own, live = url_of(function, Cors=CORS), url_of(function, Qualifier="live")
    open_to_anyone(function, Qualifier="live")
    assert (own.request().status, live.request().status) == (403, 200)
    assert function.api("update_function_url_config", AuthType="AWS_IAM")["Cors"] == CORS
    assert "Cors" not in function.api("update_function_url_config", Cors={})
    listed = function.api("list_function_url_configs")["FunctionUrlConfigs"]
    assert [it["FunctionArn"] for it in listed] == [function.arn, f"{function.arn}:live"]
    with conflict():
        url_of(function)
    with out_of_bounds():
        url_of(function, Qualifier=version)
    with invalid():
        function.api("update_function_url_config", InvokeMode="RESPONSE_STREAM")
    function.api("delete_alias", Name="live")
    function.api("delete_function_url_config")
    assert "No function has this URL" in live.request().json["Message"]
    with not_found():
        function.api("get_function_url_config")


def test_a_url_outlasts_a_crash(start_server, tmp_path, unique):
    server = start_server()
    site = public_url(Cloud(server, tmp_path, unique).function(ECHO))
    server.crash_and_restart()
    assert site.event()["rawPath"] == "/"


def test_a_stack_shows_a_url_that_works_and_keeps_it(server, unique):
    stack = Stack(server, unique("s"))

    def deploy(**settings):
        resources = {
            "Web": inline_function(AutoPublishAlias="live", FunctionUrlConfig={"AuthType": "NONE", **settings}),
            "Plain": inline_function(),
            "Maybe": inline_function(FunctionUrlConfig={"Fn::If": ["No", {"AuthType": "NONE"}, ref("AWS::NoValue")]}),
            "Signed": resource("Lambda::Url", TargetFunctionArn={"Ref": "Plain"}, AuthType="AWS_IAM"),
        }
        outputs = {name: {"Fn::GetAtt": [name, "FunctionUrl"]} for name in ("WebUrl", "Signed")}
        assert stack.deploy(template(resources, outputs, Conditions={"No": {"Fn::Equals": [1, 2]}})).endswith(
            "E_COMPLETE"
        ), stack.reasons()
        return stack.outputs()

    first = deploy(Cors=CORS)
    web, signed = Site(server, first["WebUrl"]), Site(server, first["Signed"])
    assert web.request(headers=PAGE).headers["access-control-allow-origin"] == "https://shop.test"
    assert (signed.request().status, signed.request(key=(KEY_ID, SECRET)).status) == (403, 200)
    assert deploy() == first and "access-control-allow-origin" not in web.request(headers=PAGE).headers
    stack.delete()
    assert web.request().status == 403


def test_at_the_servers_origin_a_browser_gets_a_sandbox_and_shares_no_credentials(site):
    credentials = {**BROWSER, "Cookie": "yukue-1=session", "Authorization": "Basic cm9vdDpzZWNyZXQ="}
    event = site.event(headers=credentials)
    assert "cookies" not in event and "authorization" not in event["headers"]
    result = {"statusCode": 200, "cookies": ["yukue-1=planted"], "headers": {"Clear-Site-Data": '"*"'}}
    headers = site.answering(result, headers=BROWSER).headers
    assert (headers["set-cookie"], headers["clear-site-data"]) == (None, None)
    assert headers["content-security-policy"].startswith("sandbox ")


@pytest.mark.parametrize("path", ["/_console/", "/health", "/metrics", "/?Action=ListQueues", "/_yukue/queues"])
def test_at_its_own_host_every_path_is_the_functions(dev, tmp_path, unique, path):
    site = url_of(Cloud(dev, tmp_path, unique).function(ECHO))
    host = f"{site.url.rpartition('/')[2]}.lambda-url.localhost:{dev.port}"
    response = Response(*dev.request("GET", path, headers={**BROWSER, "Host": host, "Cookie": "a=1"}))
    assert (response.json["event"]["rawPath"], response.json["event"]["cookies"]) == (path.split("?")[0], ["a=1"])
    assert "content-security-policy" not in response.headers


@pytest.mark.parametrize(("location", "is_within"), [("/login?a=b", True), ("//shop.test/", False), ("next", False)])
def test_a_redirect_to_a_path_stays_within_the_url(site, location, is_within):
    sent = site.answering({"statusCode": 302, "headers": {"Location": location}}).headers["location"]
    assert sent == (site.url.removeprefix(site.server.url) if is_within else "") + location


def test_a_head_response_keeps_the_length_that_the_function_gives(cloud):
    site = public_url(cloud.function("return {'statusCode': 200, 'headers': {'Content-Length': 1234}}"))
    assert [site.request(method).headers["content-length"] for method in ("HEAD", "GET")] == ["1234", "0"]
