"""Who may call a route. One that can't tell refuses."""

import base64
import json
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from access.helpers import Account, allow, deny
from http_api.apis import RestApi, let_api_invoke, patch, uri_of

from harness import KEY_ID, SECRET
from harness.functions import policy

INVOKE = "execute-api:Invoke"
# The token says what to answer.
BY_TOKEN = """
token = event.get('authorizationToken') or event['headers']['x-token']
if token in ('Unauthorized', 'crash'):
    raise Exception(token)
effect, _, resource = token.partition(' ')
arn = event.get('methodArn') or event['routeArn']
statement = {'Action': 'execute-api:Invoke', 'Effect': effect, 'Resource': resource or arn}
document = {'Version': '2012-10-17', 'Statement': [statement]}
return {'principalId': 'ann', 'policyDocument': document, 'context': {'level': 3}, 'usageIdentifierKey': 'k' * 20}
"""


def signed(site, key, path="/"):
    return site.request(path=path, key=(key.id, key.secret), service="execute-api")


def test_iam_needs_a_signature_and_the_permission_for_that_request(cloud, rest, echo):
    rest.to_function("GET /{name}", let_api_invoke(echo, rest), authorizationType="AWS_IAM")
    site = rest.deploy()
    user = Account(cloud).user(allow(INVOKE, f"{rest.arn}/prod/GET/*"), deny(INVOKE, f"{rest.arn}/*/*/admin"))
    assert signed(site, user, "/a").json["event"]["requestContext"]["identity"]["userArn"] == user.arn
    assert [signed(site, user, path).status for path in ["/admin", "/%61dmin", "/admin/"]] == [403] * 3
    assert site.request(path="/a").json == {"message": "Missing Authentication Token"}
    assert site.request(path="/a", key=(KEY_ID, SECRET), service="sqs").status == 403
    assert site.request(path="/a", key=(KEY_ID, "wrong"), service="execute-api").status == 403
    assert len(echo.calls()) == 1


def test_an_http_api_tells_the_function_who_has_signed(cloud, http, echo):
    http.to_function("GET /", let_api_invoke(echo, http), AuthorizationType="AWS_IAM")
    site, user = http.stage(), Account(cloud).user(allow(INVOKE))
    assert signed(site, user).json["event"]["requestContext"]["authorizer"]["iam"]["userArn"] == user.arn
    assert site.request().json == signed(site, Account(cloud).user()).json == {"message": "Forbidden"}


def test_with_the_callers_credentials_the_caller_must_be_allowed_the_function(cloud, rest, echo):
    integration = {"type": "AWS_PROXY", "uri": uri_of(echo), "credentials": "arn:aws:iam::*:user/*"}
    rest.route("GET /", integration, authorizationType="AWS_IAM")
    site, account = rest.deploy(), Account(cloud)
    users = [account.user(allow([INVOKE, "lambda:InvokeFunction"])), account.user(allow(INVOKE))]
    assert [signed(site, user).status for user in users] == [200, 500]


def guarded(rest, echo, authorizer, needs_key=False, **settings):
    usual = {"name": "guard", "type": "TOKEN", "identitySource": "method.request.header.Authorization"}
    made = rest.api("create_authorizer", **{**usual, "authorizerUri": uri_of(authorizer), **settings})
    let_api_invoke(authorizer, rest, f"authorizers/{made['id']}")
    method = {"authorizationType": "CUSTOM", "authorizerId": made["id"], "apiKeyRequired": needs_key}
    rest.to_function("GET /{name}", let_api_invoke(echo, rest), **method)
    return rest.deploy()


def test_only_a_policy_that_allows_opens_a_route(cloud, rest, echo):
    site = guarded(rest, echo, cloud.function(BY_TOKEN), identityValidationExpression="[^!]+")
    tokens = {"Deny": 403, "Allow arn:aws:execute-api:*:*:other/*": 403, "Unauthorized": 401, "Allow!": 401}
    tokens |= {"crash": 500, "Maybe": 500, "Allow": 200}
    assert {it: site.request(path="/a", headers={"Authorization": it}).status for it in tokens} == tokens
    assert site.request(path="/a").status == 401
    [call] = echo.calls()
    assert call["event"]["requestContext"]["authorizer"] == {"principalId": "ann", "level": "3"}


def test_a_kept_verdict_is_weighed_again_for_each_request(cloud, rest, echo):
    authorizer, token = cloud.function(BY_TOKEN), {"Authorization": "Allow"}
    site = guarded(rest, echo, authorizer)
    assert [site.request(path=path, headers=token).status for path in ["/a", "/a", "/b"]] == [200, 200, 403]
    [call] = authorizer.calls()
    assert call["event"] == {"type": "TOKEN", "authorizationToken": "Allow", "methodArn": f"{rest.arn}/prod/GET/a"}
    rest.api("flush_stage_authorizers_cache", stageName="prod")
    assert site.request(path="/b", headers=token).status == 200


