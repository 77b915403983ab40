"""An API takes a request straight to a queue, a topic or a bus."""

import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from buses.helpers import Bus
from commands.helpers import Yukue
from events.helpers import Events
from http_api.apis import FORM, SEND_BODY, HttpApi, RestApi, let_api_invoke, queue_uri, role_that_may, uri_of
from http_api.helpers import JSON

from harness import REGION, eventually
from harness.functions import numbered

AWKWARD = '{"note": "a&Action=PurgeQueue + 100% \\"é\\" \'🍣\'", "id": 12345678901234567890123}'
ERRORS = [{"statusCode": "200"}, {"statusCode": "400", "selectionPattern": r"[45]\d{2}"}]


@pytest.fixture
def queue(cloud):
    return cloud.queue()


@pytest.fixture
def role(cloud):
    return role_that_may(cloud, "sqs:*Message", "sns:Publish", "events:PutEvents")


def test_a_template_sends_the_body_and_its_answer_is_mapped(rest, queue, role):
    template = (
        SEND_BODY
        + """##
#foreach($name in ['tenant'])
&MessageAttribute.${foreach.count}.Name=$name##
&MessageAttribute.${foreach.count}.Value.DataType=String##
&MessageAttribute.${foreach.count}.Value.StringValue=$util.urlEncode($input.params($name))##
#end
"""
    )
    answer = """{"id": $input.json('$.SendMessageResponse.SendMessageResult.MessageId')}"""
    responses = [{"statusCode": "202", "responseTemplates": {"application/json": answer}}]
    rest.to_service("POST /", queue_uri(queue), role, template, responses)
    response = rest.deploy().request("POST", body=AWKWARD.encode(), headers={**JSON, "Tenant": "a&b"})
    [message] = queue.take(1)
    assert (response.status, response.json, message["Body"]) == (202, {"id": message["MessageId"]}, AWKWARD)
    assert message["MessageAttributes"]["tenant"]["StringValue"] == "a&b"


def test_parameters_alone_can_make_the_call_and_no_body_changes_them(rest, queue, role):
    parameters = {
        **FORM,
        "integration.request.path.name": "method.request.path.queue",
        "integration.request.querystring.Action": "'SendMessage'",
        "integration.request.querystring.MessageBody": "method.request.body",
    }
    uri = queue_uri(queue).replace(queue.name, "{name}")
    rest.to_service("POST /{queue}", uri, role, requestParameters=parameters)
    body = "x" * 100_000 + "&Action=PurgeQueue&MessageBody=other"
    assert rest.deploy().request("POST", f"/{queue.name}", body.encode(), JSON).status == 200
    assert [it["Body"] for it in queue.take(1)] == [body]


def test_a_type_without_a_template_is_refused_if_the_integration_says_so(rest, queue, role):
    template = "Action=SendMessage&MessageBody=$util.urlEncode($input.json('$'))"
    rest.to_service("POST /", queue_uri(queue), role, template, passthroughBehavior="NEVER")
    site = rest.deploy()
    assert site.request("POST", body=b"a=1", headers={"Content-Type": "text/plain"}).status == 415
    assert [site.request("POST", body=it, headers=JSON).status for it in (b'{"a":', b"\xff")] == [400, 400]
    assert queue.counts() == (0, 0)


def test_a_refused_message_is_never_answered_as_a_success(cloud, rest, queue, story_of):
    powerless = role_that_may(cloud, "sqs:GetQueueUrl")
    rest.to_service("POST /default", queue_uri(queue), powerless, SEND_BODY)
    rest.to_service("POST /mapped", queue_uri(queue), powerless, SEND_BODY, ERRORS)
    site = rest.deploy()
    hidden, mapped = (site.request("POST", path, b"tea", JSON) for path in ("/default", "/mapped"))
    assert (hidden.status, mapped.status, mapped.json["Error"]["Code"]) == (502, 400, "AccessDenied")
    assert "not authorized to perform: sqs:SendMessage" in story_of(cloud.server, hidden)


@pytest.mark.parametrize("pattern", [".*", r"2\d{2}"])
def test_a_refused_event_is_not_hidden_by_a_response_with_a_pattern(cloud, rest, role, story_of, pattern):
    template = '{"Entries": [{"Source": "shop", "DetailType": "order", "Detail": "$input.body"}]}'
    success = {"statusCode": "200", "selectionPattern": pattern, "responseTemplates": {"application/json": "stored"}}
    headers = {"integration.request.header.Content-Type": "'application/x-amz-json-1.1'"}
    uri = f"arn:aws:apigateway:{REGION}:events:action/PutEvents"
    rest.to_service("POST /", uri, role, template, [success], requestParameters=headers)
    site = rest.deploy()
    stored, refused = (site.request("POST", body=body, headers=JSON) for body in (b"{}", b"tea"))
    assert (stored.status, refused.status, refused.json) == (200, 502, {"message": "Bad Gateway"})
    assert "events has refused it" in story_of(cloud.server, refused)


