"""However a guard is written in a template, it either holds or stops the deploy."""

import json

import pytest
from cloudformation.helpers import inline_function
from http_api.helpers import Site
from http_api.test_templates import ECHO, event, url
from stacks.helpers import Stack, ref, resource

MOCK = {"x-amazon-apigateway-integration": {"type": "mock", "responses": {"default": {"statusCode": "200"}}}}
SIGNED = {"type": "apiKey", "name": "Authorization", "in": "header", "x-amazon-apigateway-authtype": "awsSigv4"}
GUARD = {"security": [{"signed": []}]}
IAM = {"DefaultAuthorizer": "AWS_IAM"}


def document(paths, scheme=SIGNED, **more):
    schemes = {"signed": scheme, "other": SIGNED}
    return {"DefinitionBody": {"openapi": "3.0.1", "paths": paths, "components": {"securitySchemes": schemes}, **more}}


@pytest.fixture
def project(server, tmp_path, unique):
    return Stack(server, tmp_path / unique("s"))


def write(project, api, **of_event):
    resources = {"Front": resource("Serverless::Api", StageName="p", **api)}
    if of_event:
        events = {"A": event("Api", **{"Method": "get", "Path": "/a", "RestApiId": ref("Front"), **of_event})}
        resources["Echo"] = inline_function(ECHO, Events=events)
    return project.write(resources, Outputs={"Url": {"Value": url("Front", "p")}})


def status_of(project, file):
    summary = project.yukue.json("deploy", file)
    return Site(project.server, summary["outputs"]["Url"]).request(path="/a").status, summary["left_out"]


@pytest.mark.parametrize(
    ("api", "of_event"),
    [
        (document({"/a/": {"get": GUARD}}), {"Path": "/a/"}),
        (document({"/a": {"GET": GUARD}}), {"Path": "/a"}),
        (document({"/a": {"get": {**GUARD, **MOCK}}}, {"$ref": "#/components/securitySchemes/other"}), {}),
        ({**document({"/a": {"$ref": "#/x-path"}}, **{"x-path": {"get": MOCK}}), "Auth": IAM}, {}),
        (document({"/a": {"get": {"$ref": "#/x-get"}}}, **{"x-get": {**GUARD, **MOCK}}), {}),
        (document({"/a": {**GUARD, "get": MOCK}}), {}),
        (document({"/a": {"get": MOCK}}, **{"x-amazon-apigateway-auth": {"type": "AWS_IAM"}}), {}),
    ],
)
def test_a_guard_holds_wherever_the_document_has_it(project, api, of_event):
    assert status_of(project, write(project, api, **of_event)) == (403, [])
    project.destroy()


@pytest.mark.parametrize(
    ("api", "of_event", "why"),
    [
        (document({"/a": {"get": {**GUARD, **MOCK}}}, {"$ref": "auth.yaml#/signed"}), {}, "nothing at auth.yaml"),
        (document({"/a": {"get": {"$ref": "#/paths/~1a/get"}}}), {}, "a chain of over 16"),
        (document({"/a": {"get": {"security": ["signed"], **MOCK}}}), {}, "a list of maps"),
        (document({"/a": {"get": {**GUARD, **MOCK}}, "/a/": {"get": MOCK}}), {}, "is there twice"),
        (document({}, {**SIGNED, "x-amazon-apigateway-authtype": "cognito_user_pools"}), {}, "has no authorizer"),
        ({"Auth": {"DefaultAuthoriser": "AWS_IAM"}}, {"Path": "/a"}, "no property DefaultAuthoriser"),
        ({"Auth": "AWS_IAM"}, {"Path": "/a"}, "must be a map"),
        ({}, {"Auth": "AWS_IAM"}, "must be a map"),
        ({}, {"Authorizer": "AWS_IAM"}, "no property Authorizer"),
    ],
)
def test_a_guard_that_cannot_be_read_refuses_the_template(project, api, of_event, why):
    assert why in project.yukue.error_output("deploy", write(project, api, **of_event))


@pytest.mark.parametrize(
    ("api", "of_event", "status", "note"),
    [
        ({"Auth": {"ResourcePolicy": {"IpRangeAllowlist": ["10.0.0.0/8"]}}}, {"Path": "/a"}, 200, "guards nothing"),
        ({}, {"Auth": IAM}, 200, "guards nothing"),
        ({"EndpointConfiguration": {"Type": "PRIVATE"}}, {"Path": "/a"}, 500, "private on AWS"),
    ],
)
def test_a_guard_that_has_no_effect_here_is_noted(project, api, of_event, status, note):
    seen, [left_out] = status_of(project, write(project, api, **of_event))
    assert seen == status and note in left_out["text"]
    project.destroy()


def test_an_emptied_file_does_not_empty_its_api(project):
    project.save("api.json", json.dumps(document({"/a": {"get": MOCK}})["DefinitionBody"]))
    file = write(project, {"DefinitionUri": "api.json"})
    site = Site(project.server, project.yukue.json("deploy", file)["outputs"]["Url"])
    project.save("api.json", "")
    assert "is empty" in project.yukue.error_output("deploy", file)
    assert site.request(path="/a").status == 200
    project.destroy()
