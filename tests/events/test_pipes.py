"""Pipes from a queue, through a filter and an enrichment, to each kind of target."""

import contextlib
import json
import signal
from types import SimpleNamespace

import pytest
from buses.helpers import Bus, Endpoint
from commands.helpers import Yukue
from events.helpers import bodies, lax_client, not_valid
from monitor.helpers import alarm_on, metric, whole

from harness import REGION, eventually
from harness.functions import ACCOUNT, ROLE, filters, numbered, part_of, policy, refused, trusting

BODY = {"InputTemplate": "<$.body>"}


class Pipes:
    def __init__(self, cloud):
        self.cloud, self.client, self.made = cloud, lax_client(cloud.server, "pipes"), []

    def create(self, source, target, parameters=None, **settings):
        """Returns the pipe's name."""
        self.made.append(self.cloud.unique("pipe"))
        request = {"Name": self.made[-1], "RoleArn": ROLE, "Source": source.arn, "Target": target.arn, **settings}
        return self.client.create_pipe(**request, TargetParameters=parameters or {})["Name"]

    def describe(self, name):
        return self.client.describe_pipe(Name=name)

    def role(self, *actions, service="pipes.amazonaws.com"):
        name, iam = self.cloud.unique("role"), self.cloud.iam
        arn = iam.create_role(RoleName=name, AssumeRolePolicyDocument=trusting(Service=service))["Role"]["Arn"]
        allowed = policy({"Effect": "Allow", "Action": actions, "Resource": "*"})
        iam.put_role_policy(RoleName=name, PolicyName="own", PolicyDocument=allowed)
        return arn


@pytest.fixture
def pipes(cloud):
    made = Pipes(cloud)
    yield made
    for name in made.made:
        with contextlib.suppress(made.client.exceptions.NotFoundException):
            made.client.delete_pipe(Name=name)


@pytest.fixture
def yukue(server, tmp_path):
    return Yukue(server, tmp_path)


def at(service, resource):
    return SimpleNamespace(arn=f"arn:aws:{service}:{REGION}:{ACCOUNT}:{resource}")


def fifo_ids(group):
    return {"SqsQueueParameters": {"MessageGroupId": group, "MessageDeduplicationId": "$.messageId"}}


def test_a_pipe_is_described_listed_tagged_updated_and_deleted(cloud, pipes):
    source, target, api = cloud.queue(), cloud.queue(), pipes.client
    settings = {"Description": "d", "SourceParameters": {"SqsQueueParameters": {"BatchSize": 3}}, "Tags": {"a": "1"}}
    name = pipes.create(source, target, BODY, **settings)
    arn = at("pipes", f"pipe/{name}").arn
    expected = {**settings, "Arn": arn, "Source": source.arn, "TargetParameters": BODY, "CurrentState": "RUNNING"}
    assert part_of(pipes.describe(name), expected) == expected
    with refused(409, "ConflictException"):
        pipes.create(source, target, Name=name)
    assert [it["Name"] for it in api.list_pipes(SourcePrefix=source.arn)["Pipes"]] == [name]
    assert api.list_pipes(NamePrefix=name, CurrentState="STOPPED")["Pipes"] == []
    api.tag_resource(resourceArn=arn, tags={"b": "2"})
    api.untag_resource(resourceArn=arn, tagKeys=["a"])
    assert api.list_tags_for_resource(resourceArn=arn)["tags"] == {"b": "2"}

    api.update_pipe(Name=name, RoleArn=ROLE, TargetParameters={"InputTemplate": "new <$.body>"})
    assert pipes.describe(name)["Description"] == "d"
    source.send("one")
    assert bodies(target, 1) == ["new one"]
    api.delete_pipe(Name=name)
    with refused(404, "NotFoundException"):
        pipes.describe(name)


def test_without_a_template_a_queue_gets_the_record_of_each_message(cloud, pipes):
    source, target = cloud.queue(), cloud.queue()
    pipes.create(source, target)
    [sent] = source.send('{"a": 1}')
    expected = {"messageId": sent["MessageId"], "body": '{"a": 1}', "eventSourceARN": source.arn}
    assert part_of(target.take_json(), expected) == expected
    source.drains()


def test_a_stopped_pipe_is_no_consumer_until_it_is_started(cloud, pipes, yukue):
    source, function = cloud.queue(), cloud.function()
    name = pipes.create(source, function)
    assert pipes.client.stop_pipe(Name=name)["CurrentState"] == "STOPPED"
    source.send("waits")
    findings = json.loads(yukue.run("doctor", "--json").stdout)
    assert source.counts() == (1, 0) and function.calls() == []
    assert f"{source.name} has 1 message waiting, and nobody consumes it" in json.dumps(findings)
    pipes.client.start_pipe(Name=name)
    assert function.calls(1)[0]["event"][0]["body"] == "waits"