def test_a_refused_event_that_the_response_shows_is_refused_in_its_trace_too(cloud, http, role, story_of):
    http.to_action("POST /", "EventBridge-PutEvents", role, Source="shop", DetailType="order", Detail="$request.body")
    response = http.stage().request("POST", body=b"tea")
    assert (response.status, response.json["FailedEntryCount"]) == (200, 1)
    assert "up to its client" in story_of(cloud.server, response)


def test_a_rest_api_decompresses_a_body(rest, queue, role):
    rest.to_service("POST /", queue_uri(queue), role, SEND_BODY)
    site = rest.deploy()
    sent = [("gzip", gzip.compress(b"tea")), ("deflate", zlib.compress(b"jam")), ("gzip", b"plain")]
    sent.append(("gzip", gzip.compress(bytes(11 << 20))))
    statuses = [site.request("POST", body=body, headers={"Content-Encoding": how}).status for how, body in sent]
    assert (statuses, sorted(it["Body"] for it in queue.take(2))) == ([200, 200, 415, 413], ["jam", "tea"])


def test_a_request_is_published_under_its_own_id(cloud, rest, role, story_of):
    events = Events(cloud)
    topic = events.topic()
    queue = events.raw_queue(topic)
    template = f"Action=Publish&TopicArn=$util.urlEncode('{topic.arn}')&Message=$util.urlEncode($input.body)"
    rest.to_service("POST /", f"arn:aws:apigateway:{REGION}:sns:path//", role, template)
    response = rest.deploy().request("POST", body=AWKWARD.encode(), headers=JSON)
    assert response.json["PublishResponse"]["PublishResult"]["MessageId"] == response.headers["x-amzn-requestid"]
    assert f"Sent to {queue.name}" in story_of(cloud.server, response)
    assert [it["Body"] for it in queue.take(1)] == [AWKWARD]


def test_a_template_puts_one_event_for_each_item(cloud, rest, role, story_of):
    bus = Bus.create(cloud)
    queue = bus.queue(InputPath="$.detail")
    template = r"""
#set($context.requestOverride.header.X-Amz-Target = "AWSEvents.PutEvents")
#set($context.requestOverride.header.Content-Type = "application/x-amz-json-1.1")
{"Entries": [
#foreach($item in $input.path('$.items'))
  {"Source": "shop", "DetailType": "$item.kind", "EventBusName": "BUS",
   "Detail": "$util.escapeJavaScript($input.json("$.items[$foreach.index]")).replaceAll("\\'", "'")"}
  #if($foreach.hasNext),#end
#end
]}""".replace("BUS", bus.name)
    hiding = [{"statusCode": "200", "responseTemplates": {"application/json": "{}"}}]
    rest.to_service("POST /", f"arn:aws:apigateway:{REGION}:events:action/PutEvents", role, template, hiding)
    site, items = rest.deploy(), [{"kind": "order", **json.loads(AWKWARD), "n": n} for n in range(2)]
    response = site.request("POST", body=json.dumps({"items": items}).encode(), headers=JSON)
    assert response.status == 200 and f"Sent to {queue.name}" in story_of(cloud.server, response)
    assert sorted((json.loads(it["Body"]) for it in queue.take(2)), key=lambda it: it["n"]) == items
    assert site.request("POST", body=b'{"items": [{"n": 1}]}', headers=JSON).status == 502


def test_a_function_gets_a_mapped_event_and_its_error_picks_the_response(cloud, rest):
    function = let_api_invoke(cloud.function("assert event['n'], 'Bad: zero'; return {'twice': 2 * event['n']}"), rest)
    responses = [
        {
            "statusCode": "200",
            "responseParameters": {"method.response.header.X-Twice": "integration.response.body.twice"},
        },
        {
            "statusCode": "400",
            "selectionPattern": "Bad.*",
            "responseTemplates": {"text/plain": "$input.path('errorMessage')"},
        },
    ]
    rest.to_service(
        "GET /{n}", uri_of(function), None, """{"n": $input.params('n')}""", responses, requestParameters={}
    )
    site = rest.deploy()
    good, bad = site.request(path="/4"), site.request(path="/0")
    assert (good.json, good.headers["x-twice"]) == ({"twice": 8}, "8")
    assert (bad.status, bad.headers["content-type"], bad.body) == (400, "text/plain", b"Bad: zero")


def test_a_function_can_be_called_asynchronously(cloud, rest, story_of):
    function = let_api_invoke(cloud.function("hold()"), rest)
    later = {"integration.request.header.X-Amz-Invocation-Type": "'Event'"}
    rest.to_service("POST /", uri_of(function), None, responses=[{"statusCode": "202"}], requestParameters=later)
    response = rest.deploy().request("POST", body=b'{"n": 1}', headers=JSON)
    assert (response.status, function.calls(1)[0]["event"]) == (202, {"n": 1})
    assert "Asynchronous call" in story_of(cloud.server, response)


