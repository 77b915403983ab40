"""Nested stacks are deployed with the one around them, and read as stacks of their own."""

import json

import pytest
from cloudformation.helpers import FAILING, Stack, error_of, template
from stacks.helpers import queue, ref, resource

DELAY = {"Delay": {"Type": "Number"}}


def nesting(stack, inner, delay=3, more=None):
    child = template(inner, {"Url": ref("Jobs")} if "Jobs" in inner else {}, Parameters=DELAY)
    nested = resource(
        "CloudFormation::Stack", TemplateURL=stack.upload("child.json", child), Parameters={"Delay": delay}
    )
    outputs = {"Id": ref("Orders"), **({"Url": {"Fn::GetAtt": "Orders.Outputs.Url"}} if "Jobs" in inner else {})}
    return template({"Orders": nested, **(more or {})}, outputs)


JOBS = {"Jobs": queue(DelaySeconds=ref("Delay"))}


def test_a_nested_stack_gets_parameters_gives_outputs_and_is_described_by_itself(stack):
    assert stack.deploy(nesting(stack, JOBS)) == "CREATE_COMPLETE"
    assert (
        stack.outputs()["Url"] == stack.queue("Orders-Jobs").url
        and stack.attribute("Orders-Jobs", "DelaySeconds") == "3"
    )
    assert stack.resources()["Orders"]["PhysicalResourceId"] == stack.outputs()["Id"]
    child = Stack(stack.server, stack.outputs()["Id"])
    described = child.described()
    assert (described["StackName"], described["ParentId"], described["StackStatus"]) == (
        f"{stack.name}-Orders",
        stack.id,
        "CREATE_COMPLETE",
    )
    assert set(child.resources()) == {"Jobs"} and child.statuses("Jobs") == ["CREATE_IN_PROGRESS", "CREATE_COMPLETE"]
    assert "Jobs" in child.api.get_template(StackName=child.name)["TemplateBody"]["Resources"]
    assert f"Deploy {stack.name} to change it" in error_of(child.delete)[1]
    assert stack.delete() == child.status() == "DELETE_COMPLETE" and not stack.queues()


def test_a_change_inside_counts_and_a_failure_inside_rolls_everything_back(stack):
    stack.deploy(nesting(stack, JOBS))
    [change] = stack.change_set(nesting(stack, {**JOBS, "More": queue()}))["Changes"]
    assert (change["ResourceChange"]["LogicalResourceId"], change["ResourceChange"]["Action"]) == ("Orders", "Modify")
    assert stack.deploy(nesting(stack, {**JOBS, **FAILING}, 4, {"Outer": queue()})) == "UPDATE_ROLLBACK_COMPLETE"
    assert "ReceiveMessage" in stack.reasons("Orders") and stack.queues() == {"Orders-Jobs"}
    assert stack.attribute("Orders-Jobs", "DelaySeconds") == "3"


def test_messages_in_a_nested_stack_are_not_dropped(stack):
    stack.deploy(nesting(stack, JOBS))
    stack.queue("Orders-Jobs").send("tea")
    for body in [nesting(stack, {"Other": queue()}), template({"Other": queue()})]:
        assert "Orders/Jobs: The queue" in stack.change_set(body, f"c{len(body)}")["StatusReason"]


def test_a_template_in_a_bucket_that_is_not_here_is_left_out_but_never_removes_a_stack(stack):
    elsewhere = resource("CloudFormation::Stack", TemplateURL="https://quickstart.s3.amazonaws.com/vpc.yaml")
    stack.deploy(nesting(stack, JOBS, more={"Network": elsewhere}))
    assert "is in no bucket of this server" in stack.reasons("Network")
    assert "is in no bucket of this server" in error_of(stack.start, template({"Orders": elsewhere}))[1]


def test_a_template_that_nests_itself_is_refused(stack):
    body = template({"Again": resource("CloudFormation::Stack", TemplateURL=f"s3://{stack.name}/self")})
    stack.upload("self", body)
    assert "7 levels deep" in error_of(stack.start, body)[1]


def test_a_file_in_a_bucket_is_included(stack):
    stack.upload("more.yaml", "More: {Type: AWS::SQS::Queue}")
    include = {"Name": "AWS::Include", "Parameters": {"Location": {"Fn::Sub": "s3://${AWS::StackName}/more.yaml"}}}
    stack.deploy(template({"Jobs": queue(), "Fn::Transform": include}))
    assert stack.queues() == {"Jobs", "More"}


@pytest.mark.parametrize("leaves_by", ["an update", "the deletion"])
def test_a_retained_nested_stack_keeps_its_resources_only_when_it_leaves(stack, leaves_by):
    def retained(inner):
        body = json.loads(nesting(stack, inner))
        body["Resources"]["Orders"]["DeletionPolicy"] = "Retain"
        return json.dumps(body)

    stack.deploy(retained({**JOBS, "Spare": queue()}))
    stack.deploy(retained(JOBS))
    assert stack.queues() == {"Orders-Jobs"}
    status = stack.delete() if leaves_by == "the deletion" else stack.deploy(template({"Other": queue()}))
    assert status.endswith("E_COMPLETE") and "Orders-Jobs" in stack.queues()
