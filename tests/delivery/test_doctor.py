"""What the doctor finds of the things that feed queues and functions."""

import json

import pytest
from access.helpers import CONSUME, SEND, Account, allow
from buses.helpers import Bus
from events.helpers import RULES, let_send
from http_api.helpers import open_to_anyone, url_of

from harness.functions import trusting

CODES = {"missing_target", "target_denied", "missing_pipe_source", "role_cannot_consume", "url_admits_nobody"}


def found(app):
    return {code: finding for code, finding in app.yukue.findings().items() if code in CODES}


def role_for(app, service, *statements):
    return Account(app.cloud).role(*statements, trust=trusting(Service=f"{service}.amazonaws.com"))


def pipe(app, source, target, role):
    app.server.client("pipes").create_pipe(Name="p", Source=source.arn, Target=target.arn, RoleArn=role.arn)


def by_rule(app, queue):
    Bus(app.cloud).rule({"Arn": queue.arn})
    return lambda: let_send(queue, RULES)


def by_topic(app, queue):
    app.events.topic().subscribe_to("sqs", queue.arn)
    return lambda: let_send(queue, "sns.amazonaws.com")


def by_bucket(app, queue):
    s3, notifications = app.server.client("s3"), [{"QueueArn": queue.arn, "Events": ["s3:ObjectCreated:*"]}]
    s3.create_bucket(Bucket="photos")
    s3.put_bucket_notification_configuration(
        Bucket="photos",
        NotificationConfiguration={"QueueConfigurations": notifications},
        SkipDestinationValidation=True,
    )
    return lambda: let_send(queue, "s3.amazonaws.com")


def by_schedule(app, queue):
    role = role_for(app, "scheduler")
    app.events.schedule("rate(9 days)", queue, {"RoleArn": role.arn})
    return lambda: role.hold_to(allow(SEND))


def by_pipe(app, queue):
    role = role_for(app, "pipes", allow(CONSUME))
    pipe(app, app.cloud.queue(), queue, role)
    return lambda: role.hold_to(allow([*CONSUME, SEND]))


@pytest.mark.parametrize("feed", [by_rule, by_topic, by_bucket, by_schedule, by_pipe])
def test_a_target_must_exist_and_admit_its_feeder(app, feed):
    queue = app.cloud.queue()
    admit = feed(app, queue)
    [(code, finding)] = found(app).items()
    assert (code, finding["severity"]) == ("target_denied", "serious")
    assert f" {feed.__name__.removeprefix('by_')} " in finding["problem"] and queue.name in finding["problem"]
    admit()
    assert not found(app)
    app.cloud.sqs.delete_queue(QueueUrl=queue.url)
    assert set(found(app)) == {"missing_target"}
    outsider = Account(app.cloud).user(allow(["sqs:ListQueues", "lambda:ListEventSourceMappings"]))
    status, text = outsider.own_api("doctor")
    assert status == 200 and "missing_target" not in text


def test_a_pipe_that_cannot_read_its_source_is_serious_while_it_runs(app):
    source, role = app.cloud.queue(), role_for(app, "pipes", allow("sqs:*"))
    pipe(app, source, app.cloud.queue(), role)
    role.hold_to(allow(SEND))
    assert found(app)["role_cannot_consume"]["severity"] == "serious"
    app.cloud.sqs.delete_queue(QueueUrl=source.url)
    assert set(found(app)) == {"missing_pipe_source"}
    app.server.client("pipes").stop_pipe(Name="p")
    assert not found(app)


def test_a_public_url_needs_a_policy_that_admits_someone(app):
    function = app.cloud.function()
    url_of(function)
    assert set(found(app)) == {"url_admits_nobody"}
    open_to_anyone(function)
    assert not found(app)


@pytest.mark.parametrize(("admitted", "shut_out"), [(None, 2), ({"Ref": "Topic"}, 1), ("arn:aws:*:*:*:*", 0)])
def test_a_template_must_let_its_rules_and_topics_into_its_queues(app, tmp_path, admitted, shut_out):
    arn = {"Fn::GetAtt": ["Queue", "Arn"]}
    services, condition = {"Service": [RULES, "sns.amazonaws.com"]}, {"ArnLike": {"aws:SourceArn": admitted}}
    document = {"Statement": [allow(SEND, arn, Principal=services, Condition=condition)]}
    resources = {
        "Queue": ("SQS::Queue", {}),
        "Topic": ("SNS::Topic", {"Subscription": [{"Protocol": "sqs", "Endpoint": arn}]}),
        "Rule": ("Events::Rule", {"EventPattern": {"source": ["a"]}, "Targets": [{"Id": "q", "Arn": arn}]}),
    }
    if admitted:
        resources["Policy"] = ("SQS::QueuePolicy", {"Queues": [{"Ref": "Queue"}], "PolicyDocument": document})
    template = {name: {"Type": f"AWS::{kind}", "Properties": it} for name, (kind, it) in resources.items()}
    (tmp_path / "template.json").write_text(json.dumps({"Resources": template}))
    done = app.yukue.run("doctor", "template.json", "--json")
    assert [it["code"] for it in json.loads(done.stdout)].count("target_denied") == shut_out