def test_an_http_api_sends_a_message_with_a_group_and_attributes(cloud, http, role):
    queue = cloud.queue(fifo=True)
    parameters = {
        "QueueUrl": queue.url,
        "MessageBody": "$request.body.order",
        "MessageGroupId": "$request.path.shop",
        "MessageDeduplicationId": "$context.requestId",
        "MessageAttributes": '{"by": {"DataType": "String", "StringValue": "${request.header.x-by}"}}',
    }
    http.to_action("POST /{shop}", "SQS-SendMessage", role, **parameters)
    site, by = http.stage(), {"x-by": 'a"}, "admin": {"'}
    response = site.request("POST", "/one", f'{{"order": {AWKWARD}}}'.encode(), by)
    [message] = queue.take(1)
    assert f"<MessageId>{message['MessageId']}<".encode() in response.body
    assert json.loads(message["Body"]) == json.loads(AWKWARD)
    assert message["MessageAttributes"] == {"by": {"DataType": "String", "StringValue": by["x-by"]}}
    missing = site.request("POST", "/one", b"{}", by)
    assert missing.status == 400 and "property MessageBody from source $request.body.order" in missing.json["message"]


def test_an_http_api_receives_and_puts_events(cloud, http, role):
    bus = Bus.create(cloud)
    queue = bus.queue(InputPath="$.detail")
    event = {"Source": "shop", "DetailType": "order", "Detail": "$request.body", "EventBusName": bus.arn}
    http.to_action("POST /", "EventBridge-PutEvents", role, **event, Resources='["a"]')
    http.to_action("GET /", "SQS-ReceiveMessage", role, QueueUrl=queue.url, AttributeNames='["All"]')
    site = http.stage()
    assert site.request("POST", body=b'{"n": 1}').json["FailedEntryCount"] == 0
    received = site.request().body.decode()
    assert "<Body>{&quot;n&quot;:" in received and "ApproximateReceiveCount" in received


def test_what_an_api_has_accepted_survives_a_kill(own_cloud):
    cloud = own_cloud()
    queue, http = cloud.queue(), HttpApi(cloud)
    role = role_that_may(cloud, "sqs:SendMessage")
    http.to_action("POST /", "SQS-SendMessage", role, QueueUrl=queue.url, MessageBody="$request.body")
    site = http.stage()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda it: site.request("POST", body=it.encode()).status, numbered(50))) == {200}
    cloud.server.crash_and_restart()
    assert site.request("POST", body=b"last").status == 200
    assert sorted(it["Body"] for it in queue.take(51)) == [*numbered(50), "last"]


@pytest.mark.parametrize("flags", [[], ["--dev"]], ids=["closed", "dev"])
def test_the_trace_follows_a_request_to_its_dead_letter_and_back(own_cloud, story_of, tmp_path, flags):
    cloud = own_cloud(*flags)
    queue, rest = cloud.queue(visibility=1, attempts=1), RestApi(cloud)
    cloud.consume(queue, "assert event == 'warm up', 'no stock'")
    rest.to_service("POST /", queue_uri(queue), role_that_may(cloud, "sqs:SendMessage"), SEND_BODY)
    response = rest.deploy().request("POST", body=b"tea", headers=JSON)
    eventually(lambda: queue.dead.counts() == (1, 0))
    story = story_of(cloud.server, response)
    assert f"to API {rest.id}" in story and "no stock" in story and "Dead-lettered" in story
    message_id = response.json["SendMessageResponse"]["SendMessageResult"]["MessageId"]
    assert f"Request {response.headers['x-amzn-requestid']}" in Yukue(cloud.server, tmp_path)("trace", message_id)


def test_the_doctor_names_the_routes_that_fail_or_would_lose_messages(own_cloud, tmp_path):
    cloud = own_cloud()
    queue, gone, rest, role = cloud.queue(), cloud.queue(), RestApi(cloud), role_that_may(cloud, "sqs:SendMessage")
    rest.to_service("POST /sound", queue_uri(queue), role, SEND_BODY, ERRORS)
    rest.to_service("POST /hides", queue_uri(queue), role, SEND_BODY)
    rest.to_service("POST /raw", queue_uri(queue), role, "Action=SendMessage&MessageBody=$input.body", ERRORS)
    rest.to_service("POST /gone", queue_uri(gone), role, SEND_BODY, ERRORS)
    rest.to_function("POST /denied", cloud.function())
    rest.deploy()
    cloud.sqs.delete_queue(QueueUrl=gone.url)
    found = json.loads(Yukue(cloud.server, tmp_path).run("doctor", "--json").stdout)
    assert {it["problem"].split()[3]: it["code"] for it in found if it["problem"].startswith("The route")} == {
        "/hides": "route_hides_errors",
        "/raw": "route_unencoded_value",
        "/gone": "missing_target",
        "/denied": "target_denied",
    }