def test_a_filter_deletes_what_it_does_not_match_and_the_trace_says_so(cloud, pipes, yukue):
    source, target = cloud.queue(), cloud.queue()
    name = pipes.create(source, target, BODY, SourceParameters=filters({"body": {"kind": ["order"]}}))
    [unwanted, _] = source.send('{"kind":"other"}', '{"kind":"order"}')
    assert bodies(target, 1) == ['{"kind":"order"}']
    source.drains()
    assert f"matched no filter of pipe {name}" in yukue("trace", unwanted["MessageId"])


@pytest.mark.parametrize("criteria", [{}, {"Filters": []}])
def test_a_filter_that_is_removed_is_no_longer_described(cloud, pipes, criteria):
    name = pipes.create(cloud.queue(), cloud.queue(), SourceParameters=filters('{"body": ["a"]}'))
    pipes.client.update_pipe(Name=name, RoleArn=ROLE, SourceParameters={"FilterCriteria": criteria})
    assert pipes.describe(name)["SourceParameters"] == {}


def test_a_template_reads_into_the_body_and_has_the_reserved_variables(cloud, pipes):
    source, target = cloud.queue(), cloud.queue()
    template = """{"n": <$.body.items[1].n>, "who": <$.body.who>, "text": "Hi <$.body.who>",
        "pipe": <aws.pipes.pipe-name>, "from": <aws.pipes.source-arn>,
        "raw": <aws.pipes.event>, "parsed": <aws.pipes.event.json>}"""
    name = pipes.create(source, target, {"InputTemplate": template})
    body = {"who": 'A "quoted" 名', "items": [{}, {"n": 7}]}
    source.send(json.dumps(body))
    got = target.take_json()
    assert (got.pop("raw")["body"], got.pop("parsed")["body"]) == (json.dumps(body), body)
    assert got == {"n": 7, "who": body["who"], "text": f"Hi {body['who']}", "pipe": name, "from": source.arn}


def test_numbers_stay_as_they_were_written(cloud, pipes):
    body, target = '{"n":[12345678901234567890123,10.50]}', cloud.queue()
    pipes.create(cloud.queue(body), target, BODY)
    assert bodies(target, 1) == [body]


def test_an_enrichment_replaces_the_batch_with_what_it_returns(cloud, pipes):
    source, target = cloud.queue('{"copies": 0}', '{"copies": 2}'), cloud.queue()
    function = cloud.function('return [{"copy": n} for n in range(event[0]["count"])]')
    pipes.create(
        source,
        target,
        {"InputTemplate": "copy <$.copy>"},
        SourceParameters={"SqsQueueParameters": {"BatchSize": 1}},
        Enrichment=function.arn,
        EnrichmentParameters={"InputTemplate": '{"count": <$.body.copies>}'},
    )
    source.drains()
    assert bodies(target, 2) == ["copy 0", "copy 1"]


def test_a_failed_enrichment_is_in_the_history_of_its_message(cloud, pipes, yukue):
    source, target = cloud.queue(), cloud.queue()
    pipes.create(source, target, Enrichment=cloud.function("raise KeyError('price')").arn)
    [sent] = source.send("order")
    assert yukue.first_failure(sent["MessageId"])["error_type"] == "KeyError"
    assert (source.counts(), target.counts()) == ((0, 1), (0, 0))
    assert any("KeyError" in label for label in yukue.causes(source))


def test_a_function_gets_a_list_and_only_what_it_reports_stays(cloud, pipes, yukue):
    source = cloud.queue()
    [_, bad, _] = source.send("good", "bad", "fine")
    function = cloud.function('return failures(it["messageId"] for it in event if it["body"] == "bad")')
    pipes.create(source, function)
    assert yukue.first_failure(bad["MessageId"])["kind"] == "reported"
    eventually(lambda: source.counts() == (0, 1))
    assert sorted(it["body"] for call in function.calls() for it in call["event"]) == ["bad", "fine", "good"]


def test_a_message_is_deleted_once_an_asynchronous_call_is_accepted(cloud, pipes):
    source, function = cloud.queue('{"n": 1}'), cloud.function("hold()")
    pipes.create(source, function, {**BODY, "LambdaFunctionParameters": {"InvocationType": "FIRE_AND_FORGET"}})
    source.drains()
    assert function.calls(1)[0]["event"] == [{"n": 1}]


def test_a_topic_is_a_target(cloud, events, pipes, topic):
    queue = events.raw_queue(topic)
    pipes.create(cloud.queue("news"), topic, BODY)
    assert bodies(queue, 1) == ["news"]


