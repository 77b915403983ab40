"""A rollback drops no messages, and leaves a way on."""

import time

from cloudformation.helpers import FAILING, error_of, template
from stacks.helpers import arn, queue, ref, resource

from harness import eventually


def roll_back(stack):
    stack.api.rollback_stack(StackName=stack.name)
    return stack.wait()


def test_a_shorter_retention_is_not_put_back_over_a_message_that_it_would_expire(stack):
    stack.deploy(template({"Jobs": queue(MessageRetentionPeriod=60)}))
    stack.deploy(template({"Jobs": queue(MessageRetentionPeriod=6000), **FAILING}), DisableRollback=True)
    stack.queue("Jobs").send("tea")
    time.sleep(61)
    assert roll_back(stack) == "UPDATE_ROLLBACK_FAILED" and "would expire messages" in stack.reasons("Jobs")
    assert "ContinueUpdateRollback, with the ResourcesToSkip Jobs" in stack.described()["StackStatusReason"]
    stack.api.continue_update_rollback(StackName=stack.name, ResourcesToSkip=["Jobs"])
    assert stack.wait() == "UPDATE_ROLLBACK_COMPLETE" and stack.queue("Jobs").counts() == (1, 0)


def test_a_new_queue_with_a_message_stays_and_the_next_deploy_can_have_it(stack):
    stack.deploy(template({"Jobs": queue()}))
    stack.deploy(template({"Jobs": queue(), **FAILING}), DisableRollback=True)
    stack.queue("Fresh").send("tea")
    assert roll_back(stack) == "UPDATE_ROLLBACK_COMPLETE" and "now holds 1 message" in stack.reasons("Fresh")
    assert "holds 1 message" in stack.change_set(template({"Jobs": queue()}))["StatusReason"]
    assert stack.deploy(template({"Jobs": queue(), "Fresh": queue()})) == "UPDATE_COMPLETE"
    assert stack.queue("Fresh").counts() == (1, 0)


def test_the_test_event_of_a_bucket_keeps_no_queue_but_a_real_event_does(stack, new_stack):
    sending = {"Effect": "Allow", "Principal": {"Service": "s3.amazonaws.com"}, "Action": "sqs:SendMessage"}
    notifications = {"QueueConfigurations": [{"Event": "s3:ObjectCreated:*", "Queue": arn("Jobs")}]}
    policy = {"Statement": [{**sending, "Resource": arn("Jobs")}]}
    resources = {
        "Jobs": queue(),
        "Senders": resource("SQS::QueuePolicy", Queues=[ref("Jobs")], PolicyDocument=policy),
        "Files": {**resource("S3::Bucket", NotificationConfiguration=notifications), "DependsOn": "Senders"},
    }
    assert stack.deploy(template({**resources, **FAILING})) == "ROLLBACK_COMPLETE" and stack.queues() == set()

    working = new_stack()
    working.deploy(template(resources))
    bucket = working.resources()["Files"]["PhysicalResourceId"]
    working.server.client("s3").put_object(Bucket=bucket, Key="a", Body=b"")
    working.server.client("s3").delete_object(Bucket=bucket, Key="a")
    eventually(lambda: working.queue("Jobs").counts() == (2, 0))
    assert "holds 1 message" in error_of(working.delete)[1]


def test_the_failures_of_an_operation_can_be_read_by_themselves(stack):
    operation = stack.api.create_stack(
        StackName=stack.name, TemplateBody=template(FAILING), Capabilities=["CAPABILITY_IAM"]
    )["OperationId"]
    stack.wait()
    [event] = stack.api.describe_events(OperationId=operation, Filters={"FailedEvents": True})["OperationEvents"]
    assert (event["LogicalResourceId"], event["EventType"]) == ("Reading", "PROVISIONING_ERROR")
    assert stack.api.list_hook_results(TargetType="STACK", TargetId=event["StackId"])["HookResults"] == []
