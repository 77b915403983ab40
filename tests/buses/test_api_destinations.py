"""Connections, and the requests that an API destination's endpoint gets."""

import base64
import json
import time

import pytest
from buses.helpers import Bus, role_for_rules
from delivery.helpers import about
from events.helpers import not_valid

SECRET = "hunter2"
API_KEY = {"AuthorizationType": "API_KEY"}
API_KEY["AuthParameters"] = {"ApiKeyAuthParameters": {"ApiKeyName": "x-key", "ApiKeyValue": SECRET}}
BASIC = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


def target(bus, url, connection=API_KEY, **settings):
    """Makes a connection and a destination, both named as the bus is."""
    arn = bus.client.create_connection(Name=bus.name, **connection)["ConnectionArn"]
    settings = {"HttpMethod": "POST", "InvocationEndpoint": url, **settings}
    arn = bus.client.create_api_destination(Name=bus.name, ConnectionArn=arn, **settings)["ApiDestinationArn"]
    return {"Arn": arn, "RoleArn": role_for_rules(bus.cloud, "events:InvokeApiDestination", arn)}


def test_a_request_has_the_parameters_of_its_target_and_of_its_connection(bus, endpoint):
    shared = {
        "HeaderParameters": [{"Key": "x-team", "Value": "shop", "IsValueSecret": False}],
        "QueryStringParameters": [{"Key": "sig", "Value": SECRET, "IsValueSecret": True}],
        "BodyParameters": [{"Key": "via", "Value": "bus"}],
    }
    connection = {**API_KEY, "AuthParameters": {**API_KEY["AuthParameters"], "InvocationHttpParameters": shared}}
    own = {
        "PathParameterValues": ["$.detail.id"],
        "HeaderParameters": {"x-team": "other", "x-kind": "$.detail-type", "Host": "elsewhere"},
        "QueryStringParameters": {"n": "1"},
    }
    to = target(bus, f"{endpoint.url}/orders/*?v=2", connection, HttpMethod="PUT")
    bus.rule({**to, "HttpParameters": own, "InputPath": "$.detail"})
    bus.put(Detail='{"id": "a/b?", "total": 10.50}')
    [request] = endpoint.requests(1)
    assert (request.method, request.path) == ("PUT", f"/orders/a%2Fb%3F?v=2&n=1&sig={SECRET}")
    assert [request.headers[name] for name in ("x-key", "x-team", "x-kind")] == [SECRET, "shop", "order"]
    assert f"http://{request.headers['Host']}" == endpoint.url
    assert request.body == '{"id":"a/b?","total":10.50,"via":"bus"}'

    unmasking = {**shared, "QueryStringParameters": [{"Key": "sig", "IsValueSecret": False}]}
    bus.client.update_connection(Name=bus.name, AuthParameters={"InvocationHttpParameters": unmasking})
    described = bus.client.describe_connection(Name=bus.name)
    assert described["AuthParameters"]["InvocationHttpParameters"]["HeaderParameters"] == shared["HeaderParameters"]
    assert SECRET not in f"{described} {bus.client.list_connections()} {bus.cloud.server.output}"


def test_an_update_of_the_connection_counts_for_the_next_request(bus, endpoint):
    bus.rule(target(bus, endpoint.url))
    basic = {"BasicAuthParameters": {"Username": "me", "Password": SECRET}}
    with not_valid("all of those for API_KEY"):
        bus.client.update_connection(Name=bus.name, AuthParameters=basic)
    bus.client.update_connection(Name=bus.name, AuthorizationType="BASIC", AuthParameters=basic)
    bus.put()
    [request] = endpoint.requests(1)
    assert (request.headers["authorization"], request.headers["x-key"]) == (BASIC, None)
    bus.client.deauthorize_connection(Name=bus.name)
    assert bus.client.describe_api_destination(Name=bus.name)["ApiDestinationState"] == "INACTIVE"


def test_an_oauth_token_is_kept_until_the_endpoint_refuses_it(bus, endpoint):
    client = {"ClientID": "me", "ClientSecret": SECRET}
    oauth = {"ClientParameters": client, "AuthorizationEndpoint": f"{endpoint.url}/token", "HttpMethod": "POST"}
    connection = {"AuthorizationType": "OAUTH_CLIENT_CREDENTIALS", "AuthParameters": {"OAuthParameters": oauth}}
    bus.rule(target(bus, endpoint.url, connection))
    endpoint.answers = [200, 401]
    bus.put()
    endpoint.requests(1)
    bus.put()
    assert [it.headers["authorization"] for it in endpoint.requests(3)] == ["Bearer t1", "Bearer t1", "Bearer t2"]
    asked = endpoint.token_requests[0]
    assert (asked.headers["authorization"], asked.body) == (BASIC, "grant_type=client_credentials")