def test_a_bus_gets_each_event_as_the_detail_of_one_of_its_own(cloud, pipes):
    bus = Bus.create(cloud)
    queue = bus.queue()
    own = {"Source": "shop", "DetailType": "$.body.kind", "Time": "$.body.at"}
    body = {"kind": "order", "at": "2030-01-31T12:00:00Z"}
    pipes.create(cloud.queue(json.dumps(body)), bus, {**BODY, "EventBridgeEventBusParameters": own})
    expected = {"source": "shop", "detail-type": "order", "time": body["at"], "detail": body}
    assert part_of(queue.take_json(), expected) == expected
    bus.delete()


@pytest.fixture
def api(cloud, events):
    """An API destination, with its `endpoint`."""
    name, key = cloud.unique("api"), {"ApiKeyAuthParameters": {"ApiKeyName": "x-key", "ApiKeyValue": "k"}}
    connection = events.rules.create_connection(Name=name, AuthorizationType="API_KEY", AuthParameters=key)
    with Endpoint() as endpoint:
        settings = {"ConnectionArn": connection["ConnectionArn"], "InvocationEndpoint": f"{endpoint.url}/orders/*"}
        arn = events.rules.create_api_destination(Name=name, HttpMethod="POST", **settings)["ApiDestinationArn"]
        yield SimpleNamespace(arn=arn, endpoint=endpoint)
    events.rules.delete_api_destination(Name=name)
    events.rules.delete_connection(Name=name)


def test_an_api_destination_gets_a_request_with_the_dynamic_parameters(cloud, pipes, api):
    own = {"PathParameterValues": ["$.body.id"], "QueryStringParameters": {"v": "2"}}
    pipes.create(cloud.queue('{"id": 7}'), api, {**BODY, "HttpParameters": own})
    [request] = api.endpoint.requests(1)
    assert (request.path, json.loads(request.body)) == ("/orders/7?v=2", {"id": 7})


def test_an_endpoint_gets_a_group_in_order_and_what_it_fails_returns(cloud, pipes, api):
    source, api.endpoint.answers = cloud.queue(fifo=True, visibility=1), [200, 503]
    source.send(*"abcd")
    pipes.create(source, api, {**BODY, "HttpParameters": {"PathParameterValues": ["all"]}})
    source.drains()
    assert [request.body for request in api.endpoint.seen] == list("abbcd")


def test_what_an_endpoint_refuses_goes_to_the_dead_letter_queue_of_the_source(cloud, pipes, api, yukue):
    source, api.endpoint.status = cloud.queue(attempts=1, visibility=1), 400
    [sent] = source.send("bad")
    pipes.create(source, api, {"HttpParameters": {"PathParameterValues": ["all"]}})
    assert "it answered 400" in yukue.first_failure(sent["MessageId"])["message"]
    assert bodies(source.dead, 1) == ["bad"]


def test_a_log_group_gets_a_line_for_each_event(cloud, pipes):
    group, source = cloud.unique("group"), cloud.queue("line")
    cloud.logs.create_log_group(logGroupName=group)
    pipes.create(source, at("logs", f"log-group:{group}:*"), BODY)
    source.drains()
    assert [it["message"] for it in cloud.logs.filter_log_events(logGroupName=group)["events"]] == ["line\n"]
    cloud.logs.delete_log_group(logGroupName=group)


def test_each_group_keeps_its_order_under_a_dynamic_group_id(cloud, pipes):
    source, target = cloud.queue(fifo=True), cloud.queue(fifo=True)
    source.send(*(json.dumps({"account": "ann", "n": n}) for n in numbered(35)))
    pipes.create(source, target, {"InputTemplate": "<$.body.n>", **fifo_ids("$.body.account")})
    source.drains()
    peeked = target.sqs.receive_message(QueueUrl=target.url, AttributeNames=["All"], VisibilityTimeout=0)["Messages"]
    assert peeked[0]["Attributes"]["MessageGroupId"] == "ann"
    assert [message["Body"] for message in target.take(35)] == numbered(35)


def test_nothing_overtakes_a_failed_message_of_its_group(cloud, pipes, yukue):
    source, target = cloud.queue(fifo=True), cloud.queue(fifo=True)
    [_, broken, later] = source.send('{"to": "first"}', "{}", '{"to": "later"}')
    source.send('{"to": "other"}', group="other")
    pipes.create(source, target, {"InputTemplate": "<$.body.to>", **fifo_ids("$.body.to")})
    assert "nothing at $.body.to" in yukue.first_failure(broken["MessageId"])["message"]
    assert f"comes after {broken['MessageId']}" in yukue.first_failure(later["MessageId"])["message"]
    assert bodies(target, 2) == ["first", "other"]


