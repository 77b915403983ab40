"""Schedule groups, topics and pipes in templates."""

import json

from stacks.helpers import arn, document, queue, ref, resource, role

from harness.functions import Queue, trusting


def scheduled(**properties):
    target = {"Arn": arn("Jobs"), "RoleArn": arn("Role")}
    settings = {"ScheduleExpression": "cron(0 0 1 1 ? 2199)", "FlexibleTimeWindow": {"Mode": "OFF"}, "Target": target}
    return {"Jobs": queue(), "Role": role(), "Tick": resource("Scheduler::Schedule", **settings, **properties)}


def group(**tags):
    return resource("Scheduler::ScheduleGroup", Tags=[{"Key": key, "Value": value} for key, value in tags.items()])


def test_a_schedule_moves_into_a_group_whose_tags_follow_the_template(stack):
    scheduler = stack.client("scheduler")

    def groups():
        return [schedule["GroupName"] for schedule in scheduler.list_schedules(NamePrefix=stack["Tick"])["Schedules"]]

    stack.deploy(scheduled(GroupName="default"))
    assert groups() == ["default"]
    for tags in [{"a": "1"}, {"b": "2"}]:
        stack.deploy({**scheduled(GroupName=ref("Group")), "Group": group(**tags)})
        assert groups() == [stack["Group"]]
        read = scheduler.list_tags_for_resource(ResourceArn=scheduler.get_schedule_group(Name=stack["Group"])["Arn"])
        assert {tag["Key"]: tag["Value"] for tag in read["Tags"]} == tags
    stack.destroy()
    assert groups() == scheduler.list_schedule_groups(NamePrefix=stack.name)["ScheduleGroups"] == []


def test_a_schedule_needs_its_group(stack):
    assert "schedule group absent is neither in the template nor on the server" in stack.refusal(
        scheduled(GroupName="absent")
    )


def test_a_topics_maximum_message_size_is_set_and_taken_away(stack):
    for properties, expected in [({"MaximumMessageSize": 2048}, "2048"), ({}, None)]:
        stack.deploy({"News": resource("SNS::Topic", **properties)})
        attributes = stack.client("sns").get_topic_attributes(TopicArn=stack.topic_arn("News"))["Attributes"]
        assert attributes.get("MaximumMessageSize") == expected


def fifo_queue(stack, name):
    sqs, full_name = stack.client("sqs"), stack[f"{name}.fifo"]
    return Queue(sqs, full_name, sqs.get_queue_url(QueueName=full_name)["QueueUrl"], None, None)


def test_a_fifo_topic_delivers_and_its_settings_follow_the_template(stack):
    from_topic = {"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage"}
    subscription = {"TopicArn": ref("News"), "Protocol": "sqs", "Endpoint": arn("Jobs"), "RawMessageDelivery": True}
    others = {
        "Jobs": queue(FifoQueue=True),
        "Open": resource(
            "SQS::QueuePolicy", Queues=[ref("Jobs")], PolicyDocument=document({**from_topic, "Resource": "*"})
        ),
        "Feed": resource("SNS::Subscription", **subscription),
    }
    sns, topic = stack.client("sns"), stack.topic_arn("News.fifo")
    stack.deploy({**others, "News": resource("SNS::Topic", FifoTopic=True, ContentBasedDeduplication=True)}, "--strict")
    sns.publish(TopicArn=topic, Message="hello", MessageGroupId="g")
    assert fifo_queue(stack, "Jobs").take(1)[0]["Body"] == "hello"
    stack.deploy({**others, "News": resource("SNS::Topic", FifoTopic=True)})
    assert sns.get_topic_attributes(TopicArn=topic)["Attributes"]["ContentBasedDeduplication"] == "false"


def piped(**properties):
    allowed = [
        {"PolicyName": "all", "PolicyDocument": document({"Effect": "Allow", "Action": "sqs:*", "Resource": "*"})}
    ]
    trust = json.loads(trusting(Service="pipes.amazonaws.com"))
    settings = {"RoleArn": arn("Role"), "Source": arn("In"), "Target": arn("Out"), **properties}
    return {
        "In": queue(),
        "Out": queue(),
        "Role": role(AssumeRolePolicyDocument=trust, Policies=allowed),
        "Pipe": resource("Pipes::Pipe", **settings),
    }


def test_a_pipe_runs_and_follows_the_template(stack):
    pipes = stack.client("pipes")
    stack.deploy(piped(TargetParameters={"InputTemplate": "got <$.body>"}, Tags={"a": "1"}), "--strict")
    stack.queue("In").send("it")
    assert stack.queue("Out").take(1)[0]["Body"] == "got it"
    assert stack.deploy(piped(DesiredState="STOPPED")) == {"pipe Pipe": "update"}
    described = pipes.describe_pipe(Name=stack["Pipe"])
    assert (described["CurrentState"], described["Tags"], described.get("TargetParameters")) == ("STOPPED", {}, None)
    stack.destroy("--drop-messages")
    assert pipes.list_pipes(NamePrefix=stack.name)["Pipes"] == []


def test_a_pipe_to_what_the_server_lacks_is_left_out(stack):
    resources = piped(Target="arn:aws:states:us-east-1:000000000000:stateMachine:m")
    assert "its target doesn't run here" in stack.yukue("deploy", stack.write(resources), "--dry-run", "--json")