@pytest.mark.parametrize(("status", "attempts"), [(503, 2), (404, 1)])
def test_only_a_passing_failure_is_retried_before_the_dead_letter_queue(bus, endpoint, status, attempts):
    dead, config = bus.dead_letters()
    bus.rule({**target(bus, endpoint.url), **config, "RetryPolicy": {"MaximumRetryAttempts": 1}})
    endpoint.status = status
    event_id = bus.put()
    [letter] = dead.take(1)
    assert (json.loads(letter["Body"])["id"], len(endpoint.seen)) == (event_id, attempts)
    told = {name: value["StringValue"] for name, value in letter["MessageAttributes"].items()}
    assert str(status) in told["ERROR_MESSAGE"]
    assert (told["ERROR_CODE"], told["RETRY_ATTEMPTS"]) == ("ERROR_FROM_TARGET", str(attempts - 1))
    assert told.get("EXHAUSTED_RETRY_CONDITION") == ("MaximumRetryAttempts" if status == 503 else None)


def test_a_request_that_lacks_a_path_parameter_is_not_made(bus, endpoint):
    (dead, config), to = bus.dead_letters(), target(bus, f"{endpoint.url}/users/*/x")
    bus.rule({**to, **config, "HttpParameters": {"PathParameterValues": ["$.detail.id"]}})
    bus.rule({**to, **config}, pattern={"source": ["other"]})
    entries = [bus.entry(), bus.entry({"id": None}), bus.entry({"id": ""}), bus.entry(Source="other")]
    bus.client.put_events(Entries=entries)
    errors = [letter["MessageAttributes"]["ERROR_MESSAGE"]["StringValue"] for letter in dead.take(4)]
    assert all("path parameter is missing" in error for error in errors) and not endpoint.seen


def test_requests_keep_to_the_rate(bus, endpoint):
    bus.rule(target(bus, endpoint.url, InvocationRateLimitPerSecond=10))
    began = time.monotonic()
    bus.client.put_events(Entries=[bus.entry()] * 6)
    assert endpoint.requests(6)[-1].at - began > 0.45


def test_a_waiting_request_outlasts_a_crash_and_can_be_redriven(app, endpoint):
    bus = Bus.create(app.cloud)
    bus.rule({**target(bus, f"{endpoint.url}/*"), "HttpParameters": {"PathParameterValues": ["here"]}})
    endpoint.status = 503
    event_id = bus.put()
    endpoint.requests(1)
    app.ends_as(event_id, "waiting")
    app.server.crash_and_restart()
    endpoint.status = 400
    assert "400" in about(app.kept(1)[0])["error"]
    app.ends_as(event_id, "undelivered")
    endpoint.status, before = 200, len(endpoint.seen)
    app.redrive()
    last = endpoint.requests(before + 1)[-1]
    assert (last.path, json.loads(last.body)["id"]) == ("/here", event_id)


def test_what_waits_for_a_destination_that_is_deleted_is_passed_on(app, endpoint):
    bus = Bus.create(app.cloud)
    (dead, config), to = bus.dead_letters(), target(bus, endpoint.url, InvocationRateLimitPerSecond=1)
    bus.rule({**to, **config})
    bus.rule(to, pattern={"source": ["other"]})
    endpoint.status = 503
    tried, untried, kept = bus.put(), bus.put(), bus.put(Source="other")
    endpoint.requests(1)
    bus.client.delete_api_destination(Name=bus.name)
    assert dead.counts() == (2, 0)
    assert "has been deleted" in about(app.kept(1)[0])["error"]
    for event_id, status in [(tried, "dead_lettered"), (untried, "dead_lettered"), (kept, "undelivered")]:
        app.ends_as(event_id, status)
        assert "Dropped" not in app.yukue("trace", event_id)
    assert {json.loads(letter["Body"])["id"] for letter in dead.take(2)} == {tried, untried}


def test_a_role_must_allow_the_invocation(bus, endpoint):
    dead, config = bus.dead_letters()
    bus.rule({**target(bus, endpoint.url), **config, "RoleArn": role_for_rules(bus.cloud, "events:PutEvents")})
    bus.put()
    assert "events:InvokeApiDestination" in dead.take(1)[0]["MessageAttributes"]["ERROR_MESSAGE"]["StringValue"]


@pytest.mark.parametrize(
    ("url", "reason"),
    [("http://127.0.0.1:99999/", "port"), ("ftp://127.0.0.1/", "https://"), ("http://a:b@127.0.0.1/", "credentials")],
)
def test_an_endpoint_is_held_to_the_rules_for_webhooks(bus, url, reason):
    with not_valid(reason):
        target(bus, url)