def test_a_request_authorizer_gets_the_request_without_its_body(cloud, rest, echo):
    authorizer = cloud.function(BY_TOKEN)
    settings = {"type": "REQUEST", "identitySource": "method.request.header.x-token", "authorizerResultTtlInSeconds": 0}
    site = guarded(rest, echo, authorizer, **settings)
    assert [site.request("GET", path, b"tea", {"x-token": "Allow"}).status for path in ["/a", "/b"]] == [200, 200]
    event = authorizer.calls(2)[1]["event"]
    assert (event["type"], event["pathParameters"], event["queryStringParameters"]) == ("REQUEST", {"name": "b"}, {})
    assert "body" not in event


def test_an_authorizer_that_is_gone_or_not_permitted_refuses(cloud, rest, echo):
    authorizer = cloud.function(BY_TOKEN)
    site = guarded(rest, echo, authorizer)
    authorizer.api("delete_function")
    assert site.request(path="/a", headers={"Authorization": "Allow"}).status == 500
    assert not echo.calls()


def test_a_simple_answer_must_be_true(cloud, http, echo):
    answer = "return {'isAuthorized': json.loads(event['identitySource'][0]), 'context': {'shops': [1]}}"
    made = http.api(
        "create_authorizer",
        Name="guard",
        AuthorizerType="REQUEST",
        AuthorizerUri=uri_of(let_api_invoke(cloud.function(answer), http)),
        AuthorizerPayloadFormatVersion="2.0",
        EnableSimpleResponses=True,
        IdentitySource=["$request.querystring.says"],
    )
    http.to_function("GET /", let_api_invoke(echo, http), AuthorizationType="CUSTOM", AuthorizerId=made["AuthorizerId"])
    site = http.stage()
    assert [site.request(path=f"/?says={it}").status for it in ["", "false", "%22true%22", "1"]] == [401, 403, 500, 500]
    assert site.event(path="/?says=true")["requestContext"]["authorizer"] == {"lambda": {"shops": [1]}}


def encoded(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).decode().strip("=")


