"""REST and HTTP APIs, made by the management calls."""

import json

from access.helpers import Account, allow
from http_api.helpers import Site

from harness import REGION
from harness.functions import ACCOUNT, function_arn, trusting

GATEWAY = "apigateway.amazonaws.com"
FORM = {"integration.request.header.Content-Type": "'application/x-www-form-urlencoded'"}
SEND_BODY = "Action=SendMessage&MessageBody=$util.urlEncode($input.body)"
# It answers with what its request's JSON says, and else with its event.
ECHO_V1 = """
if 'result' in (event.get('body') or ''):
    return json.loads(event['body'])['result']
return {'statusCode': 200, 'body': json.dumps({'event': event})}
"""


def uri_of(function):
    return f"arn:aws:apigateway:{REGION}:lambda:path/2015-03-31/functions/{function_arn(function.name)}/invocations"


def queue_uri(queue):
    return f"arn:aws:apigateway:{REGION}:sqs:path/{ACCOUNT}/{queue.name}"


def role_that_may(cloud, *actions):
    return Account(cloud).role(allow(list(actions)), trust=trusting(Service=GATEWAY)).arn


def let_api_invoke(function, api, source="*"):
    permission = {"Action": "lambda:InvokeFunction", "Principal": GATEWAY, "SourceArn": f"{api.arn}/{source}"}
    function.api("add_permission", StatementId=function.cloud.unique(), **permission)
    return function


def patch(op, path, value=None):
    return {"op": op, "path": path, **({} if value is None else {"value": value})}


class Api:
    @property
    def arn(self):
        return f"arn:aws:execute-api:{REGION}:{ACCOUNT}:{self.id}"

    def site(self, stage=""):
        return Site(self.cloud.server, f"{self.cloud.server.url}/_execute-api/{self.id}/{stage}")


class RestApi(Api):
    def __init__(self, cloud, document=None, **settings):
        self.cloud, self.client, self.name = cloud, cloud.server.client("apigateway"), cloud.unique("api")
        if document:
            made = self.client.import_rest_api(body=document if isinstance(document, bytes) else json.dumps(document))
        else:
            made = self.client.create_rest_api(name=self.name, **settings)
        self.id = made["id"]

    def api(self, operation, **parameters):
        return getattr(self.client, operation)(restApiId=self.id, **parameters)

    def resources(self):
        return {it["path"]: it["id"] for it in self.api("get_resources", limit=500)["items"]}

    def resource(self, path):
        if path not in (known := self.resources()):
            above, _, part = path.rpartition("/")
            return self.api("create_resource", parentId=self.resource(above or "/"), pathPart=part)["id"]
        return known[path]

    def route(self, key, integration, responses=(), **method):
        """Adds a method, and returns the parameters that name it."""
        verb, path = key.split()
        where = {"resourceId": self.resource(path), "httpMethod": verb}
        self.api("put_method", **where, **{"authorizationType": "NONE", **method})
        self.api("put_integration", **where, **integration)
        for response in responses:
            self.api("put_integration_response", **where, **response)
        return where

    def to_function(self, key, function, **method):
        integration = {"type": "AWS_PROXY", "integrationHttpMethod": "POST", "uri": uri_of(function)}
        return self.route(key, integration, **method)

    def to_service(self, key, uri, role, template=None, responses=({"statusCode": "200"},), **integration):
        templates = {"requestTemplates": {"application/json": template}} if template else {}
        usual = {"type": "AWS", "integrationHttpMethod": "POST", "uri": uri, "requestParameters": FORM, **templates}
        return self.route(key, {**usual, **({"credentials": role} if role else {}), **integration}, responses)

    def mock(self, key, body="ok", **method):
        response = {"statusCode": "200", "responseTemplates": {"application/json": body}}
        return self.route(key, {"type": "MOCK"}, [response], **method)

    def deploy(self, stage="prod", **settings):
        self.api("create_deployment", stageName=stage, **settings)
        return self.site(stage)


class HttpApi(Api):
    def __init__(self, cloud, **settings):
        self.cloud, self.client, self.name = cloud, cloud.server.client("apigatewayv2"), cloud.unique("api")
        self.made = self.client.create_api(Name=self.name, ProtocolType="HTTP", **settings)
        self.id = self.made["ApiId"]

    def api(self, operation, **parameters):
        return getattr(self.client, operation)(ApiId=self.id, **parameters)

    def route(self, key, integration, **route):
        made = self.api("create_integration", **{"IntegrationType": "AWS_PROXY", **integration})
        return self.api("create_route", RouteKey=key, Target=f"integrations/{made['IntegrationId']}", **route)

    def to_function(self, key, function, version="2.0", integration=None, **route):
        usual = {"IntegrationUri": function_arn(function.name), "PayloadFormatVersion": version}
        return self.route(key, {**usual, **(integration or {})}, **route)

    def to_action(self, key, subtype, role, **parameters):
        usual = {"IntegrationSubtype": subtype, "CredentialsArn": role, "PayloadFormatVersion": "1.0"}
        return self.route(key, {**usual, "RequestParameters": parameters})

    def stage(self, name="$default", **settings):
        self.api("create_stage", StageName=name, **{"AutoDeploy": True, **settings})
        return self.site("" if name == "$default" else name)
