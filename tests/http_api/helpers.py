"""Requests to a function URL or an API, as any HTTP client makes them."""

import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import REGION

JSON = {"Content-Type": "application/json"}
BROWSER = {"User-Agent": "Mozilla/5.0"}
# It answers with what its request's JSON says, and else with its event.
ECHO = "return json.loads(event['body'])['result'] if 'result' in (event.get('body') or '') else {'event': event}"


@dataclass
class Response:
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Site:
    def __init__(self, server, url):
        self.server, self.url = server, url.rstrip("/")
        assert self.url.startswith(server.url)

    def request(self, method="GET", path="/", body=b"", headers=None, key=None, service="lambda", region=REGION):
        if key:
            request = AWSRequest(method, self.url + path, data=body, headers=headers)
            SigV4Auth(Credentials(*key), service, region).add_auth(request)
            headers = dict(request.headers)
        return Response(*self.server.request(method, urlsplit(self.url).path + path, body, headers, service=None))

    def event(self, *arguments, **named):
        response = self.request(*arguments, **named)
        assert response.status == 200, response.body
        return response.json["event"]

    def answering(self, result, path="/", headers=None):
        return self.request("POST", path, json.dumps({"result": result}).encode(), {**JSON, **(headers or {})})


def open_to_anyone(function, **qualifier):
    anyone = {"Principal": "*", **qualifier}
    function.api(
        "add_permission", StatementId="url", Action="lambda:InvokeFunctionUrl", FunctionUrlAuthType="NONE", **anyone
    )
    function.api(
        "add_permission", StatementId="call", Action="lambda:InvokeFunction", InvokedViaFunctionUrl=True, **anyone
    )


def url_of(function, auth="NONE", **settings):
    made = function.api("create_function_url_config", AuthType=auth, **settings)
    return Site(function.cloud.server, made["FunctionUrl"])


def public_url(function, **settings):
    open_to_anyone(function)
    return url_of(function, **settings)