class Issuer(ThreadingHTTPServer):
    """Publishes a key as OpenID Connect does, and signs tokens with it."""

    def __init__(self, folder):
        self.files, self.requests = [folder / "own.pem", folder / "other.pem"], []
        for file in self.files:
            self.openssl("genrsa", "-out", file, "2048")
        modulus = self.openssl("rsa", "-in", self.files[0], "-noout", "-modulus").decode().strip().partition("=")[2]
        key, issuer = {"kty": "RSA", "kid": "one", "n": encoded(bytes.fromhex(modulus)), "e": "AQAB"}, self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                issuer.requests.append(self.path)
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"jwks_uri": f"{issuer.url}/keys", "keys": [key]}).encode())

            def log_message(self, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def openssl(self, *arguments, data=None):
        return subprocess.run(["openssl", *arguments], input=data, check=True, capture_output=True).stdout

    def token(self, header=None, signer=0, **claims):
        claims = {"iss": self.url, "aud": ["shop", "more"], "exp": int(time.time()) + 600, "scope": "read", **claims}
        claims = {name: value for name, value in claims.items() if value is not None}
        text = f"{encoded({'alg': 'RS256', 'kid': 'one', **(header or {})})}.{encoded(claims)}"
        signature = self.openssl("dgst", "-sha256", "-sign", self.files[signer], data=text.encode())
        return {"Authorization": f"Bearer {text}.{encoded(signature)}"}


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with Issuer(tmp_path_factory.mktemp("issuer")) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield running
        running.shutdown()


def for_tokens_of(url, http, echo):
    settings = {"JwtConfiguration": {"Issuer": url, "Audience": ["shop"]}, "Name": "jwt", "AuthorizerType": "JWT"}
    made = http.api("create_authorizer", IdentitySource=["$request.header.Authorization"], **settings)
    route = {"AuthorizationType": "JWT", "AuthorizerId": made["AuthorizerId"], "AuthorizationScopes": ["read", "all"]}
    http.to_function("GET /", let_api_invoke(echo, http), **route)
    return http.stage()


def test_a_token_is_checked_against_its_issuers_key(issuer, http, echo):
    site, asked = for_tokens_of(issuer.url, http, echo), len(issuer.requests)
    proven = site.event(headers=issuer.token(sub="ann"))["requestContext"]["authorizer"]["jwt"]
    assert (proven["claims"]["sub"], proven["claims"]["aud"], proven["scopes"]) == ("ann", "[shop more]", ["read"])
    assert site.request(headers=issuer.token(aud=None, client_id="shop")).status == 200
    wrong = [
        {},
        {"Authorization": "Bearer a.b.c"},
        issuer.token(signer=1),
        issuer.token({"alg": "none"}),
        issuer.token({"alg": "HS256"}),
        issuer.token({"kid": "two"}),
        issuer.token(exp=1),
        issuer.token(exp=None),
        issuer.token(nbf=time.time() + 600),
        issuer.token(aud="other"),
        issuer.token(iss="https://other.test"),
    ]
    assert [site.request(headers=it).status for it in wrong] == [401] * len(wrong)
    assert site.request(headers=issuer.token(scope="write")).status == 403
    assert len(echo.calls()) == 2
    assert issuer.requests[asked : asked + 2] == ["/.well-known/openid-configuration", "/keys"]


def test_no_token_passes_while_its_issuer_cannot_be_reached(issuer, http, echo):
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as closed:
        url = f"http://127.0.0.1:{closed.server_port}"
    assert for_tokens_of(url, http, echo).request(headers=issuer.token(iss=url)).status == 401


def key_in_plan(rest, key=None, **limits):
    key = rest.client.create_api_key(**{"name": rest.name, "enabled": True, **(key or {})})
    plan = rest.client.create_usage_plan(name=rest.name, apiStages=[{"apiId": rest.id, "stage": "prod"}], **limits)
    rest.client.create_usage_plan_key(usagePlanId=plan["id"], keyId=key["id"], keyType="API_KEY")
    return key


def test_an_api_key_must_be_enabled_and_in_a_plan_with_the_stage(rest):
    rest.mock("GET /", "$context.identity.apiKeyId", apiKeyRequired=True)
    site, other, key = rest.deploy(), rest.deploy("other"), key_in_plan(rest)
    own, loose = ({"x-api-key": it["value"]} for it in (key, rest.client.create_api_key(enabled=True)))
    assert site.request(headers=own).body.decode() == key["id"]
    assert [it.status for it in (site.request(), site.request(headers=loose), other.request(headers=own))] == [403] * 3
    assert "value" not in rest.client.get_api_key(apiKey=key["id"])
    rest.client.update_api_key(apiKey=key["id"], patchOperations=[patch("replace", "/enabled", "false")])
    assert site.request(headers=own).status == 403


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"quota": {"limit": 2, "period": "MONTH"}}, "Limit Exceeded"),
        ({"throttle": {"burstLimit": 2, "rateLimit": 0.001}}, "Too Many Requests"),
    ],
)
def test_a_plan_limits_each_key(rest, limits, message):
    rest.mock("GET /", apiKeyRequired=True)
    site, key = rest.deploy(), {"x-api-key": key_in_plan(rest, **limits)["value"]}
    answers = [site.request(headers=key) for _ in range(3)]
    assert ([it.status for it in answers], answers[2].json["message"]) == ([200, 200, 429], message)


def test_an_authorizer_can_name_the_key(own_cloud):
    cloud = own_cloud()
    rest = RestApi(cloud, apiKeySource="AUTHORIZER")
    site = guarded(rest, cloud.function("return {'statusCode': 200}"), cloud.function(BY_TOKEN), needs_key=True)
    assert site.request(path="/a", headers={"Authorization": "Allow"}).status == 403
    key_in_plan(rest, {"value": "k" * 20})
    assert site.request(path="/a", headers={"Authorization": "Allow"}).status == 200


def test_the_apis_policy_must_allow_an_open_route_and_can_deny_any(cloud, rest, echo):
    rest.mock("GET /open/a")
    rest.mock("GET /open/b")
    rest.mock("GET /open/c")
    from_here = {"Principal": "*", "Condition": {"IpAddress": {"aws:SourceIp": "127.0.0.0/8"}}}
    document = policy(
        allow(INVOKE, "execute-api:/*/GET/open/a", **from_here), deny(INVOKE, "execute-api:/*/*/*c", **from_here)
    )
    rest.api("update_rest_api", patchOperations=[patch("replace", "/policy", document)])
    site = guarded(rest, echo, cloud.function(BY_TOKEN))
    paths = ["/open/a", "/open/b", "/open/c", "/b", "/c"]
    assert [site.request(path=it, headers={"Authorization": "Allow *"}).status for it in paths] == [
        200,
        403,
        403,
        200,
        403,
    ]