@pytest.mark.parametrize("kind", ["queue", "bus"])
def test_nothing_overtakes_an_event_that_its_target_refuses(cloud, pipes, yukue, kind):
    source, bus = cloud.queue(fifo=True), Bus.create(cloud)
    queue = bus.queue({"source": [{"prefix": "Pipe"}]}, InputPath="$.detail")
    cloud.sqs.set_queue_attributes(QueueUrl=queue.url, Attributes={"MaximumMessageSize": "1024"})
    [*_, broken, later] = source.send('{"n":1}', '{"n":2}', "x" * 2000, '{"n":3}')
    pipes.create(source, {"queue": queue, "bus": bus}[kind], BODY)
    assert f"comes after {broken['MessageId']}" in yukue.first_failure(later["MessageId"])["message"]
    assert bodies(queue, 2) == ['{"n":1}', '{"n":2}']
    bus.delete()


def test_a_pipe_has_only_the_permissions_of_its_role(cloud, pipes, yukue):
    source, target = cloud.queue(), cloud.queue()
    consuming = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]
    with not_valid("lets pipes.amazonaws.com assume it"):
        pipes.create(source, target, RoleArn=pipes.role("*", service="lambda.amazonaws.com"))
    with not_valid("not allowed sqs:DeleteMessage"):
        pipes.create(source, target, RoleArn=pipes.role("sqs:ReceiveMessage"))
    role = pipes.role(*consuming)
    name = pipes.create(source, target, RoleArn=role)
    assert "sqs:SendMessage" in yukue.first_failure(source.send("denied")[0]["MessageId"])["message"]
    pipes.client.update_pipe(Name=name, RoleArn=role, Target=cloud.function().arn)
    assert "lambda:InvokeFunction" in yukue.first_failure(source.send("denied")[0]["MessageId"])["message"]
    cloud.iam.delete_role_policy(RoleName=role.rpartition("/")[2], PolicyName="own")
    assert "not allowed sqs:ReceiveMessage" in pipes.describe(name)["StateReason"]


def test_what_a_pipe_can_not_have_is_refused_by_name(cloud, events, pipes):
    queue, machine = cloud.queue(), at("states", "stateMachine:m")
    large = {"SqsQueueParameters": {"BatchSize": 11, "MaximumBatchingWindowInSeconds": 1}}
    for reason, source, target, settings in [
        ("does not support the Source arn:aws:mq", at("mq", "broker:b"), queue, {}),
        ("needs SourceParameters.KinesisStreamParameters", at("kinesis", "stream/s"), queue, {}),
        ("does not support the Target arn:aws:states", queue, machine, {}),
        ("does not support the Enrichment arn:aws:states", queue, queue, {"Enrichment": machine.arn}),
        ("LogConfiguration", queue, queue, {"LogConfiguration": {"Level": "INFO"}}),
        ("queue absent, does not exist", at("sqs", "absent"), queue, {}),
        ("needs SqsQueueParameters.MessageGroupId", queue, cloud.queue(fifo=True), {}),
        ("can't be a FIFO topic", queue, events.fifo_topic(), {}),
        ("BatchSize of at most 10", queue, queue, {"SourceParameters": large}),
        ("filter", queue, queue, {"SourceParameters": filters("{")}),
        ("can't be the Source", queue, queue, {}),
        ("HttpParameters is for another kind", queue, queue, {"parameters": {"HttpParameters": {}}}),
    ]:
        with not_valid(reason):
            pipes.create(source, target, **settings)


def test_an_execution_is_measured_and_alarms_can_watch_that(cloud, pipes):
    name, watch = pipes.create(cloud.queue("one"), cloud.queue()), cloud.server.client("cloudwatch")

    def series(measure):
        return metric("AWS/EventBridge/Pipes", measure, PipeName=name)

    duration = eventually(lambda: whole(watch, series("Duration")), 30)
    assert (duration["SampleCount"], duration["Unit"]) == (1, "Milliseconds")
    assert whole(watch, series("Concurrency"))["Maximum"] == 1
    assert whole(watch, metric("AWS/EventBridge/Pipes", "Concurrency", AwsAccountId=ACCOUNT))["Maximum"] >= 1
    for measure in ["Duration", "Concurrency", "ExecutionThrottled", "ExecutionTimeout"]:
        watch.put_metric_alarm(**alarm_on(series(measure), name))
    watch.delete_alarms(AlarmNames=[name])


def test_a_pipe_goes_on_after_a_kill(own_events):
    cloud = own_events.cloud
    source, target = cloud.queue(), cloud.queue()
    Pipes(cloud).create(source, target, BODY)
    cloud.server.stop(signal.SIGKILL)
    cloud.server.start()
    source.send("afterwards")
    assert bodies(target, 1) == ["afterwards"]
